"""Matching the keys of a user's `priors=` to the parameters of a model."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

import numpy as np

from bayescount.errors import ArgumentError, format_items, format_suggestion
from bayescount.formula.design import Design
from bayescount.formula.parsing import format_term_name
from bayescount.priors.distributions import Prior, get_distribution

type Priors = Literal["flat"] | Mapping[str | tuple[str, str], Prior] | None
type ScalarRanges = Mapping[tuple[str, str], tuple[float, float]]  # by (part, name)

_THETA = ("dispersion", "theta")


class PriorChoices(NamedTuple):
    """The user's priors, by part and column. Whatever is not listed is default, or flat."""

    given: dict[tuple[str, str], Prior]
    is_flat: bool = False


def resolve_prior_keys(
    priors: Priors, designs: Mapping[str, Design], scalars: ScalarRanges
) -> PriorChoices:
    """Match the keys of `priors` to parameters. A column overrides its term and its part.

    `scalars` has the range of each parameter that multiplies no column.
    """
    if priors is None or (isinstance(priors, str) and priors == "flat"):
        return PriorChoices({}, is_flat=priors is not None)
    if not isinstance(priors, Mapping):
        raise ArgumentError(
            f"priors must be 'flat' or a dict such as {{'x': bc.Prior('Normal', mu=0, sigma=1)}}, "
            f"not {priors!r}."
        )
    matches = []
    for key, prior in priors.items():
        if not isinstance(prior, Prior):
            raise ArgumentError(f"The prior for {key!r} must be a bc.Prior, not {prior!r}.")
        matches.append((*_match_key(key, designs, scalars), prior))
    matches.sort(key=lambda match: match[0])
    given = {column: prior for _, columns, prior in matches for column in columns}
    if given.get(_THETA) == Prior("Flat"):
        given[_THETA] = Prior("HalfFlat")
    for scalar, (lower, upper) in scalars.items():
        if scalar not in given:
            continue
        distribution = get_distribution(given[scalar])
        if distribution.lower < lower or distribution.upper > upper:
            raise ArgumentError(
                f"{scalar[1]} is positive, but its prior {given[scalar]} allows negative values. "
                "Use one such as HalfNormal, Exponential, Gamma or LogNormal."
                if upper == np.inf
                else f"{scalar[1]} lies between {lower:g} and {upper:g}, but its prior "
                f"{given[scalar]} allows other values. Use one such as Uniform, within that range."
            )
    return PriorChoices(given)


def _match_key(
    key: str | tuple[str, str], designs: Mapping[str, Design], scalars: ScalarRanges
) -> tuple[int, list[tuple[str, str]]]:
    """Return the specificity of a key, and the parameters that it names."""
    if named := [scalar for scalar in scalars if key in (scalar, scalar[1])]:
        return 2, named
    if key == "group" and (named := [x for x in scalars if (x[0], scalars[x][1]) == (key, np.inf)]):
        return 0, named
    if isinstance(key, str) and key in designs:
        excluded = ((), *designs[key].side.hidden)
        return 0, [(key, x.name) for x in designs[key].columns if x.term not in excluded]
    part, name = key if isinstance(key, tuple) and len(key) == 2 else ("main", key)
    if part not in designs:
        others = f" The other keys are {format_items(term for _, term in scalars)}." * bool(scalars)
        raise ArgumentError(
            f"A prior names the part {part!r}. {format_suggestion(part, designs)}{others}"
        )

    if name in designs[part].names:
        return 2, [(part, str(name))]

    def matches_name(other: str) -> bool:
        return other.replace(" ", "") == str(name).replace(" ", "")

    columns = designs[part].columns
    if matches := [column for column in columns if matches_name(column.name)]:
        return 2, [(part, column.name) for column in matches]
    if matches := [column for column in columns if matches_name(format_term_name(column.term))]:
        return 1, [(part, column.name) for column in matches]
    known = [*designs[part].names, *designs, *(term for _, term in scalars)]
    raise ArgumentError(
        f"A prior names {name!r}, which is not in the {part} part of the model. "
        f"{format_suggestion(name, known)} For a term of the zero part, write ('zero', term)."
    )
