import copy
import gc
import json
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.machines import PD, make_random_deterministic

import counterplay as cp
from counterplay.agents.adaptive.agent import SHIPPED_PRIOR_PATH
from counterplay.agents.adaptive.settings import Settings
from counterplay.agents.safety_wrapper import DEFAULT_MARGIN, DEFAULT_SLACK
from counterplay.models.teammates import TEAM_GAME

ADAPTIVE = cp.strategy("adaptive")
BOS = cp.game("bos")
RPS = cp.game("rps")


def measure_payoff(opponent, game=PD, rounds=200, warmup=0, agent=ADAPTIVE, **options):
    opponent = cp.strategy(opponent) if isinstance(opponent, str) else opponent
    return cp.play(agent, opponent, game, rounds, seed=1, **options).payoffs[warmup:, 0].mean()


def play_in_seat(seat, opponent, game, rounds, **options):
    pair = (opponent, ADAPTIVE) if seat else (ADAPTIVE, opponent)
    return cp.play(*pair, game, rounds, **options)


@pytest.mark.parametrize(
    ("opponent", "minimum"),
    [("grudger", 3), ("tit-for-tat", 2.95), ("always-defect", 0.9), ("alternator", 2.9)],
)
def test_payoff_against_classic_strategies_is_near_optimal(opponent, minimum):
    assert measure_payoff(opponent) >= minimum


def test_noise_reveals_an_exploitable_opponent():
    assert measure_payoff("always-cooperate", rounds=400, noise=0.05) > 4.2  # cooperating: 2.95


def test_payoff_against_unseen_machines_exceeds_90_percent_of_optimal():
    rng = np.random.default_rng(7)
    machines = [make_random_deterministic(rng, n_states) for n_states in (3, 4, 5, 6) * 3]
    optimal = [cp.best_response(machine, PD, discount=1).mean_payoff for machine in machines]
    actual = [measure_payoff(machine, rounds=1000) for machine in machines]
    assert np.mean(np.divide(actual, optimal)) > 0.9


def test_agent_adapts_after_a_change_point():
    def measure_after_change(change_round, cycle, final_action):
        def play_cycle_then_constant(own, other):
            return cycle[len(own) % len(cycle)] if len(own) < change_round else final_action

        return measure_payoff(play_cycle_then_constant, PD, change_round + 200, change_round + 50)

    change_rounds = range(40, 160, 15)
    assert min(measure_after_change(t, [0], 1) for t in change_rounds) > 0.9
    # It sometimes infers that the new cooperation is conditional, and earns 3 in place of 5.
    cycles = [1], [0, 1], [1, 1, 0]
    payoffs = [measure_after_change(t, cycle, 0) for t in change_rounds for cycle in cycles]
    assert min(payoffs) > 2.95
    assert np.median(payoffs) > 4.8


def test_agent_leads_a_teammate_to_the_better_equilibrium():
    # The myopic best response earns 0.54, and the optimum is 0.9.
    assert measure_payoff("strong-teammate", TEAM_GAME, 2000, warmup=1000) > 0.86


def test_agent_tracks_a_parity_teammate():
    game = cp.game("coordination")
    assert measure_payoff("noisy-parity-teammate", game, 2000, warmup=1000) > 0.86


def test_agent_leads_a_learner_but_follows_a_constant_opponent():
    assert measure_payoff("fictitious-play", BOS, 1000) > 2.9
    assert measure_payoff("always-football", BOS, 1000) > 1.9


@pytest.mark.parametrize(("game", "expected"), [(PD, 3), (BOS, 2.5), (cp.game("chicken"), 3)])
def test_self_play_reaches_the_bargaining_solution(game, expected):
    assert cp.play(ADAPTIVE, ADAPTIVE, game, 1000, seed=0).mean_payoffs.min() > expected - 0.05


def test_agent_exploits_a_frequency_counter():
    def beat_recent_mode(own, other):
        counts = np.bincount(other[-20:], minlength=3)
        return (int(counts.argmax()) + 1) % 3

    assert measure_payoff(beat_recent_mode, RPS, 500) > 0.5


def test_guard_bounds_the_loss_against_a_simulating_adversary():
    game = cp.game("coordination")
    rounds = 3000
    lower_bound = 0.5 - DEFAULT_MARGIN - DEFAULT_SLACK / rounds
    # The bound counts rounds of the maximin strategy at their expectation.
    assert measure_payoff("adversary:adaptive", game, rounds) > lower_bound - 0.03
    adversary = cp.strategy("adversary:adaptive", guard=False)
    unguarded = cp.strategy("adaptive", guard=False)
    assert measure_payoff(adversary, game, rounds, agent=unguarded) < 0.2


@pytest.mark.parametrize("seat", [0, 1])
def test_moves_are_invariant_to_labels_and_affine_payoff_changes(seat):
    relabeled = cp.Game(PD.payoffs[:, ::-1] * 40 - 7, [["x", "y"], ["p", "q"]])
    opponent = cp.strategy("suspicious-tit-for-tat")
    expected, actual = (play_in_seat(seat, opponent, game, 40, seed=0) for game in (PD, relabeled))
    assert (expected.moves == actual.moves ^ [1, 0]).all()


@settings(max_examples=12)
@given(st.integers(1, 5), st.integers(1, 5), st.integers(0, 1), st.integers(0, 99))
def test_agent_best_responds_to_a_constant_opponent_in_any_game(n_rows, n_columns, seat, seed):
    game = cp.Game(np.random.default_rng(seed).integers(10, size=(2, n_rows, n_columns)))
    # Noise provides the evidence that the opponent does not punish.
    match = play_in_seat(seat, cp.strategy("always-0"), game, 600, noise=0.02, seed=seed)
    payoffs = game.get_payoffs(seat)[:, 0]
    assert payoffs[match.moves[300:, seat]].mean() > payoffs.max() - 0.7


def test_agent_is_near_optimal_with_fifteen_actions():
    game = cp.Game(np.random.default_rng(0).random((2, 15, 15)))
    optimum = cp.best_response(cp.strategy("beat-last"), game, discount=1).mean_payoff
    assert measure_payoff("beat-last", game, 600, warmup=300) > 0.95 * optimum


@pytest.mark.parametrize(("tell_length", "last_move"), [(False, 0), (True, 1)])
def test_agent_defects_in_the_last_round_only_if_it_is_disclosed(tell_length, last_move):
    match = cp.play(ADAPTIVE, cp.strategy("grudger"), PD, 50, tell_length=tell_length)
    assert match.moves[:, 0].tolist() == [0] * 49 + [last_move]


def test_agent_cannot_anticipate_a_randomly_drawn_last_round():
    for seed in range(5):
        match = cp.play(
            ADAPTIVE, cp.strategy("grudger"), PD, seed=seed, stop=0.01, tell_length=True
        )
        assert not match.moves.any()


@pytest.mark.parametrize(("stop", "expected_move"), [(0.01, 0), (0.6, 1), (1, 1)])
def test_stopping_probability_discounts_future_punishment(stop, expected_move):
    """Defecting is optimal even against a grudger if `stop` exceeds 1/2."""
    assert ADAPTIVE.start(PD, seed=0, stop=stop).act() == expected_move


def test_pickled_agent_plays_the_same_moves():
    restored = pickle.loads(pickle.dumps(ADAPTIVE))
    expected, actual = (
        cp.play(agent, cp.strategy("random"), RPS, 200, 0.05, seed=3).moves
        for agent in (ADAPTIVE, restored)
    )
    assert (expected == actual).all()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"guard": np.False_, "name": "custom"},
        {"settings": Settings(*np.linspace(0.1, 0.7, len(Settings._fields)))},
        *({"settings": Settings(**{name: 0})} for name in Settings._fields),
    ],
)
def test_saved_agent_keeps_its_options_and_plays_the_same_moves(options, tmp_path):
    agent = cp.strategy("adaptive", **options)
    agent.save(tmp_path / "agent.json")
    loaded = cp.load(tmp_path / "agent.json")
    assert loaded == agent
    expected, actual = (
        cp.play(strategy, cp.strategy("q-learning"), BOS, 300, 0.05, seed=3).moves
        for strategy in (agent, loaded)
    )
    assert (expected == actual).all()


@pytest.mark.parametrize("saved_settings", [{"temperature": 1.0}, {"switch_probability": 2.0}])
def test_file_with_invalid_settings_raises_input_error(saved_settings, tmp_path):
    path = tmp_path / "agent.json"
    ADAPTIVE.save(path)
    document = json.loads(path.read_text())
    document["model"]["settings"] = saved_settings
    path.write_text(json.dumps(document))
    with pytest.raises(cp.InputError, match=next(iter(saved_settings))):
        cp.load(path)


def test_deep_copy_of_the_state_shares_no_memory():
    state = cp.strategy("adaptive", guard=False).start(PD, 0, 0).state
    copied = copy.deepcopy(state)
    for _ in range(30):
        state.observe(0, 1)
    assert state.act(0.5) == 1
    assert copied.act(0.5) == 0
    del state
    gc.collect()
    assert copied.act(0.5) == 0


def test_player_reports_its_model_and_confidence():
    player = cp.play(ADAPTIVE, cp.strategy("tit-for-2-tat"), PD, 600, noise=0.05, seed=0).players[0]
    assert player.model().name == "tit-for-2-tat"
    assert 0.75 < player.confidence < 0.96
    assert cp.play(ADAPTIVE, cp.strategy("random"), PD, seed=0).players[0].confidence < 0.6
    with pytest.raises(cp.InputError, match="not seen a round"):
        ADAPTIVE.start(PD).model()


def test_shipped_prior_is_a_small_model_file_that_round_trips(tmp_path):
    agent = cp.load(SHIPPED_PRIOR_PATH)
    assert SHIPPED_PRIOR_PATH.stat().st_size < 1_000_000
    assert agent.priors[0].types.n_states > 500
    agent.save(tmp_path / "agent.json")
    assert (tmp_path / "agent.json").read_text() == SHIPPED_PRIOR_PATH.read_text()


@pytest.mark.peer
def test_payoff_against_roshambo_bots():
    for bot, minimum in (("foxtrotbot", 0.3), ("russrocker4", 0.3), ("greenberg", -0.08)):
        assert measure_payoff(f"roshambo:{bot}", RPS, 1000) > minimum
