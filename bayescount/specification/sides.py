"""Which terms, offsets and groups each part of a model gets."""

from dataclasses import replace

from bayescount.errors import ArgumentError, FormulaError
from bayescount.families import Family
from bayescount.formula.expression import Expression, quote_column_name
from bayescount.formula.parsing import Formula, Side, format_term_source, parse_formula
from bayescount.specification.definition import Roles


def assign_sides(
    parsed: Formula, dispersion: str | None, family: Family, roles: Roles, columns: list[str]
) -> dict[str, Side]:
    """Return the right-hand side of each part that has one. `columns` are those of the data."""
    sides = _build_main_and_zero(parsed, family, roles)
    if dispersion is not None:
        sides["dispersion"] = _parse_dispersion(dispersion, parsed, family, columns, roles.columns)
    return sides


def _build_main_and_zero(parsed: Formula, family: Family, roles: Roles) -> dict[str, Side]:
    offsets = list(parsed.main.offsets)
    if roles.exposure:
        offsets.append(
            Expression.parse(f"log({quote_column_name(roles.exposure)})", [roles.exposure])
        )
    if roles.offset:
        offsets.append(Expression.from_column(roles.offset))
    if len(set(offsets)) < len(offsets):
        raise FormulaError("The same offset is given in the formula and as an argument. Keep one.")
    sides = {"main": replace(parsed.main, offsets=tuple(offsets))}
    if "zero" in family.parts:
        predictors = Side(parsed.main.terms, calls=parsed.main.smooths)
        default = parsed.main if family.zero_depends_on_exposure else predictors
        sides["zero"] = parsed.zero or replace(default, offsets=())
    elif parsed.zero:
        raise FormulaError(
            f"The formula has a zero part after |, but a {family.name} model has none. Remove "
            "it, or use a hurdle_ or zero_inflated_ family."
        )
    if family.full_likelihood_family and parsed.main.latent:
        family.require_distribution("A group, smooth, time or area term")
    return sides


def _parse_dispersion(
    text: str, parsed: Formula, family: Family, columns: list[str], reserved: list[str]
) -> Side:
    if "dispersion" not in family.parts:
        other = family.full_likelihood_family or family.wider
        raise ArgumentError(
            f"A {family.name} model has no dispersion parameter for dispersion= to describe. "
            f"Leave it out{f', or use family={other!r}' if other else ''}."
        )
    if not isinstance(text, str) or not text.lstrip().startswith("~"):
        raise FormulaError(f"dispersion= takes terms after a ~, as in '~ x', not {text!r}.")
    formula = parse_formula(f"{format_term_source((parsed.response,))} {text}", columns, reserved)
    if formula.zero or formula.main.groups:
        raise FormulaError(f"The dispersion formula {text!r} can have no | and no group terms.")
    return formula.main
