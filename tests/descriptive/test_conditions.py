"""`summarize_log` with groups, states and turns, against plain computations on the moves."""

from dataclasses import replace

import numpy as np
import pytest
from support.ordinal_play import build_group_log, make_number_labels

import counterplay as cp


def test_groups_with_two_actions_are_tabulated_by_count_and_state():
    rng = np.random.default_rng(0)
    moves = rng.integers(2, size=(10, 4, 30))
    moves[0, 1, 3] = -1
    states = rng.integers(2, size=(10, 1, 30))
    summary = cp.summarize_log(build_group_log(moves, ("D", "C"), states, ("poor", "rich")))
    (group,) = summary.groups
    counts = (moves.sum(axis=1, keepdims=True) - moves)[..., :-1]
    counts[0, [0, 2, 3], 3] = -1
    responses = moves[..., 1:]
    for count in range(4):
        expected = responses[(counts == count) & (responses >= 0)].mean()
        assert group.memory_one[f"after {count} of 3 played C"].value == pytest.approx(expected)
    assert group.by_state["rich"].value == pytest.approx(moves[(states == 1) & (moves >= 0)].mean())
    assert "Cooperation, by state" in str(summary)
    assert "by_state,rich" in summary.to_csv()


def test_numeric_actions_are_tabulated_by_the_mean_of_the_others():
    moves = np.random.default_rng(0).integers(21, size=(10, 4, 30))
    (group,) = cp.summarize_log(build_group_log(moves, make_number_labels(range(21)))).groups
    means = (moves.sum(axis=1, keepdims=True) - moves)[..., :-1] / 3
    responses = moves[..., 1:]
    expected = responses[(means >= 8) & (means < 12)].mean()
    assert group.memory_one["after a mean of 8 to under 12"].value == pytest.approx(expected)
    slope = np.polyfit(means.ravel(), responses.ravel(), 1)[0]
    assert group.trends["slope on the others' previous mean"].value == pytest.approx(slope)
    assert "by_state" not in group.to_dict()


def test_following_a_persistent_state_has_no_slope_within_states():
    rng = np.random.default_rng(0)
    states = np.repeat(rng.integers(2, size=(10, 1, 10)), 10, axis=2)
    moves = 5 * states + rng.integers(3, size=(10, 3, 100))
    log = build_group_log(moves, make_number_labels(range(8)), states, ("low", "high"))
    trends = cp.summarize_log(log).groups[0].trends
    label = "slope on the others' previous mean"
    assert trends[label].value > 0.7
    assert abs(trends[f"{label}, within subjects and states"].value) < 0.03


def test_two_seats_with_a_state_keep_the_memory_one_table():
    match = cp.play(cp.strategy("TFT"), cp.strategy("random"), cp.game("stochastic-pd"), seed=0)
    (group,) = cp.summarize_log(match.log.select(seat=0)).groups
    assert [statistic.value for statistic in group.memory_one.values()] == [1, 0, 1, 0]


def test_only_the_second_mover_is_tabulated_by_the_same_round():
    game = cp.game("ultimatum")
    offer = cp.Statistic("other", 0)
    responder = cp.Machine.from_rule(lambda value: int(value < 4), game, [offer], seat=1)
    summary = cp.summarize_log(cp.play(cp.strategy("random"), responder, game, 400, seed=0).log)
    table = summary["seat 1, share of accept"].memory_one
    assert [table[f"after {value}"].value for value in range(11)] == [0] * 4 + [1] * 7
    assert summary["seat 0"].memory_one_title == "the previous round"
    assert "by the offer just seen" in str(summary)


def test_a_treatment_with_one_session_is_clustered_by_fixed_group():
    log = build_group_log(np.random.default_rng(0).integers(2, size=(12, 3, 5)), ("C", "D"))
    sessions = np.array(["x", "y"], dtype=object)[log.match % 2]
    log = replace(log, columns={"session": sessions, "arm": sessions})
    summary = cp.summarize_log(log, by="arm")
    assert summary["x"].overall.clusters == 6
    assert "by fixed group" in summary.notes[0]


def test_the_public_goods_experiment_has_its_known_means(logs):
    log = cp.read_log(logs / "public_goods.xlsx", table="DiffTreatments")
    (group,) = cp.summarize_log(log).groups
    assert round(group.overall.value, 3) == 14.611
    assert round(group.trends["slope on the others' previous mean"].value, 3) == 0.571
    assert round(cp.summarize_log(log, "Treatment")["Control"].overall.value, 3) == 12.082


def test_the_ultimatum_experiment_has_its_known_acceptances(logs):
    summary = cp.summarize_log(cp.read_log(logs / "ultimatum.csv", sequential=True))
    rows = summary["seat 1, share of accept"].memory_one.values()
    assert sum(row.moves for row in rows) == 13_808
    assert sum(row.value * row.moves for row in rows) == pytest.approx(9_006)
