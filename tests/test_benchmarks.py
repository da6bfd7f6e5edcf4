"""The benchmarks cover the public API and report correctly. No test here asserts a speed."""

import inspect
from contextlib import closing

import numpy as np
import pytest

import bayescount as bc
from benchmarks import __main__ as benchmark_cli
from benchmarks import calls, scaling, subprocesses, tables, timing
from benchmarks.problems import CaseUnavailableError, Simulation
from benchmarks.worker import InputTimeoutError, Worker

pytestmark = pytest.mark.filterwarnings("ignore::bayescount.BayescountWarning")


def iterate_public_callables(module, prefix=""):
    for name in module.__all__:
        member = getattr(module, name)
        if inspect.ismodule(member):
            yield from iterate_public_callables(member, f"{name}.")
        elif inspect.isclass(member):
            methods = inspect.getmembers(member, inspect.isfunction)
            yield from (f"{prefix}{name}.{x}" for x, _ in methods if not x.startswith("_"))
        elif callable(member):
            yield prefix + name


def test_public_calls_cover_every_public_callable():
    benchmarked_names = {name.partition(":")[0] for name in calls.PUBLIC_CALLS}
    extra_names = {"import", "command", "Model", "Prior", "Fit.null_deviance"}
    assert benchmarked_names == set(iterate_public_callables(bc)) | extra_names


@pytest.mark.slow
def test_every_benchmark_call_runs(tmp_path):
    problem = Simulation("negbinomial", 200, term_count=2, level_count=3).build_problem()
    inputs = calls.InputCache(problem=problem, output_directory=tmp_path)
    for call in calls.CALLS.values():
        inputs.bind_call(call)()
    assert set(inputs) == {"problem", "output_directory", *calls.INPUT_FACTORIES}
    assert {path.name for path in tmp_path.iterdir()} == {"data.csv", "fit.nc", "report.html"}


@pytest.mark.parametrize("family", scaling.BENCHMARK_FAMILIES)
def test_simulated_data_are_valid_for_their_family(family):
    problem = Simulation(family, 300, term_count=2).build_problem()
    assert problem.build_model().fit("mle").nobs == 300


def test_case_selectors_apply_to_preceding_section():
    selected_cases = benchmark_cli.select_cases(["calls", "analyze", "datasets.*", "startup"])
    assert selected_cases == {
        "calls": ["analyze", "datasets.describe", "datasets.load"],
        "startup": ["warm", "empty"],
    }
    target_sections = list(benchmark_cli.select_cases(["targets"]))
    assert target_sections == [
        "posterior",
        "loo",
        "mle",
        "latent",
        "latent_mle",
        "startup",
        "together",
    ]
    with pytest.raises(ValueError, match="'warm' is neither"):
        benchmark_cli.select_cases(["mle", "warm"])


def test_interleaved_runs_respect_time_budget_and_return_medians():
    def create_runner(*times):
        return lambda seed: {"seconds": times[seed - 1]}

    def raise_timeout(seed):
        raise timing.RunTimeoutError(7)

    runners = {
        timing.BAYESCOUNT: create_runner(5, 1, 2, 4, 3),
        "fast": create_runner(1, 9, 2),
        "slow": create_runner(15, 17),
    }
    runs = timing.run_interleaved(runners | {"timeout": raise_timeout}, repeats=5)
    assert [runs[name].seconds for name in runners] == [3, 2, 16]
    assert str(runs["timeout"]) == "over 7 s"


@pytest.mark.parametrize(("ratio", "expected"), [(4.99, "missed"), (5, "met"), (None, None)])
def test_ratio_is_compared_with_target_before_rounding(ratio, expected):
    assert tables.build_target_row("work", "1 s", ratio=ratio, target=5)["Result"] == expected


def test_cost_includes_allocated_memory():
    _, cost = timing.measure_cost(lambda: np.ones(25_000_000))
    assert cost.added_bytes == pytest.approx(200e6, rel=0.2)


def test_subprocess_writes_bytecode_despite_environment(monkeypatch, tmp_path):
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    monkeypatch.setattr(subprocesses, "ROOT", tmp_path)
    subprocesses.run_python("import colorsys", is_cold=True)
    assert list(tmp_path.rglob("colorsys.*.pyc"))


def test_subprocess_is_killed_on_timeout(monkeypatch):
    monkeypatch.setattr(subprocesses, "TIMEOUT", 0.2)
    with pytest.raises(timing.RunTimeoutError, match="over 0.2 s"):
        subprocesses.run_python("import time; time.sleep(600)")


def test_failed_case_does_not_abort_other_cases(monkeypatch, capsys):
    def measure_inverse(case, options):
        if case == "absent":
            raise CaseUnavailableError("it needs data")
        yield {"Case": case, "Inverse": 1 / int(case)}

    section = benchmark_cli.Section("Inverses", ["2", "0", "absent", "4"], measure_inverse)
    monkeypatch.setattr(benchmark_cli, "SECTIONS", {"inverses": section})
    assert benchmark_cli.main([]) == 1
    stdout, stderr = capsys.readouterr()
    assert "| Case | Inverse |\n| --- | --- |\n| 2 | 0.5 |\n| 4 | 0.25 |" in stdout
    assert "Failed: inverses 0." in stdout
    assert stderr.index("| 2 | 0.5 |") < stderr.index("ZeroDivisionError")
    assert "Skipped inverses absent: it needs data." in stderr


@pytest.mark.slow
def test_worker_recovers_after_timeout():
    simulation = Simulation("poisson", 5_000, term_count=2)
    with closing(Worker()) as worker:
        with pytest.raises(timing.RunTimeoutError):
            worker.measure_call("Model.fit:posterior", simulation, timeout=0.001)
        with pytest.raises(InputTimeoutError):
            worker.measure_call("Fit.predict", simulation, timeout=60)
        assert 0 < worker.measure_call("Fit.predict:mle", simulation, timeout=60).seconds < 60
