"""The quantity on which an effect is measured: a mean, a rate or a probability."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bayescount.arrays import Array
from bayescount.data.row_batch import RowBatch
from bayescount.effects.predictors import get_grouping_columns, get_term_columns
from bayescount.errors import ArgumentError, require_choice
from bayescount.families import Predictors
from bayescount.families.links import IDENTITY, LOG, LOGIT, Link
from bayescount.results.prediction import get_quantity
from bayescount.specification import Specification

EFFECT_KINDS = ("mean", "mu", "zero")


@dataclass(frozen=True)
class Measure:
    """A quantity averaged as sum(weights * link.inverse(linked(eta))) / sum(denominators)."""

    name: str
    linked: Callable[[Predictors], Array]
    link: Link
    is_rate: bool = False
    is_per_trial: bool = False

    def get_denominators(self, rows: RowBatch) -> Array:
        """Return each row's contribution to the denominator: its exposure, its trials or 1."""
        return np.exp(rows.offsets["main"]) if self.is_rate else self.get_numerator_weights(rows)

    def get_numerator_weights(self, rows: RowBatch) -> Array:
        """Return each row's weight in the numerator: its trials or 1."""
        return (
            rows.trials
            if self.is_per_trial and rows.trials is not None
            else np.ones(rows.row_count)
        )

    def apply_link(self, averages: Array) -> Array:
        """Apply the link to `averages`, first clipping them to the interior of its domain."""
        if self.link is IDENTITY:
            return averages
        upper_bound = np.inf if self.link is LOG else 1 - np.finfo(float).epsneg
        return self.link.apply(np.clip(averages, np.finfo(float).tiny, upper_bound))

    def to_linear_predictor(self) -> Self:
        """Return the measure of the linear predictor, with equal weight for each observation."""
        return replace(self, link=IDENTITY, is_rate=False, is_per_trial=False)


def build_measure(model: Specification, kind: str, rate: bool = True) -> Measure:
    """Build the measure for `kind`; a rate if `rate` is true and the model has an exposure."""
    require_choice("kind of effect", kind, EFFECT_KINDS)
    family, response = model.family, model.response.name
    linked = get_quantity(family, kind).linked
    if kind == "zero":
        name = "probability of a structural zero" if family.is_mixture else "probability of a zero"
        return Measure(name, linked, LOGIT)
    if family.has_trials:
        success = model.response_levels[1] if model.response_levels else 1
        name = f"{response} per trial" if model.trials else f"P({response} = {success})"
        return Measure(name, linked, family.link, is_per_trial=True)
    name = f"mean {response}" if kind == "mean" else "mu"
    if not (rate and (offsets := model.designs["main"].side.offsets)):
        return Measure(name, linked, family.link)
    offset_expressions = (x.argument if x.function == "offset" else x for x in offsets)
    units = " * ".join(
        x.argument.name if x.function == "log" else f"exp({x.name})" for x in offset_expressions
    )
    name = f"{response if kind == 'mean' else 'mu'} per unit of {units}"
    return Measure(name, linked, family.link, is_rate=True)


def require_variable_in_part(model: Specification, variable: str, kind: str) -> None:
    """Raise ArgumentError if `variable` is not in the part that `kind` selects."""
    part, other_part = ("zero", "main") if kind == "zero" else ("main", "zero")
    if kind != "mean" and variable not in (
        *get_term_columns(model, part),
        *get_grouping_columns(model, part),
    ):
        hint = (
            "Use kind='mean'."
            if variable in get_term_columns(model, other_part)
            else "Add it as a term."
        )
        raise ArgumentError(
            f"{variable!r} is not among the terms of the {part} part, so it has no estimated "
            f"effect there. {hint}"
        )
