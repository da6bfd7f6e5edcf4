"""The checks of structure along the columns in `time=`, `groups=` and `graphs=`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any, NamedTuple

import pandas as pd

from bayescount import checks
from bayescount.checks.result import SIGNIFICANCE_LEVEL, Check, CheckTable, describe_statistic
from bayescount.checks.standard import STRUCTURE_CHECKS
from bayescount.checks.structure import read_model_column
from bayescount.errors import ArgumentError, DataError
from bayescount.formula.columns import convert_to_factor
from bayescount.results import Fit
from bayescount.specification import Specification

STRUCTURE_ROWS = (*STRUCTURE_CHECKS, "clustering", "spatial correlation")


class StructureColumns(NamedTuple):
    """The validated columns along which rows may be dependent. The model holds the graphs."""

    time: str | None = None
    groups: tuple[str, ...] = ()  # with the areas that have several observations
    series: tuple[str, ...] = ()  # those of `groups` that may each have a series of their own


class CheckResults(NamedTuple):
    """A fit's table of checks, and what its failed checks of structure call for."""

    table: pd.DataFrame
    suggestions: list[Check]  # the failed checks that name a formula
    has_unexplained_dependence: bool  # the check in row order fails, and none along a column does


def read_structure_columns(model: Specification, time: Any, groups: Any) -> StructureColumns:
    """Validate `time`, `groups` and the graphs against the rows of `model`, before any fit."""
    if groups is None or isinstance(groups, str):
        groups = [] if groups is None else [groups]
    if isinstance(groups, Mapping | pd.Series | pd.DataFrame) or not isinstance(groups, Iterable):
        raise ArgumentError(
            "groups must be the name of a column or a list of names, not a "
            f"{type(groups).__name__}."
        )
    group_names = []
    for name in groups:
        label_count = len(convert_to_factor(_read_column(model, name, "groups")).categories)
        if not 1 < label_count < model.nobs:
            raise DataError(
                f"The column {name!r} in groups has {label_count} label(s) in {model.nobs} "
                "observations. Name a column with two or more labels, one of which repeats."
            )
        group_names.append(name)
    for name, graph in model.graphs.items():
        areas = convert_to_factor(_read_column(model, name, "graphs"))
        graph.find_indices(areas, name, model.index)
        if 1 < len(areas.categories) < model.nobs:
            group_names.append(name)
    unique_names = tuple(dict.fromkeys(group_names))
    if time is None:
        return StructureColumns(None, unique_names)
    times = _read_column(model, time, "time")
    if isinstance(times, pd.Categorical):
        raise DataError(
            f"The column {time!r} in time holds labels, such as {times[0]!r}. Convert it to "
            "numbers or dates."
        )
    if (time_count := len(pd.unique(times))) < 2:
        raise DataError(f"The column {time!r} in time has one value. Omit time, or name another.")
    series = [name for name in unique_names if name != time] if time_count < len(times) else []
    return StructureColumns(time, unique_names, tuple(series))


def run_checks(fit: Fit, columns: StructureColumns, seed: int | None) -> CheckResults:
    """Extend `checks.run` by a row for each kind of structure in `columns`.

    A row reports its smallest p-value, which Bonferroni's method adjusts for every test in the
    table. The row of autocorrelation over time replaces that in row order, unless only that fails.
    """
    table = checks.run(fit, random_seed=seed)
    rows = {str(name): Check(**row) for name, row in table.iterrows()}
    row_order = rows.get("autocorrelation")
    has_row_dependence = row_order is not None and row_order.passed is False
    named = _adjust_checks(_run_named_checks(fit, columns, seed), table["passed"].count())
    # The check in row order can only guess at a column, so its formula is never tried.
    suggestions = _select_suggestions([rows.get("linearity"), *(check for _, check in named)])
    is_unexplained = has_row_dependence and all(check.passed is not False for _, check in named)
    if not named:
        return CheckResults(table, suggestions, is_unexplained)
    for name in dict.fromkeys(name for name, _ in named):
        same_kind = (check for kind, check in named if kind == name)
        worst = min(same_kind, key=lambda check: (check.passed is None, check.p_value))
        if name != "autocorrelation" or worst.passed is False or not has_row_dependence:
            rows[name] = worst
    index = pd.Index(rows, name=table.index.name)
    extended = pd.DataFrame(list(map(asdict, rows.values())), index=index, dtype=object)
    return CheckResults(CheckTable(extended.astype(table.dtypes)), suggestions, is_unexplained)


def find_suggestions(fit: Fit, columns: StructureColumns, seed: int | None) -> list[Check]:
    """Run only the checks that can call for a term, and return those that do."""
    linearity = ("linearity", checks.check_linearity(fit, random_seed=seed))
    adjusted = _adjust_checks([linearity, *_run_named_checks(fit, columns, seed)], 0)
    return _select_suggestions([check for _, check in adjusted])


def _read_column(model: Specification, name: Any, argument: str) -> Any:
    values = read_model_column(model, name, None, argument)
    if name in model.response.columns:
        raise ArgumentError(f"{argument} names the response {name!r}. Name another column.")
    return values


def _run_named_checks(
    fit: Fit, columns: StructureColumns, seed: int | None
) -> list[tuple[str, Check]]:
    """Return each check with the name of its row."""
    series = (None, *columns.series) if columns.time else ()
    return [
        *(
            (
                "autocorrelation",
                checks.check_autocorrelation(fit, columns.time, by, random_seed=seed),
            )
            for by in series
        ),
        *(
            ("clustering", checks.check_clustering(fit, x, random_seed=seed))
            for x in columns.groups
        ),
        *(
            ("spatial correlation", checks.check_spatial_correlation(fit, *item, random_seed=seed))
            for item in fit._specification.graphs.items()
        ),
    ]


def _adjust_checks(
    named: Sequence[tuple[str, Check]], other_test_count: int
) -> list[tuple[str, Check]]:
    test_count = other_test_count + sum(check.passed is not None for _, check in named)
    return [(name, _adjust_check(check, max(test_count, 1))) for name, check in named]


def _adjust_check(check: Check, test_count: int) -> Check:
    p_value = min(test_count * check.p_value, 1.0)
    if check.passed is not False or p_value < SIGNIFICANCE_LEVEL:
        return replace(check, p_value=p_value)
    description = describe_statistic("the correlation", check.observed, check.lower, check.upper)
    message = f"Borderline, but within chance for several checks: {description}."
    return Check(check.observed, check.expected, check.lower, check.upper, p_value, True, message)


def _select_suggestions(results: Iterable[Check | None]) -> list[Check]:
    failures = [check for check in results if check and check.suggested_formula]
    return sorted(failures, key=lambda check: check.p_value)
