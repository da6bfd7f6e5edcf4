"""Formula functions that create factors: `C`, `factor`, `relevel` and `cut`."""

import itertools
from typing import Any

import numpy as np
import pandas as pd

from bayescount.arrays import Array
from bayescount.errors import format_items, format_suggestion
from bayescount.formula.columns import R_BOOLEANS, convert_to_factor, format_level
from bayescount.formula.splines import State, validate_integer

_MAX_INTERVALS = 5_000


def learn_factor(
    values: Any,
    frequency: Array,
    base: Any = None,
    labels: Any = None,
    *,
    levels: Any = None,
    ordered: bool = False,  # an ordered factor has treatment contrasts too
) -> State:
    """`C` and `factor`: the levels to put first, and their new names. A list is R's `levels`."""
    if isinstance(base, list):
        base, levels = None, base
    observed = list(convert_to_factor(values).categories)

    def find_level(value: Any) -> str:
        name = format_level(value)
        return name if name in observed else R_BOOLEANS.get(name, name)

    order = observed if levels is None else list(map(find_level, np.atleast_1d(levels)))
    if omitted := sorted(set(observed).difference(order)):
        raise ValueError(f"levels= omits {format_items(omitted)}. Add them, or remove those rows")
    names = {} if labels is None else _pair_labels(order, labels)
    leading = [] if levels is None and labels is None else order
    if base is not None:
        if (baseline := find_level(base)) not in observed:
            raise ValueError(
                f"there is no level {baseline!r}. {format_suggestion(baseline, observed)}"
            )
        leading = list(dict.fromkeys([baseline, *leading]))
    return {"kind": "factor", "leading": leading, "labels": names}


def learn_relevel(values: Any, frequency: Array, ref: Any) -> State:
    """`relevel`. As in R, a number is the position of the baseline, and text its name."""
    if not isinstance(ref, str):
        observed = convert_to_factor(values).categories
        ref = observed[validate_integer("a numeric ref", ref, 1, len(observed)) - 1]
    return learn_factor(values, frequency, ref)


def apply_factor(values: Any, state: State) -> pd.Categorical:
    """Convert `values` to a factor with the level order and the labels in `state`."""
    result = convert_to_factor(values)
    if state["leading"]:
        leading = pd.Index(state["leading"]).intersection(result.categories, sort=False)
        result = result.reorder_categories(leading.append(result.categories.drop(leading)))
    if not state["labels"]:
        return result
    if unseen := [level for level in result.categories if level not in state["labels"]]:
        raise ValueError(
            f"{format_items(unseen)} has no label. {format_suggestion(unseen[0], state['labels'])}"
        )
    return _relabel_levels(result, state["labels"])


def learn_cut(
    x: Array,
    frequency: Array,
    breaks: Any,
    labels: Any = None,
    include_lowest: bool = False,
    right: bool = True,
) -> State:
    """R's `cut`: `breaks` is a list of limits, or a number of intervals of equal width."""
    if np.ndim(breaks):
        limits = np.sort(np.asarray(breaks, dtype=float))
    else:
        limits = np.linspace(
            x.min(), x.max(), validate_integer("breaks", breaks, 2, _MAX_INTERVALS) + 1
        )
        limits[[0, -1]] += np.ptp(x) * np.array([-0.001, 0.001])
    if len(limits) < 2 or not (np.diff(limits) > 0).all():
        raise ValueError("breaks must be at least two distinct numbers")
    formats = (
        [f"{limit:.{digits}g}".replace("inf", "Inf") for limit in limits] for digits in range(3, 18)
    )
    texts = next(texts for texts in formats if len(set(texts)) == len(texts))
    names = [f"({a},{b}]" if right else f"[{a},{b})" for a, b in itertools.pairwise(texts)]
    if include_lowest and right:
        names[0], limits[0] = f"[{names[0][1:]}", np.nextafter(limits[0], -np.inf)
    elif include_lowest:
        names[-1], limits[-1] = f"{names[-1][:-1]}]", np.nextafter(limits[-1], np.inf)
    new_names = {} if labels is None else _pair_labels(names, labels)
    state = {"kind": "intervals", "limits": limits, "right": bool(right)}
    return state | {"names": names, "labels": new_names}


def apply_cut(x: Array, state: State) -> pd.Categorical:
    """Bin `x` into the intervals in `state`. A value outside all of them raises ValueError."""
    names = state["names"]
    codes = np.searchsorted(state["limits"], x, "left" if state["right"] else "right") - 1
    if (is_outside := (codes < 0) | (codes >= len(names))).any():
        raise ValueError(
            f"{is_outside.sum()} value(s), such as {x[is_outside][0]:g}, lie outside the intervals "
            f"{names[0]} to {names[-1]}. Widen the breaks, or add include.lowest=TRUE"
        )
    return _relabel_levels(
        convert_to_factor(pd.Categorical.from_codes(codes, names)), state["labels"]
    )


def _pair_labels(levels: list[str], labels: Any) -> dict[str, str]:
    if not isinstance(labels, list) or len(labels) != len(levels):
        raise ValueError(f"labels must list one name for each of {format_items(levels)}")
    return dict(zip(levels, map(format_level, labels), strict=True))


def _relabel_levels(values: pd.Categorical, labels: dict[str, str]) -> pd.Categorical:
    """Rename levels. As in R, those that get the same name are merged."""
    codes, names = pd.factorize(pd.Index([labels.get(x, x) for x in values.categories], object))
    return pd.Categorical.from_codes(codes[values.codes], names)
