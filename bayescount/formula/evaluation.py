"""Evaluation of formula expressions on a data frame."""

import ast
import functools
import operator
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from bayescount.arrays import Array
from bayescount.errors import BayescountError, DataError, DataWarning, FormulaError, emit_warning
from bayescount.formula import functions
from bayescount.formula.columns import (
    ColumnValues,
    convert_to_dates,
    convert_to_factor,
    convert_to_labels,
    convert_to_numbers,
    format_first_rows,
    read_column,
)
from bayescount.formula.expression import Expression, get_column_name, get_function_name
from bayescount.formula.splines import State

type Basis = dict[int, Array]  # several columns, keyed by the suffix of their names
type Values = ColumnValues | Basis
type LearnedStates = dict[str, State]  # the learned state of each column and call, by source text

EXTRAPOLATION_MARGIN = 0.25  # fraction of a spline's training range; warn beyond it
_ARITHMETIC: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
    ast.Not: np.logical_not,
    ast.And: np.logical_and,
    ast.Or: np.logical_or,
}
_COMPARISONS: dict[type, Callable[..., Any]] = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.In: lambda values, choices: pd.Index(values).isin(np.atleast_1d(choices)),
}


@dataclass(frozen=True)
class Evaluator:
    """Evaluates expressions on a frame without missing values.

    The state of a column or stateful call that is not in `states` is learned from `frame`, with
    rows weighted by `frequency`, and is added to `states`.
    """

    frame: pd.DataFrame
    states: LearnedStates = field(default_factory=dict)
    frequency: Array | None = None
    learners: Mapping[str, Callable[..., State]] = field(default_factory=functions.STATEFUL.copy)
    graphs: Mapping[str, Any] = field(default_factory=dict)  # by column, for terms of areas
    _cache: dict[Expression, Values] = field(default_factory=dict, init=False)

    def evaluate_expression(self, expression: Expression) -> Values:
        """Evaluate `expression` to levels, dates, booleans, or one or more finite columns."""
        if expression not in self._cache:
            self._cache[expression] = self._evaluate_checked(expression)
        return self._cache[expression]

    def evaluate_numeric(self, expression: Expression, role: str) -> Array:
        """Evaluate `expression` to one finite numeric column. `role` names it in errors."""
        values = self.evaluate_expression(expression)
        if isinstance(values, dict):
            raise FormulaError(f"The {role} must be one column, but {expression.name} is several.")
        if isinstance(values, pd.Categorical):
            raise self._build_text_error(f"The {role} {expression.name!r}", values)
        if isinstance(values, pd.DatetimeIndex) and role != "predictor":
            raise DataError(
                f"The {role} {expression.name!r} holds dates. Subtract a start date to get a "
                "duration in days."
            )
        return convert_to_numbers(values)

    def read_levels(self, expression: Expression) -> pd.Categorical:
        """Evaluate `expression` as a factor."""
        values = self.evaluate_expression(expression)
        if isinstance(values, dict):
            raise FormulaError(f"{expression.name} is several columns, so it cannot name groups.")
        if isinstance(values, pd.Categorical):
            return values
        _require_exact_labels(expression.name, values)
        return convert_to_factor(values)

    def evaluate_constant(self, expression: Expression) -> Any:
        """Evaluate an `expression` without columns to a Python scalar, or a tuple of them."""
        value = np.asarray(self._evaluate_tree(expression))
        if value.dtype.kind == "f" and np.all(np.abs(value) < 2**53) and not np.any(value % 1):
            value = value.astype(np.int64)
        return tuple(value.ravel().tolist()) if value.ndim else value.item()

    def _evaluate_tree(self, expression: Expression) -> Any:
        try:
            with np.errstate(all="ignore"):  # the caller reports values that are not finite
                if isinstance(tree := expression.tree, ast.Name):
                    # Upcasting float32 is slow, and a bare column is never compared.
                    return self._read_column(tree, keeps_float32=True)
                return self._evaluate_node(tree)
        except BayescountError:
            raise
        except (ArithmeticError, IndexError, RecursionError, TypeError, ValueError) as error:
            cause = re.sub(r"^\w*_\w+\(\)", "it", str(error)).rstrip(".")  # no internal names
            raise FormulaError(f"Cannot compute {expression.name}: {cause}.") from error

    def _evaluate_checked(self, expression: Expression) -> Values:
        values = self._evaluate_tree(expression)
        if not expression.columns:  # the trials of cbind(y, 20 - y)
            values = np.full(len(self.frame), values, dtype=float)
        for column in values.values() if isinstance(values, dict) else [values]:
            if isinstance(column, list) or np.shape(column) != (len(self.frame),):
                raise FormulaError(f"{expression.name} does not give one value for each row.")
            if isinstance(column, np.ndarray):
                self._require_finite(expression.name, column)
        return values

    def _require_finite(self, name: str, column: Array) -> None:
        if not (finite := np.isfinite(column)).all():
            raise DataError(
                f"{name!r} is not finite: {format_first_rows(column, ~finite, self.frame.index)}. "
                "Correct or remove those rows, or use a transform that is defined there (log1p for "
                "zeros)."
            )

    def _evaluate_node(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(value):
                return value
            case ast.List(items):
                return [self._evaluate_node(item) for item in items]
            case ast.Name():
                return self._read_column(node)
            case ast.UnaryOp(op, operand):
                return _ARITHMETIC[type(op)](self._evaluate_number(operand))
            case ast.BinOp(left, op, right):
                return _ARITHMETIC[type(op)](*map(self._evaluate_number, (left, right)))
            case ast.BoolOp(op, operands):
                return functools.reduce(_ARITHMETIC[type(op)], map(self._evaluate_number, operands))
            case ast.Compare(left, ops, rights):
                operand_nodes = [left, *rights]
                comparisons = (
                    self._compare_nodes(op, *operand_nodes[i : i + 2]) for i, op in enumerate(ops)
                )
                return functools.reduce(operator.and_, comparisons)
        assert isinstance(node, ast.Call)
        return self._evaluate_call(node)

    def _read_column(self, node: ast.Name, keeps_float32: bool = False) -> ColumnValues:
        """Read a column as it was read from the training data.

        A migrated fit's state may also have a `float_dtype`, and `labels` that rename levels.
        """
        column, state = self.frame[get_column_name(node)], self.states.get(node.id, {})
        if "float_dtype" in state and column.dtype.kind == "f":
            column = column.astype(state["float_dtype"])
        values = (
            column.to_numpy()
            if keeps_float32 and column.dtype == np.float32
            else read_column(column)
        )
        if "labels" in state:
            values = convert_to_factor(values).rename_categories(state["labels"])
        is_date = isinstance(values, pd.DatetimeIndex)
        if not state:
            timezone = pa.array(values[:0]).type.tz if is_date else None
            state = self.states[node.id] = {"is_date": is_date, "timezone": timezone}
        if not (is_date or state["is_date"]):
            return values
        if state["is_date"] and (is_date or isinstance(values, pd.Categorical)):
            dates, timezone = convert_to_dates(values, state["timezone"]), state["timezone"]
            return dates.tz_convert(timezone) if timezone else dates.tz_localize(None)
        actual_type, expected_type = ("dates", "other values") if is_date else ("numbers", "dates")
        raise DataError(
            f"Column {column.name!r} holds {actual_type}, but the model was fitted to "
            f"{expected_type}. Convert it to the type that it has in the training data."
        )

    def _compare_nodes(self, op: ast.cmpop, *nodes: ast.expr) -> Array:
        operands = [self._evaluate_node(node) for node in nodes]
        is_text = [np.asarray(x).dtype.kind in "OU" for x in operands]
        if dates := [x for x in operands if isinstance(x, pd.DatetimeIndex)]:
            operands = [convert_to_dates(x, dates[0].tz) for x in operands]
        elif any(is_text) and isinstance(op, ast.Eq | ast.NotEq | ast.In):
            operands = list(map(convert_to_labels, operands))
        else:
            for node, values in zip(nodes, operands, strict=True):
                # Converted only for validation, so that integers are compared exactly.
                numbers = self._convert_to_numbers(node, values)
                if numbers.shape == (len(self.frame),):
                    self._require_finite(ast.unparse(node), np.where(np.isinf(numbers), 0, numbers))
        return np.asarray(_COMPARISONS[type(op)](*operands))

    def _evaluate_call(self, node: ast.Call) -> Any:
        name = str(get_function_name(node))
        if name in functions.STATEFUL:
            return self._evaluate_stateful(name, node)
        if name in functions.CONSTRUCTORS:
            arguments = map(self._evaluate_node, node.args)
            return functions.CONSTRUCTORS[name](*arguments, **self._evaluate_keywords(node))
        if name in functions.REDUCTIONS:
            if keywords := self._evaluate_keywords(node):
                raise TypeError(f"it takes no {min(keywords)}=")
            return functions.REDUCTIONS[name](*map(self._evaluate_number, node.args))
        if name != "cbind" and (node.args[1:] or node.keywords):  # cbind's value is the successes
            raise TypeError(f"{name}() takes one argument")
        if name in functions.IDENTITIES:
            return self._evaluate_node(node.args[0])
        return functions.ELEMENTWISE.get(name, np.asarray)(self._evaluate_number(node.args[0]))

    def _evaluate_stateful(self, name: str, node: ast.Call) -> Any:
        source, argument = ast.unparse(node), ast.unparse(node.args[0])
        x = self._evaluate_node(node.args[0])
        if np.shape(x) != (len(self.frame),) or isinstance(x, list):
            raise TypeError(f"the first argument of {name}() must be one column")
        if name in functions.FACTORS:
            _require_exact_labels(argument, x)
        else:
            self._require_finite(argument, x := self._convert_to_numbers(node.args[0], x))
        if source not in self.states:
            frequency = np.ones(len(x)) if self.frequency is None else 1.0 * self.frequency
            options = map(self._evaluate_node, node.args[1:])
            keywords = self._evaluate_keywords(node)
            self.states[source] = self.learners[name](x, frequency, *options, **keywords)
        state = self.states[source]
        if state.get("range"):
            self._warn_of_extrapolation(source, x, *state["range"])
        values = functions.APPLY_STATE[state["kind"]](x, state)
        return dict(enumerate(values.T, start=1)) if values.ndim == 2 else values

    def _evaluate_keywords(self, node: ast.Call) -> dict[str, Any]:
        """Evaluate keyword arguments under their Python names. `na.rm` is moot, and is dropped."""
        names = {"from": "from_"}
        return {
            names.get(str(x.arg), str(x.arg).replace(".", "_")): self._evaluate_node(x.value)
            for x in node.keywords
            if x.arg != "na.rm"
        }

    def _warn_of_extrapolation(self, source: str, x: Array, lower: float, upper: float) -> None:
        margin = EXTRAPOLATION_MARGIN * (upper - lower)
        if (is_outside := (x < lower - margin) | (x > upper + margin)).any():
            emit_warning(
                f"The spline {source} is extrapolated far outside the range that it was fitted "
                f"to, {lower:g} to {upper:g}: "
                f"{format_first_rows(x, is_outside, self.frame.index)}. The data say nothing of "
                "the curve there; use values inside that range.",
                DataWarning,
            )

    def _evaluate_number(self, node: ast.expr) -> Array:
        return self._convert_to_numbers(node, self._evaluate_node(node))

    def _convert_to_numbers(self, node: ast.expr, values: Any) -> Array:
        if isinstance(values, pd.Categorical):
            raise self._build_text_error(f"{ast.unparse(node)!r}", values)
        return convert_to_numbers(values)

    def _build_text_error(self, subject: str, values: pd.Categorical) -> DataError:
        is_invalid = np.isnan(pd.to_numeric(np.asarray(values), errors="coerce"))
        rows = format_first_rows(
            values, is_invalid if is_invalid.any() else ~is_invalid, self.frame.index
        )
        return DataError(
            f"{subject} must be numbers, but holds text or categories ({rows}). Convert the "
            "column to numbers, with missing values for non-numeric entries."
        )


def _require_exact_labels(name: str, values: ColumnValues) -> None:
    """Raise DataError for float labels above 2^53, where distinct integers may have collided."""
    if values.dtype.kind == "f" and (largest := np.abs(values).max(initial=0.0)) > 2.0**53:
        raise DataError(
            f"{name!r} holds labels such as {largest:.6g} as floating-point numbers, which cannot "
            "keep labels of over 15 digits distinct. Read the column as text, or as 'Int64'."
        )
