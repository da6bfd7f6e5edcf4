"""Converting a column of codes and its value labels to numbers, a factor or text."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import pandas as pd

from bayescount.files.cells import format_cell

_REVERSED_BINARY_LABELS = (["yes", "no"], ["true", "false"])


def apply_value_labels(codes: pd.Series, labels: Mapping[Any, str]) -> tuple[pd.Series, bool]:
    """Return the converted column, and whether it is numeric with only some values labelled.

    Such a column is ambiguous: the code 99 may be a quantity ("99 or more") or not ("Refused"). It
    becomes text, so that no model uses those codes as numbers.
    """
    observed_codes = sorted(codes.dropna().unique().tolist())
    names = {code: labels.get(code) or format_cell(code) for code in observed_codes}
    if all(name == format_cell(code) for code, name in names.items()):
        return codes, False
    name_counts = Counter(names.values())
    names = {
        code: name if name_counts[name] == 1 else f"{name} ({format_cell(code)})"
        for code, name in names.items()
    }
    text = codes.map(names)
    if pd.api.types.is_numeric_dtype(codes) and not all(map(labels.get, observed_codes)):
        return text, True
    levels = list(names.values())
    if [level.casefold() for level in levels] in _REVERSED_BINARY_LABELS:
        levels.reverse()  # with the usual survey coding 1 = yes, 2 = no, success would be "no"
    return text.astype(pd.CategoricalDtype(levels)), False
