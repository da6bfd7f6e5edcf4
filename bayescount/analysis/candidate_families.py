"""The candidate families for each response type."""

from collections.abc import Mapping

from bayescount.analysis.candidates import Candidate
from bayescount.families.wrappers import Wrapper
from bayescount.specification import Specification

_BASE_FAMILIES = ("poisson", "negbinomial")
_ALL_BASE_FAMILIES = (*_BASE_FAMILIES, "negbinomial1")
_FALLBACK_FAMILIES = ("negbinomial1", "genpoisson")


def get_initial_families(full_model: Specification) -> list[str]:
    """Return the families that are always fitted for this response type, simplest first."""
    if full_model.family.has_trials:
        return (
            ["binomial", "betabinomial"]
            if "dispersion" in full_model.family.parts
            else ["binomial"]
        )
    if full_model.family.min_count:
        return [f"truncated_{base}" for base in _ALL_BASE_FAMILIES]
    if full_model.y.all():  # without zeros a hurdle implies truncation, which is never inferred
        return list(_ALL_BASE_FAMILIES)
    # negbinomial1 with a zero part is slow to sample, so `screening` decides on it.
    prefixes = ("hurdle_", "zero_inflated_")
    return [*_ALL_BASE_FAMILIES, *(prefix + base for prefix in prefixes for base in _BASE_FAMILIES)]


def get_additional_families(
    candidates: Mapping[str, Candidate], is_adequate: bool
) -> dict[str, str]:
    """Map each family that the checks indicate to its reason. `candidates` are best first."""
    best = next(iter(candidates.values()))
    family, reasons = best.fit._specification.family, {}
    if family.has_trials:
        return {}
    simplest = min(candidates.values(), key=lambda candidate: candidate.parameter_count)
    for candidate in (simplest,) if is_adequate else (simplest, best):
        if candidate.is_underdispersed and (
            narrower := candidate.fit._specification.family.narrower
        ):
            reasons[narrower] = f"the data vary less than {candidate.fit.family} expects"
    if not is_adequate and not best.is_underdispersed:
        prefix = family.prefix if isinstance(family, Wrapper) else ""
        reason = "none of the first candidates was adequate"
        reasons |= {prefix + base: reason for base in _FALLBACK_FAMILIES}
    return {name: reason for name, reason in reasons.items() if name not in candidates}
