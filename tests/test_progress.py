"""Slow operations show progress in a terminal and in a notebook. DELAY = 0 always shows it."""

import os
import subprocess
import sys

import nbformat
import pytest
from nbclient import NotebookClient

import bayescount as bc
from bayescount import progress

SCRIPT = """
import functools
import bayescount as bc
from bayescount import progress
progress.DELAY = 0
progress.tqdm = functools.partial(progress.tqdm, mininterval=0)
fit = bc.Model("Days ~ Eth", bc.datasets.load("quine"), "poisson").fit(random_seed=1)
"""


@pytest.fixture
def model():
    return bc.Model("Days ~ Eth", bc.datasets.load("quine"), "negbinomial")


@pytest.fixture
def _disable_progress_delay(monkeypatch):
    tqdm = progress.tqdm
    monkeypatch.setattr(progress, "DELAY", 0)
    monkeypatch.setattr(progress, "tqdm", lambda **options: tqdm(**options | {"mininterval": 0}))


def test_fast_operation_prints_nothing(model, monkeypatch, capsys):
    monkeypatch.setattr(progress, "DELAY", 1e6)
    model.fit(random_seed=1).predict()
    assert capsys.readouterr() == ("", "")


@pytest.mark.usefixtures("_disable_progress_delay")
def test_progressbar_false_prints_nothing(model, capsys):
    model.fit(random_seed=1, progressbar=False)
    assert capsys.readouterr() == ("", "")


@pytest.mark.usefixtures("_disable_progress_delay")
def test_each_operation_prints_its_stage(model, capsys):
    fit = model.fit(random_seed=1)
    for operation, stage in [
        (lambda: model.fit(sampler="hmc", random_seed=1), "Sampling"),
        (fit.predict, "Predicting"),
        (lambda: fit.simulate(10), "Simulating"),
        (lambda: bc.checks.run(fit), "Simulating replicates"),
        (lambda: bc.checks.loo(fit), "Scoring rows"),
    ]:
        capsys.readouterr()
        operation()
        captured = capsys.readouterr()
        assert stage in captured.err
        assert not captured.out


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_terminal_progress_overwrites_one_line():
    import termios

    master_fd, slave_fd = os.openpty()
    termios.tcsetwinsize(slave_fd, (24, 80))
    output = b""
    with subprocess.Popen([sys.executable, "-c", SCRIPT], stderr=slave_fd) as process:
        os.close(slave_fd)
        try:
            while chunk := os.read(master_fd, 4096):
                output += chunk
        except OSError:  # Linux raises EIO once the child closes the pseudo-terminal
            pass
    os.close(master_fd)
    assert process.returncode == 0
    assert b"\rSampling" in output
    assert b"\n" not in output


@pytest.mark.slow
def test_notebook_shows_progress_then_fit_as_html():
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(f"{SCRIPT}fit")])
    *streams, result = NotebookClient(notebook, timeout=300).execute().cells[0].outputs
    assert "Sampling" in "".join(stream.text for stream in streams)
    assert "<table" in result.data["text/html"]
