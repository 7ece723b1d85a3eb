import threading
import time
from concurrent.futures import CancelledError

import pytest

from counterplay.utils.parallel import map_in_threads, raise_if_cancelled

WINDOWS_TIMEOUT_MAX = 4_294_967


def square_slowly(value):
    time.sleep(0.01 * (3 - value))
    return value**2


def test_results_are_in_input_order():
    assert list(map_in_threads(square_slowly, range(3))) == [0, 1, 4]


def test_main_thread_waits_with_timeouts_that_windows_accepts(monkeypatch):
    timeouts = []
    original_wait = threading.Condition.wait

    def record_wait(condition, timeout=None):
        timeouts.append(timeout)
        return original_wait(condition, timeout)

    monkeypatch.setattr(threading.Condition, "wait", record_wait)
    list(map_in_threads(time.sleep, [0.1, 0.1]))
    assert 0 < max(filter(None, timeouts), default=0) < WINDOWS_TIMEOUT_MAX


def test_nested_map_stays_in_the_worker_thread():
    def count_threads(_):
        inner_ids = map_in_threads(lambda _: threading.get_ident(), range(4))
        return len({threading.get_ident(), *inner_ids})

    assert list(map_in_threads(count_threads, range(2))) == [1, 1]


def test_closing_the_iterator_cancels_running_calls():
    started = threading.Event()
    cancelled = threading.Event()

    def wait_until_cancelled(index):
        if index == 0:
            return
        started.set()
        try:
            for _ in range(1000):
                raise_if_cancelled()
                time.sleep(0.01)
        except CancelledError:
            cancelled.set()

    results = map_in_threads(wait_until_cancelled, range(2))
    next(results)
    assert started.wait(10)
    results.close()
    assert cancelled.wait(10)


def test_timeout_error_of_the_function_propagates():
    def raise_timeout(_):
        raise TimeoutError("from the function")

    with pytest.raises(TimeoutError, match="from the function"):
        list(map_in_threads(raise_timeout, range(2)))
