"""The formula that a failed check of structure suggests."""

from collections.abc import Collection
from typing import NamedTuple

from bayescount.formula.parsing import CallSyntax, format_term_source
from bayescount.formula.syntax import split_text
from bayescount.specification import Specification


class Suggestion(NamedTuple):
    """A sentence of advice, with the formula and the added term if it names them."""

    hint: str
    formula: str | None = None
    term: str | None = None


def suggest_term(
    model: Specification, part: str, term: str, replaced: Collection[str] = (), suffix: str = ""
) -> Suggestion:
    """Suggest adding `term` to `part`, in place of the summands `replaced`."""
    response, right_side = split_text(model.formula, "~")
    sides = [side.strip() for side in split_text(right_side, "|")]
    # Without a |, a hurdle's zero part copies the main part, and zero inflation its fixed terms.
    if len(sides) == 1 and model.family.is_mixture:
        if part == "zero":
            terms = model.designs["zero"].side.terms
            sources = [format_term_source(x) for x in terms if x]
            sides.append(" + ".join(sources or ["1"] if () in terms else ["0", *sources]))
        else:
            replaced = ()
    index = -1 if part == "zero" else 0
    sides[index] = _add_summand(sides[index], term, replaced)
    formula = f"{response.strip()} ~ {' | '.join(sides)}"
    return Suggestion(f"Try the formula {formula}{suffix}.", formula, term)


def list_calls(model: Specification, part: str, column: str) -> list[CallSyntax]:
    """List the latent terms of `part`, other than groups, that have `column` in an argument."""
    calls = model.designs[part].side.calls
    return [call for call in calls if any(column in x.columns for x in call.arguments)]


def _add_summand(side: str, term: str, replaced: Collection[str]) -> str:
    """Substitute `term` for the summands `replaced`, or else append it."""
    keys = {"".join(source.split()) for source in replaced}
    summands = [summand.strip() for summand in split_text(side, "+")]
    if summands == ["1"]:
        return term
    summands = [term if "".join(x.split()) in keys else x for x in summands]
    return " + ".join(dict.fromkeys([*summands, term]))
