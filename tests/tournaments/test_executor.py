import os
import threading

import pytest
from support.machines import PD
from support.tournaments import assert_same_results, make_failing_strategy, run_tournament

import counterplay as cp

pytestmark = pytest.mark.xdist_group("workers")


def test_results_do_not_depend_on_jobs():
    assert_same_results(run_tournament(jobs=2), run_tournament())


def test_matches_of_a_crashed_worker_are_replayed(tmp_path):
    flag_path = tmp_path / "flag"
    strategy = make_failing_strategy(flag_path)
    expected = run_tournament(strategy)
    flag_path.touch()
    assert_same_results(run_tournament(strategy, jobs=2), expected)
    assert not flag_path.exists()


def test_repeated_worker_crashes_end_the_run(monkeypatch):
    monkeypatch.setattr("counterplay.tournaments.executor.MAX_WORKER_CRASHES", 2)
    with pytest.raises(cp.TournamentError, match="Workers died 2 times"):
        cp.tournament([lambda own, other: os._exit(1)], PD, jobs=2)


def test_unpicklable_strategy_is_named_only_with_several_jobs():
    lock = threading.Lock()
    strategies = {"locked": lambda own, other: int(lock.locked())}
    assert cp.tournament(strategies, PD, 2).mean_payoffs == 3
    with pytest.raises(cp.InputError, match="Cannot send locked"):
        cp.tournament(strategies, PD, 2, jobs=2)


@pytest.mark.parametrize(
    ("fail", "cause"), [(lambda: 1 / 0, "ZeroDivisionError"), (lambda: 7, "played 7")]
)
@pytest.mark.parametrize("jobs", [1, 2])
def test_failure_names_the_player_match_and_round(fail, cause, jobs):
    def choose_move(own, other):
        return fail() if other == [1, 1] else 0

    strategies = [choose_move, cp.strategy("always-C"), cp.strategy("always-D")]
    pattern = (
        r"^Match 5 \(choose_move against always-D, repetition 1, seed \d+\): "
        r"choose_move .*in round 3"
    )
    with pytest.raises(cp.TournamentError, match=pattern) as raised:
        cp.tournament(strategies, PD, 5, 2, jobs=jobs)
    assert cause in str(raised.value)
    assert raised.value.finished.n_matches == 10
    assert raised.value.finished.mean_payoffs[0, 1] == 3
