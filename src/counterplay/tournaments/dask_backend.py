"""Execution of tasks on a Dask cluster."""

from collections.abc import Iterable, Iterator
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import Any

from counterplay.adapters.optional_imports import require_extra
from counterplay.tournaments.batches import BatchTask
from counterplay.tournaments.schedule import BatchResult
from counterplay.utils.errors import InputError

with require_extra("dask"):
    import distributed

WORKER_TIMEOUT_SECONDS = 60  # a job queue may need this long to start the first worker
_TASKS_PER_WORKER = 2  # one running and one queued, which hides the network's latency


@dataclass(frozen=True)
class DaskExecutor:
    """A `BatchExecutor` that submits to a `distributed.Client` with `n_workers` threads."""

    client: Any
    n_workers: int
    is_in_process = False

    def run_tasks(self, tasks: Iterable[BatchTask], prefer: str) -> Iterator[BatchResult]:
        # pure=False spares Dask from hashing each task.
        futures = (self.client.submit(task, pure=False) for task in tasks)
        try:
            initial_futures = list(islice(futures, _TASKS_PER_WORKER * self.n_workers))
            pending = distributed.as_completed(initial_futures, loop=self.client.loop)
            for future in pending:
                yield future.result()
                pending.update(list(islice(futures, 1)))
        except distributed.KilledWorker as error:
            raise BrokenExecutor from error
        except InputError:
            raise
        except Exception as error:
            raise InputError(
                f"The cluster failed: {error!r}. Check that the scheduler is still up, and that it "
                "and the workers have this version of counterplay"
            ) from error


@contextmanager
def connect_to_cluster(address: str) -> Iterator[DaskExecutor]:
    """Yield an executor for the scheduler at `address`, once it has a worker."""
    try:
        client = distributed.Client(address, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {address}: {error}") from error
    with client:
        try:
            client.wait_for_workers(1, timeout=WORKER_TIMEOUT_SECONDS)
        except TimeoutError as error:
            raise InputError(f"{address} has no workers. Run: dask worker {address}") from error
        # The worker may have left again, and Dask then queues tasks for the next one.
        yield DaskExecutor(client, n_workers=max(1, sum(client.nthreads().values())))
