import numpy as np
import polars as pl
import pytest
from support.state_followers import estimate_reaction, simulate_followers

import counterplay as cp
from counterplay.analysis.dependence_test import select_signal
from counterplay.analysis.signals import list_signal_logs


@pytest.mark.parametrize(("n_seats", "lag"), [(2, 0), (2, 1), (4, 0)])
def test_followers_of_a_state_do_not_react(n_seats, lag):
    def count_detections(**options):
        tables = (simulate_followers(seed, n_seats, lag=lag, n_matches=12) for seed in range(5))
        logs = (cp.read_log(table, **options).select("player1") for table in tables)
        return sum(bool(select_signal(list_signal_logs(log), None)[1].is_detected) for log in logs)

    assert count_detections() == 0
    assert count_detections(state="none") >= 4


def test_reaction_to_one_seat_is_detected_beside_the_state():
    tables = (simulate_followers(seed, n_seats=3, reciprocity=0.5) for seed in range(8))
    logs = (cp.read_log(table).select("player1") for table in tables)
    reactions = [cp.traits(log)["reaction"] for log in logs]
    assert all(trait.answer == "yes" and "player3" in trait.detail for trait in reactions)
    slopes = [trait.estimate.value for trait in reactions]
    assert np.mean(slopes) == pytest.approx(0.5, abs=0.08)


def test_prices_that_follow_demand_are_not_cuts():
    table = simulate_followers(0, actions=("3", "5", "7"), n_matches=1, n_rounds=400)
    assert estimate_reaction(table) == "no evidence"
    retaliation = cp.traits(cp.read_log(table), player="player1")["retaliation"]
    assert retaliation.estimate.occasions < 40  # only the rival's slips
    assert retaliation.answer != "yes"


def test_missing_moves_in_a_group_are_skipped():
    table = simulate_followers(0, n_seats=3, reciprocity=0.8).to_dict(as_series=False)
    rng = np.random.default_rng(0)
    for column in "move1", "move3":
        table[column] = [None if rng.random() < 0.1 else move for move in table[column]]
    assert estimate_reaction(pl.DataFrame(table)) == "yes"
