"""Measure calls in a worker process, which has separate memory and can be killed on timeout."""

import functools
import multiprocessing
import os
import tempfile
import warnings
from concurrent.futures import ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

from benchmarks.calls import CALLS, INPUT_NAME_BY_FACTORY, InputCache, get_input_names
from benchmarks.subprocesses import kill_process_tree
from benchmarks.timing import Cost, RunTimeoutError, measure_cost


class InputTimeoutError(Exception):
    """The inputs of a call could not be built within the timeout."""


class Worker:
    """A process that caches inputs between calls and is replaced after a timeout."""

    def __init__(self):
        self._directory = tempfile.TemporaryDirectory()
        self._pool = None
        self._timed_out_inputs = set()

    def measure_call(self, name, simulation, timeout):
        """Return the `Cost` of `CALLS[name]` on the data of `simulation`."""
        call, job = CALLS[name], (name, simulation, self._directory.name)
        if any(
            (input_name, simulation) in self._timed_out_inputs
            for input_name in get_input_names(call)
        ):
            raise InputTimeoutError
        try:
            # Imports and inputs get 60 s more, so that a short timeout does not skip every call.
            self._run_job(_prepare_call, job, timeout + 60)
        except RunTimeoutError:
            raise InputTimeoutError from None
        try:
            return self._run_job(_measure_prepared_call, job, timeout)
        except RunTimeoutError:
            self._timed_out_inputs.add((INPUT_NAME_BY_FACTORY.get(call), simulation))
            raise

    def close(self):
        if self._pool is not None:
            self._pool.shutdown()
        self._directory.cleanup()

    def _run_job(self, function, job, timeout):
        if self._pool is None:
            self._pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
            self._pid = self._pool.submit(os.getpid).result()
        future = self._pool.submit(function, *job)
        if not wait([future], timeout).done:
            kill_process_tree(self._pid)
            self._pool = None
            raise RunTimeoutError(timeout)
        if isinstance(future.exception(), BrokenProcessPool):  # as when memory runs out
            self._pool = None
        return future.result()


# The functions below run in the worker's process.


@functools.lru_cache(maxsize=2)  # a simulation and its warm-up version
def _get_input_cache(simulation, directory):
    return InputCache(
        problem=simulation.build_problem(), output_directory=Path(tempfile.mkdtemp(dir=directory))
    )


def _prepare_call(name, simulation, directory):
    """Run the call on a small simulation to import its libraries, then build its inputs."""
    warnings.simplefilter("ignore")
    _get_input_cache(simulation.shrink_to_warmup(), directory).bind_call(CALLS[name])()
    _get_input_cache(simulation, directory).bind_call(CALLS[name])


def _measure_prepared_call(name, simulation, directory):
    call, inputs = CALLS[name], _get_input_cache(simulation, directory)
    result, cost = measure_cost(inputs.bind_call(call))
    if call in INPUT_NAME_BY_FACTORY:
        inputs[INPUT_NAME_BY_FACTORY[call]] = result
    return result if isinstance(result, Cost) else cost  # a subprocess returns its own Cost
