"""Time and memory as functions of the row count, the group count and a factor's level count."""

from contextlib import closing

from bayescount.families import FAMILIES
from benchmarks import floor
from benchmarks.problems import Simulation
from benchmarks.tables import build_target_row, format_duration, format_target_result
from benchmarks.timing import RunTimeoutError
from benchmarks.worker import InputTimeoutError, Worker

ROW_COUNTS = (1_000, 10_000, 100_000)
GROUP_COUNTS = (50, 500, 5_000)
LEVEL_COUNTS = (10, 100, 1_000)

METHODS = ("mle", "posterior")
MAIN_CALLS = ("Model.fit:mle", "Model.fit:posterior", "Fit.predict", "checks.run", "checks.loo")
BENCHMARK_FAMILIES = (
    *(name for name in FAMILIES if "_" not in name),
    "truncated_negbinomial",
    "hurdle_negbinomial",
    "zero_inflated_poisson",
    "zero_inflated_negbinomial",
)
# Maximum (seconds, gigabytes) for a posterior with its checks, LOO and predictions, by row count.
RESOURCE_TARGETS = {"100000": (60, 1.5), "1000000": (600, 4)}

CALLS_NOTE = (
    "A negative binomial with 19 numeric predictors and a factor of three levels; "
    "`benchmarks/calls.py` has each call. A cell is one run: its time, the peak memory of the "
    "process, and in brackets what the call added to it. The process keeps the fits and libraries "
    "of earlier calls, except for `import` and `command`, which have their own. A dash follows a "
    "smaller case, or a fit, that ran over the time limit."
)
FAMILIES_NOTE = "Ten terms in each part. Counts with a dispersion come from a negative binomial."
GROUPS_NOTE = "A negative binomial with four terms and `(1 | g)`, ten rows to a group."
LEVELS_NOTE = "A negative binomial with four terms and one factor, on 20,000 rows."


def _measure_cells(call_name, simulations, options):
    """Measure a call at each size, in one process per size so that peak memory is comparable."""
    cells = dict.fromkeys(simulations)
    for heading, simulation in simulations.items():
        try:
            cost = options.workers[heading].measure_call(call_name, simulation, options.limit)
        except InputTimeoutError:
            break
        except RunTimeoutError as error:
            cells[heading] = error
            break
        memory = f"{cost.peak_bytes / 1e6:,.0f} MB (+{cost.added_bytes / 1e6:,.0f})"
        cells[heading] = f"{format_duration(cost.seconds)}, {memory}"
    return cells


def measure_by_rows(call_name, options):
    simulations = {
        f"{row_count:,} rows": Simulation("negbinomial", row_count, term_count=19, level_count=3)
        for row_count in options.sizes or ROW_COUNTS
    }
    yield {"Call": call_name} | _measure_cells(call_name, simulations, options)


def measure_by_family(family, options):
    simulations = {
        f"{row_count:,} rows": Simulation(family, row_count, term_count=10)
        for row_count in options.sizes or ROW_COUNTS
    }
    for method in ("mle",) if family.startswith("quasi") else METHODS:
        cells = _measure_cells(f"Model.fit:{method}", simulations, options)
        yield {"Family": family, "Method": method} | cells


def measure_by_groups(call_name, options):
    simulations = {
        f"{group_count:,} groups": Simulation(
            "negbinomial", 10 * group_count, term_count=4, group_count=group_count
        )
        for group_count in options.sizes or GROUP_COUNTS
    }
    yield {"Call": call_name} | _measure_cells(call_name, simulations, options)


def measure_by_levels(call_name, options):
    simulations = {
        f"{level_count:,} levels": Simulation(
            "negbinomial", 20_000, term_count=4, level_count=level_count
        )
        for level_count in options.sizes or LEVEL_COUNTS
    }
    yield {"Call": call_name} | _measure_cells(call_name, simulations, options)


def measure_workflow(size, _options):
    row_count, (max_seconds, max_gigabytes) = int(size), RESOURCE_TARGETS[size]
    description = f"Posterior, checks, LOO and `predict` together, {row_count:,} rows, 20 terms"
    target = f"{max_seconds} s, {max_gigabytes} GB"
    try:
        with closing(Worker()) as worker:
            cost = worker.measure_call(
                "workflow", Simulation("negbinomial", row_count), 2 * max_seconds
            )
    except RunTimeoutError as error:
        yield build_target_row(
            description, error, target=target, result=format_target_result(False)
        )
        return
    yield build_target_row(
        description,
        f"{format_duration(cost.seconds)}, {cost.peak_bytes / 1e9:.2f} GB",
        target=target,
        result=format_target_result(
            cost.seconds <= max_seconds and cost.peak_bytes <= max_gigabytes * 1e9
        ),
        floor_ratio=floor.format_posterior_ratio(cost.seconds, row_count),
    )
