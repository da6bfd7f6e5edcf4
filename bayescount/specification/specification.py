"""A model with its rows, from which its priors and its likelihood follow."""

import functools
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import pandas as pd

from bayescount.arrays import Array
from bayescount.arrays.memory import require_memory
from bayescount.data.outliers import compute_outlier_weights
from bayescount.data.row_batch import RowBatch
from bayescount.density.factor import PosteriorFactor, split_factors
from bayescount.density.transforms import Parameterization
from bayescount.formula.evaluation import Evaluator
from bayescount.priors.assignment import PriorChoices
from bayescount.specification.definition import Definition
from bayescount.specification.reading import NewRows, read_new_rows, read_rows
from bayescount.terms.base import TrainingData

_MAX_EXPANDED_ROWS = 10**7


@dataclass(frozen=True, eq=False, kw_only=True)
class Specification(Definition):
    """A definition and the rows that it is fitted to."""

    data: pd.DataFrame  # all of the user's frame
    row_indices: Array  # in it, of the rows used
    rows: RowBatch  # with the raw designs

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle neither the designs nor the data columns that the model never reads."""
        data = self.data[self.columns].copy()
        return attach_rows, (self.definition, data, self.row_indices, self.y, self.frequency)

    @property
    def definition(self) -> Definition:
        """The model without its rows."""
        return Definition(**_get_definition_fields(self))

    @property
    def y(self) -> Array:
        """The response."""
        return self.rows.response

    @property
    def frequency(self) -> Array:
        """The number of observations in each row; all 1 without a frequency column."""
        return self.rows.frequency

    @property
    def nobs(self) -> int:
        """The number of observations."""
        return int(self.frequency.sum())

    @property
    def df_resid(self) -> int:
        """Observations less parameters. As in R's `glm.nb`, a GLM's theta is not counted."""
        return self.nobs - len(self.layout.names["main"] if self.is_glm else self.parameters)

    @functools.cached_property
    def index(self) -> pd.Index:
        """The labels of the rows used."""
        return self.data.index[self.row_indices]

    @property
    def is_expandable(self) -> bool:
        """Whether results list each observation. If not, they list each row with its frequency."""
        return self.nobs <= max(_MAX_EXPANDED_ROWS, len(self.y))

    @functools.cached_property
    def observation_rows(self) -> Array:
        """The row of each observation: `arange`, with each row repeated by its frequency."""
        hint = "Estimates and predictions need no such expansion."
        require_memory(4 * self.nobs, "Repeating each row by its frequency", hint)
        return np.repeat(np.arange(len(self.y)), self.frequency)

    @property
    def columns(self) -> list[str]:
        """All the data columns that the model reads, in the order of the data."""
        names = {*self.predictor_columns, *self.response.columns, *self.roles.columns}
        return [name for name in self.data.columns if name in names]

    @functools.cached_property
    def outlier_weights(self) -> dict[str, Array]:
        """For each term with a design, a weight that is below 1 in rows with an outlying value."""
        return compute_outlier_weights(self.rows)

    @functools.cached_property
    def parameterization(self) -> Parameterization:
        """The priors of every term."""
        if self.resolved_priors:
            return Parameterization(self.layout, self.resolved_priors)
        evaluator = functools.partial(_build_evaluator, self, self.data, self.row_indices)
        data = TrainingData(self.family, self.choices, self.rows, self.outlier_weights, evaluator)
        return Parameterization(self.layout, {x.name: x.build_priors(data) for x in self.terms})

    @functools.cached_property
    def flat_model(self) -> "Specification":
        """The same model under flat priors, whose working designs are well conditioned."""
        return replace(self, choices=PriorChoices({}, is_flat=True), resolved_priors=None)

    @functools.cached_property
    def flat_rows(self) -> RowBatch:
        """The rows with those designs."""
        return self.flat_model.parameterization.transform_rows(self.rows)

    def build_factors(self) -> list[PosteriorFactor]:
        """Build the independent factors of the posterior."""
        return split_factors(self.family, self.parameterization, self.rows)

    def reweight_rows(self, weight: Array) -> "Specification":
        """Return the model with the same priors, and another `weight`, even 0, on each row."""
        rows = replace(self.rows, weight=1.0 * weight)
        return replace(self, rows=rows, resolved_priors=self.parameterization.priors)

    def read_new_rows(
        self, newdata: Any, level_policy: str = "known", with_trials: bool = True
    ) -> NewRows:
        """Read the rows of `newdata`, or the model's own where that is None. See `read_rows`."""
        if newdata is not None:
            return read_new_rows(self, newdata, level_policy, with_trials)
        if level_policy in ("new", "one") and self.layout.group_terms:
            frame = _build_evaluator(self, self.data, self.row_indices).frame
            return read_new_rows(self, frame, level_policy, with_trials=True)
        rows = replace(self.rows, response=None, frequency=None, weight=None)
        return NewRows(rows, self.index, np.ones(rows.row_count, dtype=bool), {})


def attach_rows(
    definition: Definition,
    data: pd.DataFrame,
    row_indices: Array,
    y: Array,
    frequency: Array,
    evaluator: Evaluator | None = None,
) -> Specification:
    """Read the rows of `data` at `row_indices`, through an `evaluator` if one has them already."""
    evaluator = evaluator or _build_evaluator(definition, data, row_indices)
    rows = read_rows(definition, evaluator)[0]
    rows = replace(rows, response=y, frequency=frequency, weight=1.0 * frequency)
    arguments = _get_definition_fields(definition)
    return Specification(**arguments, data=data, row_indices=row_indices, rows=rows)


def _get_definition_fields(model: Definition) -> dict[str, Any]:
    return {field.name: getattr(model, field.name) for field in fields(Definition)}


def _build_evaluator(model: Definition, data: pd.DataFrame, row_indices: Array) -> Evaluator:
    frame = data[model.predictor_columns]
    return Evaluator(
        frame if len(row_indices) == len(frame) else frame.iloc[row_indices], model.states
    )
