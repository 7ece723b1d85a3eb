"""Execution of tasks in this thread, in a pool of threads or processes, or on a Dask cluster."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import takewhile
from typing import Literal, Protocol

import joblib

from counterplay.tournaments.batches import BatchTask
from counterplay.tournaments.schedule import BatchResult
from counterplay.utils.errors import PlayerError
from counterplay.utils.validation import validate_int

MAX_JOBS = 1024  # more is a typing error
MAX_WORKER_CRASHES = 3  # one crash may be an accident, but repeated ones are a player's fault

type WorkerKind = Literal["threads", "processes"]


class BatchExecutor(Protocol):
    """Workers that run tasks."""

    @property
    def n_workers(self) -> int:
        """How many tasks can run at once."""

    @property
    def is_in_process(self) -> bool:
        """Whether every task runs in this process, so that nothing need be pickled."""

    def run_tasks(self, tasks: Iterable[BatchTask], prefer: WorkerKind) -> Iterable[BatchResult]:
        """Yield results as they complete, consuming `tasks` lazily.

        Raises:
            BrokenExecutor: If a worker crashes.
        """


@dataclass(frozen=True)
class LocalExecutor:
    """A `BatchExecutor` on this machine."""

    n_workers: int

    @property
    def is_in_process(self) -> bool:
        return self.n_workers == 1

    def run_tasks(self, tasks: Iterable[BatchTask], prefer: WorkerKind) -> Iterable[BatchResult]:
        parallel = joblib.Parallel(
            self.n_workers, return_as="generator_unordered", batch_size=1, prefer=prefer
        )
        return parallel(joblib.delayed(task)() for task in tasks)


@contextmanager
def open_executor(jobs: int, scheduler: str | None) -> Iterator[BatchExecutor]:
    """Yield the Dask cluster at the address `scheduler`, or else `jobs` local workers."""
    if jobs != -1:
        validate_int("jobs, unless it is -1 for every core,", jobs, 1, MAX_JOBS)
    if scheduler is None:
        yield LocalExecutor(joblib.cpu_count() if jobs == -1 else jobs)
        return
    from counterplay.tournaments.dask_backend import connect_to_cluster

    with connect_to_cluster(scheduler) as executor:
        yield executor


def run_until_complete(
    executor: BatchExecutor, list_tasks: Callable[[], Iterable[BatchTask]], prefer: WorkerKind
) -> Iterator[BatchResult]:
    """Run the tasks of `list_tasks()` repeatedly, until it returns none or a match fails.

    Several passes are needed because a task may time out or lose its worker. After a failure no
    task starts, but the results of those that are running are still yielded.
    """
    crash_count = 0
    has_failed = False

    def should_start(task: BatchTask) -> bool:
        return not has_failed

    needs_pass = True
    while needs_pass and not has_failed:
        needs_pass = False
        try:
            for result in executor.run_tasks(takewhile(should_start, list_tasks()), prefer):
                needs_pass = True
                has_failed = has_failed or result.failure is not None
                yield result
        except BrokenExecutor as error:
            needs_pass = True
            crash_count += 1
            if crash_count == MAX_WORKER_CRASHES:
                raise PlayerError(
                    f"Workers died {crash_count} times: a player crashes its process, or memory "
                    "ran out. Use one job to see which"
                ) from error
