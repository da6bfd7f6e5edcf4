"""The check that neighbouring areas are independent."""

from typing import Any

from bayescount.checks.correlation import Units, compute_neighbor_correlations
from bayescount.checks.result import Check
from bayescount.checks.score_residuals import compute_score_residuals, require_fitted_distribution
from bayescount.checks.structure import (
    ScoreTest,
    StructureEvidence,
    describe_residuals,
    read_model_column,
)
from bayescount.checks.suggestions import Suggestion, list_calls, suggest_term
from bayescount.data.graphs import read_graph
from bayescount.formula.columns import convert_to_factor
from bayescount.formula.expression import quote_column_name
from bayescount.results import Fit
from bayescount.specification import Specification


def check_spatial_correlation(
    fit: Fit, column: str, graph: Any, *, data: Any = None, random_seed: Any = None
) -> Check:
    """Check whether neighbouring areas have correlated residuals.

    The statistic is Moran's I of the areas' total residuals, in the main part and in any zero part.
    Areas that differ independently of their neighbours do not fail it; see `check_clustering`.

    Parameters
    ----------
    fit : Fit
        A mode or a posterior.
    column : str
        The column of area labels.
    graph : DataFrame, dict, or libpysal Graph or W
        Two columns of neighbouring labels, or each label's neighbours. An area may have no rows.
    data : DataFrame, optional
        The data of the fit, if the fit lacks that column.
    random_seed : int or Generator, optional

    Returns
    -------
    Check

    Examples
    --------
    >>> data = pd.DataFrame({"area": range(40), "y": np.repeat([2, 9, 4, 12], 10)})
    >>> graph = {area: [area + 1] for area in range(39)}
    >>> fit = bc.Model("y ~ 1", data, "poisson").fit("mle")
    >>> bc.checks.check_spatial_correlation(fit, "area", graph, random_seed=1).suggested_formula
    'y ~ bym2(area)'
    """
    model = require_fitted_distribution(fit)
    areas = convert_to_factor(read_model_column(model, column, data, "column"))
    graph = read_graph(graph, column)
    indices, adjacency = graph.find_indices(areas, column, model.index), graph.build_adjacency()
    tests = []
    for residuals in compute_score_residuals(fit, random_seed):
        units = Units.from_indices(residuals, indices, len(graph.labels))
        if statistic := compute_neighbor_correlations(residuals, units, [adjacency])[0]:
            subject = f"Moran's I of the {describe_residuals(residuals.part)} over {column!r}"
            suggestion = _suggest_area_term(model, residuals.part, column)
            tests.append(ScoreTest(statistic, subject, "Spatial correlation", suggestion))
    reason = (
        f"the model already fits each level of {column!r}, or no two neighbours have enough data"
    )
    return StructureEvidence(tests, reason).build_check()


def _suggest_area_term(model: Specification, part: str, column: str) -> Suggestion:
    if calls := [x for x in list_calls(model, part, column) if x.function in ("icar", "bym2")]:
        return Suggestion(
            f"The model already has {calls[0].name}, so check its graph, and look for a missing "
            "predictor."
        )
    name = quote_column_name(column)
    # bym2 includes independent effects, so it takes the place of a group intercept.
    suffix = f", with graphs={{{column!r}: graph}}"
    return suggest_term(model, part, f"bym2({name})", [f"(1 | {name})"], suffix)
