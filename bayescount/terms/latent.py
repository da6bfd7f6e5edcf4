"""A latent term: effects with a sparse design, and a Gaussian prior with a sparse precision.

Its effects form a matrix B = V L' of levels by columns. The columns of the scores V are independent
N(0, Q^-1), with typical variance 1. Both the scale L, which is lower triangular, and the precision
Q = sum_k c_k S_k depend on the term's parameters; each S_k is a fixed sparse matrix. Standard
deviations belong in L, so that no computation degenerates as one goes to 0. V may also be
conditioned on constraints C V = 0, where C spans the null space of an intrinsic precision.

Methods that take a namespace `xp` run on arrays, on Jets and in PyMC. Their `working` has one entry
for each parameter: its log if its domain is POSITIVE, and otherwise its value.
"""

import functools
import itertools
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy import sparse

from bayescount.arrays import Array, Namespace, Tensor, numeric
from bayescount.arrays.cholesky import SparseCholesky, SparsityPattern
from bayescount.arrays.jet import Jet
from bayescount.formula.design import Design
from bayescount.formula.evaluation import Evaluator
from bayescount.formula.parsing import LATENT_FUNCTIONS, Side
from bayescount.priors.blocks import PriorBlock, TermPriors
from bayescount.priors.distributions import Prior
from bayescount.terms.base import POSITIVE, ParameterSpec, Term, TrainingData
from bayescount.terms.covariance import Triangle, compute_inner_product

DEFAULT_SD = Prior("HalfStudentT", nu=4, sigma=1)
TERM_TYPES: dict[str, type["LatentTerm"]] = {}  # by the function that a formula calls


class NewLevels(NamedTuple):
    """Levels beyond the fitted ones, numbered from `level_count`, each given its `parents`."""

    parents: Array  # (new levels, k): fitted or new levels, or -1 for none
    depths: Array  # a new level's parents have a lower depth


class TermDesign(NamedTuple):
    """Z, as the k levels of each row and their values."""

    levels: Array  # (k, rows), or (k, 1) if it `is_dense`: every row has the same levels
    values: Array  # (k, columns, rows)
    new_levels: NewLevels | None = None
    is_dense: bool = False


@dataclass(frozen=True, eq=False)
class LatentTerm(Term):
    """The defaults describe one column of independent effects, whose first parameter is an sd."""

    syntax: Any  # a `GroupSyntax` or a `CallSyntax`
    level_labels: list[str]

    is_independent: ClassVar[bool] = False  # whether Q = I, without constraints
    is_group: ClassVar[bool] = False  # and a row has one level, of a population of them
    is_smooth: ClassVar[bool] = False  # whether its levels are basis functions

    @classmethod
    @abstractmethod
    def learn(cls, part: str, syntax: Any, data: Evaluator) -> Sequence[Self]:
        """Validate `syntax` against the training data, and return the terms that it stands for."""

    @classmethod
    def add_fixed_terms(cls, syntax: Any, side: Side, data: Evaluator) -> Side:
        """Add to `side` any functions that the term leaves unpenalised."""
        return side

    @abstractmethod
    def build_design(self, data: Evaluator, level_policy: str) -> TermDesign:
        """Build Z for these rows. See `specification.reading.read_rows` for `level_policy`."""

    def build_constraints(self) -> Array:
        """Build C (constraints, levels), with orthonormal rows."""
        return np.empty((0, self.level_count))

    def compute_transition(self, parameters: Array, new: NewLevels) -> tuple[Array, Array]:
        """Describe a new level's score as a weighted sum of its parents', plus normal noise.

        Returns the weights (points, new levels, k) and the noise's sds (points, new levels), at a
        fit's `parameters` (points, parameters).
        """
        return np.zeros((1, *new.parents.shape)), np.ones((1, len(new.parents)))

    def build_effect_matrix(self) -> tuple[list[str], sparse.sparray]:
        """Return the labels that `group_effects` lists, and each as a combination of the levels."""
        return self.level_labels, sparse.eye_array(self.level_count)

    def describe_levels(self) -> str:
        """Describe its levels, for a printout."""
        return f"{self.level_count:,} levels"

    def collect_notes(self, data: Evaluator) -> list[str]:
        """List warnings about the training `data`, which a fit keeps as notes."""
        return []

    def build_precision(self) -> list[sparse.sparray]:
        """Build the symmetric matrices S_k, of shape (levels, levels)."""
        return [sparse.eye_array(self.level_count)]

    def compute_precision_weights(self, xp: Namespace, working: Sequence[Tensor]) -> list[Tensor]:
        """Compute the weights c_k."""
        return [1.0]

    def compute_log_determinant(self, xp: Namespace, working: Sequence[Tensor]) -> Tensor:
        """Compute log det Q, plus log det(C Q^-1 C') under constraints."""
        return 0.0

    def compute_scale(self, xp: Namespace, working: Sequence[Tensor]) -> Triangle:
        """Compute L."""
        return [[xp.exp(working[0])]]

    @property
    def summary_part(self) -> str:
        return "group"

    @property
    def label(self) -> str:
        """The term, as the names of its parameters show it."""
        return self.syntax.label

    @property
    def designs(self) -> list[Design]:
        """Any designs that the term builds its columns from."""
        return []

    @property
    def column_names(self) -> list[str]:
        """The name of each column of B."""
        return ["Intercept"]

    @functools.cached_property
    def column_count(self) -> int:
        """The number of columns of B."""
        return len(self.column_names)

    @property
    def level_count(self) -> int:
        """The number of rows of B."""
        return len(self.level_labels)

    @functools.cached_property
    def precision_matrices(self) -> list[sparse.coo_array]:
        """The result of `build_precision`."""
        return list(map(sparse.coo_array, self.build_precision()))

    @functools.cached_property
    def constraints(self) -> Array:
        """The result of `build_constraints`."""
        return self.build_constraints()

    def project_levels(self, matrix: Tensor) -> Tensor:
        """Project the columns of `matrix` (..., levels, columns) on the constraints."""
        constraints = self.constraints
        return matrix - constraints.T @ (constraints @ matrix) if len(constraints) else matrix

    def format_name(self, text: str) -> str:
        """Format the name of a parameter, which shows any part but the main one."""
        return text if self.part == "main" else f"{self.part}: {text}"

    def build_priors(self, data: TrainingData) -> TermPriors:
        specs = enumerate(self.get_parameter_specs())
        blocks = (self._build_block(data, f"parameter_{j + 1}", j, spec) for j, spec in specs)
        return TermPriors(tuple(blocks), np.eye(self.column_count))

    def compute_parameters(
        self, xp: Namespace, working: Sequence[Tensor], basis: Array
    ) -> list[Any]:
        """Compute the parameters on the scale of the summary."""
        pairs = zip(self.get_parameter_specs(), working, strict=True)
        return [xp.exp(x) if spec.domain is POSITIVE else x for spec, x in pairs]

    def from_working(self, working: Array, priors: TermPriors) -> Array:
        values = self.compute_parameters(numeric, np.unstack(working, axis=-1), priors.basis)
        pairs = zip(self.get_parameter_specs(), values, strict=True)
        return np.stack([domain.link(x) for (_, domain, *_), x in pairs if domain], axis=-1)

    def to_working(self, parameters: Array, priors: TermPriors) -> Array:
        working = parameters.copy()
        for index, (_, domain, *_) in enumerate(self.get_parameter_specs()):
            if domain and domain is not POSITIVE:
                working[..., index] = domain.inverse_link(parameters[..., index])
        return working

    def compute_scale_matrix(self, working: Array) -> Array:
        """Compute L as an array (..., columns, columns), from `working` (..., parameters)."""
        scale = np.zeros((*working.shape[:-1], self.column_count, self.column_count))
        for i, row in enumerate(self.compute_scale(numeric, np.unstack(working, axis=-1))):
            for j, entry in enumerate(row):
                scale[..., i, j] = entry
        return scale

    def compute_covariance_root(self, parameters: Array) -> Array:
        """Compute the scale from scores to a fit's effects, at a fit's `parameters`."""
        return self.compute_scale_matrix(self.to_working(parameters, TermPriors((), np.eye(1))))

    def extend_effects(
        self, parameters: Array, effects: Array, new: NewLevels, noise: Array
    ) -> Array:
        """Compute new levels' effects, from standard normal `noise` (points, levels, columns)."""
        weights, sds = self.compute_transition(parameters, new)
        innovations = noise * sds[..., None] @ self.compute_covariance_root(parameters).mT
        if not new.parents.size:
            return innovations
        extended, order = np.hstack([effects, innovations]), np.argsort(new.depths, kind="stable")
        for levels in np.split(order, np.cumsum(np.bincount(new.depths))[:-1]):
            products = weights[:, levels, :, None] * extended[:, new.parents[levels]]
            extended[:, self.level_count + levels] += products.sum(axis=2)
        return extended[:, self.level_count :]

    def compute_log_prior(self, working: Sequence[Tensor], scores: Sequence[Tensor]) -> Tensor:
        """Compute log p(V) as a sum over levels (..., levels), from each column v of V.

        With the product p = Q v held at its value, (value of v / 2 - v)' p has both the value and
        the gradient of -v' Q v / 2, so Jets need no matrix product. Under constraints, Q applies to
        the projection of v, which gives the effects, and the rest of v is standard normal.
        """
        if self.is_independent:
            return compute_inner_product(scores, scores) * -0.5
        weights = self.compute_precision_weights(numeric, working)
        total = self.compute_log_determinant(numeric, working) * len(scores) / self.level_count / 2
        for column in scores:
            values = column.value if isinstance(column, Jet) else column
            projected = self.project_levels(values[..., None])[..., 0]
            stacked = np.array([projected @ matrix for matrix in self.precision_matrices])
            products = list(self.project_levels(stacked[..., None])[..., 0])
            product = compute_inner_product(weights, products) + (values - projected)
            total = total + (values / 2 - column) * product
        return total

    def sample_scores(self, working: Array, rng: np.random.Generator) -> Array:
        """Sample V (points, levels, columns) from its prior, at `working` (points, parameters)."""
        if self.is_independent:
            return rng.standard_normal((len(working), self.level_count, self.column_count))
        matrices, scores = self.precision_matrices, []
        pattern = SparsityPattern(
            np.hstack([x.coords for x in matrices]), self.level_count, self.constraints
        )
        points = (tuple(self.compute_precision_weights(numeric, x)) for x in working)
        for weights, run in itertools.groupby(points):  # constant weights need one factorisation
            pairs, count = zip(weights, matrices, strict=True), len(list(run))
            cholesky = SparseCholesky(pattern, np.concatenate([c * x.data for c, x in pairs]))
            scores.append(cholesky.sample_normal(count * self.column_count, rng))
        return np.hstack(scores).reshape(self.level_count, len(working), -1).swapaxes(0, 1)

    def _build_block(
        self, data: TrainingData, label: str, index: int, spec: ParameterSpec, unit: float = 1.0
    ) -> PriorBlock:
        """`unit` is the value of a standard deviation that moves eta by about 1."""
        assert spec.domain is not None
        lower, upper, is_positive = spec.domain.lower, spec.domain.upper, spec.domain is POSITIVE
        flat = Prior("HalfFlat") if is_positive else Prior("Uniform", lower=lower, upper=upper)
        default = spec.prior or (DEFAULT_SD if is_positive else flat)
        given = data.choices.given.get(("group", spec.name))
        prior = given or (flat if data.choices.is_flat else default)
        units = np.full(1, unit if given else 1.0)
        start = np.log(units / 2) if is_positive else np.full(1, spec.start or (lower + upper) / 2)
        name, indices = f"{self.name}_{label}", np.array([index])
        return PriorBlock(name, "group", indices, prior, bool(given), units, start, is_positive)


def register_term[T: type[LatentTerm]](
    function: str, takes_labels: bool = False
) -> Callable[[T], T]:
    """Return a class decorator that makes `function(...)` in a formula a term of that class.

    With `takes_labels` its columns name levels, such as times, and are not predictors with effects.
    """

    def register(term_type: T) -> T:
        TERM_TYPES[function] = term_type
        LATENT_FUNCTIONS[function] = takes_labels
        return term_type

    return register
