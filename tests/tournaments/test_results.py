import csv

import numpy as np
import polars as pl
import pytest
from scipy import stats
from support.machines import PD

import counterplay as cp
from counterplay.report.heat_map import heat_map

TFT = cp.strategy("tit-for-tat")
ALLD = cp.strategy("always-D")
ALLC = cp.strategy("always-C")
RANDOM = cp.strategy("random")


def test_known_payoffs_and_ranking():
    result = cp.tournament([TFT, ALLD, ALLC], PD, rounds=10, repetitions=3)
    assert result.mean_payoffs == pytest.approx(np.array([[3, 0.9, 3], [1.4, 1, 5], [3, 0, 3]]))
    assert [standing.name for standing in result.ranking] == ["always-D", "tit-for-tat", "always-C"]
    assert result.ranking[0][1:] == pytest.approx((3.2, 3.2, 3.2))  # self-play does not count
    assert result.n_matches == 18


def test_mean_payoffs_average_both_seats_of_an_asymmetric_game():
    game = cp.Game([[[1, 2], [3, 4]], [[10, 20], [30, 40]]])
    first = cp.strategy("always-0")
    second = cp.strategy("always-1")
    expected = np.array([[1 + 10, 2 + 30], [3 + 20, 4 + 40]]) / 2
    assert np.array_equal(cp.tournament([first, second], game).mean_payoffs, expected)
    pooled = cp.tournament([second], game, against=[first, second])
    assert np.array_equal(pooled.mean_payoffs, expected[1:])
    assert (pooled.ranking[0].mean_payoff, pooled.n_matches) == (expected[1].mean(), 40)


def test_intervals_match_scipy_t_intervals():
    result = cp.tournament([RANDOM], PD, 20, 6, against=[TFT, ALLD])
    scores = result.payoffs[:, 0].reshape(2, 6).mean(axis=0)
    expected = stats.ttest_1samp(scores, 0).confidence_interval()
    assert result.ranking[0][2:] == pytest.approx(tuple(expected))
    assert np.isnan(cp.tournament([RANDOM, TFT], PD, repetitions=1).ranking[0].low)


def test_csv_and_parquet_rows_replay_and_csv_names_are_escaped(tmp_path):
    players = {"=1+1": RANDOM, 'it\'s "é",\nodd': TFT}
    result = cp.tournament(players, PD, repetitions=2, stop=0.1, out=tmp_path / "r.csv")
    result.save(tmp_path / "r.parquet")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["r.csv", "r.parquet"]
    with (tmp_path / "r.csv").open(newline="", encoding="utf-8") as file:
        csv_rows = list(csv.DictReader(file))
    parquet_rows = pl.read_parquet(tmp_path / "r.parquet").to_dicts()
    assert (csv_rows[2]["player1"], csv_rows[2]["player2"]) == ("'=1+1", 'it\'s "é",\nodd')
    for csv_row, row in zip(csv_rows, parquet_rows, strict=True):
        pair = players[row["player1"]], players[row["player2"]]
        match = cp.play(*pair, PD, seed=row["seed"], stop=0.1)
        assert len(match.moves) == row["rounds"]
        assert match.mean_payoffs.tolist() == [row["mean_payoff1"], row["mean_payoff2"]]
        for column in ("match", "seed", "mean_payoff2"):
            assert float(csv_row[column]) == row[column]


def test_heat_map_shows_mean_payoffs_in_rank_order():
    result = cp.tournament({"$c^$": ALLC, "d": ALLD}, PD)
    figure = heat_map(result)
    figure.draw_without_rendering()  # raises if a name is parsed as mathtext
    assert figure.axes[0].images[0].get_array().tolist() == [[1, 5], [0, 3]]
    assert [label.get_text() for label in figure.axes[0].get_yticklabels()] == ["d", "$c^$"]
