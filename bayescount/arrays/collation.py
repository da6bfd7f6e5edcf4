"""The sort order of labels."""

from typing import Any


def get_sort_key(label: Any) -> Any:
    """A key that sorts strings case-insensitively, with lower case first in ties, as R does."""
    return (label.casefold(), label.swapcase()) if isinstance(label, str) else label
