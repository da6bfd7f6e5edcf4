"""A fit as text and as notebook HTML."""

import functools
import html
import textwrap
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayescount.specification import Specification

LINE_WIDTH = 100
_TITLES = {
    "mle": "Maximum-likelihood fit",
    "map": "MAP estimate",
    "posterior": "Posterior",
    "prior": "Prior draws",
}
_SMOOTH_TITLE = "Smooths: effective degrees of freedom. A line has 1; near max_df, try a larger k="


def format_number(value: float) -> str:
    """Format three decimals, or three significant digits for a very small or large value."""
    if np.isnan(value):
        return ""
    return f"{value:.3f}" if value == 0 or 0.01 <= abs(value) < 1e5 else f"{value:#.3g}"


def format_p_value(value: float) -> str:
    """Format a p-value, with no digits below those that an approximation can support."""
    return "<0.0001" if value < 1e-4 else "" if np.isnan(value) else f"{value:.4f}"


_FORMATS: dict[str, Callable[[float], str]] = {
    "p_value": format_p_value,
    "statistic": lambda value: "" if np.isnan(value) else f"{value:.2f}",
    "edf": "{:.2f}".format,
    "ess_bulk": "{:.0f}".format,
    "ess_tail": "{:.0f}".format,
}


def format_floats(table: pd.DataFrame) -> pd.DataFrame:
    """Return the table with its floats as text."""
    floats = table.select_dtypes(float)
    texts = {name: floats[name].map(_FORMATS.get(name, format_number)) for name in floats}
    return table.assign(**texts)


def describe_model(model: Specification) -> dict[str, str]:
    """Describe a model in a few labelled lines."""
    attributes = {
        "Formula": model.formula,
        "Family": f"{model.family.name}, {model.family.link.name} link",
        "Observations": f"{model.nobs:,}",
    }
    if model.nobs != len(model.y):
        attributes["Observations"] += f", in {len(model.y):,} rows"
    if model.dispersion:
        attributes["Dispersion"] = f"log(theta) {model.dispersion.strip()}"
    if sizes := {x.label: x.level_count for x in model.layout.group_terms}:
        attributes["Groups"] = ", ".join(f"{size:,} of {label}" for label, size in sizes.items())
    others = (x for x in model.layout.latent_terms if not (x.is_group or x.is_smooth))
    if texts := dict.fromkeys(f"{x.label} has {x.describe_levels()}" for x in others):
        attributes["Levels"] = "; ".join(texts)
    if levels := model.response_levels:
        attributes["Response"] = f"1 is {levels[1]!r}, and 0 is {levels[0]!r}"
    roles = {role.title(): name for role, name in model.roles._asdict().items() if name}
    if "zero" in model.family.parts:
        zero = "a structural zero" if model.family.is_mixture else "a zero"
        roles["Zero part"] = f"the log odds of {zero}"
    return attributes | roles


def format_facts(attributes: dict[str, str]) -> str:
    """Format labelled lines, with their values aligned."""
    width = max(map(len, attributes)) + 4
    fill = functools.partial(textwrap.fill, width=LINE_WIDTH, subsequent_indent=" " * width)
    return "\n".join(
        fill(x, initial_indent=f"  {key}".ljust(width)) for key, x in attributes.items()
    )


def format_notes(notes: Iterable[str]) -> list[str]:
    """Format each note as a wrapped paragraph."""
    return [textwrap.fill(f"Note: {note}", LINE_WIDTH) for note in notes]


class Printout(NamedTuple):
    """What is shown of a fit."""

    method: str
    attributes: dict[str, str]
    table: pd.DataFrame
    path: pd.DataFrame | None  # of a stepwise search
    notes: list[str]
    smooths: pd.DataFrame | None = None

    def format_text(self) -> str:
        """Format it as plain text."""
        header = f"{_TITLES[self.method]}\n{format_facts(self.attributes)}"
        table = format_floats(self.table).to_string()
        return "\n\n".join([header, table, *self._format_sections(), *format_notes(self.notes)])

    def format_html(self) -> str:
        """Format it for a notebook. The user's names are escaped."""
        style = 'style="text-align:left"'
        attributes = "".join(
            f"<tr><th {style}>{label}</th><td {style}>{html.escape(value)}</td></tr>"
            for label, value in self.attributes.items()
        )
        notes = "".join(f"<p><b>Note:</b> {html.escape(note)}</p>" for note in self.notes)
        table = format_floats(self.table).to_html(border=0, escape=True)
        table += "".join(f"<pre>{html.escape(text)}</pre>" for text in self._format_sections())
        # The classes keep MathJax from reading a pair of dollar signs in a name as mathematics.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{_TITLES[self.method]}</b></p>'
            f"<table>{attributes}</table>{table}{notes}</div>"
        )

    def _format_sections(self) -> list[str]:
        sections = []
        if self.smooths is not None and len(self.smooths):
            sections.append(f"{_SMOOTH_TITLE}\n{format_floats(self.smooths).to_string()}")
        if self.path is not None:
            sections.append(format_floats(self.path.drop(columns="formula")).to_string())
        return sections
