"""Residuals on the scale of one part's linear predictor."""

import numpy as np

from bayescount.arrays import Array
from bayescount.checks import scores
from bayescount.results import Fit


@np.errstate(all="ignore")
def compute_working_residuals(fit: Fit, part: str) -> tuple[Array, Array]:
    """Compute each row's score over its expected information, and its weight, at the estimate.

    In a GLM these are (y - mu) / (d mu / d eta) and the working weights. A row that says nothing of
    `part`, as a zero of a hurdle's main part, has weight 0, and the others' information is
    conditional on that.
    """
    model, family = fit._specification, fit._specification.family
    eta, index = (
        scores.compute_row_predictors(model.rows, fit._estimate.center),
        family.parts.index(part),
    )
    observed = scores.compute_scores(family, model.y, eta)[1][index]
    if family.is_glm and part == "main":
        information = family.compute_expected_information(eta)
    else:
        information = np.zeros(len(observed))
        for block in scores.iter_node_blocks(family, eta, np.random.default_rng(0)):
            weights = block.weights * (block.scores[index] != 0)
            information[block.rows] = (weights * block.scores[index] ** 2).sum(0) / weights.sum(0)
        information[observed == 0] = 0.0
    is_informative = information > 0
    residuals = np.where(is_informative, observed / information, 0.0)
    return residuals, np.where(is_informative, model.frequency * information, 0.0)
