"""Spline bases, stored as piecewise polynomials for evaluation on new data."""

import math
from typing import Any

import numpy as np

from bayescount.arrays import Array
from bayescount.arrays.memory import require_memory
from bayescount.arrays.quantiles import compute_quantiles

type State = dict[str, Any]

MAX_DF, _MAX_DEGREE = 500, 20


def learn_bs(
    x: Array,
    frequency: Array,
    df: int | None = None,
    knots: Any = None,
    degree: int = 3,
    *,
    Boundary_knots: Any = None,  # R's Boundary.knots
) -> State:
    """R's `bs`: the B-spline basis of `degree`, without its first function."""
    degree = validate_integer("degree", degree, 1, _MAX_DEGREE)
    spline = _build_b_splines(x, frequency, df, knots, Boundary_knots, degree, knotless_df=degree)
    return build_state(*_convert_to_polynomials(spline), x)


def learn_ns(
    x: Array,
    frequency: Array,
    df: int | None = None,
    knots: Any = None,
    *,
    Boundary_knots: Any = None,
) -> State:
    """R's `ns`: the cubic B-splines, restricted to a second derivative of 0 at both boundaries."""
    spline = _build_b_splines(x, frequency, df, knots, Boundary_knots, degree=3, knotless_df=1)
    breakpoints, coefficients = _convert_to_polynomials(spline)
    free_basis = _compute_orthogonal_complement(spline(breakpoints[[0, -1]], nu=2))
    return build_state(*_extend_linearly(breakpoints, coefficients @ free_basis), x)


def learn_cr(x: Array, frequency: Array, df: int | None = None, knots: Any = None) -> State:
    """A natural cubic spline with mean-zero columns, parameterised by its values at the knots."""
    all_knots = _choose_distinct_knots(np.unique(x), df, knots, knotless_df=1)
    return center_basis(build_cardinal_basis(all_knots, x), x, frequency)


def learn_cc(
    x: Array,
    frequency: Array,
    df: int | None = None,
    knots: Any = None,
    *,
    period: float | None = None,
) -> State:
    """A cyclic cubic spline on [min(x), min(x) + period], with mean-zero columns."""
    values = np.unique(x)
    if period is None:
        # A discrete cycle, such as months, has one step from its maximum back to its minimum.
        steps = np.diff(values)
        is_discrete = (values == np.round(values)).all() and np.ptp(values) < 2**53
        period = np.ptp(values) + (np.gcd.reduce(steps.astype(np.int64)) if is_discrete else 0)
    if np.ndim(period) or not 0 < period < np.inf:
        raise ValueError("period must be one number above 0, and the column must vary")
    phases = np.unique(np.round((values - values[0]) / period, 12) % 1)
    all_knots = _choose_distinct_knots(values[0] + period * np.r_[phases, 1], df, knots, 0)
    return center_basis(build_cardinal_basis(all_knots, x, is_periodic=True), x, frequency)


def build_cardinal_basis(knots: Array, x: Array, is_periodic: bool = False) -> State:
    """Build the natural or cyclic cubic splines that are 1 at one knot and 0 at the others."""
    from scipy.interpolate import CubicSpline

    if not is_periodic:
        cardinal = CubicSpline(knots, np.eye(len(knots)), bc_type="natural")
        return build_state(*_extend_linearly(knots, cardinal.c), x)
    identity = np.eye(len(knots) - 1)
    cardinal = CubicSpline(knots, np.vstack([identity, identity[0]]), bc_type="periodic")
    return build_state(knots, cardinal.c, x, is_periodic=True)


def compute_curvature_penalty(state: State) -> Array:
    """Compute the integrals of the products of a cubic basis's second derivatives.

    On an interval of width h, where two of them run linearly from a to b and from c to d, that is
    h ((a + b) (c + d) / 4 + (b - a) (d - c) / 12).
    """
    widths, (cubic, quadratic, *_) = np.diff(state["breakpoints"])[:, None], state["coefficients"]
    means, changes = 2 * quadratic + 3 * cubic * widths, 6 * cubic * widths
    return (means * widths).T @ means + (changes * widths).T @ changes / 12


def build_state(
    breakpoints: Array, coefficients: Array, x: Array, is_periodic: bool = False
) -> State:
    """The state of a basis learned on `x`.

    `coefficients` has shape (degree + 1, intervals, columns), as for `scipy.interpolate.PPoly`.
    """
    state = {"kind": "spline", "breakpoints": breakpoints, "coefficients": coefficients}
    return state | {"range": None if is_periodic else [float(x.min()), float(x.max())]}


def evaluate_spline(x: Array, state: State) -> Array:
    """The basis at `x`, with shape (rows, columns)."""
    from scipy.interpolate import PPoly

    coefficients = state["coefficients"]
    require_memory(2 * x.size * coefficients.shape[2], "This spline", "Lower its df.")
    extrapolate = "periodic" if state["range"] is None else True
    return PPoly(coefficients, state["breakpoints"], extrapolate)(x)


def center_basis(state: State, x: Array, frequency: Array) -> State:
    """Remove the constant from a basis that spans it, so that each column averages 0 over `x`."""
    means = frequency @ evaluate_spline(x, state) / frequency.sum()
    complement = _compute_orthogonal_complement(means[None])
    return state | {"coefficients": state["coefficients"] @ complement}


def validate_integer(name: str, value: Any, minimum: int, maximum: int) -> int:
    """Return `value` as an int. Raise ValueError unless it is an integer in [minimum, maximum]."""
    if np.ndim(value) or value not in range(minimum, maximum + 1):
        raise ValueError(f"{name} must be a whole number from {minimum} to {maximum}")
    return int(value)


def _compute_orthogonal_complement(constraints: Array) -> Array:
    """An orthonormal basis of the null space of `constraints`, with the signs of R's `qr`."""
    return np.linalg.qr(constraints.T, mode="complete").Q[:, len(constraints) :]


def _compute_knot_probabilities(df: Any, knots: Any, knotless_df: int) -> Array:
    """The quantile levels of the `df - knotless_df` interior knots."""
    if df is not None and knots is not None:
        raise ValueError("give either df or knots, and not both")
    count = (
        0 if df is None else validate_integer("df", df, max(knotless_df, 1), MAX_DF) - knotless_df
    )
    return np.linspace(0, 1, count + 2)[1:-1]


def _validate_knots(knots: Any, lower: float, upper: float) -> Array:
    interior = np.sort(np.atleast_1d(np.asarray(knots, dtype=float)))
    validate_integer("the number of knots", interior.size, 0, MAX_DF)
    if not lower < upper:
        raise ValueError("a spline needs at least two distinct values")
    if not ((lower < interior) & (interior < upper)).all():
        raise ValueError(
            f"each knot must lie strictly between the boundary knots, {lower:g} and {upper:g}"
        )
    return interior


def _choose_distinct_knots(values: Array, df: Any, knots: Any, knotless_df: int) -> Array:
    """Boundary and interior knots: the given ones, or quantiles of the sorted distinct `values`."""
    if df is None and knots is None:
        raise ValueError("give df or knots")
    quantiles = np.quantile(values, _compute_knot_probabilities(df, knots, knotless_df))
    interior = _validate_knots(quantiles if knots is None else knots, values[0], values[-1])
    return np.unique(np.r_[values[0], interior, values[-1]])


def _build_b_splines(
    x: Array, frequency: Array, df: Any, knots: Any, boundary: Any, degree: int, knotless_df: int
) -> Any:
    """The vector-valued `BSpline` of all basis functions except the first, on R's knots."""
    from scipy.interpolate import BSpline

    lower, upper = (x.min(), x.max()) if boundary is None else sorted(map(float, boundary))
    probabilities = _compute_knot_probabilities(df, knots, knotless_df)
    if knots is None:
        is_inside = (lower <= x) & (x <= upper)
        knots = compute_quantiles(x[is_inside], frequency[is_inside], probabilities)
        for bound in (lower, upper):
            # R moves a quantile that equals a boundary one eighth of the way to the next knot.
            if (is_tied := knots == bound).any():
                if is_tied.all():
                    raise ValueError(
                        f"so many values equal {bound:g} that every knot does too. Give knots=, "
                        "or use cr(), whose knots are quantiles of the distinct values"
                    )
                distances = knots[~is_tied] - bound
                knots[is_tied] += distances[np.abs(distances).argmin()] / 8
    all_knots = np.pad(np.r_[lower, _validate_knots(knots, lower, upper), upper], degree, "edge")
    return BSpline(all_knots, np.eye(len(all_knots) - degree - 1)[:, 1:], degree)


def _convert_to_polynomials(spline: Any) -> tuple[Array, Array]:
    """The breakpoints of a `BSpline`, and its Taylor coefficients at the left of each interval."""
    breakpoints, orders = np.unique(spline.t), range(spline.k, -1, -1)
    taylor = [spline(breakpoints[:-1], nu=order) / math.factorial(order) for order in orders]
    return breakpoints, np.array(taylor)


def _extend_linearly(breakpoints: Array, coefficients: Array) -> tuple[Array, Array]:
    """Add an interval at each end, on which a piecewise cubic follows its tangent."""
    from scipy.interpolate import PPoly

    cubic = PPoly(coefficients, breakpoints)
    endpoints, width = breakpoints[[0, -1]], np.ptp(breakpoints)
    extended = np.pad(coefficients, [(0, 0), (1, 1), (0, 0)])
    extended[2, [0, -1]] = slopes = cubic(endpoints, nu=1)
    extended[3, [0, -1]] = cubic(endpoints) - slopes * [[width], [0.0]]
    return np.r_[endpoints[0] - width, breakpoints, endpoints[1] + width], extended
