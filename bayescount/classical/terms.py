"""Operations on sets of terms: difference, marginality and conversion to a formula."""

import ast
from collections.abc import Iterable

from bayescount.formula.expression import Expression
from bayescount.formula.parsing import (
    LATENT_FUNCTIONS,
    CallSyntax,
    FormulaTerm,
    format_term_name,
    format_term_source,
)
from bayescount.specification import Specification

type Terms = dict[
    str, tuple[FormulaTerm, ...]
]  # of the main part and, if there is one, the zero part


def get_terms(model: Specification) -> Terms:
    """Return the terms that tests and selection may vary, which excludes a dispersion formula.

    A smooth follows the fixed terms, as an expression that is named as it is written.
    """

    def convert_smooth(call: CallSyntax) -> FormulaTerm:
        return (Expression(call.name, ast.Call(ast.Name(call.function), [], [])),)

    return {
        part: (*design.side.written_terms, *map(convert_smooth, design.side.smooths))
        for part, design in model.designs.items()
        if part != "dispersion"
    }


def is_smooth(term: FormulaTerm) -> bool:
    """Whether `term` stands for a smooth."""
    return any(x.function in LATENT_FUNCTIONS for x in term)


def get_null_terms(model: Specification) -> Terms:
    """Return the intercepts, and the exposure terms of a hurdle's zero part."""
    offsets = model.designs["main"].side.offsets if model.family.zero_depends_on_exposure else ()
    allowed_terms: dict[str, list[FormulaTerm]] = {
        "main": [()],
        "zero": [(), *((offset,) for offset in offsets)],
    }
    return {
        p: tuple(t for t in terms if t in allowed_terms[p]) for p, terms in get_terms(model).items()
    }


def add_term(terms: Terms, part: str, term: FormulaTerm) -> Terms:
    """Return a copy of `terms` with `term` appended to `part`."""
    return terms | {part: (*terms[part], term)}


def drop_term(terms: Terms, part: str, term: FormulaTerm) -> Terms:
    """Return a copy of `terms` with `term` removed from `part`."""
    return terms | {part: tuple(other for other in terms[part] if other != term)}


def subtract_terms(terms: Terms, others: Terms) -> Iterable[tuple[str, FormulaTerm]]:
    """Yield (part, term) for each of `terms` not in `others`. `a:b` equals `b:a`."""
    for part, part_terms in terms.items():
        excluded_sets = set(map(frozenset, others[part]))
        yield from ((part, term) for term in part_terms if frozenset(term) not in excluded_sets)


def list_removable_terms(terms: Terms, lower: Terms) -> list[tuple[str, FormulaTerm]]:
    """List the terms that are neither in `lower` nor marginal to an interaction."""
    term_sets = {part: list(map(frozenset, part_terms)) for part, part_terms in terms.items()}
    return [
        (p, t) for p, t in subtract_terms(terms, lower) if not any(map(set(t).__lt__, term_sets[p]))
    ]


def list_addable_terms(terms: Terms, upper: Terms) -> list[tuple[str, FormulaTerm]]:
    """List the new terms of `upper` whose marginal terms in `upper` are all in `terms`."""
    candidates = [(part, term, frozenset(term)) for part, term in subtract_terms(upper, terms)]
    return [
        (p, t)
        for p, t, term_set in candidates
        if not any(q == p and s < term_set for q, _, s in candidates)
    ]


def format_term_label(part: str, term: FormulaTerm) -> str:
    """Format a term's table label: ``x``, or ``zero: x``."""
    return format_term_name(term) if part == "main" else f"{part}: {format_term_name(term)}"


def build_formula(model: Specification, terms: Terms) -> str:
    """Build the model's formula with `terms`, preserving its offsets, groups, times and areas."""
    sides = []
    for part, part_terms in terms.items():
        side = model.designs[part].side
        # The offsets that come from exposure= and offset= are last, and will be added again.
        argument_offset_count = (part == "main") * sum(
            map(bool, (model.roles.exposure, model.roles.offset))
        )
        summands = [format_term_source(term) for term in sorted(part_terms, key=len) if term]
        summands = (summands or ["1"]) if () in part_terms else ["0", *summands]
        summands += [
            f"offset({ast.unparse(x.tree)})" for x in side.offsets[: -argument_offset_count or None]
        ]
        summands += [syntax.name for syntax in side.latent if syntax not in side.smooths]
        sides.append(" + ".join(summands))
    return f"{format_term_source((model.response,))} ~ {' | '.join(sides)}"
