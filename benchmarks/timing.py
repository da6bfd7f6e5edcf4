"""Measure time and memory."""

import contextlib
import threading
import time
from typing import NamedTuple

import pandas as pd
import psutil

BAYESCOUNT = "bayescount"
PEER_REPEATS = 3
TIME_BUDGET = 20  # seconds, after which a runner is not run again


class RunTimeoutError(Exception):
    """A process was killed after `timeout` seconds."""

    def __init__(self, timeout):
        super().__init__(f"over {timeout:g} s")


class Cost(NamedTuple):
    """Wall time, peak resident memory, and the increase of that peak over the initial memory."""

    seconds: float
    peak_bytes: int
    added_bytes: int


def measure_time(function, *arguments, **options):
    """Call `function` and return its result and its wall time in seconds."""
    start = time.perf_counter()
    result = function(*arguments, **options)
    return result, time.perf_counter() - start


def measure_cost(function, pid=None):
    """Call `function` and return its result and its `Cost` to process `pid` (default: this one)."""
    process, done, rss_samples = psutil.Process(pid), threading.Event(), []

    def sample_memory():
        with contextlib.suppress(psutil.NoSuchProcess):
            rss_samples.append(process.memory_info().rss)

    def poll_memory():
        while not done.wait(0.01):
            sample_memory()

    sample_memory()
    threading.Thread(target=poll_memory).start()
    try:
        result, seconds = measure_time(function)
    finally:
        done.set()
    sample_memory()
    return result, Cost(seconds, max(rss_samples), max(rss_samples) - rss_samples[0])


def run_interleaved(runners, repeats, repeat_factor=1):
    """Run `runners` round-robin, so that transient machine load affects all of them equally.

    A runner takes a seed and returns a dict of metrics that includes `seconds`. Its result is a
    Series of their medians, or the `RunTimeoutError` that it raised. `repeat_factor` multiplies
    the run count, which calls of a few milliseconds need for a stable median.
    """
    runs, elapsed, timeouts = {name: [] for name in runners}, dict.fromkeys(runners, 0.0), {}
    for round_index in range(repeats * repeat_factor):
        for name, runner in runners.items():
            has_repeats_left = name == BAYESCOUNT or round_index < PEER_REPEATS * repeat_factor
            if has_repeats_left and elapsed[name] < TIME_BUDGET and name not in timeouts:
                try:
                    runs[name].append(runner(round_index + 1))
                    elapsed[name] += runs[name][-1]["seconds"]
                except RunTimeoutError as error:
                    timeouts[name] = error
    return {name: pd.DataFrame(metrics).median() for name, metrics in runs.items()} | timeouts
