"""The user-facing explanation of a recommendation, written for non-programmers."""

from collections.abc import Iterable, Mapping, Sequence

import pandas as pd

from bayescount.analysis.candidates import Candidate
from bayescount.analysis.family_search import FamilySearch
from bayescount.analysis.problem import Problem
from bayescount.analysis.selection import Selection, list_family_failures
from bayescount.checks.hints import has_truncation_evidence
from bayescount.families import get_family
from bayescount.formula.parsing import parse_formula


def join_with_and(items: Iterable[str]) -> str:
    """Join `items` as ``a, b and c``."""
    *others, last = items
    return f"{', '.join(others)} and {last}" if others else last


def format_checks(names: Sequence[str]) -> str:
    """Format `names` as ``the checks of dispersion and zeros``."""
    return f"the check{'s' * (len(names) > 1)} of {join_with_and(names)}"


def explain_recommendation(search: FamilySearch) -> list[str]:
    """Explain why the family is recommended, and any limits on its adequacy."""
    name, selected, comparison = search.selection.recommended, search.selected, search.comparison
    if not search.selection.adequate:
        failed_rows = [x for x in selected.family_failures if x in selected.checks.index]
        return [_explain_inadequacy(search), *selected.checks.loc[failed_rows, "message"]]
    verdict = "fails no check"
    if selected.structure_failures:
        verdict = "passes the checks of the distribution"
    if len(comparison) == 1 and search.unsampled_families:
        sentences = [
            f"{name} is recommended: it is the simplest family that fits about as well as the "
            f"best at the mode, and it {verdict}."
        ]
    elif len(comparison) == 1:
        sentences = [f"{name} is the only family fitted, and it {verdict}."]
    else:
        rank_sentence = (
            "It also predicts best, by leave-one-out cross-validation (LOO)."
            if name == comparison.index[0]
            else f"{comparison.index[0]} predicts best by leave-one-out cross-validation (LOO), "
            f"but its lead of {_format_elpd_difference(comparison.loc[name])} is not a clear one."
        )
        sentences = [
            f"{name} is recommended: it is the simplest model, with "
            f"{_format_parameter_count(comparison.loc[name])}, that {verdict} and is not "
            f"clearly beaten. {rank_sentence}"
        ]
    if not selected.is_testable:
        sentences.append(
            "These data pass the checks by construction, which is no evidence that the model is "
            "right. Judge it by its calibration and its residuals."
        )
    return sentences


def suggest_truncation(candidates: Mapping[str, Candidate], selection: Selection) -> list[str]:
    """Suggest `truncated=True` if a model expects zeros and the data have none."""
    for name in (selection.recommended, *candidates):
        model = candidates[name].fit._specification
        if model.family.has_trials or model.family.min_count or not model.y.all():
            break
        expected = candidates[name].checks.loc["zeros", "expected"]
        if has_truncation_evidence(model.y, expected):
            return [
                f"The data have no zeros, where {name} expects about {expected:,.0f}. If a zero "
                "could not have been recorded, these models are all wrong: analyze again with "
                "truncated=True (--truncated in the shell)."
            ]
    return []


def explain_rejections(comparison: pd.DataFrame, selection: Selection) -> list[str]:
    """Explain why each other candidate is not recommended."""
    sentences, selected = [], comparison.loc[selection.recommended]
    verdict = "would do about as well" if selected["failed"] else "would also do"
    for name, row in comparison.drop(selection.recommended).iterrows():
        failures = list_family_failures(row["failed"])
        objections = [f"fails {format_checks(failures)}"] if failures else []
        if row["beaten"]:
            objections.append(f"is clearly beaten, by {_format_elpd_difference(row)}")
        if objections:
            sentences.append(f"{name} {', and '.join(objections)}.")
        elif row["parameters"] > selected["parameters"]:
            sentences.append(f"{name} {verdict}, but needs {_format_parameter_count(row)}.")
        elif row["elpd"] > selected["elpd"]:
            sentences.append(
                f"{name} {verdict}, and is as simple, but its lead of "
                f"{row['elpd'] - selected['elpd']:,.2f} elpd is too small to prefer it to the "
                "usual variance function."
            )
        else:
            sentences.append(
                f"{name} {verdict}, and is as simple, but its elpd is lower by "
                f"{selected['elpd'] - row['elpd']:,.2f}. Choose by how the data arose, if you "
                "know."
            )
    return sentences


def explain_candidate_set(search: FamilySearch) -> list[str]:
    """Explain why these families were fitted, and which arguments applied to each."""
    initial_families, added_families = search.initial_families, search.added_families
    model, tried = search.problem.full_model, [*initial_families, *added_families]
    if search.is_user_specified:
        sentences = [f"The analysis was limited to {join_with_and(initial_families)}."]
    else:
        response_type = describe_response_type(search.problem)
        sentences = [f"{response_type}, so the analysis tried {join_with_and(initial_families)}."]
    for reason in dict.fromkeys(added_families.values()):
        names = [name for name in added_families if added_families[name] == reason]
        sentences.append(f"It added {join_with_and(names)}, as {reason}.")
    if model.family.has_trials and model.roles.exposure:
        sentences.append(
            "With an exposure the link is cloglog, which gives the chance of at least one event."
        )
    optional_parts = {
        "zero": ("The terms after |", parse_formula(model.formula, list(model.data.columns)).zero),
        "dispersion": ("The terms of the dispersion formula", model.dispersion),
    }
    for part, (subject, terms) in optional_parts.items():
        families_with_part = [name for name in tried if part in get_family(name).parts]
        if terms and not families_with_part:
            sentences.append(f"{subject} were not used, as no candidate has a {part} part.")
        elif terms and families_with_part != tried:
            sentences.append(f"{subject} apply only to {join_with_and(families_with_part)}.")
    return sentences


def describe_unsampled(families: Sequence[str]) -> list[str]:
    """Name the families that were not sampled."""
    if not families:
        return []
    return [
        f"It did not sample {join_with_and(families)}, as fits at the mode ruled "
        f"{'them' if len(families) > 1 else 'it'} out."
    ]


def describe_response_type(problem: Problem) -> str:
    """Describe the inferred response type."""
    model = problem.full_model
    if model.trials:
        kind = f"counts successes out of {model.trials.name!r}"
    elif model.family.has_trials:
        kind = "is a yes/no outcome"
    elif model.family.min_count:
        kind = "is a count that is declared never to be 0"
    else:
        kind = f"is a count with {'no' if model.y.all() else 'some'} zeros"
    return f"The response {model.response.name!r} {kind}"


def collect_notes(problem: Problem, candidates: Mapping[str, Candidate]) -> list[str]:
    """List the data warnings once, then the other warnings with their candidates' names."""
    data_notes, families_by_message = problem.full_model.notes, dict[str, list[str]]()
    for name, candidate in candidates.items():
        candidate_notes = candidate.fit._specification.notes[len(data_notes) :]
        for message in (*candidate_notes, *(message for message, _ in candidate.deferred_warnings)):
            families_by_message.setdefault(message, []).append(name)
    used_priors = {
        key
        for candidate in candidates.values()
        for key in candidate.fit._specification.choices.given
    }
    unused_priors = [
        f"{part}: {term}" for part, term in problem.full_model.choices.given.keys() - used_priors
    ]
    prior_notes = (
        [f"No candidate used the prior for {join_with_and(sorted(unused_priors))}."]
        if unused_priors
        else []
    )
    return [
        *data_notes,
        *prior_notes,
        *(f"For {join_with_and(names)}: {text}" for text, names in families_by_message.items()),
    ]


def _explain_inadequacy(search: FamilySearch) -> str:
    name = search.selection.recommended
    failure_clause = f"fails {format_checks(search.selected.family_failures)}"
    if len(search.candidates) == 1:
        sentence = f"{name} is not adequate: it {failure_clause}."
    elif all(candidate.failed_checks for candidate in search.candidates.values()):
        sentence = (
            f"No model is adequate: each fails a check. {name} is the best by LOO, but "
            f"{failure_clause}."
        )
    else:
        sentence = (
            f"No model is adequate: {name} {failure_clause}, and yet it clearly beats by LOO "
            "every model that fails none."
        )
    return f"{sentence} Its estimates and intervals may mislead."


def _format_elpd_difference(row: pd.Series) -> str:
    return f"{abs(row['elpd_diff']):,.1f} elpd (standard error {row['dse']:,.1f})"


def _format_parameter_count(row: pd.Series) -> str:
    return f"{row['parameters']} parameter{'s' * int(row['parameters'] != 1)}"
