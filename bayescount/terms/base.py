"""The interface of a term, and the training data from which it builds its default priors."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy import special

from bayescount.arrays import Array
from bayescount.data.row_batch import RowBatch
from bayescount.families import Family
from bayescount.families.links import LOG
from bayescount.formula.design import Design
from bayescount.formula.evaluation import Evaluator
from bayescount.priors.assignment import PriorChoices
from bayescount.priors.blocks import TermPriors
from bayescount.priors.distributions import Prior
from bayescount.priors.robust_design import standardize_matrix_robustly
from bayescount.priors.standardization import StandardizedDesign, standardize_matrix

_MIN_OUTLIER_WEIGHT = 1e-10  # keeps a column's weighted spread above its rounding error


class Domain(NamedTuple):
    """The range of a parameter that multiplies no column. Fits hold `link` of its value."""

    lower: float
    upper: float
    link: Callable[[Array], Array]
    inverse_link: Callable[[Array], Array]
    slope: Callable[[Array], Array]  # of `inverse_link`, as a function of the value


POSITIVE = Domain(0, np.inf, np.log, LOG.inverse, np.asarray)
PROPORTION = Domain(0, 1, special.logit, special.expit, lambda x: x * (1 - x))
CORRELATION = Domain(
    -1, 1, lambda x: np.arctanh(np.clip(x, -1 + 1e-15, 1 - 1e-15)), np.tanh, lambda x: 1 - x**2
)


class ParameterSpec(NamedTuple):
    """One row of the summary. The coefficient of a column has no `domain`."""

    name: str
    domain: Domain | None = None
    prior: Prior | None = None  # a latent term's default, if not the usual one for the domain
    start: float | None = None  # for a bounded domain, where a search begins if not at its middle
    is_hidden: bool = False  # whether summaries omit it, as they do a smooth's unpenalised line


@dataclass(frozen=True, eq=False)
class TrainingData:
    """What default priors depend on."""

    family: Family
    choices: PriorChoices
    rows: RowBatch
    outlier_weights: dict[str, Array]  # by the name of the term
    build_evaluator: Callable[[], Evaluator]
    _flat_designs: dict[object, StandardizedDesign] = field(default_factory=dict)

    def standardize_design(
        self, name: str, design: Design, matrix: Array, is_pinned: Array
    ) -> StandardizedDesign:
        """Standardise the design of the term `name`. `is_pinned` marks columns not to rotate.

        Flat priors do not depend on the basis, so theirs need only be well conditioned. It ignores
        outlying rows: a column with one value of 1e9, centred at its mean, is collinear with the
        intercept in all the others.
        """
        frequency = self.rows.frequency
        if not self.choices.is_flat:
            evaluator = self.build_evaluator()
            return standardize_matrix_robustly(design, matrix, evaluator, frequency, is_pinned)
        if design.columns not in self._flat_designs:
            weights = frequency * np.maximum(self.outlier_weights[name], _MIN_OUTLIER_WEIGHT) ** 2
            self._flat_designs[design.columns] = standardize_matrix(design, matrix, weights)
        return self._flat_designs[design.columns]


@dataclass(frozen=True, eq=False)
class Term(ABC):
    """One summand of the linear predictor of `part`: its parameters and their priors.

    Its fields are what it learned from the training data, and are saved with a fit.
    """

    part: str
    name: str = field(default="", kw_only=True)  # unique; the prefix of its variables in PyMC

    @property
    def summary_part(self) -> str:
        """The part of the summary that lists its parameters."""
        return self.part

    @abstractmethod
    def get_parameter_specs(self) -> list[ParameterSpec]:
        """Return its parameters, in order."""

    @abstractmethod
    def build_priors(self, data: TrainingData) -> TermPriors:
        """Build the user's priors, and the defaults or flat priors for the other parameters."""

    def from_working(self, working: Array, priors: TermPriors) -> Array:
        """Convert working parameters (..., parameters) to those that a fit holds."""
        return working @ priors.basis.T

    def to_working(self, parameters: Array, priors: TermPriors) -> Array:
        """Invert `from_working`."""
        return parameters @ priors.inverse_basis.T
