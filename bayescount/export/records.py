"""A model's definition as JSON-like data: text, numbers, lists, dicts and NumPy arrays.

A list stands for a tuple, and `{type: content}` for any other object. A record's content is its
fields, so their names, and those of the types below, are part of the saved format. Decoding applies
no rule of coding and no default, so a later change to those cannot alter a saved fit.
"""

import dataclasses
import functools
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from bayescount.data.graphs import Graph
from bayescount.errors import FileError
from bayescount.families import Family, get_family
from bayescount.formula.aliasing import Aliases
from bayescount.formula.design import Design
from bayescount.formula.design_columns import Column, ColumnComponent
from bayescount.formula.expression import Expression
from bayescount.formula.parsing import CallSyntax, GroupSyntax, Side
from bayescount.priors.assignment import PriorChoices
from bayescount.priors.blocks import PriorBlock, TermPriors
from bayescount.priors.distributions import Prior
from bayescount.specification.definition import Definition, Roles
from bayescount.terms.latent import TERM_TYPES
from bayescount.terms.linear import LinearTerm, ThetaTerm
from bayescount.terms.time_grid import TimeGrid

_RECORD_TYPES = (
    *(Definition, Roles, LinearTerm, ThetaTerm, PriorChoices, PriorBlock, TermPriors),
    *(Side, GroupSyntax, CallSyntax, Design, Column, ColumnComponent, Aliases, Graph, TimeGrid),
)


def encode_value(value: Any) -> Any:
    """Encode a definition, or any part of one."""
    match value:
        case np.generic():
            return value.item()
        case None | int() | float() | str() | np.ndarray():
            return value
        case Expression():
            return {"Expression": [value.name, value.source]}
        case Prior():
            return {"Prior": [value.name, dict(value.parameters)]}
        case Family():
            return {"Family": [value.name, value.link.name]}
        case pd.MultiIndex():
            return {"MultiIndex": value.tolist()}
        case dict():
            return {"dict": encode_value(tuple(value.items()))}
        case list():
            return {"list": encode_value(tuple(value))}
        case tuple() if type(value) is tuple:
            return list(map(encode_value, value))
    names = (
        value._fields if hasattr(value, "_fields") else [x.name for x in dataclasses.fields(value)]
    )
    return {type(value).__name__: {name: encode_value(getattr(value, name)) for name in names}}


def decode_definition(record: Any, columns: Collection[str]) -> Definition:
    """Invert `encode_value`, for a model of data with these `columns`. No other type is built."""
    types: dict[str, Any] = {x.__name__: x for x in (*_RECORD_TYPES, *TERM_TYPES.values())}
    parse_tree = functools.cache(lambda source: Expression.parse(source, columns).tree)

    def decode_value(value: Any) -> Any:
        if not isinstance(value, dict):
            return tuple(map(decode_value, value)) if isinstance(value, list) else value
        match next(iter(value.items())):
            case "Expression", [name, source]:
                return Expression(name, parse_tree(source))
            case "Prior", [name, parameters]:
                return Prior(name, **parameters)
            case "Family", [name, link]:
                return get_family(name, link)
            case "MultiIndex", keys:
                return pd.MultiIndex.from_tuples(keys)
            case "dict" | "list" as name, items:
                return (dict if name == "dict" else list)(decode_value(items))
            case name, fields if name in types:
                return types[name](**{key: decode_value(x) for key, x in fields.items()})
        raise FileError(
            f"The saved fit has a term of the type {next(iter(value))!r}, which is not registered. "
            "Import the module that defines it first."
        )

    return decode_value(record)
