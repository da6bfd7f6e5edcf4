"""Run R and Python code in subprocesses."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil

from benchmarks.problems import ROOT
from benchmarks.timing import RunTimeoutError, measure_cost

RSCRIPT = shutil.which(os.environ.get("RSCRIPT", "Rscript"))
TIMEOUT = 180  # seconds per subprocess


def kill_process_tree(pid):
    """Kill the subprocess `pid` and its descendants, such as Stan's chains."""
    process = psutil.Process(pid)
    for member in (process, *process.children(recursive=True)):
        with contextlib.suppress(psutil.NoSuchProcess):
            member.kill()


def _run_command(command, environment=None):
    """Run `command` and return its standard output and its `Cost`."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, env=environment, text=True, **pipes) as child:
        try:
            (stdout, stderr), cost = measure_cost(
                lambda: child.communicate(timeout=TIMEOUT), child.pid
            )
        except subprocess.TimeoutExpired:
            kill_process_tree(child.pid)
            raise RunTimeoutError(TIMEOUT) from None
    if child.returncode:
        raise RuntimeError(f"{command[0]} failed:\n{stderr}")
    return stdout, cost


def run_r(data, call, setup="", metrics=""):
    """Time `call` on `data` in R after `setup`. Return `seconds` and `metrics` of its `result`."""
    with tempfile.TemporaryDirectory() as directory:
        data.to_csv(data_path := Path(directory, "data.csv"), index=False)
        (script_path := Path(directory, "script.R")).write_text(f"""
            data <- read.csv("{data_path.as_posix()}", stringsAsFactors = TRUE)
            {setup}
            invisible(gc())
            start <- Sys.time()
            result <- {call}
            seconds <- as.numeric(Sys.time() - start, units = "secs")
            metrics <- c(list(seconds = seconds), list({metrics}))
            cat("\\n", jsonlite::toJSON(metrics, auto_unbox = TRUE, digits = NA))
        """)
        stdout, _ = _run_command([RSCRIPT, script_path])
    return json.loads(stdout.splitlines()[-1])


def run_python(code, *arguments, is_cold=False):
    """Return the `Cost` of `code` in a new process, with empty compile caches if `is_cold`.

    The compile caches are PyTensor's and Numba's. Bytecode is always cached, as for an installed
    package, regardless of PYTHONDONTWRITEBYTECODE. A warm-up run must write it first.
    """
    environment = os.environ | {"PYTHONPYCACHEPREFIX": str(ROOT / "build" / "bytecode")}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    with tempfile.TemporaryDirectory() as cache_directory:
        if is_cold:
            environment |= {
                "PYTENSOR_FLAGS": f"base_compiledir={cache_directory}",
                "NUMBA_CACHE_DIR": cache_directory,
            }
        _, cost = _run_command([sys.executable, "-c", code, *arguments], environment)
    return cost._replace(added_bytes=cost.peak_bytes)
