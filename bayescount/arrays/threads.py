"""Thread-based parallelism over blocks of work. NumPy releases the GIL while it computes."""

import contextlib
import contextvars
import functools
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from threadpoolctl import ThreadpoolController

_MAX_THREADS = 4  # more threads would only contend for the GIL between NumPy calls
# The worker count on entry to `reserve_worker_threads`, before BLAS was limited; 0 outside it.
_SAVED_THREAD_COUNT = contextvars.ContextVar("threads", default=0)
_LIMIT_LOCK = threading.RLock()


@functools.cache
def _get_blas_controller() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def _get_max_workers() -> int:
    """The BLAS thread count, which honours OMP_NUM_THREADS and the limits that joblib sets."""
    if saved_count := _SAVED_THREAD_COUNT.get():
        return saved_count
    counts = (pool["num_threads"] for pool in _get_blas_controller().info())
    return min(min(counts, default=os.cpu_count() or 1), _MAX_THREADS)


@contextlib.contextmanager
def _limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread, unless it is limited already.

    The limit is usually process-wide. A thread that saved another thread's limit of 1, and restored
    it last, would make it permanent. So only the thread that lowers the count restores it.
    """
    with _LIMIT_LOCK:
        is_limited = all(pool["num_threads"] == 1 for pool in _get_blas_controller().info())
        limiter = None if is_limited else _get_blas_controller().limit(limits=1)
    try:
        yield
    finally:
        if limiter is not None:
            with _LIMIT_LOCK:
                limiter.restore_original_limits()


@contextlib.contextmanager
def reserve_worker_threads() -> Iterator[None]:
    """Limit BLAS to one thread for the whole block, including between calls of `map_in_threads`.

    BLAS threads busy-wait after each product, which takes cores from the worker threads.
    """
    token = _SAVED_THREAD_COUNT.set(_get_max_workers())
    try:
        with _limit_blas_threads():
            yield
    finally:
        _SAVED_THREAD_COUNT.reset(token)


def map_in_threads[T, R](function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """A multithreaded `map`. Results are yielded in input order, for any number of threads."""
    items = list(items)
    if (worker_count := min(_get_max_workers(), len(items))) < 2:
        yield from map(function, items)
        return
    pending: deque[Future[R]] = deque()
    with _limit_blas_threads(), ThreadPoolExecutor(worker_count) as pool:
        for item in items:
            pending.append(pool.submit(contextvars.copy_context().run, function, item))
            # Bounding the pending tasks limits memory use, and lets Ctrl-C take effect promptly.
            if len(pending) > worker_count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
