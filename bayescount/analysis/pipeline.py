"""The `analyze` pipeline: validate the input, choose a family, and revise the formula."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from bayescount.analysis import explanations, revision_explanations
from bayescount.analysis.candidates import SamplingOptions
from bayescount.analysis.family_search import FamilySearch
from bayescount.analysis.problem import build_problem
from bayescount.analysis.result import Analysis
from bayescount.analysis.revision import FormulaChange
from bayescount.analysis.term_search import search_terms
from bayescount.errors import (
    ArgumentError,
    BayescountError,
    DataWarning,
    emit_warning,
    require_integer,
)
from bayescount.families import Family, get_family
from bayescount.model.fitting import resolve_random_seed
from bayescount.priors.assignment import Priors
from bayescount.progress import show_progress
from bayescount.specification.definition import Roles


class _Revision(NamedTuple):
    search: FamilySearch
    change: FormulaChange


def analyze(
    formula: str,
    data: Any,
    *,
    time: str | None = None,
    groups: str | Sequence[str] | None = None,
    graphs: Mapping[str, Any] | None = None,
    revise: bool = True,
    truncated: bool = False,
    families: Sequence[str] | None = None,
    link: str | None = None,
    exposure: str | None = None,
    offset: str | None = None,
    frequency: str | None = None,
    trials: str | None = None,
    dispersion: str | None = None,
    priors: Priors = None,
    missing: str = "drop",
    draws: int = 1000,
    chains: int = 4,
    random_seed: Any = None,
    progressbar: bool = True,
) -> Analysis:
    """Fit the families that suit the response, check and compare them, and recommend one.

    The recommendation is the model with the fewest parameters that passes the checks of
    distribution and is not behind the best by more than both 4 elpd and 2 standard errors. Ties go
    to the higher elpd, but negbinomial1 must lead negbinomial by more than 4. If there is no such
    model, it is the best by LOO, and `adequate` is False. It is False too where no check could have
    failed.

    A failed check of linearity, autocorrelation, clustering or spatial correlation also makes
    `adequate` False. The terms that those checks call for are then added, up to four, and the
    family is chosen again. The result is `revision`, if it predicts better by LOO.

    Parameters
    ----------
    formula, data
        As in `Model`. Terms after a ``|`` go to the candidates that have a zero part.
    time : str, optional
        A column of numbers or dates, to check for autocorrelation and to use in `ar1`.
    groups : str or list of str, optional
        Columns of labels, to check for clustering and to use in group intercepts. Where times
        repeat, each group is also checked for a series of its own.
    graphs : dict, optional
        As in `Model`. Each column is checked for spatial correlation, and may be used in `bym2`.
    revise : bool
        Whether to try a revised formula after a failed check of structure.
    truncated : bool
        Whether a zero could not have been recorded. This is never inferred from the data.
    families : list of str, optional
        The candidate families. By default they are inferred from the response.
    link, exposure, offset, frequency, trials, missing
        As in `Model`. A row that one candidate cannot use is dropped for all.
    dispersion, priors
        As in `Model`. Each candidate uses those that apply to its parameters.
    draws, chains, random_seed, progressbar
        As in `Model.fit`. Every candidate gets the same seed.

    Returns
    -------
    Analysis

    Examples
    --------
    >>> analysis = bc.analyze("Days ~ Eth + Age", bc.datasets.load("quine"), random_seed=1,
    ...                       families=["poisson", "negbinomial"])
    >>> analysis.recommended, analysis.adequate
    ('negbinomial', True)
    >>> analysis = bc.analyze("DriversKilled ~ law", bc.datasets.load("seatbelts"), time="t",
    ...                       families=["poisson"], random_seed=1)
    >>> analysis.adequate, analysis.revision.formula
    (False, 'DriversKilled ~ law + ar1(t)')
    """
    require_integer("draws", draws, minimum=100)  # with fewer, LOO has no tail to smooth
    require_integer("chains", chains, minimum=1)
    seed, requested_families = resolve_random_seed(random_seed), _resolve_families(families, link)
    problem = build_problem(
        formula,
        data,
        truncated=truncated,
        families=requested_families,
        link=link,
        roles=Roles(exposure, offset, frequency, trials),
        dispersion=dispersion,
        priors=priors,
        missing=missing,
        time=time,
        groups=groups,
        graphs=graphs,
    )
    for note in problem.full_model.notes:
        emit_warning(note, DataWarning)

    requested_names = [family.name for family in requested_families]
    options = SamplingOptions(draws, chains, seed, progressbar)
    with show_progress(progressbar):
        search = FamilySearch(problem, requested_names, options)
        revision, rejections = _revise_formula(search) if revise else (None, [])
    _emit_deferred_warnings([search, revision.search] if revision else [search])
    if revision is None:
        return _build_analysis(search, rejections)
    revised = _build_analysis(revision.search, rejections, change=revision.change)
    offer = f"The checks call for {revised.formula}, which predicts better: see the revision."
    return _build_analysis(search, [offer], revision=revised)


def _revise_formula(search: FamilySearch) -> tuple[_Revision | None, list[str]]:
    """Return any revision that predicts better, and a sentence for each term that was rejected."""
    if not search.selected.check_results.suggestions:
        return None, []
    problem, steps, rejections = search_terms(search.problem, search.selected, search.options.seed)
    if not steps:
        return None, rejections
    requested_names = search.initial_families if search.is_user_specified else []
    try:
        revised = FamilySearch(problem, requested_names, search.options)
    except Exception as error:  # the analysis of the user's formula is still valid
        formula = problem.full_model.formula
        return None, [f"The revised formula {formula} could not be fitted. {_format_error(error)}"]
    change = FormulaChange.from_candidates(search.selected, revised.selected, steps)
    if change.steps and change.elpd_gain > 0:
        return _Revision(revised, change), rejections
    return None, [revision_explanations.explain_rejected_change(change)]


def _emit_deferred_warnings(searches: Sequence[FamilySearch]) -> None:
    """Emit each warning of the recommended fits once. Those on the data were emitted already."""
    categories: dict[str, Any] = {}
    for search in searches:
        categories |= dict.fromkeys(search.selected.fit._specification.notes, DataWarning)
        categories |= dict(search.selected.deferred_warnings)
    for message, category in categories.items():
        if message not in searches[0].problem.full_model.notes:
            emit_warning(message, category)


def _build_analysis(
    search: FamilySearch,
    revision_outcomes: list[str],
    *,
    revision: Analysis | None = None,
    change: FormulaChange | None = None,
) -> Analysis:
    problem, candidates, selected = search.problem, search.candidates, search.selected
    failures = {name: _format_error(error) for name, error in search.errors.items()}
    return Analysis(
        formula=selected.fit.formula if change else problem.full_model.formula,
        recommended=search.selection.recommended,
        adequate=not selected.failed_checks and selected.is_testable,
        revision=revision,
        reasons=[
            *(revision_explanations.explain_change(change) if change else []),
            *revision_explanations.explain_structure_failures(selected, problem.columns),
            *revision_outcomes,
            *explanations.explain_recommendation(search),
            *explanations.suggest_truncation(candidates, search.selection),
            *explanations.explain_rejections(search.comparison, search.selection),
            *(f"{name} could not be fitted. {cause}" for name, cause in failures.items()),
            *explanations.explain_candidate_set(search),
            *explanations.describe_unsampled(search.unsampled_families),
        ],
        notes=explanations.collect_notes(problem, candidates),
        fits={name: candidate.fit for name, candidate in candidates.items()},
        checks={name: candidate.checks for name, candidate in candidates.items()},
        comparison=search.comparison,
        failures=failures,
        rows=len(problem.full_model.data),
        random_seed=search.options.seed,
        _unsampled_families=search.unsampled_families,
        _columns=problem.columns,
        _change=change,
    )


def _resolve_families(families: Sequence[str] | None, link: str | None) -> list[Family]:
    if families is None:
        return []
    if isinstance(families, str) or not isinstance(families, Iterable) or not len(families):
        raise ArgumentError(
            f"families must be a list such as ['poisson', 'negbinomial'], not {families!r}."
        )
    resolved = [get_family(name, link) for name in families]
    for family in resolved:
        family.require_distribution("An analysis")
    return list({family.name: family for family in resolved}.values())


def _format_error(error: Exception) -> str:
    return str(error) if isinstance(error, BayescountError) else f"{type(error).__name__}: {error}"
