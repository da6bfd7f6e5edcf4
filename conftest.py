"""Options and fixtures shared by the tests and the doctests."""

import sys

import numpy as np
import pandas as pd
import pytest

import bayescount as bc


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="count a skipped test as a failure")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        report.outcome = "failed"
    return report


@pytest.fixture(autouse=True)
def _populate_doctest_namespace(doctest_namespace):
    doctest_namespace.update(bc=bc, np=np, pd=pd)


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")
