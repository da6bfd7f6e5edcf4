"""The report's figures, encoded as SVG data URIs."""

import base64
import functools
import io
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import pandas as pd

from bayescount import plots
from bayescount.effects import list_smooths, variables
from bayescount.errors import BayescountError
from bayescount.progress import iter_with_progress
from bayescount.report.effects import format_contrast_labels
from bayescount.results import Fit
from bayescount.terms.temporal import TimeTerm

MAX_CURVES = 12
_MAX_FOREST_ROWS = 30
_WIDTH, _HEIGHT = 4.8, 3.4  # in inches: narrow, so that the text can be read on a phone


class EncodedFigure(NamedTuple):
    """An image as a data URI. If plotting failed, `uri` is None and `caption` gives the error."""

    uri: str | None
    caption: str


def render_comparison(table: pd.DataFrame) -> list[EncodedFigure]:
    """Render each model's elpd difference from the best, if there are several models."""
    if len(table) == 1:
        return []
    caption = "How far each model is behind the best."
    return [
        _render_figure(functools.partial(plots.comparison, table), caption, row_count=len(table))
    ]


def render_checks(fit: Fit, checks: pd.DataFrame, time: str | None) -> list[EncodedFigure]:
    """Render the calibration plot or rootogram, the quantile residuals, and any correlogram."""
    model, seed = fit._specification, fit.random_seed
    plotters: dict[str, Callable[..., Any]] = {}
    if model.family.has_trials:
        caption = "Calibration. Under a good model the intervals cross the diagonal."
        plotters[caption] = functools.partial(plots.calibration, fit)
    else:
        caption = "Rootogram. A bar that ends outside the band is a count that the model misjudges."
        plotters[caption] = functools.partial(plots.rootogram, fit, random_seed=seed)
    caption = "Quantile residuals. Under a good model they have mean 0 and spread 1 throughout."
    plotters[caption] = functools.partial(plots.residuals, fit, random_seed=seed)
    passed = checks["passed"].get("autocorrelation")
    if passed is False or (time and passed):
        caption = "Autocorrelation. Under a good model about one lag in twenty is outside the band."
        plotters[caption] = functools.partial(plots.plot_correlogram, fit, time, random_seed=seed)
    return _render_figures(plotters)


def render_effects(fit: Fit, ratios: pd.DataFrame | None) -> list[EncodedFigure]:
    """Render the forest plot of `ratios`, and the curves of the first MAX_CURVES predictors."""
    figures = []
    if ratios is not None and 1 < len(ratios) <= _MAX_FOREST_ROWS:
        caption = "The ratios, with 95% intervals. A ratio of 1 is no effect."
        draw = functools.partial(plots.contrasts, ratios.set_axis(format_contrast_labels(ratios)))
        figures.append(_render_figure(draw, caption, row_count=len(ratios)))
    for name in iter_with_progress("Drawing", variables(fit)[:MAX_CURVES]):
        caption = f"The average prediction against {name}, with the unadjusted data."
        figures.append(_render_figure(functools.partial(plots.curve, fit, name), caption))
    return figures


def render_terms(fit: Fit) -> list[EncodedFigure]:
    """Render the first MAX_CURVES smooths, and the series of each time term."""
    plotters: dict[str, Callable[..., Any]] = {}
    for name in list_smooths(fit)[:MAX_CURVES]:
        caption = f"The smooth {name}, with its 95% interval."
        plotters[caption] = functools.partial(plots.plot_smooth, fit, name)
    for term in fit._specification.layout.latent_terms:
        if isinstance(term, TimeTerm) and len(columns := term.syntax.arguments[0].columns) == 1:
            caption = f"The average response at each {columns[0]}, with its fitted mean."
            plotters[caption] = functools.partial(plots.plot_series, fit, columns[0])
    return _render_figures(plotters)


def _render_figures(plotters: dict[str, Callable[..., Any]]) -> list[EncodedFigure]:
    captions = iter_with_progress("Drawing", list(plotters))
    return [_render_figure(plotters[caption], caption) for caption in captions]


def _render_figure(draw: Callable[..., Any], caption: str, row_count: int = 0) -> EncodedFigure:
    import matplotlib
    from matplotlib.figure import Figure

    # A bare Figure needs no GUI backend, and is not registered with pyplot.
    figure = Figure(
        (_WIDTH, 1.2 + 0.32 * row_count if row_count else _HEIGHT), layout="constrained"
    )
    buffer = io.BytesIO()
    # The browser renders the text, so no glyph is missing; the salt makes the SVG reproducible.
    settings: Any = {"svg.fonttype": "none", "svg.hashsalt": "bayescount", "svg.image_inline": True}
    with matplotlib.rc_context(settings), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        try:
            draw(ax=figure.subplots()).xaxis.label.set_wrap(True)
        except BayescountError as error:
            return EncodedFigure(None, f"{caption} This figure could not be drawn. {error}")
        figure.savefig(buffer, format="svg", dpi=200, metadata={"Date": None})
    encoded = base64.b64encode(buffer.getvalue()).decode()
    return EncodedFigure(f"data:image/svg+xml;base64,{encoded}", caption)
