"""Effects of areas that resemble their neighbours': `icar(area)` and `bym2(area)`.

Each connected component sums to 0, and is scaled so that the geometric mean of its variances is 1
(Riebler et al., 2016; Freni-Sterrantino, Ventrucci and Rue, 2018). An island is independent.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from bayescount.arrays import Array, Namespace, Tensor
from bayescount.data.graphs import Graph
from bayescount.errors import ArgumentError, DataError, format_count, format_items
from bayescount.formula.evaluation import Evaluator
from bayescount.formula.parsing import CallSyntax
from bayescount.terms import intrinsic
from bayescount.terms.base import POSITIVE, PROPORTION, ParameterSpec
from bayescount.terms.latent import LatentTerm, TermDesign, register_term


@register_term("icar", takes_labels=True)
@dataclass(frozen=True, eq=False)
class IcarTerm(LatentTerm):
    """The intrinsic conditional autoregression, whose precision is the graph's Laplacian."""

    graph: Graph
    components: Array  # of each area, or -1 for an island
    scales: Array  # the factor on the precision of each area's component

    @classmethod
    def learn(cls, part: str, syntax: CallSyntax, data: Evaluator) -> list[Self]:
        from scipy.sparse.csgraph import connected_components

        syntax.check_arguments(1, ())
        if (graph := data.graphs.get(name := syntax.arguments[0].name)) is None:
            others = f" graphs= has only {format_items(data.graphs)}." * bool(data.graphs)
            raise ArgumentError(
                f"{syntax.name} needs to know which areas are neighbours. Pass "
                f"graphs={{{name!r}: pairs}}, with a two-column frame of neighbouring "
                f"labels.{others}"
            )
        if not graph.edges.size:
            raise DataError(f"No areas are neighbours in the graph for {name!r}. Use (1 | {name}).")
        labels = connected_components(graph.build_adjacency())[1]
        is_connected, components = np.bincount(labels)[labels] > 1, np.full(len(labels), -1)
        components[is_connected] = np.unique(labels[is_connected], return_inverse=True)[1]
        constraints = intrinsic.build_constraints(components, syntax.name)
        log_variances = intrinsic.compute_log_variances(_build_laplacian(graph), constraints)
        scales = np.exp(np.bincount(labels, log_variances) / np.bincount(labels))[labels]
        return [cls(part, syntax, cls._list_levels(graph), graph, components, scales)]

    def get_parameter_specs(self) -> list[ParameterSpec]:
        return [ParameterSpec(self.format_name(f"sd({self.label})"), POSITIVE)]

    def build_design(self, data: Evaluator, level_policy: str) -> TermDesign:
        (area,), size = self.syntax.arguments, len(self.graph.labels)
        indices = self.graph.find_indices(data.read_levels(area), area.name, data.frame.index)
        levels = indices + np.arange(0, self.level_count, size)[:, None]
        return TermDesign(levels, np.ones((len(levels), 1, len(indices))))

    def describe_levels(self) -> str:
        counts = {"component": self.components.max() + 1, "island": np.sum(self.components < 0)}
        pieces = " and ".join(format_count(count, noun) for noun, count in counts.items() if count)
        return f"{len(self.components):,} areas, in {pieces}"

    def build_precision(self) -> list[sparse.sparray]:
        return [self._structure]

    def build_constraints(self) -> Array:
        rows = intrinsic.build_constraints(self.components, self.syntax.name)
        return np.pad(rows, [(0, 0), (0, self.level_count - len(self.components))])

    def compute_log_determinant(self, xp: Namespace, working: Sequence[Tensor]) -> Tensor:
        return self._log_determinant

    @staticmethod
    def _list_levels(graph: Graph) -> list[str]:
        return graph.labels

    @functools.cached_property
    def _structure(self) -> sparse.coo_array:
        return intrinsic.add_ridge(_build_laplacian(self.graph) * self.scales)

    @functools.cached_property
    def _log_determinant(self) -> float:
        constraints = self.constraints[:, : len(self.components)]
        return intrinsic.factorize_precision(self._structure, constraints).compute_log_determinant()


@register_term("bym2", takes_labels=True)
@dataclass(frozen=True, eq=False)
class Bym2Term(IcarTerm):
    """An area's effect is the sum of a spatial and an independent level.

    Those have the fractions `mixing` and 1 - `mixing` of the variance.
    """

    def get_parameter_specs(self) -> list[ParameterSpec]:
        mixing = ParameterSpec(self.format_name(f"mixing({self.label})"), PROPORTION)
        return [*super().get_parameter_specs(), mixing]

    def build_precision(self) -> list[sparse.sparray]:
        zero, identity = sparse.coo_array(self._structure.shape), sparse.eye_array(len(self.scales))
        return [sparse.block_diag([self._structure, zero]), sparse.block_diag([zero, identity])]

    def compute_precision_weights(self, xp: Namespace, working: Sequence[Tensor]) -> list[Tensor]:
        return [1 / working[1], 1 / (1 - working[1])]

    def compute_log_determinant(self, xp: Namespace, working: Sequence[Tensor]) -> Tensor:
        size, mixing = len(self.scales), working[1]
        spatial = self._log_determinant - (size - len(self.constraints)) * xp.log(mixing)
        return spatial - size * xp.log(1 - mixing)

    def build_effect_matrix(self) -> tuple[list[str], sparse.sparray]:
        return self.graph.labels, sparse.hstack([sparse.eye_array(len(self.scales))] * 2)

    @staticmethod
    def _list_levels(graph: Graph) -> list[str]:
        return [
            f"{label} ({kind})" for kind in ("spatial", "independent") for label in graph.labels
        ]


def _build_laplacian(graph: Graph) -> sparse.csr_array:
    """The number of neighbours less the adjacency matrix, with 1 for an island."""
    adjacency = graph.build_adjacency()
    return sparse.csr_array(sparse.diags_array(np.maximum(adjacency.sum(axis=1), 1.0)) - adjacency)
