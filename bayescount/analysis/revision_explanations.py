"""The user-facing explanation of failed checks of structure, and of a revised formula."""

from bayescount.analysis.candidates import Candidate
from bayescount.analysis.explanations import format_checks, join_with_and
from bayescount.analysis.revision import FormulaChange
from bayescount.analysis.structure import StructureColumns
from bayescount.checks.row_order import find_time_column


def explain_structure_failures(candidate: Candidate, columns: StructureColumns) -> list[str]:
    """Describe each failed check of structure, and any argument that would allow a revision."""
    if not (names := candidate.structure_failures):
        return []
    sentences = [
        f"With {candidate.fit.family}, the formula fails "
        f"{format_checks(names)}. Its estimates may mislead, and its intervals be too narrow.",
        *candidate.checks.loc[names, "message"],
    ]
    if candidate.check_results.has_unexplained_dependence:
        sentences.append(_suggest_arguments(candidate, columns))
    return sentences


def explain_change(change: FormulaChange) -> list[str]:
    """Explain why each term was added, and how much better the revised formula predicts."""
    return [
        f"The formula was revised from {change.original.formula} to {change.revised.formula}. It "
        f"predicts better by leave-one-out cross-validation (LOO), by {format_gain(change)}.",
        *(
            f"{step.suggested_term} was added after a failed check. "
            f"{step.message.partition(' Try the formula ')[0]}"
            for step in change.steps
        ),
        "The revision was chosen from the data, so say so when you report it. Its intervals do not "
        "allow for that choice.",
    ]


def explain_rejected_change(change: FormulaChange) -> str:
    """Explain why a revised formula that was sampled is not offered."""
    if not change.steps:
        return (
            "A revised zero part was tried, but the family then recommended, "
            f"{change.revised.family}, has no zero part."
        )
    return (
        f"Adding {join_with_and(change.terms)} was tried, but it does not predict better: LOO "
        f"changes by {format_gain(change)}."
    )


def format_gain(change: FormulaChange) -> str:
    """Format the gain in elpd, with its standard error and any doubt about it."""
    caveat = "" if change.is_loo_reliable else "; uncertain, as some Pareto k are high"
    return f"{change.elpd_gain:,.1f} elpd (standard error {change.standard_error:,.1f}{caveat})"


def _suggest_arguments(candidate: Candidate, columns: StructureColumns) -> str:
    groups_hint = "the columns that group the rows in groups= (--groups in the shell)"
    if columns.time:
        return f"The rows are dependent, but not over {columns.time!r}. Name {groups_hint}."
    time = find_time_column(candidate.fit._specification)
    time_hint = f"time={time!r} (--time in the shell) if that is a time" if time else None
    return (
        "The rows are dependent. For a model that allows for that, analyze again with "
        f"{time_hint or 'their column of times in time= (--time in the shell)'}, or with "
        f"{groups_hint}."
    )
