from dataclasses import replace

import numpy as np
import pytest
from support.machines import PD

import counterplay as cp
from counterplay.catalog import list_strategy_names
from counterplay.core.rng import derive_player_seed

TFT = cp.strategy("tit-for-tat")
RPS = cp.game("rps")
CATALOG = [
    *(name for name in list_strategy_names() if "<" not in name),
    "always-C",
    "tit-for-3-tat",
    "guarded:closed-loop",
    "adversary:closed-loop",
    pytest.param("axelrod:Random", marks=pytest.mark.peer),
    pytest.param("roshambo:randbot", marks=pytest.mark.peer),
]


def make_strategy_and_game(name):
    if name == "lcm-published":  # its default exploration phase is too long to be allowed
        return cp.strategy(name, features="own-1", threshold=5), cp.game("coordination")
    if name.endswith("teammate"):
        return cp.strategy(name), cp.game("coordination")
    if name.startswith("match-"):  # these need numeric actions
        return cp.strategy(name), cp.game("minimum-effort:players=2")
    return cp.strategy(name), RPS if name.startswith("roshambo") else PD


def record_moves(player, opponent_moves):
    moves = []
    for opponent_move in opponent_moves:
        moves.append(player.act())
        player.observe(moves[-1], opponent_move)
    return moves


@pytest.mark.parametrize("move", [2, -1, 0.5, "C", None])
def test_illegal_move_is_reported_with_its_round(move):
    def choose_move(own, other):
        return move if len(own) == 2 else 0

    with pytest.raises(cp.PlayerError, match=r"choose_move played .* in round 3"):
        cp.play(choose_move, TFT, PD)


def test_observe_validates_moves_before_compiled_code_indexes_with_them():
    with pytest.raises(cp.InputError, match="from 0 to 1"):
        TFT.start(PD, seat=0, seed=1).observe(0, 2)


def test_start_without_a_stop_parameter_is_not_passed_one():
    class Strategy:
        def start(self, game, seat, seed, *, noise, rounds):
            self.rounds = rounds
            return TFT.start(game, seat, seed)

    strategy = Strategy()
    cp.play(strategy, TFT, PD, 50, stop=0.5, tell_length=True)
    assert strategy.rounds == 50


def test_random_players_with_one_seed_tie_a_third_of_the_time():
    strategy = cp.strategy("random")
    first, second = (record_moves(strategy.start(RPS, seat, 1), [0] * 1000) for seat in (0, 1))
    assert np.equal(first, second).mean() == pytest.approx(1 / 3, abs=0.05)


def test_initial_states_with_one_seed_are_independent():
    successors = np.arange(2).repeat(2).reshape(2, 2)
    machine = replace(cp.Machine.deterministic([0, 1], successors), opening=np.full(2, 0.5))
    ties = [machine.start(PD, 0, s).act() == machine.start(PD, 1, s).act() for s in range(500)]
    assert np.mean(ties) == pytest.approx(0.5, abs=0.08)


@pytest.mark.parametrize("name", CATALOG)
def test_all_randomness_comes_from_the_seed_of_the_seat(name):
    strategy, game = make_strategy_and_game(name)
    opponent_moves = np.random.default_rng(0).integers(2, size=1200).tolist()

    def record_seat(seat, seeds, rounds):
        players = (strategy.start(game, seat, seed) for seed in seeds)
        return [tuple(record_moves(player, opponent_moves[:rounds])) for player in players]

    # Any direct use of the seed 1, which seat 0 shares, would make these differ.
    assert record_seat(1, [1], 1200) == record_seat(1, [derive_player_seed(1, 1)], 1200)
    openings = record_seat(0, range(12), 20)
    is_stochastic = len(set(openings)) > 1
    assert not is_stochastic or record_seat(1, range(12), 20) != openings


@pytest.mark.parametrize("name", CATALOG)
def test_every_strategy_accepts_every_setting(name):
    strategy, game = make_strategy_and_game(name)
    player = strategy.start(game, 0, 0, noise=0.1, rounds=50, stop=0.1)
    assert record_moves(player, [0])[0] in range(game.payoffs.shape[1])
