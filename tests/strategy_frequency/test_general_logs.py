"""`shares` with groups, states and turns, against planted strategies."""

import math
from dataclasses import replace

import numpy as np
import pytest
from support.group_experiments import (
    CONTRIBUTION_STRATEGIES,
    TREMBLE,
    draw_group_types,
    simulate_contributions,
)
from support.ordinal_play import build_group_log, simulate_responders

import counterplay as cp

PUBLIC_GOODS = cp.game("public-goods")
EFFORT = cp.game("minimum-effort:players=3,levels=5")


def play_groups(strategies, game, n_rounds=40):
    """Return a log in which `strategies[group][seat]` are different people."""
    matches = [
        cp.play_match(group, game, n_rounds, noise=0.1, seed=seed)
        for seed, group in enumerate(strategies)
    ]
    moves = np.array([match.moves.T for match in matches])
    states = np.array([match.states for match in matches])[:, None]
    return replace(build_group_log(moves, game.actions[0], states, game.states), game=game)


def compute_population_log_likelihood(population, log):
    score = population.score(log)
    return -score.log_loss * score.moves


@pytest.mark.parametrize("half_distance", [math.inf, 2.5])
def test_planted_shares_and_trembles_are_recovered(half_distance, tmp_path):
    rng = np.random.default_rng(0)
    types = draw_group_types(rng, 60)
    log = simulate_contributions(rng, types, half_distance)
    result = cp.shares(log, CONTRIBUTION_STRATEGIES)
    (group,) = result.groups
    expected_shares = np.bincount(types.ravel()) / types.size
    assert list(group.shares.values()) == pytest.approx(expected_shares, abs=0.02)
    assert group.tremble == pytest.approx(TREMBLE, abs=0.015)
    assert (result.half_distance or math.inf) == pytest.approx(half_distance)
    assert group.clusters == 60

    result.population().save(tmp_path / "people.json")
    population = cp.load(tmp_path / "people.json")
    assert [statistic.kind for statistic in population.projection.signal] == ["mean", "min"]
    log_likelihood = compute_population_log_likelihood(population, log)
    assert log_likelihood == pytest.approx(result.log_likelihood)


def test_classic_strategies_and_rules_have_their_own_projections():
    cooperation = PUBLIC_GOODS.find_cooperative_label(0)
    count = cp.Statistic("count", cooperation)
    strategies = {
        "TFT": cp.strategy("TFT"),
        "conditional": cp.strategy("conditional-cooperator", threshold=2),
        "contrarian": cp.Machine.from_rule(lambda n: int(n < 2), PUBLIC_GOODS, [count]),
        "ALLC": cp.strategy("ALLC"),
    }
    log = play_groups([list(strategies.values())] * 12, PUBLIC_GOODS)
    result = cp.shares(log, strategies | {"ALLD": "ALLD"})
    assert list(result.groups[0].shares.values()) == pytest.approx([0.25] * 4 + [0], abs=0.03)
    population = result.population()
    log_likelihood = compute_population_log_likelihood(population, log)
    assert log_likelihood == pytest.approx(result.log_likelihood)
    assert cp.play_match([population] * 4, PUBLIC_GOODS, 5, seed=0).moves.shape == (5, 4)


def test_different_contexts_are_joined_or_refused():
    rules = [
        cp.Machine.from_rule(lambda value: value, EFFORT, [statistic], opening=3, name=name)
        for name, statistic in [("low", "min"), ("high", "max"), ("copy", cp.Statistic("other", 0))]
    ]
    log = play_groups([rules] * 6, EFFORT)
    result = cp.shares(log, rules[:2])
    log_likelihood = compute_population_log_likelihood(result.population(), log)
    assert log_likelihood == pytest.approx(result.log_likelihood)
    with pytest.raises(cp.InputError, match="low, high, copy, because they respond to different"):
        cp.shares(log, rules).population()


def test_probabilities_are_estimated_for_each_context():
    game = cp.game("stochastic-pd")

    def build_rule(probabilities):
        by_state = dict(zip(game.states, probabilities, strict=True))
        return cp.Machine.from_rule(
            lambda state: {0: by_state[state], 1: 1 - by_state[state]}, game, ["state"], name="rule"
        )

    log = play_groups([[build_rule([0.9, 0.5])] * 2] * 10, game)
    (group,) = cp.shares(log, [build_rule([0.5, 0.5])], estimate="rule").groups
    for index, state in enumerate(game.states):
        expected = np.mean(log.chosen[log.observations.states == index] == 0)
        estimate = group.parameters[f"rule: {game.actions[0][0]} in context {state}"]
        assert estimate.value == pytest.approx(expected, abs=1e-4)


def test_names_of_seats_leave_the_matches_as_clusters():
    rng = np.random.default_rng(0)
    log = simulate_contributions(rng, draw_group_types(rng, 10))
    log = replace(log, player=log.seat.astype(str))
    assert cp.shares(log, CONTRIBUTION_STRATEGIES, per="match").clusters.count == 10
    assert cp.shares(log, CONTRIBUTION_STRATEGIES, per="match", cluster="none").clusters is None
    assert cp.summarize_log(log).clusters.count == 10


def test_discovered_types_are_described(tmp_path):
    result = cp.shares(simulate_responders(0, [3] * 20 + [7] * 10))
    assert list(result.groups[0].shares.values()) == pytest.approx([2 / 3, 1 / 3], abs=0.01)
    result.write_report(tmp_path / "types.html")
    for text in str(result), str(result.to_dict()), (tmp_path / "types.html").read_text():
        assert "type A: accepts offers of 3 or more" in text
        assert "type B: accepts offers of 7 or more" in text


def test_seats_that_move_in_turn_must_be_chosen():
    strategies = [cp.strategy("random"), cp.strategy("always-accept")]
    log = cp.play_match(strategies, cp.game("ultimatum"), 40, seed=0).log
    with pytest.raises(cp.InputError, match="--seat"):
        cp.shares(log, "random")
    result = cp.shares(log.select(seat=1), "always-accept,always-reject")
    assert result.groups[0].shares == {"always-accept": 1, "always-reject": 0}


@pytest.mark.parametrize("name", ["TFT", "conditional-cooperator"])
def test_cooperation_is_not_guessed_from_numbers(name):
    log = build_group_log(np.random.default_rng(0).integers(2, size=(3, 4, 10)), ("0", "1"))
    with pytest.raises(cp.InputError, match="which of 0, 1 is cooperation"):
        cp.shares(log, [name])
    assert sum(cp.shares(log, "match-min,always-0").groups[0].shares.values()) == pytest.approx(1)
