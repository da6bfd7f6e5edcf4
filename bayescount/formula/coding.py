"""Choice between treatment contrasts and full dummy coding for each factor of a term.

A factor's dummies span the constant plus its contrasts, so a term spans a sum of subspaces: its
numeric variables times the contrasts of some subset of its factors. R's rule selects the subspaces.
Each is assigned to the first term that spans it, so that no column is redundant.
"""

import itertools
from collections.abc import Collection, Iterator
from typing import NamedTuple

from bayescount.errors import FormulaError
from bayescount.formula.expression import Expression
from bayescount.formula.parsing import FormulaTerm, format_term_name

_MAX_DUMMY_FACTORS = 8  # per term: the number of subspaces is exponential in this count


class CodedVariable(NamedTuple):
    """A numeric variable, or a factor that has a column for every level unless `is_contrast`."""

    expression: Expression
    is_contrast: bool


type Coding = tuple[CodedVariable, ...]  # the columns are all products of its variables' columns


def code_terms(
    terms: tuple[FormulaTerm, ...], factors: Collection[Expression]
) -> Iterator[tuple[FormulaTerm, Coding]]:
    """Yield the term and the coding of each block of columns of the design matrix."""
    for term, subspaces in _find_subspaces(terms, factors):
        for coding in _merge_subspaces(subspaces) if len(subspaces) > 1 else subspaces:
            yield term, coding


def _find_subspaces(
    terms: tuple[FormulaTerm, ...], factors: Collection[Expression]
) -> Iterator[tuple[FormulaTerm, list[Coding]]]:
    """For each term, the subspaces that no earlier term spans."""
    earlier_terms, spanned = {frozenset[Expression]()}, set[frozenset[Expression]]()
    replaces_intercept = () not in terms
    for term in terms:
        # R codes a factor by contrasts if an earlier term contains the rest of this one. Without
        # an intercept, the first such factor gets dummies instead.
        margins = {x: frozenset(term) - {x} for x in term if x in factors}
        contrasts = [
            x
            for x, margin in margins.items()
            if margin in earlier_terms or any(map(margin.issubset, earlier_terms))
        ]
        dummies = margins.keys() - contrasts[replaces_intercept:]
        replaces_intercept &= not contrasts
        if len(dummies) > _MAX_DUMMY_FACTORS:
            raise FormulaError(
                f"{format_term_name(term)!r} crosses {len(dummies)} factors without their margins; "
                f"the limit is {_MAX_DUMMY_FACTORS}. Combine them into one column."
            )
        choices = [[(x,), ()] if x in dummies else [(x,)] for x in term]
        subsets = [sum(choice, ()) for choice in itertools.product(*choices)]
        added = [subset for subset in subsets if frozenset(subset) not in spanned]
        yield term, [tuple(CodedVariable(x, x in factors) for x in subset) for subset in added]
        earlier_terms.add(frozenset(term))
        spanned.update(map(frozenset, added))


def _merge_subspaces(codings: list[Coding]) -> list[Coding]:
    """Repeatedly replace `rest` and `rest : contrasts(f)` by `rest : dummies(f)`."""
    merged: list[Coding] = []
    for coding in sorted(codings, key=len):
        for rest in merged:
            extra = set(coding).difference(rest)
            if len(coding) - len(rest) == len(extra) == 1 and next(iter(extra)).is_contrast:
                union = tuple(x._replace(is_contrast=False) if x in extra else x for x in coding)
                merged = _merge_subspaces([*(x for x in merged if x != rest), union])
                break
        else:
            merged.append(coding)
    return merged
