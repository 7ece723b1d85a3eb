"""A thread-parallel map with cooperative cancellation. Compiled kernels release the GIL."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait

# An untimed wait is not interrupted by Ctrl-C on Windows, or once Polars has installed its signal
# handler. One long timeout would exceed threading.TIMEOUT_MAX on Windows.
_POLL_INTERVAL_SECONDS = 0.2

_worker_state = threading.local()


def map_in_threads[T, R](
    function: Callable[[T], R], items: Sequence[T], *, parallel: bool = True
) -> Iterator[R]:
    """Yield `function(item)` for each of `items`, in order.

    The calls are sequential if `parallel` is false, or inside another `map_in_threads`, which
    already occupies every core. Closing the iterator cancels the remaining calls.
    """
    if not parallel or len(items) < 2 or hasattr(_worker_state, "cancellation"):
        yield from map(function, items)
        return
    cancellation = threading.Event()
    executor = ThreadPoolExecutor(
        os.process_cpu_count(), initializer=_initialize_worker, initargs=(cancellation,)
    )
    try:
        futures = deque(executor.submit(function, item) for item in items)
        while futures:
            yield _wait_for_result(futures.popleft())
    finally:
        cancellation.set()
        executor.shutdown(wait=False, cancel_futures=True)


def raise_if_cancelled() -> None:
    """Raise CancelledError in a worker thread whose `map_in_threads` has been closed.

    Long computations call this periodically, because only the main thread receives Ctrl-C.
    """
    if hasattr(_worker_state, "cancellation") and _worker_state.cancellation.is_set():
        raise CancelledError


def _initialize_worker(cancellation: threading.Event) -> None:
    _worker_state.cancellation = cancellation


def _wait_for_result[R](future: Future[R]) -> R:
    while not future.done():
        wait([future], timeout=_POLL_INTERVAL_SECONDS)
    return future.result()
