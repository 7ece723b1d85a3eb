"""Tournaments on a real Dask cluster, which listens on the loopback interface."""

import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
from support.machines import PD
from support.tournaments import (
    STRATEGIES,
    assert_same_results,
    make_failing_strategy,
    run_tournament,
)

import counterplay as cp

pytestmark = [pytest.mark.peer, pytest.mark.xdist_group("workers")]


@pytest.fixture
def cluster(tmp_path):
    """A scheduler's process and address, and a function that starts a worker process."""
    scheduler_file = tmp_path / "scheduler.json"
    common_options = ["--host", "127.0.0.1", "--scheduler-file", scheduler_file]
    common_options += ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    with ExitStack() as stack:

        def start_process(role, *options):
            command = [sys.executable, "-m", f"distributed.cli.dask_{role}"]
            process = stack.enter_context(subprocess.Popen([*command, *options, *common_options]))
            stack.callback(process.kill)
            return process

        def start_worker():
            options = "--nthreads", "1", "--no-nanny", "--local-directory", tmp_path
            return start_process("worker", *options)

        scheduler = start_process("scheduler", "--port", "0")
        while not (scheduler_file.exists() and scheduler_file.read_text().endswith("}")):
            assert scheduler.poll() is None
            time.sleep(0.05)
        address = json.loads(scheduler_file.read_text())["address"]
        yield SimpleNamespace(scheduler=scheduler, address=address, start_worker=start_worker)


def test_matches_and_their_errors_come_from_the_worker(cluster, monkeypatch):
    address = cluster.address
    with monkeypatch.context() as patch:
        patch.setattr("counterplay.tournaments.dask_backend.WORKER_TIMEOUT_SECONDS", 0.1)
        with pytest.raises(cp.InputError, match="has no workers"):
            run_tournament(scheduler=address)

    worker = cluster.start_worker()
    assert_same_results(run_tournament(scheduler=address), run_tournament())
    arguments = STRATEGIES[:3], cp.game("logit-pricing:firms=3,prices=2,shock=0.1"), 20, 2
    assert_same_results(
        cp.tournament(*arguments, groups=4, scheduler=address), cp.tournament(*arguments, groups=4)
    )

    own_pid = os.getpid()
    defects_remotely = [lambda own, other: int(os.getpid() != own_pid)]
    assert cp.tournament(defects_remotely, PD, 1, 1, scheduler=address).mean_payoffs == 1

    with pytest.raises(cp.InputError, match="Cannot send"):
        cp.tournament([lambda own, other: worker.poll()], PD, scheduler=address)
    with pytest.raises(cp.TournamentError, match=r"Match 1 .* played 7 in round 1"):
        cp.tournament([lambda own, other: 7], PD, 1, 1, scheduler=address)


def test_losing_a_worker_is_survived_and_losing_the_scheduler_is_an_error(cluster, tmp_path):
    workers = [cluster.start_worker(), cluster.start_worker()]
    flag_path = tmp_path / "flag"
    strategy = make_failing_strategy(flag_path)
    expected = run_tournament(strategy)
    flag_path.touch()
    assert_same_results(run_tournament(strategy, scheduler=cluster.address), expected)
    assert {worker.poll() for worker in workers} == {None, 9}

    scheduler_pid = cluster.scheduler.pid

    def kill_scheduler(own, other):
        os.kill(scheduler_pid, 9)
        time.sleep(60)

    with pytest.raises(cp.InputError, match="The cluster failed"):
        cp.tournament([kill_scheduler], PD, scheduler=cluster.address)
