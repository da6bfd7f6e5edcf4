"""Group effects, such as `(1 + x | site)`: independent between levels, correlated within one."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd

from bayescount.arrays import Array, Namespace, Tensor
from bayescount.errors import DataError, DataWarning, FormulaError, emit_warning
from bayescount.formula.columns import format_first_rows
from bayescount.formula.design import Design
from bayescount.formula.design_columns import read_cells
from bayescount.formula.evaluation import Evaluator
from bayescount.formula.parsing import GroupSyntax
from bayescount.priors.blocks import TermPriors
from bayescount.priors.distributions import Prior
from bayescount.terms import covariance
from bayescount.terms.base import CORRELATION, POSITIVE, PROPORTION, ParameterSpec, TrainingData
from bayescount.terms.latent import LatentTerm, NewLevels, TermDesign, register_term

LKJ_SHAPE = 2


@register_term(GroupSyntax.function)
@dataclasses.dataclass(frozen=True, eq=False)
class GroupTerm(LatentTerm):
    """The coefficients of `design` vary between `levels`, the combinations of some factors."""

    design: Design
    levels: pd.MultiIndex

    is_independent = is_group = True

    @classmethod
    def learn(cls, part: str, syntax: GroupSyntax, data: Evaluator) -> list[Self]:
        """With `||`, each column is a term of its own."""
        designs = [design := Design.learn(syntax.side, data)]
        if not design.columns:
            raise FormulaError(
                f"{syntax.name} has nothing that varies. Write (1 | {syntax.label})."
            )
        if not syntax.is_correlated:
            if design.aliases:
                raise DataError(
                    f"In {syntax.name}, the column(s) {design.aliases.describe_columns()} are "
                    "aliased, as when a combination of levels never occurs. Combine those factors "
                    "into one column."
                )
            designs = [Design(syntax.side, (x,), design.levels) for x in design.columns]
        return [cls.from_design(part, syntax, x, data) for x in designs]

    @classmethod
    def from_design(cls, part: str, syntax: GroupSyntax, design: Design, data: Evaluator) -> Self:
        """Find the levels that occur, in the order of their factors, so that 2 precedes 10."""
        levels = read_cells(syntax.factors, data).unique()
        if len(levels) < 2:
            raise DataError(
                f"The grouping factor {syntax.label!r} has only one level in the rows used, so it "
                f"has no spread to estimate. Remove {syntax.name}."
            )
        levels = levels[np.lexsort(levels.codes[::-1])]
        return cls(part, syntax, [":".join(key) for key in levels], design, levels)

    @property
    def designs(self) -> list[Design]:
        return [self.design]

    @property
    def column_names(self) -> list[str]:
        return self.design.names

    def get_parameter_specs(self) -> list[ParameterSpec]:
        names, label = self.column_names, self.syntax.label
        specs = [ParameterSpec(self.format_name(f"sd({x} | {label})"), POSITIVE) for x in names]
        return specs + [
            ParameterSpec(self.format_name(f"cor({names[j]}, {names[i]} | {label})"), CORRELATION)
            for j, i in covariance.list_column_pairs(len(names))
        ]

    def build_design(self, data: Evaluator, level_policy: str) -> TermDesign:
        levels = np.full(len(data.frame), self.level_count)
        if level_policy != "one":
            keys = read_cells(self.syntax.factors, data)
            fitted_levels = self.levels.get_indexer(keys)
            is_new = (fitted_levels < 0) | (level_policy == "new")
            if level_policy != "new" and is_new.any():
                self._report_unseen_levels(data, is_new, level_policy)
            levels[~is_new] = fitted_levels[~is_new]
            if level_policy != "merged" and is_new.any():
                # `factorize` would make a tuple for every row.
                levels[is_new] += keys[is_new].unique().get_indexer(keys[is_new])
        values = np.ascontiguousarray(self.design.build_matrix(data).T)[None]
        count = max(levels.max() + 1 - self.level_count, 0)
        new_levels = NewLevels(np.empty((count, 0), int), np.zeros(count, int)) if count else None
        return TermDesign(levels[None], values, new_levels)

    def build_priors(self, data: TrainingData) -> TermPriors:
        """The default sds are of effects on the standardised design, one for each contrast."""
        size, specs = self.column_count, self.get_parameter_specs()
        matrix = data.rows.latent[self.name].values[0].T
        standard = data.standardize_design(self.name, self.design, matrix, np.ones(size, bool))
        blocks = [
            self._build_block(data, f"sd_{j + 1}", j, specs[j], 1 / standard.scale[j])
            for j in range(size)
        ]
        to_working = standard.build_working_transform(np.array([x.is_given for x in blocks]))
        for index, (j, i) in enumerate(covariance.list_column_pairs(size), start=size):
            shape = LKJ_SHAPE + (size - 2 - j) / 2
            spec = ParameterSpec("", PROPORTION, Prior("Beta", alpha=shape, beta=shape))
            blocks.append(self._build_block(data, f"partial_{j + 1}_{i + 1}", index, spec))
        return TermPriors(tuple(blocks), standard.basis @ np.linalg.inv(to_working))

    def compute_scale(self, xp: Namespace, working: Sequence[Tensor]) -> covariance.Triangle:
        return covariance.compute_cholesky_factor(xp, working, self.column_count)

    def compute_parameters(
        self, xp: Namespace, working: Sequence[Tensor], basis: Array
    ) -> list[Any]:
        return covariance.compute_sds_and_correlations(xp, self.compute_scale(xp, working), basis)

    def to_working(self, parameters: Array, priors: TermPriors) -> Array:
        root = priors.inverse_basis @ self.compute_covariance_root(parameters)
        return covariance.compute_working_parameters(root)

    def compute_covariance_root(self, parameters: Array) -> Array:
        """Compute a root of the covariance of one level's effects, from a fit's parameters."""
        return covariance.compute_symmetric_root(parameters, self.column_count)

    def _report_unseen_levels(self, data: Evaluator, is_unseen: Array, level_policy: str) -> None:
        column = data.frame[self.syntax.factors[-1].columns[0]].to_numpy()
        message = (
            f"{self.syntax.label!r} has a group that the model was not fitted to: "
            f"{format_first_rows(column, is_unseen, data.frame.index)}."
        )
        if level_policy == "known":
            raise DataError(f"{message} Only predict, predict_pmf and simulate take new groups.")
        emit_warning(
            f"{message} It is taken to be a new group. If it is not, check its spelling.",
            DataWarning,
        )
