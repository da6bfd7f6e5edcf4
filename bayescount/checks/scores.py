"""Scores, the derivatives of a row's log-pmf by its linear predictors, and expectations over y."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bayescount.arrays import Array, numeric
from bayescount.arrays.blocks import split_blocks
from bayescount.data.row_batch import RowBatch
from bayescount.density.likelihood import build_jets
from bayescount.families import Family, Predictors
from bayescount.results.tails import flatten_predictors, select_predictors

_EXACT_COUNT_LIMIT = 4  # smaller counts are summed over, so rare events add no simulation error
_SAMPLE_BUDGET, _SAMPLE_COUNT_RANGE = 50_000, (8, 400)  # over all rows, and for each row


class NodeBlock(NamedTuple):
    """A rule for expectations in a block of rows: E g(y) = sum(weights * g(y), axis=0)."""

    rows: slice
    eta: Predictors  # (rows,)
    y: Array  # (nodes, rows)
    weights: Array  # (nodes, rows)
    scores: Array  # (parts, nodes, rows)


def compute_row_predictors(rows: RowBatch, point: Array) -> Predictors:
    """Compute the predictors at one `point`, each with an element for every row."""
    return flatten_predictors(rows.compute_predictors(point))


@np.errstate(all="ignore")
def compute_scores(family: Family, y: Array, eta: Predictors) -> tuple[Array, Array]:
    """Compute the log-pmf of `y`, and its scores (parts, *y.shape) by `family.parts`."""
    jet = family.logpmf(numeric, y, build_jets(eta, order=1))
    scores = np.array([np.broadcast_to(jet.first.get(x, 0.0), y.shape) for x in family.parts])
    return jet.value, np.where(np.isfinite(scores), scores, 0.0)


def sample_responses(
    family: Family, eta: Predictors, count: int, rng: np.random.Generator
) -> Array:
    """Sample `count` responses for each row of `eta`, with shape (count, rows)."""
    return family.sample(rng, eta._replace(main=np.broadcast_to(eta.main, (count, len(eta.main)))))


def iter_node_blocks(
    family: Family, eta: Predictors, rng: np.random.Generator
) -> Iterator[NodeBlock]:
    """Yield the rule of each block of rows: exact for small counts, and simulated for the rest."""
    sample_count = int(np.clip(_SAMPLE_BUDGET / len(eta.main), *_SAMPLE_COUNT_RANGE))
    if family.has_trials and eta.trials.max() < _EXACT_COUNT_LIMIT:
        sample_count = 0
    small_counts = np.arange(family.min_count, _EXACT_COUNT_LIMIT, dtype=float)[:, None]
    for rows in split_blocks(len(eta.main), 2 * (sample_count + len(small_counts))):
        block_eta = select_predictors(eta, rows)
        samples = sample_responses(family, block_eta, sample_count, rng)
        is_possible = np.broadcast_to(
            family.is_in_support(small_counts, block_eta), (len(small_counts), samples.shape[1])
        )
        y = np.vstack([np.where(is_possible, small_counts, family.min_count), samples])
        log_pmf, scores = compute_scores(family, y, block_eta)
        probabilities = np.nan_to_num(np.exp(log_pmf[: len(small_counts)])) * is_possible
        weights = np.vstack([probabilities, (samples >= _EXACT_COUNT_LIMIT) / max(sample_count, 1)])
        yield NodeBlock(rows, block_eta, y, weights, scores)
