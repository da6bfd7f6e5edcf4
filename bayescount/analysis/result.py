"""The result of `analyze`."""

import html
import os
import textwrap
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from bayescount import report
from bayescount.analysis import methods_section
from bayescount.analysis.explanations import join_with_and
from bayescount.analysis.revision import FormulaChange
from bayescount.analysis.selection import THRESHOLD_TEXT, list_family_failures
from bayescount.analysis.structure import StructureColumns
from bayescount.results import Fit
from bayescount.results.display import LINE_WIDTH, format_notes

_EFFECTS_TITLE = (
    "How the revision changes the effects (ratios of average predictions, 95% intervals)"
)
_ORIGINAL_TITLE = "The formula as you gave it (.fit; the revised model above is .revision.fit)"


@dataclass(frozen=True, eq=False, repr=False)
class Analysis:
    """A set of fitted, checked and compared models, returned by `analyze`.

    The printout, `methods` and the report lead with the `revision`, if there is one. The other
    attributes describe `formula`.

    Attributes
    ----------
    formula : str
        The formula that was analysed.
    recommended : str
        The name of the recommended family.
    adequate : bool
        False if no model satisfies the selection rule, so that `recommended` is only the best by
        LOO; if that model fails a check of structure; or if no check could have failed.
    revision : Analysis or None
        The analysis of the formula that the failed checks of structure call for, if it predicts
        better.
    reasons : list of str
        The explanation of the recommendation, the rejections and the candidate set.
    notes : list of str
        The warnings on the data and on every candidate.
    fits, checks : dict
        Each family's fit, and its table from `checks.run`, with the checks along `time`, `groups`
        and `graphs`.
    comparison : DataFrame
        The table of `checks.compare`, with each model's number of `parameters`, the checks that it
        `failed`, and whether it is clearly `beaten`.
    failures : dict
        The families that could not be fitted, with the cause.
    rows : int
        The number of input rows, including dropped rows.
    random_seed : int
        The seed that reproduces the analysis.

    Examples
    --------
    >>> analysis = bc.analyze("low ~ lwt + smoke", bc.datasets.load("birthwt"), random_seed=1)
    >>> analysis.fit.family
    'binomial'
    """

    formula: str
    recommended: str
    adequate: bool
    revision: "Analysis | None"
    reasons: list[str]
    notes: list[str]
    fits: dict[str, Fit]
    checks: dict[str, pd.DataFrame]
    comparison: pd.DataFrame
    failures: dict[str, str]
    rows: int
    random_seed: int
    _unsampled_families: list[str]
    _columns: StructureColumns
    _change: FormulaChange | None  # if this analysis is a revision

    @property
    def fit(self) -> Fit:
        """The fit of the recommended family."""
        return self.fits[self.recommended]

    @property
    def methods(self) -> str:
        """A paragraph for the methods section of a paper."""
        if self.revision:
            return self.revision.methods
        content = methods_section.MethodsContent(
            fit=self.fit,
            checks=self.checks[self.recommended],
            comparison=self.comparison,
            failed_families=list(self.failures),
            unsampled_families=self._unsampled_families,
            columns=self._columns,
            change=self._change,
            row_count=self.rows,
        )
        return methods_section.build_methods_paragraph(content)

    @property
    def effect_changes(self) -> pd.DataFrame | None:
        """The effects of the user's predictors before and after the revision, if there is one.

        A row is the ratio of two average predictions, as in the report. Under `original` and
        `revised` are its `estimate`, `lower` and `upper`. `revised` also has `width_ratio`: the
        width of its interval over the original's, on the log scale.
        """
        change = (self.revision or self)._change
        return change.effect_changes if change else None

    def to_html(self, path: str | os.PathLike[str]) -> Path:
        """Write the report to `path` as a self-contained HTML file.

        Examples
        --------
        >>> import tempfile
        >>> analysis = bc.analyze("low ~ smoke", bc.datasets.load("birthwt"), random_seed=1)
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     analysis.to_html(f"{directory}/report.html").name
        'report.html'
        """
        if self.revision:
            return self.revision.to_html(path)
        change = self._change
        content = report.ReportContent(
            headline=self._format_headline(methods_section.format_family_name(self.recommended)),
            has_failed_checks=bool(self._failed_checks),
            reasons=self.reasons,
            notes=self.notes,
            fit=self.fit,
            fits=self.fits,
            checks=self.checks,
            comparison=self.comparison,
            threshold_text=THRESHOLD_TEXT,
            row_count=self.rows,
            methods=self.methods,
            time=self._columns.time,
            original=change.original if change else None,
            effect_changes=self.effect_changes,
        )
        return report.write_report(content, path)

    @property
    def _failed_checks(self) -> str:
        return self.comparison.loc[self.recommended, "failed"]

    def _format_headline(self, name: str) -> str:
        if self._change and self._failed_checks:
            return f"A revised formula predicts better, but its {name} model is not adequate"
        if self._change:
            terms = join_with_and(self._change.terms)
            return f"Revise the formula with {terms}, and use the {name} model"
        if not self.adequate and not self._failed_checks:
            return f"Use the {name} model, though the checks cannot test it"
        if self._failed_checks and not list_family_failures(self._failed_checks):
            return f"The {name} model is not adequate: its formula fails a check of structure"
        if len(self.fits) == 1 and not self._unsampled_families:
            return f"The {name} model {'fails no check' if self.adequate else 'is not adequate'}"
        if self.adequate:
            return f"Use the {name} model"
        return f"No model is adequate; the {name} model predicts best"

    def _format_tables(self) -> list[tuple[str, pd.DataFrame]]:
        """Format the tables of the printout, each with its title."""
        tables = [("", report.format_comparison(self.comparison))]
        if self._change and len(changes := self._change.effect_changes):
            tables.insert(0, (_EFFECTS_TITLE, report.format_effect_changes(changes)))
        return tables

    def __repr__(self) -> str:
        reasons = "\n".join(
            textwrap.fill(reason, LINE_WIDTH, initial_indent="  - ", subsequent_indent="    ")
            for reason in self.reasons
        )
        header = f"{self._format_headline(self.recommended)}\n{reasons}"
        tables = [f"{title}\n{x.to_string()}".lstrip("\n") for title, x in self._format_tables()]
        revision = [repr(self.revision), _ORIGINAL_TITLE] if self.revision else []
        return "\n\n".join([*revision, header, *tables, *format_notes(self._list_own_notes())])

    def _repr_html_(self) -> str:
        reasons = "".join(f"<li>{html.escape(reason)}</li>" for reason in self.reasons)
        notes = "".join(f"<p><b>Note:</b> {html.escape(x)}</p>" for x in self._list_own_notes())
        headline = html.escape(self._format_headline(self.recommended))
        tables = "".join(
            f"<p>{title}</p>" * bool(title) + table.to_html(border=0)
            for title, table in self._format_tables()
        )
        revision = f"{self.revision._repr_html_()}<p>{_ORIGINAL_TITLE}</p>" if self.revision else ""
        return (
            f'{revision}<div class="tex2jax_ignore mathjax_ignore"><p><b>{headline}</b></p>'
            f"<ul>{reasons}</ul>{tables}{notes}</div>"
        )

    def _list_own_notes(self) -> list[str]:
        return [x for x in self.notes if not (self.revision and x in self.revision.notes)]
