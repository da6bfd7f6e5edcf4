"""Quantiles with integer frequency weights."""

import numpy as np

from bayescount.arrays import Array


def compute_quantiles(values: Array, frequency: Array, probabilities: Array | list[float]) -> Array:
    """R's default (type 7) quantiles of `np.repeat(values, frequency)`, without the repetition."""
    positions = np.asarray(probabilities) * (frequency.sum() - 1)
    ranks = np.array([np.floor(positions), np.ceil(positions)])
    if frequency.sum() == len(values) and frequency.all():
        below, above = np.sort(values)[ranks.astype(int)]
    else:
        order = np.argsort(values)
        below, above = values[order[np.searchsorted(np.cumsum(frequency[order]), ranks, "right")]]
    return below + (above - below) * (positions - ranks[0])
