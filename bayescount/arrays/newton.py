"""Newton's method with a backtracking line search, for one problem or a batch of them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bayescount.arrays import Array, Tensor

# From points (active, size) and the indices of their problems to the values there, and a function
# that computes the gradients g and the Newton steps -H^-1 g. It is called only if a value rose.
type Objective = Callable[[Array, Array], tuple[Tensor, Callable[[], tuple[Array, Array]]]]


class Expansion(NamedTuple):
    """A function's value, gradient and Hessian at a point. The Hessian is empty at order 1."""

    value: Tensor
    gradient: Array
    hessian: Array

    @property
    def is_finite(self) -> bool:
        """Whether nothing overflowed."""
        return all(np.isfinite(array).all() for array in self)


class OptimizationResult(NamedTuple):
    """The last point of a search, with the value and the negative Hessian there."""

    z: Array
    value: float
    information: Array
    converged: bool


@np.errstate(all="ignore")
def maximize_batch(
    evaluate_points: Objective,
    starts: Array,
    tolerance: float,
    max_step_count: int = 300,  # towards a boundary each step gains a factor of e; 30 are needed
    max_halving_count: int = 50,
) -> tuple[Array, Array, Array]:
    """Maximise independent problems from `starts` (problems, size), sharing NumPy's calls.

    Each has its own line search, and stops when its gain g' step is below about `tolerance`.
    Returns the points, their values (-inf where a start overflows), and whether each converged.
    """
    points, maxima, converged = starts.copy(), np.empty(len(starts)), np.empty(len(starts), bool)
    z, steps, active = starts.copy(), np.zeros(starts.shape), np.arange(len(starts))
    # These are views of the rows of `state`, which has a column for each active problem.
    values, gains, lengths, step_counts, trial_counts = state = np.zeros((5, len(z)))
    values -= np.inf
    while len(active):
        trials = z + lengths[:, None] * steps
        trial_values, compute_steps = evaluate_points(trials, active)
        # With counts in the millions, rounding in a value exceeds the last gains.
        is_accepted = trial_values > values + 1e-4 * (lengths * gains - (gains < 1e-4))
        lengths /= 2
        if is_accepted.any():
            gradients, trial_steps = compute_steps()
            trial_gains = np.vecdot(gradients, trial_steps)
            is_accepted &= np.isfinite(trial_values + trial_gains)
            # Where the curvature vanishes, a full step is huge and ends where the value is flat.
            limits = 1 / (np.abs(trial_steps) / (3 + np.abs(trials))).max(axis=1, initial=1.0)
            updates = trial_values, trial_gains, limits, step_counts + 1, 0 * limits
            np.copyto(state, updates, where=is_accepted)
            np.copyto(z, trials, where=is_accepted[:, None])
            np.copyto(steps, trial_steps, where=is_accepted[:, None])
        trial_counts += 1
        is_done = gains < tolerance * (1 + 0.01 * np.abs(values))
        is_active = ~is_done & (step_counts <= max_step_count) & (trial_counts <= max_halving_count)
        if not is_active.all():
            # One more short step doubles the correct digits, at no cost.
            is_short = is_done & (np.abs(steps).max(axis=1, initial=0.0) < 0.01)
            points[active], maxima[active] = z + steps * is_short[:, None], values
            converged[active] = np.isfinite(values) & (gains < max(1e-4, 100 * tolerance))
            indices = np.flatnonzero(is_active)
            z, steps, active = z[indices], steps[indices], active[indices]
            values, gains, lengths, step_counts, trial_counts = state = state[:, indices]
    return points, maxima, converged


def maximize(
    expand: Callable[[Array], Expansion],
    start: Array,
    tolerance: float = 1e-10,
    compute_value: Callable[[Array], float] | None = None,
) -> OptimizationResult:
    """Maximise one function that has a dense Hessian.

    Where Hessians are costly, `compute_value` serves the line search, which then has lower limits.
    """
    information = np.eye(len(start))

    def evaluate_points(points: Array, _: Array) -> tuple[Array, Callable[[], tuple[Array, Array]]]:
        def compute_steps() -> tuple[Array, Array]:
            nonlocal information
            expansion = expand(points[0]) if compute_value else eager_expansion
            if not expansion.is_finite:
                return points * np.nan, points * np.nan
            root = compute_inverse_root(information := -expansion.hessian)
            return expansion.gradient[None], expansion.gradient[None] @ root @ root.T

        if compute_value:
            return np.array([compute_value(points[0])]), compute_steps
        eager_expansion = expand(points[0])
        return np.array([eager_expansion.value]), compute_steps

    limits = (30, 10) if compute_value else ()
    z, values, converged = maximize_batch(evaluate_points, start[None], tolerance, *limits)
    return OptimizationResult(z[0], values[0], information, bool(converged[0]))


def compute_inverse_root(information: Array) -> Array:
    """Compute R such that R R' inverts `information`, with its eigenvalues made positive.

    Away from a maximum, that makes the Newton step an ascent direction.
    """
    scale = np.sqrt(np.maximum(np.abs(information.diagonal()), 1e-30))
    values, vectors = np.linalg.eigh(information / scale / scale[:, None])
    return vectors / scale[:, None] / np.sqrt(np.maximum(np.abs(values), 1e-15))
