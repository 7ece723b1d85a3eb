from dataclasses import replace

import numpy as np
import pytest
from support.ordinal_play import build_group_log
from support.planted_rules import (
    BINARY,
    COUNT,
    MIN,
    OTHER,
    RULES,
    STATE,
    has_planted_inputs,
    make_game,
    simulate_rule,
)

import counterplay as cp
from counterplay.core.projection import project_log
from counterplay.learn.cross_validation import assign_folds
from counterplay.learn.iohmm.em import Corpus, HMMParameters, run_em
from counterplay.learn.selection.discretization import find_cuts
from counterplay.models.machine import Inputs

RANDOM = cp.strategy("random")
DESCRIPTIONS = {
    "copies one other": "copies the last move of random-2",
    "minimum": "matches the others' lowest move",
    "mean": "matches the others' mean",
    "permutation of the minimum": "responds to the others' lowest move, with 5 states",
    "count": "cooperates if at least 2 of 3 did",
    "trigger on one other": "plays 4, but plays 1 for 3 turns once the last move of random-2 is 1",
    "state": "plays C when state is rich, and plays D when state is poor",
    "count and state": "when state is rich, cooperates if at least 2 of 3 did",
}


def simulate_people(seed, conditional_share, n_groups=60, n_rounds=20):
    """Return groups of four, in which those who do not follow the count are biased coins."""
    rng = np.random.default_rng(seed)
    is_conditional = rng.random((n_groups, 4)) < conditional_share
    biases = rng.normal(0, 2, (n_groups, 4))
    moves = np.zeros((n_groups, 4, n_rounds), dtype=int)
    counts = np.full((n_groups, 4), 2)
    for t in range(n_rounds):
        logits = np.where(is_conditional, 3 * (counts - 1.5), biases)
        moves[..., t] = rng.logistic(size=logits.shape) < logits
        counts = moves[..., t].sum(axis=1, keepdims=True) - moves[..., t]
    return build_group_log(moves, ("D", "C"))


@pytest.mark.parametrize("name", DESCRIPTIONS)
def test_a_planted_rule_comes_back_with_its_inputs_and_in_words(name):
    model = cp.fit(simulate_rule(name, n_seats=4, seed=1), seat=0)
    assert has_planted_inputs(model, name)
    assert model.description.split(";")[0] == DESCRIPTIONS[name]


def test_players_who_follow_the_state_have_one_state_and_no_signal():
    game = make_game(3, BINARY)
    followers = [RULES["state"].build_machine(game, seat) for seat in range(3)]
    for seed in range(5):
        model = cp.fit(cp.play_match(followers, game, rounds=600, seed=seed).log, seat=0)
        assert (model.projection, model.n_states) == (cp.Projection(context=(STATE,)), 1)


def test_a_second_mover_gets_a_threshold_as_its_context():
    game = cp.game("ultimatum")
    responder = cp.Machine.from_rule(
        lambda offer: "accept" if offer >= 4 else "reject", game, [cp.Statistic("other", 0)], seat=1
    )
    log = cp.play_match([RANDOM, responder], game, rounds=600, seed=0).log
    assert find_cuts(log.select(seat=1), cp.Statistic("other", 0), is_context=True)[0] == (4,)
    proposer, model = cp.fit(log, method="machine").seats
    assert proposer.projection == cp.Projection()
    assert (model.n_states, model.description) == (1, "accepts offers of 4 or more")


@pytest.mark.parametrize(
    ("strategy", "game", "name"),
    [
        ("tit-for-2-tat", "public-goods", "tit-for-2-tat"),
        ("conditional-cooperator", "public-goods", "conditional-cooperator:threshold=2"),
        ("match-min", "minimum-effort:players=3,levels=4", "match-min"),
    ],
)
def test_a_classic_strategy_is_named(strategy, game, name):
    game = cp.game(game)
    players = [cp.strategy(strategy), *[RANDOM] * (game.n_seats - 1)]
    log = cp.play_match(players, game, rounds=1_000, seed=0).log
    assert cp.fit(log, seat=0, method="machine").name == name


@pytest.mark.parametrize(
    "options",
    [
        {"method": "machine"},
        {"method": "population"},
        {"method": "context"},
        {"method": "baum-welch", "states": 2},
    ],
)
def test_each_learner_predicts_a_rule_with_a_signal_and_a_context(options):
    model = cp.fit(simulate_rule("count and state", 4, seed=0), seat=0, **options)
    assert model.projection == cp.Projection((COUNT,), (STATE,))
    assert model.score(simulate_rule("count and state", 4, seed=1).select(seat=0)).accuracy > 0.93


def test_em_with_contexts_has_the_likelihood_of_the_filter():
    log = simulate_rule("count and state", 3, seed=0, rounds=300).select(seat=0)
    moves = np.where(log.rounds % 17 == 5, -1, log.chosen)
    log = project_log(replace(log, chosen=moves, own=moves), cp.Projection((COUNT,), (STATE,)))
    initial = HMMParameters.from_random(np.random.default_rng(0), 3, 3, 2, n_contexts=2)
    result = run_em(Corpus.from_log(log, 3), Inputs.OTHER, initial, max_iter=1, tol=0.0)
    expected = initial.to_machine(log.view, Inputs.OTHER).compute_forecast(log).log_likelihood
    assert result.log_likelihood == pytest.approx(expected)


def test_a_method_without_contexts_says_so():
    with pytest.raises(cp.InputError, match=r"chain cannot use a context.* is the state"):
        cp.fit(simulate_rule("state", 3, seed=0, rounds=300), seat=0, method="chain")


def test_a_given_projection_is_kept():
    log = simulate_rule("copies one other's price", 3, seed=0, rounds=300).select(seat=0)
    assert cp.fit(log, projection=cp.Projection(["min"])).projection == cp.Projection((MIN,))
    ordinal = cp.fit(log, method="ordinal", projection=cp.Projection([OTHER]))
    assert ordinal.description.startswith("copies the last move of")
    with pytest.raises(cp.InputError, match="projection must be"):
        cp.fit(log, projection="min")


def test_a_minority_of_conditional_cooperators_is_a_type(tmp_path):
    log = simulate_people(seed=1, conditional_share=0.15)
    model = cp.fit(log).with_held_out(None)
    descriptions = [machine.description for machine in model.types]
    share = model.shares[descriptions.index("cooperates if at least 2 of 3 did")]
    assert share == pytest.approx(0.15, abs=0.06)
    model.save(tmp_path / "model.json")
    np.testing.assert_allclose(cp.load(tmp_path / "model.json").predict(log), model.predict(log))


def test_people_who_only_differ_get_no_signal():
    assert cp.fit(simulate_people(seed=0, conditional_share=0.0)).projection == cp.Projection()


def test_a_group_is_held_out_together():
    log = simulate_people(seed=0, conditional_share=0.0, n_groups=10)
    folds = assign_folds(log).reshape(10, -1)
    assert (folds == folds[:, :1]).all()
    assert np.bincount(folds[:, 0]).tolist() == [2] * 5


def test_a_punishment_is_traced_to_its_trigger_among_reactive_others():
    log = simulate_rule("trigger on one other", 6, seed=1019, is_reactive=True)
    assert has_planted_inputs(cp.fit(log, seat=0), "trigger on one other")


@pytest.mark.parametrize(
    ("name", "player", "expected"),
    [
        ("three_firms.csv", "player2", "copies the last price of player3"),
        ("state_only.csv", "player1", "plays C when state is rich"),
        ("pricing_demand_shock.csv", "A", "plays 1.854 when demand is 1"),
        ("responder.csv", "player2", "accepts offers of 4 or more"),
        ("pricing_alternating.csv", "B", "but plays 1.466 for 3 turns once the latest price of A"),
    ],
)
def test_a_case_file_has_its_known_answer(logs, name, player, expected):
    path = logs.parent / "cases" / name
    if not path.exists():
        pytest.skip("the case files are not here")
    log = cp.read_log(path, sequential=name == "responder.csv")
    assert expected in cp.fit(log, player).description


def test_described_mean_is_the_mean_of_the_moves():
    moves = np.tile([3, 0, 1, 4, 2, 2, 0, 4, 3, 1, 4, 0], (1, 3, 1))
    log = build_group_log(moves, tuple(map(str, range(21))))
    model = cp.fit(log, player="p0", method="machine", projection=cp.Projection())
    assert model.description == "plays 2 on average"
