"""Simulating responses from a fit."""

from collections.abc import Generator
from typing import Any

import numpy as np

from bayescount.arrays import Array
from bayescount.arrays.memory import require_memory
from bayescount.data.row_batch import RowBatch
from bayescount.data.row_source import map_blocks
from bayescount.errors import ArgumentError, DataError, DataWarning, emit_warning, require_choice
from bayescount.estimates.base import Estimate
from bayescount.families import Family, Predictors
from bayescount.families.base import MAX_ETA, MAX_RATE


def create_generator(random_seed: Any) -> np.random.Generator:
    """Create the generator of a seed, or return the one given."""
    try:
        return np.random.default_rng(random_seed)
    except (TypeError, ValueError):
        raise ArgumentError(
            f"random_seed must be a whole number from 0 up, or a NumPy Generator, not "
            f"{random_seed!r}."
        ) from None


def prepare_simulation(
    estimate: Estimate, count: int, newdata: Any, groups: str, rng: np.random.Generator
) -> tuple[RowBatch, Array]:
    """Return the rows and `count` points to simulate at, with the effects of any new levels."""
    model = estimate.model
    model.family.require_distribution("Simulation")
    require_choice("value for groups", groups, ("fitted", "new"))
    new = model.read_new_rows(newdata, level_policy=groups)
    if not new.is_complete.all():
        raise DataError(
            f"The new data have missing values, first in row {new.index[new.is_complete.argmin()]}"
            ", and a simulated count cannot be missing. Drop those rows, or fill them in."
        )
    require_memory(2 * count * model.layout.size, "These simulations", "Ask for fewer at a time.")
    # Replicates are compared with the data, where a small error in every level would add up.
    is_replicate = newdata is None and groups == "fitted"
    points = estimate.sample_simulation_points(count, rng, resamples_effects=is_replicate)
    return new.rows, estimate.append_new_levels(points, new.new_levels, rng)


def iter_replicates(
    family: Family, rows: RowBatch, points: Array, rng: np.random.Generator
) -> Generator[tuple[slice, Predictors, Array]]:
    """Yield each block of the points, with its predictors and a response for every row."""
    seed = int(rng.integers(2**63))

    def simulate_block(draws: slice) -> tuple[slice, Predictors, Array]:
        eta = rows.compute_predictors(points[draws])
        return draws, eta, family.sample(np.random.default_rng([seed, draws.start]), eta)

    return map_blocks(simulate_block, len(points), rows.row_count, "Simulating")


def simulate_responses(
    family: Family, rows: RowBatch, points: Array, rng: np.random.Generator
) -> Array:
    """Simulate one response for each point and row."""
    require_memory(len(points) * rows.row_count, "These simulations", "Ask for fewer at a time.")
    y, capped_count = np.empty((len(points), rows.row_count), dtype=np.int64), 0
    for draws, eta, responses in iter_replicates(family, rows, points, rng):
        y[draws] = responses
        capped_count += 0 if family.has_trials else int(np.count_nonzero(eta.main > MAX_ETA))
    if capped_count:
        emit_warning(
            f"{100 * capped_count / y.size:.2g}% of the simulated means were capped at "
            f"{MAX_RATE:.0e}. Vague priors allow such values now and then; narrower ones rule "
            "them out.",
            DataWarning,
        )
    return y
