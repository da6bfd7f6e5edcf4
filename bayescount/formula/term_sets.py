"""R's algebra on ordered sets of terms, with a limit on their size."""

import itertools
from collections.abc import Iterable

from bayescount.errors import FormulaError
from bayescount.formula.expression import Expression

type FormulaTerm = tuple[Expression, ...]  # the factors of an interaction; none for the intercept
type TermSet = dict[frozenset[Expression], FormulaTerm]  # in order, and `a:b` is the same as `b:a`

TERM_OPERATORS = frozenset({":", "*", "/", "%in%"})
MAX_COLUMNS = 5_000  # of one part: every Newton step factors a dense square matrix of this side
_MAX_PAIRS = 10**6  # of terms in one product


def add_terms(term_set: TermSet, terms: Iterable[FormulaTerm]) -> TermSet:
    """Add `terms` to `term_set` in place, and raise as soon as it exceeds the limit."""
    for term in terms:
        term_set.setdefault(frozenset(term), term)
        if len(term_set) > MAX_COLUMNS:
            raise _build_size_error()
    return term_set


def collect_terms(terms: Iterable[FormulaTerm]) -> TermSet:
    """The distinct `terms`."""
    return add_terms({}, terms)


def cross_terms(left: TermSet, right: TermSet) -> TermSet:
    """The interaction of each term of `left` with each term of `right`."""
    if len(left) * len(right) > _MAX_PAIRS:
        raise _build_size_error()
    pairs = itertools.product(left.values(), right.values())
    return collect_terms(tuple(dict.fromkeys(a + b)) for a, b in pairs)


def combine_terms(operator: str, left: TermSet, right: TermSet) -> TermSet:
    """Apply one of `TERM_OPERATORS`."""
    if not (left and right):  # in R, `x:1` and `1 * x` silently lose x
        raise FormulaError(
            f"{operator!r} needs a term on each side, and 0 or 1 is none. For arithmetic, use I()."
        )
    match operator:
        case ":":
            operands = [cross_terms(left, right)]
        case "%in%":
            operands = [cross_terms(_merge_terms(right), left)]
        case "/":
            operands = [left, cross_terms(_merge_terms(left), right)]
        case _:
            operands = [left, right, cross_terms(left, right)]
    return collect_terms(term for term_set in operands for term in term_set.values())


def _merge_terms(term_set: TermSet) -> TermSet:
    """The one interaction of every variable in `term_set`."""
    return collect_terms([tuple(dict.fromkeys(itertools.chain(*term_set.values())))])


def _build_size_error() -> FormulaError:
    return FormulaError(
        f"The formula expands to more than {MAX_COLUMNS:,} terms; the limit is {MAX_COLUMNS:,} "
        "coefficients in each part. Lower the power after ^, or name the interactions."
    )
