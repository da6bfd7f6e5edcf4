"""Offsets: their role in a hurdle's zero part, and checks of their scale and sign."""

from dataclasses import replace

import numpy as np

from bayescount.arrays import Array
from bayescount.arrays.linear_algebra import compute_null_space
from bayescount.errors import DataError, FormulaError
from bayescount.families import Family
from bayescount.formula.design import Design
from bayescount.formula.evaluation import Evaluator
from bayescount.formula.expression import Expression
from bayescount.formula.parsing import Side
from bayescount.priors.standardization import standardize_matrix
from bayescount.specification.aliases import learn_design

_MAX_LOG_RANGE = 50.0  # a ratio of means of e^50 exceeds that of any two counts
_MAX_LOG_EXPOSURE = 40.0
_MAX_INTEGER_RANGE = 10.0  # logs are seldom whole numbers
_MIN_LOGLIK_GAIN = 20.0  # in the log-likelihood of a Poisson rate, divided by its dispersion


def add_free_offsets(design: Design, offsets: tuple[Expression, ...], data: Evaluator) -> Design:
    """Add each offset as a term, unless the terms account for it already (a constant, say)."""

    def count_aliases(design: Design) -> int:
        weights = np.ones(len(data.frame))
        standard = standardize_matrix(design, design.build_matrix(data), weights)
        return compute_null_space(standard.matrix).shape[1]

    for offset in offsets:
        if (offset,) not in design.side.terms:
            side = replace(design.side, terms=(*design.side.terms, (offset,)))
            extended = learn_design(side, data)
            design = extended if count_aliases(extended) == count_aliases(design) else design
    return design


def describe_omitted_offsets(sides: dict[str, Side]) -> list[str]:
    """Return a note for each offset that a hurdle's zero part, as written, leaves out."""
    zero_columns = {name for expression in sides["zero"].expressions for name in expression.columns}
    return [
        f"The hurdle's zero part omits {offset.name}, so a zero is taken to be as likely after a "
        f"long exposure as after a short one. Add {offset.name} to the terms after |."
        for offset in sides["main"].offsets
        if not zero_columns.issuperset(offset.columns)
    ]


def check_hurdle_offset_sign(sides: dict[str, Side], data: Evaluator) -> None:
    """Reject a zero part whose offset makes zeros more likely as the main part's offset grows."""
    exposures = [data.evaluate_numeric(x, "offset") for x in sides["main"].offsets]
    for offset in sides["zero"].offsets:
        values = data.evaluate_numeric(offset, "offset")
        for exposure in (*exposures, sum(exposures)):
            if np.ptp(values) and np.ptp(exposure) and np.corrcoef(values, exposure)[0, 1] > 0.999:
                is_atomic = offset.is_column or offset.function
                negated = f"-{offset.source}" if is_atomic else f"-({offset.source})"
                raise FormulaError(
                    f"offset({offset.source}) in the hurdle's zero part would make zeros more "
                    "likely after a longer exposure: this part models the probability of a zero, "
                    f"and pscl's that of a positive count. Write offset({negated}), or "
                    f"{offset.source} as a term with a free slope."
                )


def check_offset_scales(
    sides: dict[str, Side], data: Evaluator, family: Family, y: Array, frequency: Array
) -> list[str]:
    """Describe each offset that looks like an exposure without its log. Clear cases raise."""
    notes = []
    for side in sides.values():
        # `x + offset(2 * x)` tests a slope of 2, at any scale.
        linear_terms = [term[0].degrees for term in side.terms if len(term) == 1]
        for offset in side.offsets:
            values = data.evaluate_numeric(offset, "offset")
            is_logged = any(f"{name}(" in offset.source for name in ("log", "log1p"))
            if is_logged or offset.degrees in linear_terms:
                continue
            message = (
                f"The offset {offset.name!r} runs from {values.min():g} to {values.max():g}, and "
                "is added to the linear predictor as it is. If it is a time, area or population "
                f"at risk, write offset(log({offset.source})) or pass it as exposure=."
            )
            if np.ptp(values) > _MAX_LOG_RANGE:
                raise DataError(message)
            is_integer = values.min() >= 0 and (values == np.round(values)).all()
            is_count = is_integer and np.ptp(values) > _MAX_INTEGER_RANGE
            is_rate = not family.has_trials
            is_proportional = is_rate and _is_proportional(values, y, frequency, is_integer)
            if values.max() > _MAX_LOG_EXPOSURE or is_count or is_proportional:
                notes.append(message)
    return notes


def _is_proportional(values: Array, y: Array, frequency: Array, is_integer: bool) -> bool:
    """Whether the counts clearly follow `values` better than exp(`values`).

    Unless the values are whole numbers they must also start near 0, as a log seldom does, and fit
    better than a constant.
    """
    if not (0 < (1 if is_integer else 4) * values.min() < values.max() and y.any()):
        return False
    exposures = np.array([values, np.exp(values - values.max()), np.ones(len(y))])
    means = exposures * (frequency @ y / (exposures @ frequency))[:, None]
    gains = np.log(means[0] / means[1:]) @ (frequency * y)
    dispersion = max(np.average((y - means[0]) ** 2 / means[0], weights=frequency), 1.0)
    return bool((gains[0] if is_integer else gains.min()) > _MIN_LOGLIK_GAIN * dispersion)
