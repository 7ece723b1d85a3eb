"""Rules, classic strategies and comparisons in general games."""

import numpy as np
import pytest
from support.general_games import make_projected_machine, make_random_markov_game

import counterplay as cp
from counterplay.models import group_runtime

RANDOM = cp.strategy("random")
TFT = cp.strategy("tit-for-tat")
PUBLIC_GOODS = cp.game("public-goods")
COOPERATOR_COUNT = cp.Statistic("count", "1")


def play_against_random(strategy, game, seat=0, rounds=200):
    """Return its own moves, and those of the other seats."""
    strategies = [RANDOM] * game.n_seats
    strategies[seat] = strategy
    moves = cp.play_match(strategies, game, rounds, seed=0).moves
    return moves[:, seat], np.delete(moves, seat, axis=1)


@pytest.mark.parametrize("seed", range(8))
def test_fused_machines_equal_separate_ones_and_end_in_the_same_states(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    game = make_random_markov_game(rng, 3, 3, n_actions=3, has_turns=seed % 2)
    statistics = [cp.Statistic(kind) for kind in ("min", "mean", "state")]
    statistics += [cp.Statistic("other", 1)]
    projections = [
        cp.Projection(*(tuple(statistics[i] for i in rng.permutation(4)[:size]) for size in sizes))
        for sizes in rng.integers(3, size=(2, 2))
    ]
    machines = [make_projected_machine(rng, game, i, projections[i], 3) for i in range(2)]
    hidden = cp.Machine.stochastic(rng.dirichlet([1] * 3, 2), rng.dirichlet([1] * 2, (2, 3, 3)))
    fused = cp.play_match([*machines, hidden], game, 5000, noise=0.1, seed=seed)
    monkeypatch.setattr(group_runtime, "_MAX_FUSED_ENTRIES", 0)
    separate = cp.play_match([*machines, hidden], game, 5000, noise=0.1, seed=seed)
    assert np.array_equal(fused.moves, separate.moves)
    for actual, expected in zip(fused.players, separate.players, strict=True):
        assert np.array_equal(actual.state.factors, expected.state.factors)
        assert actual.state.pending_move == expected.state.pending_move
        assert actual.state.inner.machine.state == expected.state.inner.machine.state


def test_a_rule_receives_values_and_plays_the_nearest_action():
    game = cp.game("logit-pricing:firms=3,prices=8")
    machine = cp.Machine.from_rule(lambda price: price - 0.1, game, ["min"], seat=1, opening=9)
    own, others = play_against_random(machine, game, seat=1)
    assert own[0] == 7
    assert np.array_equal(own[1:], np.maximum(others[:-1].min(axis=1) - 1, 0))


def test_a_rule_may_mix_slip_and_see_the_state():
    def cooperate_if_rich(state):
        return "C" if state == "rich" else {"C": 0.25, "D": 0.75}

    machine = cp.Machine.from_rule(cooperate_if_rich, cp.game("stochastic-pd"), "state", slip=0.1)
    assert machine.policy[0] == pytest.approx(np.array([[0.9, 0.1], [0.3, 0.7]]))


@pytest.mark.parametrize("result", ["give", None, float("nan"), {"0": 0.5}, {"0": "all"}])
def test_an_invalid_result_of_a_rule_is_rejected(result):
    with pytest.raises(cp.InputError):
        cp.Machine.from_rule(lambda count: result, PUBLIC_GOODS, [COOPERATOR_COUNT])


def test_a_view_orders_the_signals_and_contexts_of_a_machine_with_memory():
    game = cp.game("stochastic-pd")
    view = cp.build_view(game, signal=[cp.Statistic("other", 0)], context=["state"])
    assert (view.other, view.contexts) == (("C", "D"), ("rich", "poor"))
    machine = cp.Machine.deterministic([[0, 0], [0, 1]], [[0, 1], [0, 1]], view=view)
    match = cp.play(machine, RANDOM, game, noise=0.1, seed=0)
    assert np.array_equal(match.intended_moves[1:, 0], match.moves[:-1, 1] & match.states[1:])


@pytest.mark.parametrize("kind", ["min", "max", "mean"])
@pytest.mark.parametrize("n_seats", [2, 4])
def test_a_matcher_plays_its_statistic(kind, n_seats):
    game = cp.game(f"minimum-effort:players={n_seats}")
    own, others = play_against_random(cp.strategy(f"match-{kind}"), game)
    assert own.tolist() == [6, *getattr(np, kind)(others[:-1], axis=1).round()]


@pytest.mark.parametrize(("threshold", "expected"), [(None, 2), (1, 1), (3, 3)])
def test_a_conditional_cooperator_counts_cooperators(threshold, expected, tmp_path):
    cp.strategy("conditional-cooperator", threshold=threshold).save(tmp_path / "rule.json")
    own, others = play_against_random(cp.load(tmp_path / "rule.json"), PUBLIC_GOODS, seat=2)
    assert own.tolist() == [1, *(others[:-1].sum(axis=1) >= expected)]


def test_beat_last_is_the_myopic_best_response_in_the_present_state():
    game = make_random_markov_game(np.random.default_rng(0), 3, 3, n_actions=3)
    match = cp.play_match([RANDOM, cp.strategy("beat-last"), RANDOM], game, seed=0)
    payoffs = game.payoffs[match.states[1:], 1, match.moves[:-1, 0], :, match.moves[:-1, 2]]
    assert np.array_equal(match.moves[1:, 1], payoffs.argmax(axis=1))


def test_a_plain_machine_reads_the_least_cooperative_move_or_all_moves():
    own, others = play_against_random(cp.Machine.deterministic([0, 1], [[0, 1]] * 2), PUBLIC_GOODS)
    assert np.array_equal(own[1:], others[:-1].min(axis=1))
    parity = cp.Machine.deterministic([0, 1], [[0, 1, 1, 0, 1, 0, 0, 1]] * 2)
    own, others = play_against_random(parity, PUBLIC_GOODS)
    assert np.array_equal(own[1:], others[:-1].sum(axis=1) % 2)


@pytest.mark.parametrize(
    ("name", "game", "message"),
    [
        ("grim", cp.game("minimum-effort"), "two actions"),
        ("tit-for-tat", cp.Game(np.zeros((3, 3, 3, 3)), list("abc")), "cannot be reduced"),
        ("tit-for-tat", cp.game("ultimatum"), "same number of actions"),
        ("match-min", cp.game("stochastic-pd"), "numeric"),
        ("conditional-cooperator", cp.game("minimum-effort"), "two actions"),
        ("beat-last", cp.game("minimum-effort:players=10"), "40,353,607 symbols"),
    ],
)
def test_a_classic_strategy_without_a_meaning_is_refused(name, game, message):
    with pytest.raises(cp.InputError, match=message):
        play_against_random(cp.strategy(name), game)


def test_a_model_of_the_single_other_seat_plays_the_matrix_game():
    game = cp.game("stochastic-pd")
    other = cp.Statistic("other", 0)
    by_context = cp.Machine.from_rule(lambda move: move, game, [other], opening="C")
    by_signal = TFT.to_seated_machine(game, 0)
    for machine in (by_context, by_signal):
        assert cp.compare(machine, TFT, cp.game("pd")).equivalent
        assert (
            machine.score(cp.play(TFT, RANDOM, cp.game("pd"), seed=0).log, TFT.name).accuracy == 1
        )
    with pytest.raises(cp.InputError, match="responds to the state"):
        cp.play(cp.Machine.from_rule(lambda state: "C", game, ["state"]), TFT, cp.game("pd"))


def test_models_with_different_projections_are_compared_on_joint_actions():
    unanimous = cp.Machine.from_rule(lambda n: n == 3, PUBLIC_GOODS, [COOPERATOR_COUNT], opening=1)
    assert cp.compare(unanimous, TFT).equivalent
    result = cp.compare(unanimous, cp.strategy("conditional-cooperator"))
    assert result.history == ((1, (0, 1, 1)),)
    with pytest.raises(cp.InputError, match="move at once"):
        cp.compare(TFT, TFT, cp.game("sequential-pricing"))
