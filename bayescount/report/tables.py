"""The report's tables, formatted as strings."""

from collections.abc import Mapping
from importlib.metadata import version
from platform import python_version

import numpy as np
import pandas as pd

from bayescount.effects import variables
from bayescount.effects.predictors import format_label, get_variable
from bayescount.results import Fit
from bayescount.results.display import describe_model, format_floats, format_number

_MAX_LEVELS = 12
_PACKAGES = ("bayescount", "numpy", "scipy", "pandas", "arviz-stats", "nutpie")


def format_comparison(comparison: pd.DataFrame) -> pd.DataFrame:
    """Format the columns of `comparison` that the selection rule uses."""
    format_decimal = "{:,.1f}".format
    columns = {
        "parameters": comparison["parameters"].astype(str),
        "elpd": comparison["elpd"].map(format_decimal),
        "behind best": comparison["elpd_diff"].abs().map(format_decimal),
        "se": comparison["dse"].map(format_decimal),
        "beaten": comparison["beaten"].map({True: "yes", False: "no"}),
        "checks failed": comparison["failed"].replace("", "none"),
    }
    return pd.DataFrame(columns)


def summarize_data(fit: Fit, row_count: int) -> dict[str, str]:
    """Summarise the row counts and the response."""
    model = fit._specification
    y, weights, dropped_count = model.y, model.frequency, row_count - len(model.y)
    summary = {
        "Rows": f"{len(y):,} used and {dropped_count:,} dropped, of {row_count:,}"
    } | describe_model(model)
    if model.family.has_trials:
        trials = model.nobs if model.rows.trials is None else weights @ model.rows.trials
        summary["Successes"] = f"{weights @ y:,.0f} of {trials:,.0f} ({weights @ y / trials:.1%})"
        return summary
    mean, zero_count = np.average(y, weights=weights), weights @ (y == 0)
    variance = weights @ (y - mean) ** 2 / max(model.nobs - 1, 1)
    summary["Counts"] = (
        f"{y.min():,.0f} to {y.max():,.0f}, with mean {format_number(mean)} and variance "
        f"{format_number(variance)}"
    )
    return summary | {"Zeros": f"{zero_count:,} ({zero_count / model.nobs:.1%})"}


def summarize_predictors(fit: Fit) -> dict[str, str]:
    """Summarise each predictor by its levels, or by its range and mean."""
    summaries = {}
    for name in variables(fit):
        variable = get_variable(fit._specification, name)
        if variable.levels:
            hidden_count = len(variable.levels) - _MAX_LEVELS
            baseline, *others = variable.levels[:_MAX_LEVELS]
            levels = ", ".join([f"{baseline} (baseline)", *others])
            summaries[name] = f"{levels} and {hidden_count} more" if hidden_count > 0 else levels
        elif variable.is_date:
            limits = variable.convert_numbers(np.quantile(variable.numeric_values, [0, 1]))
            summaries[name] = " to ".join(map(format_label, limits))
        else:
            x = variable.numeric_values
            mean = np.average(x, weights=variable.frequency)
            summaries[name] = f"{x.min():.6g} to {x.max():.6g}, with mean {format_number(mean)}"
    return summaries


def format_check_results(checks: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """Format the check results, with one row per candidate and one column per check."""

    def format_cell(check: pd.Series) -> str:
        if check["passed"] is None:
            return "no evidence"
        return f"{'passes' if check['passed'] else 'fails'} ({check['p_value']:.3f})"

    rows = {name: table.apply(format_cell, axis=1) for name, table in checks.items()}
    # A family without a zero part lacks the check of linearity in that part's predictors.
    return pd.concat(rows, axis="columns", sort=False).T.fillna("no evidence")


def format_intervals(table: pd.DataFrame) -> pd.Series:
    """Format each row as ``estimate (lower to upper)``, with non-breaking spaces around `to`."""
    text = table[["estimate", "lower", "upper"]].map(format_number)
    return text["estimate"] + " (" + text["lower"] + "\u00a0to\u00a0" + text["upper"] + ")"


def format_effect_changes(changes: pd.DataFrame) -> pd.DataFrame:
    """Format `Analysis.effect_changes`."""
    columns = {
        "as given": format_intervals(changes["original"]),
        "revised": format_intervals(changes["revised"]),
        "interval width": changes["revised", "width_ratio"].map("{:.2f} times".format),
    }
    return pd.DataFrame(columns).rename_axis(index=None)


def format_coefficients(fit: Fit) -> pd.DataFrame:
    """Format the parameters, and their exponentials where those are ratios."""
    columns = {"estimate (95% interval)": format_intervals(fit.summary())}
    model = fit._specification
    if model.family.link.ratio_name:
        columns["exponentiated"] = format_intervals(fit.summary(exponentiate=True)).mask(
            model.layout.is_scalar[model.layout.is_shown], ""
        )
    return pd.DataFrame(columns)


def format_sensitivity(table: pd.DataFrame) -> pd.DataFrame:
    """Format the result of `checks.prior_sensitivity`."""
    text = table[["prior", "likelihood"]].map("{:.3f}".format)
    return text.assign(flagged=table["flagged"].map({True: "yes", False: "no"}))


def format_convergence(fits: Mapping[str, Fit]) -> pd.DataFrame:
    """Format the largest R-hat and the smallest ESS of each candidate."""
    rows = {}
    for name, fit in fits.items():
        summary = fit.summary()
        rows[name] = {
            "converged": "no" if fit._estimate.collect_warnings() else "yes",
            "R-hat": summary["r_hat"].max(skipna=False),
            "bulk ESS": f"{summary['ess_bulk'].min(skipna=False):,.0f}",
            "tail ESS": f"{summary['ess_tail'].min(skipna=False):,.0f}",
            "sampler": fit.sampler,
        }
    return format_floats(pd.DataFrame.from_dict(rows, orient="index"))


def get_versions() -> dict[str, str]:
    """Return the versions of Python and the numerical packages."""
    return {"Python": python_version()} | {name: version(name) for name in _PACKAGES}
