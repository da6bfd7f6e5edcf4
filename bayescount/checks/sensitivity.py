"""Sensitivity of a posterior to its priors."""

import numpy as np
import pandas as pd

from bayescount.arrays import Array
from bayescount.density.likelihood import Likelihood
from bayescount.results import Fit
from bayescount.results.fit import require_posterior

SENSITIVITY_THRESHOLD = 0.05


def prior_sensitivity(fit: Fit) -> pd.DataFrame:
    """Measure each parameter's sensitivity to power-scaling of the prior and the likelihood.

    This is ArviZ's power scaling (Kallioinen et al., 2023), by importance sampling with no refit.
    The distribution of group effects is part of the model, so only its hyperpriors are scaled.

    Returns
    -------
    DataFrame
        Indexed as the summary: the sensitivity to the `prior` and to the `likelihood`, whether the
        first is `flagged` as above 0.05, and a `diagnosis` where it is.

    Examples
    --------
    >>> data = pd.DataFrame({"x": range(6), "y": [0, 0, 0, 1, 1, 1]})
    >>> fit = bc.Model("y ~ x", data, "binomial").fit(random_seed=1)
    >>> bool(bc.checks.prior_sensitivity(fit).loc[("main", "x"), "flagged"])
    True
    """
    posterior = require_posterior(fit, "Prior sensitivity")
    model, shape = fit._specification, posterior.sampling.coefficients.shape[:2]
    log_prior = model.parameterization.compute_log_priors(
        model.parameterization.to_working(posterior.points)
    )
    likelihood = Likelihood(model.family, model.rows)
    values = model.layout.to_summary_scale(posterior.sampling.coefficients)
    table = pd.DataFrame(index=model.parameters)
    for name, log_density in (
        ("prior", log_prior),
        ("likelihood", likelihood.compute_values(posterior.points)),
    ):
        table[name] = _compute_sensitivity(values, np.reshape(log_density, shape))
    table["flagged"] = table["prior"] > SENSITIVITY_THRESHOLD
    diagnosis = np.where(
        table["likelihood"] > SENSITIVITY_THRESHOLD,
        "The prior pulls against the data: report the result under another prior too.",
        "The data say little, so the prior decides: do not report this as a finding.",
    )
    return table.assign(diagnosis=np.where(table["flagged"], diagnosis, ""))[model.layout.is_shown]


def _compute_sensitivity(values: Array, log_density: Array) -> Array:
    """Power-scale `log_density` (chains, draws) for `values` (chains, draws, parameters)."""
    import arviz_stats
    import xarray as xr

    if not np.ptp(log_density):  # a flat prior is the same under any power
        return np.zeros(values.shape[2])
    groups = {
        "posterior": xr.Dataset({"values": (["chain", "draw", "parameter"], values)}),
        "log_prior": xr.Dataset({"total": (["chain", "draw"], log_density)}),
    }
    tree = xr.DataTree.from_dict(groups)
    return arviz_stats.psense(tree, sample_dims=["chain", "draw"])["values"].to_numpy()
