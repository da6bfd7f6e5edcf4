"""The allowlist of functions that a formula may call."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from bayescount.arrays import Array
from bayescount.arrays.quantiles import compute_quantiles
from bayescount.formula import factors, splines
from bayescount.formula.columns import convert_to_dates, convert_to_factor, convert_to_labels
from bayescount.formula.splines import State, validate_integer

_MAX_POLY_DEGREE, _MAX_SEQUENCE_LENGTH = 50, 10_000


def _learn_scale(x: Array, frequency: Array, center: Any = True, scale: Any = True) -> State:
    if isinstance(center, bool):
        center = np.average(x, weights=frequency) if center else 0.0
    if isinstance(scale, bool):
        scale = np.sqrt(frequency @ (x - center) ** 2 / (frequency.sum() - 1)) if scale else 1.0
    return {"kind": "affine", "center": float(center), "scale": float(scale)}


def _learn_center(x: Array, frequency: Array) -> State:
    return _learn_scale(x, frequency, scale=False)


def _learn_mean(x: Array, frequency: Array) -> State:
    return {"kind": "constant", "value": _learn_scale(x, frequency)["center"]}


def _learn_sd(x: Array, frequency: Array) -> State:
    return {"kind": "constant", "value": _learn_scale(x, frequency)["scale"]}


def _learn_median(x: Array, frequency: Array) -> State:
    return {"kind": "constant", "value": float(compute_quantiles(x, frequency, [0.5])[0])}


def _learn_poly(x: Array, frequency: Array, degree: int = 1, *, raw: bool = False) -> State:
    """The recurrence b[k] p[k + 1] = (x - a[k]) p[k] - b[k - 1] p[k - 1] of orthonormal p."""
    degree = validate_integer("the degree", degree, 1, _MAX_POLY_DEGREE)
    if raw:
        return {"kind": "powers", "degree": degree}
    if degree >= len(np.unique(x)):
        raise ValueError("the degree must be below the number of distinct values")
    constant = 1 / np.sqrt(frequency.sum())
    previous, current, a, b = 0 * x, np.full(len(x), constant), [], [0.0]
    for _ in range(degree):
        a.append(frequency @ (x * current**2))
        residual = (x - a[-1]) * current - b[-1] * previous
        b.append(np.sqrt(frequency @ residual**2))
        previous, current = current, residual / b[-1]
    return {"kind": "orthogonal", "constant": float(constant), "a": np.array(a), "b": np.array(b)}


def _apply_orthogonal(x: Array, state: State) -> Array:
    columns, b = [np.zeros(len(x)), np.full(len(x), state["constant"])], state["b"]
    for k, a in enumerate(state["a"]):
        columns.append(((x - a) * columns[-1] - b[k] * columns[-2]) / b[k + 1])
    return np.column_stack(columns[2:])


def _select_values(test: Any, yes: Any, no: Any) -> Any:
    """`ifelse`. Text in either branch makes a factor."""
    if np.asarray(test).dtype.kind not in "biuf" or np.isnan(test).any():
        raise ValueError("the first argument must be True or False in every row")
    if any(isinstance(branch, str | pd.Categorical) for branch in (yes, no)):
        return convert_to_factor(np.where(test, convert_to_labels(yes), convert_to_labels(no)))
    return np.where(test, yes, no)


def _get_reference(reference: Any = None) -> Any:
    """Evaluate `Treatment(reference)`, the second argument of `C`, to the baseline level."""
    return reference


def _concatenate_values(*values: Any) -> list[Any]:
    return [x for value in values for x in (value if isinstance(value, list) else [value])]


def _build_sequence(from_: float, to: float, by: float | None = None) -> list[float]:
    step = by or (1 if to >= from_ else -1)
    length = int(np.floor((to - from_) / step + 1e-10)) + 1
    return [
        from_ + step * i
        for i in range(validate_integer("the length", length, 1, _MAX_SEQUENCE_LENGTH))
    ]


ELEMENTWISE: dict[str, Callable[..., Any]] = {
    "log": np.log,
    "log1p": np.log1p,
    "log2": np.log2,
    "log10": np.log10,
    "exp": np.exp,
    "sqrt": np.sqrt,
    "abs": np.abs,
    "sin": np.sin,
    "cos": np.cos,
    "floor": np.floor,
    "round": np.round,
}
# Functions of any number of numeric arguments.
REDUCTIONS: dict[str, Callable[..., Any]] = {
    "pmin": lambda *values: functools.reduce(np.minimum, values),
    "pmax": lambda *values: functools.reduce(np.maximum, values),
}
# Functions whose arguments are passed unconverted: numbers, strings, lists or levels.
CONSTRUCTORS: dict[str, Callable[..., Any]] = {
    "ifelse": _select_values,
    "c": _concatenate_values,
    "seq": _build_sequence,
    "as.Date": convert_to_dates,
    "Treatment": _get_reference,
}
# A stateful function learns a state from `(training values, frequency, *options)`. The entry of
# `APPLY_STATE` for the state's kind then evaluates it on any rows. States are saved with a fit.
FACTORS: dict[str, Callable[..., State]] = {
    "C": factors.learn_factor,
    "factor": factors.learn_factor,
    "as.factor": factors.learn_factor,
    "relevel": factors.learn_relevel,
}
SPLINES: dict[str, Callable[..., State]] = {
    "bs": splines.learn_bs,
    "ns": splines.learn_ns,
    "cr": splines.learn_cr,
    "cc": splines.learn_cc,
}
STATEFUL: dict[str, Callable[..., State]] = {
    "scale": _learn_scale,
    "center": _learn_center,
    "mean": _learn_mean,
    "median": _learn_median,
    "sd": _learn_sd,
    "poly": _learn_poly,
    "cut": factors.learn_cut,
    **FACTORS,
    **SPLINES,
}
APPLY_STATE: dict[str, Callable[[Any, State], Any]] = {
    "constant": lambda x, state: np.float64(state["value"]),
    "affine": lambda x, state: (x - state["center"]) / state["scale"],
    "powers": lambda x, state: x[:, None] ** np.arange(1, state["degree"] + 1),
    "orthogonal": _apply_orthogonal,
    "spline": splines.evaluate_spline,
    "factor": factors.apply_factor,
    "intervals": factors.apply_cut,
}
STATISTICS = ("mean", "median", "sd")
IDENTITIES = ("I", "offset")
AFFINE = (*IDENTITIES, "as.numeric", "scale", "center")
NAMES = (*IDENTITIES, "as.numeric", "cbind", *STATEFUL, *ELEMENTWISE, *REDUCTIONS, *CONSTRUCTORS)
