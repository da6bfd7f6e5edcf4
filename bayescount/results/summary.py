"""The tables of a fit's parameters and of its effects."""

import numpy as np
import pandas as pd
from scipy import sparse

from bayescount.errors import ArgumentError
from bayescount.estimates.base import Estimate
from bayescount.families.links import LOG


def build_summary(estimate: Estimate, ci_prob: float, exponentiate: bool) -> pd.DataFrame:
    """Build the table with one row for each parameter."""
    model, columns = estimate.model, estimate.summarize_parameters(ci_prob)
    if exponentiate:
        if model.family.link.ratio_name is None:
            raise ArgumentError(
                f"The exponential of a {model.family.link.name} coefficient is not a ratio of "
                "anything. Use link='logit' for odds ratios."
            )
        del columns["se"]
        for name in ("estimate", "lower", "upper"):
            values = columns[name]
            columns[name] = np.where(model.layout.is_scalar, values, LOG.inverse(values))
    table = pd.DataFrame(columns, index=model.parameters)
    return table if model.layout.is_shown.all() else table[model.layout.is_shown]


def build_effect_table(estimate: Estimate, ci_prob: float) -> pd.DataFrame:
    """Build the table with one row for each effect of a group, a time or an area."""
    layout = estimate.model.layout
    labels, blocks = [], [np.empty((0, layout.parameter_count))]
    for term in layout.latent_terms:
        levels, matrix = term.build_effect_matrix()
        labels += [(term.part, term.label, x, name) for x in levels for name in term.column_names]
        blocks.append(sparse.kron(matrix, sparse.eye_array(term.column_count)))
    if not labels:
        raise ArgumentError(
            "This model has no group effects, nor any of times or areas. Add a term such as "
            "(1 | g). For a smooth, use effects.curve."
        )
    gradients = sparse.block_diag(blocks, "csr")
    interval = estimate.compute_interval((gradients @ estimate.points.T).T, ci_prob)
    interval = estimate.widen_interval(interval, ci_prob, lambda: gradients, {})
    index = pd.MultiIndex.from_tuples(labels, names=["part", "factor", "level", "term"])
    return pd.DataFrame(interval._asdict(), index)
