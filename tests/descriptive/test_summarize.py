"""`summarize_log` against plain computations on the rows of each file."""

import math
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy import stats
from support.machines import PD

import counterplay as cp


def write_log(path, header, rows):
    path.write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]))
    return cp.read_log(path)


def simulate_sessions(rng, sizes, n_supergames=4, n_rounds=3):
    """Return a log whose sessions differ in level and trend, with a mean of 0.5 and no trend."""
    subject_sessions = np.repeat(np.arange(len(sizes)), sizes)
    subjects = np.repeat(np.arange(sum(sizes)), n_supergames)
    sessions = subject_sessions[subjects]
    supergames = np.tile(np.arange(1, n_supergames + 1), sum(sizes))
    log_odds = rng.normal(0, 0.7, len(sizes))[sessions] + rng.normal(0, 1, sum(sizes))[subjects]
    log_odds += rng.normal(0, 0.2, len(sizes))[sessions] * (supergames - supergames.mean())
    own = (rng.logistic(size=(len(subjects), n_rounds)) > log_odds[:, None]).astype(int)
    log = cp.Log.from_moves(own, rng.integers(2, size=own.shape), PD)
    columns = {"session": sessions.astype(str), "supergame": supergames.astype(str)}
    return replace(log, player=subjects.astype(str), columns=columns)


def compute_cr2_error(design, y, clusters):
    """Return the first coefficient and its error, by Bell and McCaffrey's matrix formula."""
    projection = np.linalg.pinv(design)
    residual_maker = np.eye(len(y)) - design @ projection
    variance = 0
    for cluster in set(clusters):
        rows = clusters == cluster
        values, vectors = np.linalg.eigh(residual_maker[np.ix_(rows, rows)])
        vectors = vectors[:, values > 1e-9]
        adjustment = vectors / np.sqrt(values[values > 1e-9]) @ vectors.T
        variance += (projection[0, rows] @ adjustment @ (residual_maker @ y)[rows]) ** 2
    return projection[0] @ y, math.sqrt(variance)


def test_means_of_a_real_experiment_equal_those_of_its_rows(logs):
    path = logs / "dalbo_frechette_2011.txt"
    lines = path.read_bytes().splitlines()
    table = b"\n".join(lines[lines.index(b"match\tround\tdate\tr\tdelta\tcoop\tgroup\tid") :])
    frame = pl.read_csv(table, separator="\t", schema_overrides={"delta": pl.String})
    frame = frame.sort("id", "match", "round").with_columns(
        other=pl.col("coop").sum().over("group", "round") - pl.col("coop")
    )
    frame = frame.with_columns(
        pl.col("coop", "other").shift().over("id", "match").name.suffix("_lag"),
        last=pl.col("match").max().over("id"),
    )
    summary = cp.summarize_log(cp.read_log(path), by="delta,r")
    assert (summary.clusters.columns, summary.supergame_column) == (("date",), "match")
    assert len(summary.groups) == 6
    for (delta, reward), rows in frame.group_by("delta", "r"):
        group = summary[f"{delta}, {reward}"]
        cases = [
            (group.overall, rows),
            (group.first_round, rows.filter(round=1)),
            (group.means["first supergame, first round"], rows.filter(match=1, round=1)),
            (group.means["last supergame, all rounds"], rows.filter(match=pl.col("last"))),
            (group.memory_one["after C, D"], rows.filter(coop_lag=1, other_lag=0)),
            (group.memory_one["after D, C"], rows.filter(coop_lag=0, other_lag=1)),
            (group.first_round_by_supergame["30"], rows.filter(match=30, round=1)),
            *((group.by_supergame[str(key)], part) for (key,), part in rows.group_by("match")),
            *((group.by_round[str(key)], part) for (key,), part in rows.group_by("round")),
        ]
        for statistic, part in cases:
            assert statistic.value == pytest.approx(part["coop"].mean())
            assert statistic[4:] == (len(part), part["id"].n_unique(), part["date"].n_unique())


def test_errors_equal_the_matrix_formula_with_explicit_fixed_effects():
    log = simulate_sessions(np.random.default_rng(0), [2, 3, 5, 8])
    log = replace(log, chosen=np.where(np.arange(log.n_moves) % 7, log.chosen, -1))
    (group,) = cp.summarize_log(log).groups
    is_observed = log.chosen >= 0
    supergames = log.repeat_per_move(log.column("supergame").astype(int))
    subject_indicators = np.eye(18)[log.repeat_per_move(log.player_indices)]
    designs = [
        (group.overall, np.ones((log.n_moves, 1))),
        (group.trends["per supergame"], np.c_[supergames, subject_indicators]),
        (group.trends["per round"], np.c_[log.rounds, np.eye(72)[log.trajectory_indices]]),
    ]
    sessions = log.repeat_per_move(log.column("session"))[is_observed]
    for statistic, design in designs:
        expected = compute_cr2_error(design[is_observed], 1 - log.chosen[is_observed], sessions)
        assert statistic[:2] == pytest.approx(expected)


def test_intervals_cover_with_three_unequal_sessions():
    rng = np.random.default_rng(1)
    covers = []
    for _ in range(150):
        (group,) = cp.summarize_log(simulate_sessions(rng, [10, 14, 20], n_rounds=1)).groups
        trend = group.trends["per supergame"]
        covers.append([group.overall.low < 0.5 < group.overall.high, trend.low < 0 < trend.high])
    assert (np.mean(covers, axis=0) >= 0.92).all()


def test_numeric_mean_has_students_interval_of_the_session_means(tmp_path):
    rows = [
        (session, f"p{session}{subject}", period, level + subject + period, 10 + period)
        for session, level in enumerate([10, 20, 40])
        for subject in range(2)
        for period in (1, 2)
    ]
    log = write_log(tmp_path / "log.csv", "session,id,period,price,other_price", rows)
    (group,) = cp.summarize_log(log).groups
    assert group.outcome == "mean action"
    expected = stats.ttest_1samp([12, 22, 42], 0).confidence_interval()
    assert (group.overall.low, group.overall.high) == pytest.approx(expected)
    assert group.trends["per round"].value == pytest.approx(1)
    assert sum(statistic.moves for statistic in group.memory_one.values()) == 6


def test_trend_is_not_made_by_a_cooperative_session_that_lasts_longer(tmp_path):
    rows = [
        (session, f"{session}{subject}", supergame, 1, move, "C")
        for session, move, n_supergames in [("a", "D", 2), ("b", "D", 2), ("c", "C", 9)]
        for subject in range(4)
        for supergame in range(1, n_supergames + 1)
    ]
    log = write_log(tmp_path / "log.csv", "session,id,supergame,period,choice,other.choice", rows)
    (group,) = cp.summarize_log(log).groups
    assert group.trends["per supergame"].value == 0
    assert group.by_supergame["9"].clusters == 1
    assert math.isnan(group.by_supergame["9"].low)


def test_intended_moves_are_conditioned_on_realized_ones_and_missing_ones_are_omitted():
    log = cp.Log.from_moves([[1, 0, -1, 0, 0]], [[0, -1, 0, 1, 0]], PD)
    summary = cp.summarize_log(replace(log, chosen=np.array([0, 0, -1, 1, 1])))
    (group,) = summary.groups
    assert (group.overall.value, group.overall.moves) == (0.5, 4)
    observed = {label: item.value for label, item in group.memory_one.items() if item.moves}
    assert observed == {"after D, C": 1, "after C, D": 0}
    assert list(group.by_round) == ["1", "2", "4", "5"]
    assert "1 missing move" in str(summary)
    assert "intended" in str(summary)


def test_cooperation_is_found_by_the_payoffs():
    game = cp.Game(PD.payoffs[:, ::-1, ::-1], ["grab", "share"])
    (group,) = cp.summarize_log(cp.Log.from_moves([[1, 1, 0, 1]], [[1, 0, 0, 0]], game)).groups
    assert group.overall.value == 0.75
    observed = [(label, item.value) for label, item in group.memory_one.items() if item.moves]
    assert observed == [("after C, C", 1), ("after C, D", 0), ("after D, D", 1)]


def test_asymmetric_seats_are_separate(logs):
    summary = cp.summarize_log(cp.read_log(logs / "akata_bos.csv").select("act_gpt4"))
    assert summary["seat 0, share of J"].overall.value == pytest.approx(71 / 90)
    assert summary["seat 1, share of F"].overall.value == pytest.approx(83 / 90)
    assert "Share in seat 1" in str(summary)


def test_group_with_one_session_is_clustered_by_subject_and_says_so():
    log = simulate_sessions(np.random.default_rng(2), [6, 6, 6])
    arms = np.where(log.column("session") == "0", "lone", "replicated")
    log = replace(log, columns={**log.columns, "arm": arms})
    summary = cp.summarize_log(log, by="arm")
    by_subject = cp.summarize_log(log, by="arm", cluster="none")
    assert summary["lone"].overall == pytest.approx(by_subject["lone"].overall)
    assert summary["replicated"].overall.clusters == 2
    assert "only one session in lone" in summary.notes[0]


def test_groups_of_one_player_are_clustered_by_match(logs):
    summary = cp.summarize_log(cp.read_log(logs / "akata_pd.csv"), by="player")
    overall = summary["act_gpt4"].overall
    assert (overall.value, overall.moves, overall.clusters) == (95 / 160, 160, 15)
    assert (summary.clusters.unit, summary.notes) == ("match", ())


def test_unanimous_moves_have_an_interval_of_positive_width():
    log = simulate_sessions(np.random.default_rng(3), [6, 6, 6])
    (group,) = cp.summarize_log(replace(log, chosen=np.zeros_like(log.chosen))).groups
    assert group.overall[:4] == pytest.approx((1, 0, 18 / (18 + 1.96**2), 1), abs=1e-4)


def test_single_long_match_has_few_rows_and_no_errors():
    moves = np.arange(20_000) >= 5_000
    summary = cp.summarize_log(cp.Log.from_moves([moves.astype(int)], [moves.astype(int)], PD))
    (group,) = summary.groups
    assert len(group.by_round) == 400
    assert group.by_round["4951..5000"].value == 1
    assert group.by_round["5001..5050"].value == 0
    assert math.isnan(group.overall.standard_error)
    assert len(str(summary).splitlines()) < 45


@pytest.mark.parametrize(
    ("name", "get_number", "expected"),
    [
        ("game", lambda subject, index: 21 + index, ["21", "22", "23"]),
        ("supergame", lambda subject, index: 10 * index, ["0", "10", "20"]),
        ("match", lambda subject, index: 5 + 3 * (subject // 2) + index, ["1", "2", "3"]),
        ("match", lambda subject, index: 5 + 3 * index + subject % 2, ["1", "2", "3"]),
        ("match", lambda subject, index: f"m{index}", ["1", "2", "3"]),
    ],
)
def test_supergame_column_is_used_only_if_it_numbers_each_subjects_matches(
    name, get_number, expected
):
    log = simulate_sessions(np.random.default_rng(4), [6], n_supergames=3)
    numbers = [str(get_number(subject, index)) for subject in range(6) for index in range(3)]
    (group,) = cp.summarize_log(replace(log, columns={name: np.array(numbers)})).groups
    assert list(group.by_supergame) == expected
    assert group.by_supergame[expected[1]].value == np.mean(log.chosen.reshape(6, 3, 3)[:, 1] == 0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "treatment"}, "treatment"),
        ({"cluster": "lab"}, "lab"),
        ({"supergame": "player"}, "not whole numbers"),
    ],
)
def test_unsuitable_column_is_rejected(options, message):
    with pytest.raises(cp.InputError, match=message):
        cp.summarize_log(cp.Log.from_moves([[0]], [[0]], PD), **options)


@pytest.mark.parametrize("seed", range(40))
def test_sparse_random_log_has_consistent_tables(seed):
    rng = np.random.default_rng(seed)
    n_actions = rng.choice([1, 2, 3, 14])
    lengths = rng.integers(1, 4, size=rng.integers(1, 7))
    own, other = ([rng.integers(-1, n_actions, size=n) for n in lengths] for _ in range(2))
    own[-1][-1] = 0
    labels = [f"{'a' if seed % 2 else ''}{5 + action}" for action in range(n_actions)]
    log = cp.Log.from_moves(own, other, cp.Game(np.zeros((2, n_actions, n_actions)), labels))
    player, session, arm = rng.integers(3, size=(3, len(lengths))).astype(str)
    log = replace(log, player=player, columns={"session": session, "arm": arm})
    summary = cp.summarize_log(log, by="arm", cluster="session")
    assert "nan" not in str(summary) + summary.to_latex() + summary.to_csv()
    for group in summary.groups:
        is_included = (log.repeat_per_move(arm) == group.group) & (log.chosen >= 0)
        assert group.overall.moves == is_included.sum()
        for series in group.by_round, group.by_supergame:
            total = sum(item.value * item.moves for item in series.values())
            assert total == pytest.approx(group.overall.value * group.overall.moves)
        for table in group.tables.values():
            assert not any(x.low > x.value or x.high < x.value for x in table.values())


def test_log_without_observed_moves_is_rejected():
    with pytest.raises(cp.InputError, match="missing"):
        cp.summarize_log(cp.Log.from_moves([[-1]], [[0]], PD))
