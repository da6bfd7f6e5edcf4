"""Hints that are appended to the message of a failed check."""

from bayescount.arrays import Array
from bayescount.families import Family

_MISSING_TERMS_HINT = "Look for a missing predictor, interaction or curve"
_MIN_EXPECTED_ZEROS = 3  # with this expectation, no zeros at all has a probability of about 5%
_MAX_SMALLEST_COUNT = 2


def has_truncation_evidence(y: Array, expected_zero_count: float) -> bool:
    """Whether the model expects zeros, and the counts `y` extend almost to 0 but exclude it.

    Where the small counts are absent too, the model's lower tail is wrong, and truncation at zero
    would not correct it.
    """
    return bool(0 < y.min() <= _MAX_SMALLEST_COUNT and expected_zero_count >= _MIN_EXPECTED_ZEROS)


def get_overdispersion_hint(family: Family) -> str:
    """Return the hint for data with higher variance than `family` allows."""
    if not family.wider:
        return f"{_suggest_alternative(family)}{_MISSING_TERMS_HINT}, and for outliers."
    if family.has_trials:  # dispersion is not identifiable from 0/1 data
        return (
            f"Try family={family.wider!r} if rows have several trials. {_MISSING_TERMS_HINT} too."
        )
    return f"Try family={family.wider!r}."


def get_underdispersion_hint(family: Family) -> str:
    """Return the hint for data with lower variance than `family` predicts."""
    if family.narrower:
        return f"Try family={family.narrower!r}."
    return "Its intervals are probably too wide; look for a cap on the counts."


def get_short_tail_hint(family: Family) -> str:
    """Return the hint for data with a shorter tail than `family` has at its fitted theta."""
    return (
        f"{_suggest_alternative(family)}Look for a cap on the counts, for excess zeros, or for a "
        "predictor of the dispersion."
    )


def get_zero_excess_hint(family: Family) -> str:
    """Return the hint for data with more zeros than `family` allows."""
    if family.has_trials or "zero" in family.parts:
        return get_overdispersion_hint(family)
    options = [family.wider or family.alternative, f"zero_inflated_{family.name}"]
    first, *others = (repr(option) for option in (*options, f"hurdle_{family.name}") if option)
    return f"Try family={first}, or else {' or '.join(others)}."


def get_zero_deficit_hint(family: Family, y: Array, expected_zero_count: float) -> str:
    """Return the hint for counts `y` with fewer zeros than `expected_zero_count`."""
    if family.has_trials:
        return f"{_MISSING_TERMS_HINT}."
    base_name = family.base_family.name
    if has_truncation_evidence(y, expected_zero_count):
        return f"If a zero could not have been recorded, use family='truncated_{base_name}'."
    if y.all():
        return f"{_suggest_alternative(family)}{_MISSING_TERMS_HINT}."
    if family.alternative:
        return f"Try family={family.alternative!r}, or else 'hurdle_{base_name}'."
    return f"Try family='hurdle_{base_name}', which can have fewer zeros as well as more."


def get_shape_hint(family: Family, y: Array, expected_zero_count: float = 0.0) -> str:
    """Return the hint for any other misfit of the count distribution."""
    if family.wider or family.has_trials or family.min_count or "zero" in family.parts:
        return get_overdispersion_hint(family)
    if y.all() and not has_truncation_evidence(y, expected_zero_count):
        return get_overdispersion_hint(family)
    return f"{get_zero_deficit_hint(family, y, expected_zero_count)} {_MISSING_TERMS_HINT} too."


def _suggest_alternative(family: Family) -> str:
    return f"Try family={family.alternative!r}. " if family.alternative else ""
