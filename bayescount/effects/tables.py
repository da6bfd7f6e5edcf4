"""The intervals and the result table shared by the effect functions."""

from collections.abc import Callable

import pandas as pd
from scipy import sparse

from bayescount.arrays import Array
from bayescount.estimates.base import Estimate, Interval

INTERVAL_COLUMNS = ("estimate", "lower", "upper")


def summarize_combinations(
    estimate: Estimate, matrix: sparse.csr_array, ci_prob: float
) -> Interval:
    """Summarise the linear combinations of the coefficients in the rows of `matrix`."""
    interval = estimate.compute_interval((matrix @ estimate.points.T).T, ci_prob)
    return estimate.widen_interval(interval, ci_prob, lambda: matrix, {})


def tabulate_interval(
    interval: Interval, inverse: Callable[[Array], Array], index: pd.Index, quantity: str
) -> pd.DataFrame:
    """Tabulate the estimate and limits after `inverse`. `quantity` names the column axis."""
    columns = {name: inverse(getattr(interval, name)) for name in INTERVAL_COLUMNS}
    return pd.DataFrame(columns, index=index).rename_axis(columns=quantity)
