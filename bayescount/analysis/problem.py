"""The inputs that all candidates share: response type, rows, terms and priors."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from bayescount.analysis.structure import StructureColumns, read_structure_columns
from bayescount.errors import ArgumentError, BayescountWarning, DataError
from bayescount.families import Family, get_family
from bayescount.formula.columns import convert_to_frame, get_missing_mask, select_columns
from bayescount.formula.evaluation import Evaluator
from bayescount.formula.parsing import format_term_source, get_trials, parse_formula
from bayescount.formula.syntax import split_text
from bayescount.priors.assignment import Priors, resolve_prior_keys
from bayescount.specification import Specification, build_specification
from bayescount.specification.building import get_scalar_ranges, require_named_columns
from bayescount.specification.definition import Roles


@dataclass(frozen=True, eq=False)
class Problem:
    """The validated inputs from which each candidate's specification is built.

    `full_model` has every part that a candidate can have. Building it validates the input once
    and determines the rows that all candidates use. It is never fitted.
    """

    full_model: Specification
    link: str | None
    priors: Priors
    columns: StructureColumns
    is_revised: bool = False

    @property
    def is_slow_to_sample(self) -> bool:
        """Whether it is a revision or has a smooth, time or area term, so that modes screen it."""
        terms = self.full_model.layout.latent_terms
        return self.is_revised or not all(term.is_group for term in terms)

    def build_specification(self, name: str) -> Specification:
        """Specify the family `name`, with the formula parts and priors that apply to it."""
        full_model, family = self.full_model, get_family(name, self.link)
        formula = full_model.formula if "zero" in family.parts else _get_main_formula(full_model)
        dispersion = full_model.dispersion if "dispersion" in family.parts else None
        frame = full_model.data.iloc[full_model.row_indices]
        model = self._build_with_priors(formula, frame, family, dispersion)
        return replace(model, notes=(*full_model.notes, *model.notes))

    def replace_formula(self, formula: str) -> "Problem":
        """Return the problem with a candidate's revised `formula`, on the same rows."""
        original = self.full_model
        if len(split_text(formula, "|")) == 1:  # the candidate may have had no zero part
            zero_part = map(str.strip, split_text(original.formula, "|")[1:])
            formula = " | ".join([formula, *zero_part])
        model = self._build_with_priors(
            formula, original.data, original.family, original.dispersion
        )
        lost_priors = original.choices.given.keys() - model.choices.given.keys()
        notes = [
            f"The prior for {part}: {term} is not used, as the revised formula has no such term."
            for part, term in sorted(lost_priors)
        ]
        model = replace(model, notes=tuple(dict.fromkeys([*original.notes, *model.notes, *notes])))
        return replace(self, full_model=model, is_revised=True)

    def _build_with_priors(
        self, formula: str, frame: pd.DataFrame, family: Family, dispersion: str | None
    ) -> Specification:
        roles, graphs = self.full_model.roles, self.full_model.graphs

        def build_model(priors: Priors) -> Specification:
            with capture_warnings():  # the warnings remain in the model's notes
                return build_specification(
                    formula, frame, family, roles, priors, "drop", dispersion, graphs
                )

        if isinstance(self.priors, Mapping):
            return build_model(_filter_applicable_priors(self.priors, build_model(None)))
        return build_model(self.priors)


def build_problem(
    formula: str,
    data: Any,
    *,
    truncated: bool = False,
    families: Sequence[Family] = (),
    link: str | None = None,
    roles: Roles,
    dispersion: str | None = None,
    priors: Priors = None,
    missing: str = "drop",
    time: str | None = None,
    groups: str | Sequence[str] | None = None,
    graphs: Mapping[str, Any] | None = None,
) -> Problem:
    """Validate the input, and infer the response type unless `families` determines it."""
    frame = convert_to_frame(data)
    parsed = parse_formula(formula, list(frame.columns))
    truncated = _resolve_truncation(truncated, families)

    def build_for_family(family: str, link: str | None = link) -> Problem:
        with capture_warnings():
            full_model = build_specification(
                formula, frame, get_family(family, link), roles, priors, missing, dispersion, graphs
            )
        require_named_columns(full_model)
        return Problem(full_model, link, priors, read_structure_columns(full_model, time, groups))

    def build_binary() -> Problem:
        # Only under cloglog is log(exposure) the offset of a constant event rate.
        return build_for_family("binomial", link or ("cloglog" if roles.exposure else None))

    if truncated:
        return build_for_family("truncated_negbinomial")
    if link == "log" or (families and not families[0].has_trials):
        return build_for_family("zero_inflated_negbinomial")
    if roles.trials or get_trials(parsed.response):
        try:
            return build_for_family("betabinomial")
        except DataError:  # single trials have no theta; any other error is raised again below
            if dispersion is not None:
                raise
        return build_for_family("binomial")
    columns = select_columns(frame, parsed.response.columns)
    complete_rows = columns[~get_missing_mask(columns).any(axis="columns")]
    values = (
        Evaluator(complete_rows).evaluate_expression(parsed.response)
        if len(complete_rows)
        else None
    )
    if families or link or (isinstance(values, pd.Categorical) and len(values.categories) == 2):
        return build_binary()
    count_problem = build_for_family("zero_inflated_negbinomial")
    if (y := count_problem.full_model.y).min() == y.max():
        raise DataError(
            f"The response {parsed.response.name!r} is {y[0]:.0f} in every row used, so no "
            "family can be selected. Check the column and the dropped rows."
        )
    return count_problem if y.max() > 1 else build_binary()


@contextmanager
def capture_warnings() -> Iterator[list[warnings.WarningMessage]]:
    """Capture each BayescountWarning in the yielded list. Other warnings are shown as usual."""
    captured: list[warnings.WarningMessage] = []
    with warnings.catch_warnings():
        warnings.simplefilter("always", BayescountWarning)
        show_warning = warnings.showwarning

        def handle_warning(message: Any, category: type[Warning], *location: Any) -> None:
            if issubclass(category, BayescountWarning):
                captured.append(warnings.WarningMessage(message, category, *location))
            else:
                show_warning(message, category, *location)

        warnings.showwarning = handle_warning  # type: ignore[assignment]
        yield captured


def _resolve_truncation(truncated: bool, families: Sequence[Family]) -> bool:
    if truncated not in (True, False):
        raise ArgumentError(f"truncated must be True or False, not {truncated!r}.")
    for family in families:
        if truncated and not family.min_count:
            raise ArgumentError(
                f"truncated=True conflicts with the untruncated family {family.name!r}. Specify "
                "only truncated_ families, or omit families."
            )
        if (family.min_count, family.has_trials) != (families[0].min_count, families[0].has_trials):
            raise ArgumentError(
                f"The families {families[0].name!r} and {family.name!r} have different supports, "
                "so LOO cannot compare them. Specify families with the same support."
            )
    return bool(truncated or (families and families[0].min_count))


def _get_main_formula(model: Specification) -> str:
    """Return the formula's source text without its zero part."""
    text, *zero_part = split_text(model.formula, "|")
    if not zero_part:
        return model.formula
    text = text.rstrip()
    # Without the zero part, `.` would expand to include its group and offset columns.
    terms = parse_formula(
        text, list(model.data.columns), list(filter(None, model.roles))
    ).main.terms
    extra_terms = [term for term in terms if term not in model.designs["main"].side.terms]
    return " - ".join([text, *map(format_term_source, extra_terms)])


def _filter_applicable_priors(priors: Mapping[Any, Any], model: Specification) -> dict[Any, Any]:
    """Return the entries of `priors` whose key matches a parameter of `model`."""

    def is_applicable(key: Any) -> bool:
        try:
            resolve_prior_keys({key: priors[key]}, model.designs, get_scalar_ranges(model.terms))
        except ArgumentError:
            return False
        return True

    return {key: prior for key, prior in priors.items() if is_applicable(key)}
