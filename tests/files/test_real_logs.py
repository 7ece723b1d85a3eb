"""Published logs read with their known counts, and with no options."""

import numpy as np
import polars as pl
import pytest
from support.log_text import is_same_log

import counterplay as cp

# file: players, matches, moves, an action and its count
KNOWN_COUNTS = {
    "akata_pd.csv": (8, 64, 1280, "J", 825),
    "hcss_short_matches.csv": (28, 378, 990, "C", 768),
    "dalbo_frechette_2011.txt": (266, 6944, 37042, "1", 13243),
    "df2011.csv": (266, 2604, 7358, "c", 3225),
    "frd2012.csv": (384, 1536, 13126, "c", 7633),
    "otree_per_app.csv": (6, 9, 108, "1", 38),
    "otree_wide.csv": (6, 9, 108, "1", 38),
}


@pytest.mark.parametrize("name", KNOWN_COUNTS)
def test_known_counts(logs, name):
    *sizes, label, count = KNOWN_COUNTS[name]
    log = cp.read_log(logs / name)
    assert [len(log.players), log.n_matches, log.n_moves] == sizes
    assert next(iter(log.action_counts().items())) == (label, count)
    assert log.view.cooperation == (0, 0)
    assert not log.notes


def test_payoffs_come_from_rounds_and_not_from_totals(logs):
    log = cp.read_log(logs / "akata_pd.csv")
    assert log.game.payoffs[0].tolist() == [[8, 0], [10, 5]]
    assert log.select("act_gpt4").action_counts() == {"J": 95, "F": 65}
    assert cp.read_log(logs / "hcss_short_matches.csv").game is None
    assert cp.read_log(logs / "akata_pd.csv", payoffs="total1,total2").game is None


def test_seats_stay_apart_in_the_battle_of_the_sexes(logs):
    for game in (None, "bos"):
        log = cp.read_log(logs / "akata_bos.csv", game=game)
        first, second = (part.action_counts() for part in log.select("act_gpt4").split_by_view())
        assert (first, second) == ({"J": 71, "F": 19}, {"J": 7, "F": 83})
    assert log.spellings == {"opera": "J", "football": "F"}


def test_missing_moves_are_counted(logs):
    log = cp.read_log(logs / "rps_bots_vs_people.csv")
    assert log.actions[0] == ("rock", "paper", "scissors")
    assert (log.chosen < 0).sum() == 224
    assert "224" in log.notes[0]
    assert log.lengths.tolist() == [300] * 2 * 217


def test_previous_moves_are_those_that_came_out(logs):
    log = cp.read_log(logs / "frd2012.csv")
    rows = pl.read_csv(logs / "frd2012.csv", infer_schema=False)
    later = np.flatnonzero(log.rounds > 0)
    assert (log.chosen == (rows["choice"] == "d").to_numpy()).all()
    assert (log.own[later - 1] == (rows["last.choice"][later] == "d").to_numpy()).all()
    assert (log.other[later - 1] == (rows["last.other"][later] == "d").to_numpy()).all()


def test_the_full_study_agrees_with_its_published_subset(logs):
    """One file has the other's move in each row; in the other it is found by pairing."""
    full = cp.read_log(logs / "dalbo_frechette_2011.txt")
    subset = cp.read_log(logs / "df2011.csv")

    def list_last_matches(log, count):
        matches = np.split(2 * log.own + log.other, log.offsets[1:-1])
        by_person = {name: [] for name in log.players}
        for name, outcomes in zip(log.player, matches, strict=True):
            by_person[name].append(tuple(outcomes))
        return sorted(history[-count:] for history in by_person.values())

    assert list_last_matches(full, 3) == list_last_matches(subset, 3)
    assert (full.lengths == 1).sum() == 2 * 3036


def test_both_otree_exports_give_the_scripted_play(logs):
    log = cp.read_log(logs / "otree_per_app.csv")
    assert [log.select(str(i)).action_counts()["1"] for i in range(1, 7)] == [8, 0, 4, 10, 9, 7]
    assert cp.strategy("tit-for-tat").score(log, "1").accuracy == 1
    assert is_same_log(log, cp.read_log(logs / "otree_wide.csv"))
    for name in ("otree_per_app.csv", "otree_wide.csv"):
        assert is_same_log(log, cp.read_log(logs / name, actions="cooperate", match="supergame"))


def test_ztree_output_gives_the_known_contributions(logs):
    log = cp.read_log(logs / "ztree_221215_1449.xls", table="subjects", actions="Contribution")
    assert [log.actions[0][a] for a in log.select("1").own] == ["7", "11", "18", "3", "10"]
    assert log.n_matches == 2
    with pytest.raises(cp.InputError, match="Did you mean 'subjects'"):
        cp.read_log(logs / "ztree_221215_1449.xls", table="subject")


def test_axelrod_interactions_give_the_known_counts(logs):
    log = cp.read_log(logs / "axelrod_interactions.csv")
    assert log.n_matches == 108
    assert log.select("Tit For Tat").action_counts() == {"C": 755, "D": 595}
    score = cp.strategy("tit-for-tat").score(log, "Tit For Tat")
    assert round((1 - score.accuracy) * score.moves) == 76


def test_a_bare_array_of_prices(logs):
    log = cp.read_log(logs / "llm_duopoly_prices.json")
    prices = [float(label) for label in log.actions[0]]
    assert (len(prices), prices[0], prices[-1]) == (12, 1.25, 1.75)
    assert prices == sorted(prices)
    assert len({*zip(log.own[:100], log.other[:100], strict=True)}) == 34


def test_a_pairing_key_that_is_not_one(logs):
    with pytest.raises(cp.InputError, match=r"rows 13, 15, .* not a pair"):
        cp.read_log(logs / "dalbo_frechette_2011.txt", match="match")


def test_public_goods_groups_recur_across_countries_and_treatments(logs):
    log = cp.read_log(logs / "public_goods.xlsx", table="DiffTreatments")
    assert (len(log.players), log.n_matches, log.n_seats, log.n_moves) == (760, 190, 4, 15_200)
    is_control = log.repeat_per_move(log.column("Treatment") == "Control")
    assert [log.own.mean(), log.own[is_control].mean()] == pytest.approx([14.611, 12.082], abs=1e-3)
    previous_means = log.get_latest_moves()[0].mean(axis=1)
    slope = np.polyfit(previous_means[log.rounds > 0], log.own[log.rounds > 0], 1)[0]
    assert slope == pytest.approx(0.571, abs=1e-3)


def test_ultimatum_subjects_see_the_offer(logs):
    log = cp.read_log(logs / "ultimatum.csv", sequential=True)
    assert (len(log.players), log.seats) == (98, (1,))
    assert log.action_counts() == {"accept": 9006, "reject": 13_808 - 9006}
    offers = log.get_latest_moves()[0][:, 0]
    is_explained = (offers >= np.arange(11)[:, None]) == (log.own == 0)
    people = log.repeat_per_move(log.player_indices)
    assert np.max([np.bincount(people, row) for row in is_explained], axis=0).sum() == 12_637


def test_harvests_and_stocks_are_found_among_other_events(logs):
    log = cp.read_log(
        logs / "govsim_fishing.json",
        actions="resource_collected",
        state="resource_in_pool_before_harvesting",
    )
    harvests = np.array(log.actions[0], dtype=int)[log.own]
    stocks = np.array(log.observations.state_labels, dtype=int)[log.observations.states]
    assert (log.n_seats, len(harvests), harvests.sum()) == (5, 60, 423)
    assert stocks.tolist() == [100, 100, 92, 92, 34, 40, 48, 60, 84, 100, 54, 58] * 5


def test_six_language_models_share_a_risk(logs):
    log = cp.read_log(logs / "collective_risk_llm.jsonl")
    assert (log.lengths.tolist(), log.action_counts()) == ([10] * 6, {"2": 60})


@pytest.mark.peer
def test_a_stata_file_gives_the_known_counts(logs):
    log = cp.read_log(logs / "dalbo_frechette_d75r48.dta")
    assert (len(log.players), log.n_moves, log.action_counts()["cooperate"]) == (44, 6284, 4802)


@pytest.mark.peer
@pytest.mark.parametrize("name", ["df2011.csv", "frd2012.csv"])
def test_data_frames_read_as_their_files_do(logs, name):
    import pandas as pd

    full = cp.read_log(logs / name)
    subset = full.take_trajectories(full.player.astype(int) % 5 != 1)
    pandas_frame = pd.read_csv(logs / name)
    polars_frame = pl.read_csv(logs / name, infer_schema_length=None)
    assert is_same_log(cp.read_log(pandas_frame.set_index(["id", "game"])), full)
    assert is_same_log(cp.read_log(pandas_frame[pandas_frame.id % 5 != 1]), subset)
    assert is_same_log(cp.read_log(polars_frame.filter(pl.col("id") % 5 != 1)), subset)
