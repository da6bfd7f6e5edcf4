"""Exception and warning classes, argument validators and message formatting."""

import difflib
import os
import warnings
from collections.abc import Collection, Iterable
from numbers import Integral, Real
from pathlib import Path

_PACKAGE_PREFIX = f"{Path(__file__).parent}{os.sep}"


class BayescountError(Exception):
    """Base class of every error that bayescount raises."""


class DataError(BayescountError, ValueError):
    """The data are invalid for the requested operation."""


class FormulaError(BayescountError, ValueError):
    """The formula cannot be parsed or evaluated."""


class ArgumentError(BayescountError, ValueError):
    """An argument is invalid, or the operation is undefined for this model or fit."""


class FitError(BayescountError):
    """The model has no estimate, or no proper posterior, on these data."""


class FileError(BayescountError):
    """A saved fit or a report cannot be written or read."""


class BayescountWarning(UserWarning):
    """Base class of every warning that bayescount emits."""


class DataWarning(BayescountWarning):
    """Rows were dropped, or the data carry less information than the model assumes."""


class BoundaryWarning(BayescountWarning):
    """An estimate is infinite or on the boundary of the parameter space."""


class ConvergenceWarning(BayescountWarning):
    """A numerical result has not converged and is unreliable."""


def emit_warning(message: str, category: type[BayescountWarning]) -> None:
    """Emit a warning attributed to the first stack frame outside the package."""
    warnings.warn(message, category, stacklevel=2, skip_file_prefixes=(_PACKAGE_PREFIX,))


def format_count(count: int, noun: str) -> str:
    """Format a count with its noun, whose plural ends in s."""
    return f"{count:,} {noun}{'s' * int(count != 1)}"


def format_items(items: Iterable[object], limit: int = 8) -> str:
    """Format the first `limit` items as ``'a', 'b' and 3 more``."""
    quoted_items = [repr(item) for item in items]
    if len(quoted_items) > limit:
        return f"{', '.join(quoted_items[:limit])} and {len(quoted_items) - limit} more"
    return ", ".join(quoted_items)


def format_suggestion(name: object, choices: Collection[str]) -> str:
    """Format a hint with the closest match to `name`, if any, and a list of `choices`."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    lower_case_name = str(name).lower()
    # Transposing two letters of a short name lowers its similarity below the cutoff.
    anagrams = [choice for choice in by_lower_case if sorted(choice) == sorted(lower_case_name)]
    close_matches = difflib.get_close_matches(lower_case_name, by_lower_case, n=1, cutoff=0.75)
    close_matches = close_matches or difflib.get_close_matches(lower_case_name, anagrams, n=1)
    hint = f"Did you mean {by_lower_case[close_matches[0]]!r}? " if close_matches else ""
    return f"{hint}Choose from {format_items(choices, limit=20)}."


def require_choice(description: str, name: object, choices: Collection[str]) -> None:
    """Raise ArgumentError unless `name` is one of `choices`."""
    if not isinstance(name, str) or name not in choices:
        raise ArgumentError(f"Unknown {description} {name!r}. {format_suggestion(name, choices)}")


def require_integer(argument_name: str, value: object, minimum: int) -> None:
    """Raise ArgumentError unless `value` is an integer of at least `minimum`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise ArgumentError(
            f"{argument_name} must be a whole number of at least {minimum}, not {value!r}."
        )


def get_interval_probabilities(ci_prob: float) -> tuple[float, float]:
    """The lower and upper quantile levels of a central interval with probability `ci_prob`."""
    if not isinstance(ci_prob, Real) or not 0 < ci_prob < 1:
        raise ArgumentError(f"ci_prob must lie between 0 and 1, as in 0.95, not {ci_prob!r}.")
    return (1 - ci_prob) / 2, (1 + ci_prob) / 2
