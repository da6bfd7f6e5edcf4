"""Lower bounds (floors) on the time of a fit: its arithmetic in blocked NumPy on one core."""

import functools

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.timing import measure_time

DRAW_COUNT = 4_000
MIN_ROW_COUNT = 20_000  # with fewer rows, overhead dominates the arithmetic


def _measure_min_time(function, repeats):
    with threadpool_limits(1):
        return min(measure_time(function)[1] for _ in range(repeats))


@functools.cache
def time_row_evaluation():
    """Time one row under one draw of a negative binomial with 20 terms, in seconds."""
    rng = np.random.default_rng(0)
    x, beta = rng.normal(size=(128, 21)), rng.normal(0, 0.12, (21, 256))
    block = x @ beta

    def evaluate_block():
        np.log1p(np.exp(np.matmul(x, beta, out=block), out=block), out=block)

    return _measure_min_time(evaluate_block, 500) / block.size


def time_newton_step(row_count, column_count):
    """Time the sums of one Newton step (likelihood, gradient and X'WX), in seconds."""
    rng = np.random.default_rng(0)
    x, beta = rng.normal(size=(row_count, column_count)), rng.normal(0, 0.12, column_count)

    def compute_sums(block):
        mu = np.exp(block @ beta)
        return np.log1p(mu).sum(), mu @ block, (block.T * mu) @ block

    return _measure_min_time(
        lambda: [compute_sums(x[start : start + 2048]) for start in range(0, row_count, 2048)], 5
    )


def format_posterior_ratio(seconds, row_count):
    """Format `seconds` as a multiple of the time to evaluate every row under every draw."""
    if row_count < MIN_ROW_COUNT:
        return None
    return f"{seconds / (time_row_evaluation() * DRAW_COUNT * row_count):.1f}"


def format_mode_ratio(seconds, row_count, column_count):
    """Format `seconds` as a multiple of the time of one Newton step."""
    if row_count < MIN_ROW_COUNT:
        return None
    return f"{seconds / time_newton_step(row_count, column_count):.1f} steps"


def format_note():
    nanoseconds = time_row_evaluation() * 1e9
    return (
        f"The floor: one core scores a row under a draw of a negative binomial in "
        f"{nanoseconds:.1f} ns (a matrix product, `exp` and `log1p`, in blocks). A posterior's "
        f"floor is that, times {DRAW_COUNT:,} draws, times its rows. An MLE's is one Newton step "
        "on one core: the same arithmetic for one draw, with the gradient and X'WX of the main "
        "part."
    )
