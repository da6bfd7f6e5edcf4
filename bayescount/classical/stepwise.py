"""Stepwise selection of terms by AIC or BIC."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import pandas as pd

from bayescount.classical.refitting import MaxLikelihood, Refitter, refit_model
from bayescount.classical.terms import (
    Terms,
    add_term,
    build_formula,
    drop_term,
    format_term_label,
    get_null_terms,
    get_terms,
    is_smooth,
    list_addable_terms,
    list_removable_terms,
    subtract_terms,
)
from bayescount.classical.validation import get_max_loglik
from bayescount.errors import (
    ArgumentError,
    DataError,
    DataWarning,
    FormulaError,
    emit_warning,
    format_items,
    require_choice,
)
from bayescount.formula.columns import check_text_column, get_missing_mask, select_columns
from bayescount.formula.design import Design
from bayescount.formula.evaluation import Evaluator
from bayescount.formula.expression import Expression
from bayescount.formula.functions import FACTORS
from bayescount.formula.parsing import Side, expand_side, parse_parts
from bayescount.formula.syntax import split_text
from bayescount.formula.term_sets import collect_terms
from bayescount.model.fitting import emit_fit_warnings
from bayescount.progress import show_progress, start_stage
from bayescount.results import Fit
from bayescount.specification import Specification
from bayescount.specification.agreement import select_model_rows

_SELECTION_NOTE = (
    "These terms were chosen on the same data, so the p-values are too small and the intervals "
    "too narrow."
)


class _Candidate(NamedTuple):
    change: str
    terms: Terms
    likelihood: MaxLikelihood


def step(
    fit: Fit,
    scope: str | None = None,
    *,
    direction: str = "both",
    criterion: str = "aic",
    keep: Sequence[str] = (),
    data: Any = None,
) -> Fit:
    """Add or drop one term at a time, for as long as the best change lowers AIC or BIC.

    Marginality is respected: an interaction requires its lower-order terms. Intercepts, offsets,
    groups, times, areas and a dispersion formula are never dropped.

    Parameters
    ----------
    fit : Fit
        The maximum-likelihood fit to start from.
    scope : str, optional
        Terms that may be added, as in ``"~ .^2 + I(age^2)"``, where ``.`` stands for the fit's
        terms. It applies to both parts, unless it has two: ``"~ .^2 | . + x"``. Rows with missing
        values in its columns are dropped from every model, with a warning.
    direction : {"both", "backward", "forward"}
    criterion : {"aic", "bic"}
    keep : list of str
        Terms that may not be dropped, named as in `anova`.
    data : DataFrame, optional
        The fit's rows with further columns, for a fit that was saved without them.

    Returns
    -------
    Fit
        The selected fit, with its search `path`: for each model visited, the
        `change`, its `df`, its `loglik`, its `aic` or `bic`, and its `formula`.

    Examples
    --------
    >>> formula = "low ~ age + lwt + C(race) + smoke + ptl + ht + ui + ftv"
    >>> fit = bc.Model(formula, bc.datasets.load("birthwt"), "binomial").fit("mle")
    >>> chosen = bc.classical.step(fit)
    >>> chosen.formula, chosen.path["change"].tolist()
    ('low ~ lwt + C(race) + smoke + ptl + ht + ui', ['start', '- ftv', '- age'])
    """
    get_max_loglik(fit, "step")
    require_choice("direction", direction, ("both", "backward", "forward"))
    require_choice("criterion", criterion, ("aic", "bic"))
    model = fit._specification
    if model.family.full_likelihood_family:
        raise ArgumentError(
            f"step needs an AIC or a BIC, but a {fit.family} model has no likelihood. Use "
            f"family={model.family.full_likelihood_family!r}, or the F tests of drop1."
        )
    frame = select_model_rows(model, data)
    upper_terms = _build_upper_terms(model, scope, list(frame.columns))
    lower_terms = _build_lower_terms(model, keep)
    frame, notes = _drop_incomplete_rows(frame, model, upper_terms)
    with show_progress():
        if len(frame) < len(model.y):
            fit = refit_model(model, get_terms(model), frame)
        penalty = 2.0 if criterion == "aic" else math.log(fit.nobs)
        refitter = Refitter(fit, frame)
        visited, collinear_labels = _search_terms(
            refitter, get_terms(model), lower_terms, upper_terms, direction, penalty
        )
        selected_fit = refit_model(model, visited[-1].terms, frame)
    path = pd.DataFrame(
        [
            (change, df, loglik, penalty * df - 2 * loglik, build_formula(model, terms))
            for change, terms, (loglik, df) in visited
        ],
        columns=["change", "df", "loglik", criterion, "formula"],
    )
    emit_fit_warnings(selected_fit)
    if collinear_labels:
        notes.append(
            f"The search skipped {format_items(collinear_labels)}, collinear with the other terms, "
            "as when a combination of levels never occurs."
        )
    notes = list(
        dict.fromkeys([*model.notes, *selected_fit._specification.notes, *notes, _SELECTION_NOTE])
    )
    specification = replace(selected_fit._specification, notes=tuple(notes))
    return Fit(replace(selected_fit._estimate, model=specification), path=path.rename_axis("step"))


def _search_terms(
    refitter: Refitter,
    terms: Terms,
    lower_terms: Terms,
    upper_terms: Terms,
    direction: str,
    penalty: float,
) -> tuple[list[_Candidate], tuple[str, ...]]:
    """Return the accepted candidates in order, and the labels of terms skipped as collinear."""

    def compute_criterion(candidate: _Candidate) -> float:
        return penalty * candidate.likelihood.parameter_count - 2 * candidate.likelihood.loglik

    visited = [_Candidate("start", terms, refitter.maximize_likelihood(terms))]
    collinear_labels = []
    while True:
        removals = list_removable_terms(terms, lower_terms) if direction != "forward" else []
        additions = list_addable_terms(terms, upper_terms) if direction != "backward" else []
        changes = {
            f"- {format_term_label(part, term)}": drop_term(terms, part, term)
            for part, term in removals
            if len(terms[part]) > 1
        }
        changes |= {
            f"+ {format_term_label(part, term)}": add_term(terms, part, term)
            for part, term in additions
        }
        advance, candidates = start_stage(f"Step {len(visited)}", len(changes)), []
        refitter.precompute_likelihoods(list(changes.values()))
        for change, candidate_terms in changes.items():
            try:
                likelihood = refitter.maximize_likelihood(candidate_terms)
            except DataError:  # collinearity: the columns were validated earlier
                likelihood = visited[-1].likelihood
            adds_no_parameter = likelihood.parameter_count == visited[-1].likelihood.parameter_count
            if change.startswith("+") and adds_no_parameter:
                collinear_labels.append(change.removeprefix("+ "))
            else:
                candidates.append(_Candidate(change, candidate_terms, likelihood))
            advance(1)
        best = min(candidates, key=compute_criterion, default=visited[-1])
        if compute_criterion(best) > compute_criterion(visited[-1]) - 1e-6:
            break
        visited.append(best)
        refitter.set_warm_start(terms := best.terms)
    return visited, tuple(dict.fromkeys(collinear_labels))


def _build_upper_terms(model: Specification, scope: str | None, columns: list[str]) -> Terms:
    """Return the model's terms, followed by those that `scope` adds."""
    terms = get_terms(model)
    if scope is None:
        return terms
    if not isinstance(scope, str):
        raise ArgumentError(f"scope must be text, such as '~ .^2 + x', not {scope!r}.")
    trees = parse_parts(split_text(scope, "~")[-1])
    if len(trees) > len(terms):
        raise FormulaError(f"The scope has a zero part, but a {model.family.name} model has none.")
    upper_terms = {}
    for (part, part_terms), tree in zip(terms.items(), (trees[0], trees[-1]), strict=False):
        side = expand_side(tree, columns, dot=(x for x in part_terms if x and not is_smooth(x)))
        if side.offsets or side.latent:
            raise FormulaError(
                "A scope cannot add offsets or group terms, nor smooths, times or areas. Put "
                "them in the model."
            )
        if model.response in side.expressions:
            raise FormulaError(
                f"The scope contains the response, {model.response.name!r}. Remove it."
            )
        upper_terms[part] = tuple(collect_terms([*part_terms, *filter(None, side.terms)]).values())
    return upper_terms


def _build_lower_terms(model: Specification, keep: Sequence[str]) -> Terms:
    lower_terms = get_null_terms(model)
    terms_by_label = {
        format_term_label(part, term): (part, term)
        for part, term in subtract_terms(get_terms(model), lower_terms)
    }
    for name in [keep] if isinstance(keep, str) else keep:
        require_choice("term to keep", name, terms_by_label)
        lower_terms = add_term(lower_terms, *terms_by_label[name])
    return lower_terms


def _drop_incomplete_rows(
    frame: pd.DataFrame, model: Specification, upper_terms: Terms
) -> tuple[pd.DataFrame, list[str]]:
    """Drop the rows with missing values in the scope's columns. Return the rest, and notes."""
    new_expressions: list[Expression] = list(
        dict.fromkeys(
            expression
            for _, term in subtract_terms(upper_terms, get_terms(model))
            for expression in term
        )
    )
    missing_mask = get_missing_mask(
        select_columns(
            frame,
            list(
                dict.fromkeys(name for expression in new_expressions for name in expression.columns)
            ),
        )
    )
    is_incomplete = missing_mask.to_numpy(dtype=bool).any(axis=1)
    notes = []
    if is_incomplete.any():
        counts = ", ".join(
            f"{count} in {name!r}" for name, count in missing_mask.sum().items() if count
        )
        if is_incomplete.all():
            raise DataError(f"Every row has a missing value ({counts}). Narrow the scope.")
        notes.append(
            f"So that every model has the same rows, step dropped {is_incomplete.sum()} of "
            f"{len(frame)} with missing values in the scope: {counts}."
        )
        emit_warning(notes[0], DataWarning)
        frame = frame[~is_incomplete]
    evaluator = Evaluator(frame)
    for expression in new_expressions:
        for name in expression.columns:
            check_text_column(frame[name], declared_factor=expression.function in FACTORS)
        Design.learn(Side(((), (expression,))), evaluator)
    return frame, notes
