"""Converting a saved fit of format 1 to the current definition of its model.

Format 1 held a formula, the data and the names of the coefficients. The names identify each
column's variables and levels. What they omit is recomputed here by that format's rules: text sorts
by code point, True/False is a number, float32 is widened bit for bit, the splines have their former
bases, and the default priors sit on means and standard deviations.
"""

import io
import itertools
import json
import math
import re
import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from bayescount.arrays import Array
from bayescount.data.selection import find_complete_rows, find_occurring_rows
from bayescount.data.validation import read_response, read_trials
from bayescount.errors import BayescountError, BayescountWarning
from bayescount.families import get_family
from bayescount.formula import functions, splines
from bayescount.formula.coding import CodedVariable
from bayescount.formula.columns import format_level
from bayescount.formula.design import Design
from bayescount.formula.design_columns import Column, ColumnComponent, label_components
from bayescount.formula.evaluation import Evaluator, LearnedStates
from bayescount.formula.expression import Expression, quote_column_name
from bayescount.formula.factors import learn_factor
from bayescount.formula.parsing import GroupSyntax, Side, parse_formula
from bayescount.priors.assignment import resolve_prior_keys
from bayescount.priors.distributions import Prior
from bayescount.priors.standardization import StandardizedDesign, standardize_matrix
from bayescount.specification import Specification, build_specification
from bayescount.specification.building import assemble_terms, get_scalar_ranges
from bayescount.specification.definition import Definition, Roles
from bayescount.specification.sides import assign_sides
from bayescount.specification.specification import attach_rows
from bayescount.terms.base import TrainingData
from bayescount.terms.group import GroupTerm


def migrate_format_1(description: dict[str, Any], arrays: dict[str, Array]) -> Specification:
    """Rebuild the model of a file's `description` and `arrays`, and update its estimate in them."""
    fields = description["model"]
    if "root" in arrays:  # further columns held a root of the effects' covariance
        arrays["root"] = arrays["root"][:, : description["source"]["n_parameters"]]
        description["source"]["fallback"] = ""
    data, states = _read_data(arrays["data"].tobytes())
    family, roles = get_family(fields["family"], fields["link"]), Roles(**fields["roles"])
    parsed = parse_formula(fields["formula"], list(data.columns), roles.columns)
    sides = assign_sides(parsed, fields["dispersion"], family, roles, list(data.columns))
    indices = find_complete_rows(data, "drop")[0]
    indices, frequency = find_occurring_rows(data, indices, roles.frequency)

    columns = data.iloc[indices].reset_index(drop=True).items()
    rows = pd.DataFrame({name: _sort_by_code_point(column) for name, column in columns})
    learners = functions.STATEFUL | {"bs": _learn_bs, "ns": _learn_ns, "cc": _learn_cc}
    training = Evaluator(rows, states, frequency, learners)
    # `base=` reordered neither a response nor the levels of a group term.
    unordered = dict.fromkeys(
        functions.FACTORS, lambda x, frequency, *_, **__: learn_factor(x, frequency)
    )
    labels = Evaluator(rows, dict(states), frequency, learners | unordered)

    nests = "%in%" in fields["formula"]
    designs = {
        part: _restore_design(side, sides["main"].offsets, fields["terms"][part], training, nests)
        for part, side in sides.items()
    }
    terms = assemble_terms(
        family,
        designs,
        _restore_group_terms(sides, fields["terms"].get("group", []), training, labels),
    )
    priors = fields["priors"]
    if priors != "flat":
        priors = {(part, term): Prior(name, **values) for part, term, name, values in priors}
    trials = read_trials(Expression.from_column(roles.trials), training) if roles.trials else None
    y, response_levels = read_response(parsed.response, labels, family, trials)
    definition = Definition(
        formula=fields["formula"],
        dispersion=fields["dispersion"],
        family=family,
        roles=roles,
        response=parsed.response,
        response_levels=response_levels,
        terms=terms,
        states=states,
        choices=resolve_prior_keys(priors, designs, get_scalar_ranges(terms)),
        notes=tuple(fields["notes"]),
    )
    for design in designs.values():
        design.compute_offset(training)  # a stateful offset learns with the frequencies
    model = attach_rows(definition, data, indices, y, frequency)
    prior_data = _Format1Data(family, model.choices, model.rows, {}, lambda: training)
    resolved_priors = {term.name: term.build_priors(prior_data) for term in terms}
    return replace(model, resolved_priors=resolved_priors, is_refittable=_is_refittable(model))


class _Format1Data(TrainingData):
    """Every prior was on a design that means and standard deviations had standardised."""

    def standardize_design(
        self, name: str, design: Design, matrix: Array, is_pinned: Array
    ) -> StandardizedDesign:
        return standardize_matrix(design, matrix, self.rows.weight)


def _read_data(parquet_bytes: bytes) -> tuple[pd.DataFrame, LearnedStates]:
    table = parquet.read_table(io.BytesIO(parquet_bytes))
    metadata = table.schema.pandas_metadata
    for column in metadata["columns"]:
        if column["numpy_type"].startswith("dictionary"):  # a type that pandas cannot parse
            column["numpy_type"] = "object"
    data = table.replace_schema_metadata({"pandas": json.dumps(metadata)}).to_pandas()
    states: LearnedStates = {}
    for name, column in list(data.items()):
        if column.dtype.kind == "f":
            # Long labels that floats had merged stay merged. As floats they would now be rejected.
            is_long = 2**53 < column.abs().max() < 2**63 and (column.dropna() % 1 == 0).all()
            if is_long or pa.types.is_float32(table.schema.field(name).type):
                data[name] = column.astype(dtype := "Int64" if is_long else "float64")
                states[quote_column_name(name)] = {"is_date": False, "float_dtype": dtype}
        elif isinstance(column.dtype, pd.CategoricalDtype):
            labels = {_relabel_level(x): x for x in map(format_level, column.cat.categories)}
            if any(new != old for new, old in labels.items()):
                states[quote_column_name(name)] = {"is_date": False, "labels": labels}
    return data, states


def _relabel_level(level: str) -> str:
    """The current name of a category that was a date or a float32."""
    if re.fullmatch(r"\d+\.\d{9,}", level.lstrip("-")) and float(np.float32(level)) == float(level):
        return str(np.float32(level))
    return re.sub(r"(?<=\d{4}-\d\d-\d\d) 00:00:00([-+][\d:]+)?$", "", level)


def _sort_by_code_point(column: pd.Series) -> pd.Series:
    if pd.api.types.infer_dtype(column) != "string":
        return column
    return column.astype(object).astype(pd.CategoricalDtype(sorted(column.unique())))


def _restore_design(
    side: Side, offsets: tuple[Expression, ...], names: list[str], data: Evaluator, nests: bool
) -> Design:
    """The design whose columns have these `names`. A hurdle may have `offsets` as terms.

    With `nests`, every column is of a term of its own: `a %in% b` included the term `b`.
    """
    values = {x: data.evaluate_expression(x) for x in itertools.chain(offsets, *side.terms)}
    levels = {x: tuple(v.categories) for x, v in values.items() if isinstance(v, pd.Categorical)}
    pieces = {
        label: piece
        for x in values
        for is_contrast in {False, x in levels}
        for piece, label in label_components(CodedVariable(x, is_contrast), levels, data).items()
    }
    terms, columns = list(side.terms), []
    for name in names:
        is_constant = name == "Intercept" and (() in terms or name not in pieces)
        components = () if is_constant else next(_split_name(name, pieces))
        variables = tuple(piece.expression for piece in components)
        # A column belongs to the first term that adds only factors to its variables.
        optional = set() if nests else set(levels)
        candidates = (x for x in terms if set(variables) <= set(x) <= optional.union(variables))
        columns.append(Column(name, term := next(candidates, variables), components))
        terms += [term] * (term not in terms)
    return Design(replace(side, terms=tuple(terms)), tuple(columns), levels)


def _split_name(
    name: str, pieces: dict[str, ColumnComponent]
) -> Iterator[tuple[ColumnComponent, ...]]:
    """Each way to read `name` as labels joined by colons, which a label may contain too."""
    if name in pieces:
        yield (pieces[name],)
    for colon in re.finditer(":", name):
        if (first := name[: colon.start()]) in pieces:
            yield from ((pieces[first], *rest) for rest in _split_name(name[colon.end() :], pieces))


def _restore_group_terms(
    sides: dict[str, Side], parameter_names: list[str], data: Evaluator, labels: Evaluator
) -> Iterator[GroupTerm]:
    """The group terms. `||` separated terms, and left the columns of each term correlated."""
    remaining = list(parameter_names)
    for part, side in sides.items():
        prefix = "" if part == "main" else f"{part}: "
        for original in side.groups:
            separated = [Side((term,)) for term in original.side.terms]
            for varying in [original.side] if original.is_correlated else separated:
                syntax = GroupSyntax(varying, original.factors)
                # k standard deviations precede k (k - 1) / 2 correlations, or stand alone.
                is_sd = (name.removeprefix("zero: ").startswith("sd(") for name in remaining)
                run_lengths = [len(list(run)) for _, run in itertools.groupby(is_sd)]
                sd_count, correlation_count, *_ = *run_lengths, 0
                width = sd_count if math.comb(sd_count, 2) == correlation_count else 1
                start, stop = len(f"{prefix}sd("), -len(f" | {syntax.label})")
                names = [name[start:stop] for name in remaining[:width]]
                del remaining[: width + math.comb(width, 2)]
                design = _restore_design(varying, (), names, data, nests=False)
                yield GroupTerm.from_design(part, syntax, design, labels)


def _is_refittable(model: Specification) -> bool:
    """Whether the current rules give the formula the same response, spans and number of effects."""
    with warnings.catch_warnings(action="ignore", category=BayescountWarning):
        try:
            arguments = model.formula, model.data, model.family, model.roles
            current = build_specification(*arguments, "flat", "drop", model.dispersion)
        except BayescountError:
            return False
    has_same_layout = current.layout.part_slices == model.layout.part_slices
    if not (has_same_layout and np.array_equal(current.y, model.y)):
        return False
    pairs = zip(*(x.flat_rows.matrices.values() for x in (current, model)), strict=True)
    return all(np.allclose(a @ np.linalg.lstsq(a, b)[0], b, atol=1e-5) for a, b in pairs)


def _learn_ns(x: Array, frequency: Array, df: int = 1, knots: Any = None) -> splines.State:
    """`cr`, with knots at quantiles of all values."""
    if knots is None:
        knots = np.quantile(np.repeat(x, frequency.astype(int)), np.arange(1, df) / df)
    return splines.learn_cr(x, frequency, knots=knots)


def _learn_cc(x: Array, frequency: Array, df: int = 0, knots: Any = None) -> splines.State:
    """A cyclic spline whose period is max(x) - min(x)."""
    if knots is None:
        knots = np.quantile(np.unique(x), np.linspace(0, 1, df + 2)[1:-1])
    if len(all_knots := np.unique(np.r_[x.min(), knots, x.max()])) > 3:
        return splines.learn_cc(x, frequency, knots=knots, period=np.ptp(x))
    # With two intervals, the equations for the second derivatives omitted one interval's coupling.
    h = np.diff(all_knots)[:, None]
    swap, values = np.eye(2)[::-1], np.eye(2)
    system = values * h.sum() / 3 + swap * h[0] / 6
    second = np.linalg.solve(system, swap / h[0] - values * (1 / h).sum())
    slopes = (swap - values) / h - h * (2 * second + second[::-1]) / 6
    coefficients = np.array([(second[::-1] - second) / (6 * h), second / 2, slopes, values])
    state = splines.build_state(all_knots, coefficients, x, is_periodic=True)
    return splines.center_basis(state, x, frequency)


def _learn_bs(
    x: Array, frequency: Array, df: int | None = None, knots: Any = None, degree: int = 3
) -> splines.State:
    """The Cox-de Boor recursion on knots that were neither sorted nor moved off a boundary."""
    if df:
        probabilities = np.linspace(0, 1, df - degree + 2)[1:-1]
        knots = np.quantile(np.repeat(x, frequency.astype(int)), probabilities)
    t = np.pad(np.r_[x.min(), [] if knots is None else knots, x.max()], degree, "edge")
    breakpoints = np.unique(np.r_[t, t.min() - np.ptp(x), t.max() + np.ptp(x)])
    # Each function is a polynomial between sorted knots, so degree + 1 points determine it there.
    nodes, widths = (np.arange(degree + 1) + 0.5) / (degree + 1), np.diff(breakpoints)
    points = (breakpoints[:-1] + nodes[:, None] * widths)[..., None]
    lower, upper = t[:-1].copy(), t[1:].copy()
    lower[degree], upper[-degree - 1] = -np.inf, np.inf
    basis = 1.0 * ((lower <= points) & (points < upper))
    for order in range(1, degree + 1):
        spans = t[order:] - t[:-order]
        ramps = (points - t[:-order]) / np.where(spans == 0, np.inf, spans)
        basis = ramps[..., :-1] * basis[..., :-1] + (1 - ramps[..., 1:]) * basis[..., 1:]
    coefficients = np.tensordot(np.linalg.inv(np.vander(nodes)), basis[..., 1:], axes=1)
    powers = widths ** np.arange(degree, -1, -1)[:, None]
    return splines.build_state(breakpoints, coefficients / powers[..., None], x)
