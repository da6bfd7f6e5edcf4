import threading

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from bayescount.arrays.threads import map_in_threads, reserve_worker_threads


@pytest.fixture
def _limit_blas_to_two_threads():
    with threadpool_limits(2, user_api="blas"):
        yield


pytestmark = pytest.mark.usefixtures("_limit_blas_to_two_threads")


def test_results_are_in_input_order_when_tasks_finish_out_of_order():
    second_is_done = threading.Event()

    def process_item(item):
        if item == 0:
            assert second_is_done.wait(30)
        second_is_done.set()
        return item * item

    assert list(map_in_threads(process_item, range(9))) == [item * item for item in range(9)]


def test_blas_limit_of_one_runs_tasks_in_calling_thread():
    with threadpool_limits(1, user_api="blas"):
        assert set(map_in_threads(lambda _: threading.get_ident(), range(4))) == {
            threading.get_ident()
        }


def test_workers_inherit_numpy_error_settings():
    with np.errstate(over="raise"):
        assert set(map_in_threads(lambda _: np.geterr()["over"], range(4))) == {"raise"}


def test_exception_stops_submission_and_restores_blas_threads():
    before, started = threadpool_info(), []

    def process_item(item):
        started.append(item)
        return 1 / item

    with pytest.raises(ZeroDivisionError):
        list(map_in_threads(process_item, range(100)))
    assert len(started) <= 3
    assert threadpool_info() == before


def test_blas_limit_keeps_worker_threads_and_is_restored_on_exit():
    def get_blas_thread_counts():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    with reserve_worker_threads():
        assert get_blas_thread_counts() == {1}
        assert threading.get_ident() not in map_in_threads(lambda _: threading.get_ident(), "ab")
    assert get_blas_thread_counts() == {2}


@pytest.mark.parametrize("exit_order", [(0, 1), (1, 0)])
def test_overlapping_limits_in_two_threads_restore_blas(exit_order):
    expected = threadpool_info()
    entered, released = ([threading.Event(), threading.Event()] for _ in range(2))

    def hold_limit(index):
        with reserve_worker_threads():
            entered[index].set()
            released[index].wait(30)

    threads = [threading.Thread(target=hold_limit, args=(index,)) for index in range(2)]
    for thread, event in zip(threads, entered, strict=True):
        thread.start()
        assert event.wait(30)
    for index in exit_order:
        released[index].set()
        threads[index].join()
    assert threadpool_info() == expected
