"""The registry of response distributions."""

from bayescount.errors import ArgumentError, require_choice
from bayescount.families.base import CountFamily, Family, Predictors
from bayescount.families.betabinomial import BetaBinomial
from bayescount.families.binomial import Binomial
from bayescount.families.compoisson import ComPoisson
from bayescount.families.genpoisson import GeneralizedPoisson
from bayescount.families.links import BINARY_LINKS
from bayescount.families.negbinomial import NegativeBinomial
from bayescount.families.negbinomial1 import NegativeBinomial1
from bayescount.families.poisson import Poisson
from bayescount.families.quasi import QuasiBinomial, QuasiPoisson
from bayescount.families.wrappers import Hurdle, Truncated, ZeroInflated

__all__ = ["FAMILIES", "Family", "Predictors", "get_family"]

COUNT_FAMILIES: tuple[CountFamily, ...] = (
    Poisson(),
    NegativeBinomial(),
    NegativeBinomial1(),
    GeneralizedPoisson(),
    ComPoisson(),
)

FAMILIES: dict[str, Family] = {
    family.name: family
    for family in (
        Binomial(),
        BetaBinomial(),
        *COUNT_FAMILIES,
        *(cls(base) for cls in (Truncated, Hurdle, ZeroInflated) for base in COUNT_FAMILIES),
        QuasiPoisson(),
        QuasiBinomial(),
    )
}
_ALIASES = {"logistic": "binomial", "bernoulli": "binomial"}


def get_family(name: str, link: str | None = None) -> Family:
    """Look up the family `name`, with its default link unless `link` is given."""
    require_choice("family", name, [*FAMILIES, *_ALIASES])
    family = FAMILIES[_ALIASES.get(name, name)]
    if link is None or link == family.link.name:
        return family
    if not isinstance(family, Binomial):
        raise ArgumentError(
            f"Only the binomial families have a choice of link; {name!r} always uses "
            f"{family.link.name!r}. Leave out link={link!r}."
        )
    require_choice("link", link, BINARY_LINKS)
    return type(family)(BINARY_LINKS[link])
