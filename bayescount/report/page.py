"""Rendering and writing of the HTML report."""

import os
from importlib import resources
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from bayescount.atomic_write import write_atomically
from bayescount.checks import prior_sensitivity
from bayescount.checks.sensitivity import SENSITIVITY_THRESHOLD
from bayescount.effects import variables
from bayescount.errors import FileError
from bayescount.model.printout import format_model
from bayescount.progress import show_progress
from bayescount.report import figures, tables
from bayescount.report.effects import compute_effects, format_contrast_labels
from bayescount.results import Fit
from bayescount.samplers.diagnostics import MAX_R_HAT, MIN_ESS


class ReportContent(NamedTuple):
    """The inputs of the report template. `fit` is the recommended one of `fits`."""

    headline: str
    has_failed_checks: bool  # of the recommended model
    reasons: list[str]
    notes: list[str]
    fit: Fit
    fits: dict[str, Fit]
    checks: dict[str, pd.DataFrame]
    comparison: pd.DataFrame
    threshold_text: str  # the elpd difference above which a model is beaten
    row_count: int
    methods: str
    time: str | None  # the column for a correlogram
    original: Fit | None  # of the user's formula, if `fit` revises it
    effect_changes: pd.DataFrame | None


def write_report(content: ReportContent, path: str | os.PathLike[str]) -> Path:
    """Render the report and write it atomically to `path`."""
    path = require_writable(path)
    with show_progress():
        page = _render_page(content)
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(page, encoding="utf-8")
    return path


def require_writable(path: str | os.PathLike[str]) -> Path:
    """Return `path` expanded. Raise FileError if it is a directory or its parent is missing."""
    path = Path(path).expanduser()
    if path.is_dir():
        raise FileError(f"{str(path)!r} is a directory. Specify a file, such as 'report.html'.")
    if not path.parent.is_dir():
        raise FileError(
            f"The report directory {str(path.parent)!r} does not exist. Create it first."
        )
    return path


def _render_page(content: ReportContent) -> str:
    import jinja2

    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    template = resources.files(__package__).joinpath("page.html").read_text("utf-8")
    fit, ranked_families = content.fit, content.comparison.index
    changes = content.effect_changes
    return environment.from_string(template).render(
        content._asdict(),
        change_table=None if changes is None else tables.format_effect_changes(changes),
        data=tables.summarize_data(fit, content.row_count),
        predictors=tables.summarize_predictors(fit),
        comparison_table=tables.format_comparison(content.comparison),
        comparison_figures=figures.render_comparison(content.comparison),
        check_table=tables.format_check_results(
            {name: content.checks[name] for name in ranked_families}
        ),
        check_figures=figures.render_checks(fit, content.checks[fit.family], content.time),
        **_build_effects_context(fit),
        **_build_priors_context(fit),
        convergence=tables.format_convergence(
            {name: content.fits[name] for name in ranked_families}
        ),
        max_r_hat=MAX_R_HAT,
        min_ess=MIN_ESS,
        versions=tables.get_versions(),
    )


def _build_effects_context(fit: Fit) -> dict[str, Any]:
    ratios, differences, omitted = compute_effects(fit)
    table = None
    if ratios is not None and differences is not None:
        columns = {
            x.columns.name: tables.format_intervals(x).to_numpy() for x in (ratios, differences)
        }
        table = pd.DataFrame(columns, format_contrast_labels(ratios))
    if len(variables(fit)) > figures.MAX_CURVES:
        omitted.append(f"Only the first {figures.MAX_CURVES} predictors have a figure here.")
    return {
        "effects": table,
        "omitted": omitted,
        "effect_figures": figures.render_effects(fit, ratios),
        "term_figures": figures.render_terms(fit),
        "coefficients": tables.format_coefficients(fit),
    }


def _build_priors_context(fit: Fit) -> dict[str, Any]:
    table = prior_sensitivity(fit)
    flagged = table[table["flagged"]]
    return {
        "priors": format_model(fit._specification),
        "sensitivity": tables.format_sensitivity(table),
        "threshold": SENSITIVITY_THRESHOLD,
        "diagnoses": {
            diagnosis: [term if part == "main" else f"{part}: {term}" for part, term in rows.index]
            for diagnosis, rows in flagged.groupby("diagnosis")
        },
    }
