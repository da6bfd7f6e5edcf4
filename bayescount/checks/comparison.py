"""Ranking fits of the same data."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayescount.checks.crossvalidation import loo
from bayescount.checks.weighted_comparison import reweight_comparison
from bayescount.errors import ArgumentError, format_items
from bayescount.results import Fit
from bayescount.results.fit import require_mle
from bayescount.specification.agreement import require_same_observations


def compare(fits: Mapping[str, Any]) -> pd.DataFrame:
    """Rank fits by how well they would predict new data, best first.

    Parameters
    ----------
    fits : dict
        From a name to a fit. All must be posteriors or all maximum-likelihood fits, of the same
        response on the same rows. The results of `loo`, or of `kfold` on the same folds, may
        replace the fits.

    Returns
    -------
    DataFrame
        For posteriors, ArviZ's comparison by LOO, unrounded, with the largest Pareto k of each.
        Otherwise `loglik`, `df`, `aic` and `bic`, each one's difference from the best, and Akaike
        weights, in order of AIC.

    Examples
    --------
    >>> quine = bc.datasets.load("quine")
    >>> fits = {f: bc.Model("Days ~ Eth", quine, f).fit("mle") for f in ("poisson", "negbinomial")}
    >>> bc.checks.compare(fits).index.tolist()
    ['negbinomial', 'poisson']
    """
    inputs = dict(fits) if isinstance(fits, Mapping) else {}
    fits = {name: getattr(item, "fit", item) for name, item in inputs.items()}
    if not fits or not all(isinstance(fit, Fit) for fit in fits.values()):
        raise ArgumentError("compare takes a dict from names to fits: {'a': fit_a, 'b': fit_b}.")
    (reference_name, reference), *others = (
        (name, fit._specification) for name, fit in fits.items()
    )
    for name, model in others:
        require_same_observations(reference, model, f"The fits {reference_name!r} and {name!r}")
    if len(methods := {fit.method for fit in fits.values()}) > 1:
        raise ArgumentError(
            f"The fits were made by different methods ({format_items(sorted(methods))}). "
            "Posteriors are compared by LOO and maximum-likelihood fits by AIC, so use one method "
            "for all."
        )
    if methods <= {"mle", "map"}:
        return _compare_by_aic(fits)
    folds = [getattr(item, "folds", None) for item in inputs.values()]
    if any(fit_folds is not None for fit_folds in folds):
        if not all(
            np.array_equal(np.asarray(fit_folds), np.asarray(folds[0])) for fit_folds in folds
        ):
            raise ArgumentError(
                "To compare by kfold, give kfold's result for every fit, with the same k, by, "
                "time, future and random_seed."
            )
        return _compare_results(inputs)
    results = {name: loo(item) if isinstance(item, Fit) else item for name, item in inputs.items()}
    table = _compare_results(results)
    table["max_pareto_k"] = [float(results[name].pareto_k.max()) for name in table.index]
    return table


def _compare_results(results: dict[str, Any]) -> pd.DataFrame:
    import arviz_stats

    table = arviz_stats.compare(results, round_to="none")
    is_weighted = "frequency" in results[table.index[0]].elpd_i.coords
    return reweight_comparison(table, results) if is_weighted else table


def _compare_by_aic(fits: Mapping[str, Fit]) -> pd.DataFrame:
    for fit in fits.values():
        require_mle(fit, "A comparison by AIC")
    rows = {
        name: (fit.loglik, len(fit._specification.parameters), fit.aic, fit.bic)
        for name, fit in fits.items()
    }
    table = pd.DataFrame.from_dict(rows, orient="index", columns=["loglik", "df", "aic", "bic"])
    table = table.sort_values("aic", kind="stable")
    for criterion in ("aic", "bic"):
        table[f"{criterion}_diff"] = table[criterion] - table[criterion].min()
    relative_likelihood = np.exp(-table["aic_diff"] / 2)
    table.insert(0, "rank", range(len(table)))
    return table.assign(weight=relative_likelihood / relative_likelihood.sum())
