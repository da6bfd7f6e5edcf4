"""Formula expressions such as `log(dose + 1)`: their syntax trees and column references."""

import ast
import functools
import math
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, Self

from bayescount.errors import FormulaError, format_suggestion
from bayescount.formula import functions
from bayescount.formula.syntax import Node, parse_text

_IDENTIFIER = r"[^\W\d][\w.]*"
_OPERATORS: dict[str, Any] = {
    **{"+": ast.Add, "-": ast.Sub, "*": ast.Mult, "/": ast.Div, "^": ast.Pow, "**": ast.Pow},
    **{"%": ast.Mod, "%%": ast.Mod, "//": ast.FloorDiv, "%/%": ast.FloorDiv},
    **{"==": ast.Eq, "!=": ast.NotEq, "<": ast.Lt, "<=": ast.LtE, ">": ast.Gt, ">=": ast.GtE},
    "in": ast.In,
}


class _NamedConstant(float):
    """A number that prints as its name in R."""

    def __repr__(self) -> str:
        return "Inf" if math.isinf(self) else "pi"


_LITERALS = {"TRUE": True, "FALSE": False, "True": True, "False": False}
# As in R, a column of the same name takes precedence over these.
_CONSTANTS = {"pi": _NamedConstant(math.pi), "Inf": _NamedConstant("inf"), "T": True, "F": False}
_CONSTANTS |= {"np.pi": _CONSTANTS["pi"], "np.inf": _CONSTANTS["Inf"]}


@dataclass(frozen=True)
class Expression:
    """A column, or arithmetic and allowed functions of columns. `name` is its label in results."""

    name: str
    tree: ast.expr = field(compare=False)
    is_column: bool = field(init=False)  # a column named 'log(x)' is not the call log(x)

    def __post_init__(self) -> None:
        object.__setattr__(self, "is_column", isinstance(self.tree, ast.Name))

    def __hash__(self) -> int:
        return hash(self.name)  # cached by the string, unlike the hash of a tuple of fields

    @classmethod
    def from_column(cls, name: str) -> Self:
        """Create a reference to the column `name`, which may contain any characters."""
        return cls(name, ast.Name(quote_column_name(name)))

    @classmethod
    def from_tree(cls, tree: ast.expr) -> Self:
        """The expression with this tree, named by its column or its source."""
        return cls(get_column_name(tree) if isinstance(tree, ast.Name) else ast.unparse(tree), tree)

    @classmethod
    def parse(cls, source: str, columns: Collection[str] = ()) -> Self:
        """Parse `source`. A name in `columns` shadows the constant of that name."""
        return cls.from_syntax(parse_text(source), columns)

    @classmethod
    def from_syntax(
        cls, node: Node, columns: Collection[str], allows_constant: bool = False
    ) -> Self:
        """Convert a syntax tree. A name in `columns` shadows the constant of that name."""
        try:
            expression = cls.from_tree(_convert_node(node, columns))
        except RecursionError:
            raise FormulaError("An expression is nested too deeply. Make it a column.") from None
        if not (expression.columns or allows_constant):
            raise FormulaError(
                f"Cannot use {expression.name!r} in the formula: it must refer to a column."
            )
        powers = [x.value for x in node.list_descendants() if x.kind == "power"]
        if expression.is_column or ("**",) in powers:
            return expression
        return cls(expression.name.replace(" ** ", " ^ "), expression.tree)

    @functools.cached_property
    def columns(self) -> list[str]:
        """The data columns that the expression reads."""
        return list(dict.fromkeys(get_column_name(node) for node in _find_column_nodes(self.tree)))

    @property
    def source(self) -> str:
        """Text that `parse` converts to the same tree."""
        return ast.unparse(self.tree)

    @property
    def function(self) -> str | None:
        """The outermost function, if the expression is a call."""
        return get_function_name(self.tree)

    @property
    def argument(self) -> "Expression":
        """The first argument of a call, as an Expression."""
        assert isinstance(self.tree, ast.Call)
        return Expression.from_tree(self.tree.args[0])

    def wrap_in(self, function: str) -> "Expression":
        """Return the call of `function` on this expression."""
        return Expression.from_tree(ast.Call(ast.Name(function), [self.tree], []))

    @property
    def degrees(self) -> Counter[str]:
        """The polynomial degree of the expression in each of its non-polynomial subexpressions."""
        return _compute_degrees(self.tree)


def quote_column_name(column: str) -> str:
    """Put a column name in backticks unless it is a valid formula identifier."""
    is_identifier = re.fullmatch(_IDENTIFIER, column) and column not in (*_LITERALS, "not")
    return column if is_identifier else f"`{column}`"


def get_column_name(node: ast.Name) -> str:
    """The name of the column that `node` refers to."""
    return node.id.removeprefix("`").removesuffix("`")


def get_function_name(node: ast.AST) -> str | None:
    """The function that a node calls, if it is a call."""
    return ast.unparse(node.func) if isinstance(node, ast.Call) else None


def _find_column_nodes(tree: ast.AST) -> list[ast.Name]:
    callee_ids = {id(node.func) for node in ast.walk(tree) if isinstance(node, ast.Call)}
    return [n for n in ast.walk(tree) if isinstance(n, ast.Name) and id(n) not in callee_ids]


def _convert_node(node: Node, columns: Collection[str]) -> ast.expr:
    """Convert a syntax tree to Python's node types, which can be printed and pattern-matched."""
    if node.kind == "call":
        return _convert_call(node, columns)
    operands = [_convert_node(child, columns) for child in node.children]
    match node.kind:
        case "literal":
            return ast.Constant(node.value)
        case "name" if node.value in _LITERALS:
            return ast.Constant(_LITERALS[node.value])
        case "name" if node.value in _CONSTANTS and node.value not in columns:
            return ast.Constant(_CONSTANTS[node.value])
        case "name" | "column":
            return ast.Name(quote_column_name(node.value))
        case "(" | "{":
            return operands[0]
        case "[":
            return ast.List(operands)
        case "not":
            return ast.UnaryOp(ast.Not(), operands[0])
        case "sign":
            return ast.UnaryOp(ast.USub() if node.value == "-" else ast.UAdd(), operands[0])
        case "and" | "or":
            return ast.BoolOp(ast.And() if node.kind == "and" else ast.Or(), operands)
        case "comparison":
            return ast.Compare(operands[0], [_OPERATORS[x]() for x in node.value], operands[1:])
        case "keyword":
            raise FormulaError(f"Cannot use {node.value}= outside a call. To compare, write ==.")
    left = operands[0]
    for operator, right in zip(node.value, operands[1:], strict=True):
        if operator == ":":
            left = ast.Call(ast.Name("seq"), [left, right], [])
        elif operator == "%in%":
            left = ast.Compare(left, [ast.In()], [right])
        else:
            left = ast.BinOp(left, _OPERATORS[operator](), right)
    return left


def _convert_call(node: Node, columns: Collection[str]) -> ast.Call:
    function = node.value
    if function not in functions.NAMES:
        raise FormulaError(
            f"A formula cannot call {function!r}. {format_suggestion(function, functions.NAMES)} "
            "Compute anything else as a new column."
        )
    arguments, keywords = list[ast.expr](), list[ast.keyword]()
    for child in node.children:
        if child.kind == "keyword":
            keywords.append(ast.keyword(child.value, _convert_node(child.children[0], columns)))
        elif function == "C" and arguments and child.value in ("Treatment", "contr.treatment"):
            arguments.append(_convert_treatment(child, columns))
        else:
            arguments.append(_convert_node(child, columns))
    call = ast.Call(ast.Name(function), arguments, keywords)
    if not arguments and function not in functions.CONSTRUCTORS:
        raise FormulaError(f"In {ast.unparse(call)!r}, {function}() needs a column argument.")
    if function == "offset" and (arguments[1:] or keywords):
        raise FormulaError(
            f"In {ast.unparse(call)!r}, offset() takes one argument. For several offsets, write "
            "offset(a) + offset(b)."
        )
    if function in functions.FACTORS and any(map(_find_column_nodes, [*arguments[1:], *keywords])):
        raise FormulaError(
            f"In {ast.unparse(call)}, the baseline must be a number or quoted text: "
            "C(x, base='A'). Only treatment contrasts are supported."
        )
    return call


def _convert_treatment(node: Node, columns: Collection[str]) -> ast.Call:
    """patsy's `Treatment(reference)`, or R's `contr.treatment(n)`, whose n counts the levels."""
    options = node.children
    if node.value == "contr.treatment":
        if options[1:] or any(x.kind == "keyword" and x.value != "n" for x in options):
            raise FormulaError(
                "contr.treatment cannot choose a baseline here. Use relevel(f, ref=)."
            )
        options = ()
    return _convert_call(Node("call", "Treatment", options), columns)


def _compute_degrees(node: ast.expr) -> Counter[str]:
    match node:
        case ast.Constant():
            return Counter()
        case ast.Call() if get_function_name(node) in functions.STATISTICS:
            return Counter()
        case ast.UnaryOp(op=ast.USub() | ast.UAdd(), operand=inner):
            return _compute_degrees(inner)
        case ast.Call(args=[inner, *_]) if get_function_name(node) in functions.AFFINE:
            return _compute_degrees(inner)
        case ast.BinOp(left, ast.Add() | ast.Sub(), right):
            return _compute_degrees(left) | _compute_degrees(right)
        case ast.BinOp(left, ast.Mult(), right):
            return _compute_degrees(left) + _compute_degrees(right)
        case ast.BinOp(left, ast.Div(), right) if not _compute_degrees(right):
            return _compute_degrees(left)
        case ast.BinOp(left, ast.Pow(), ast.Constant(int(power))) if power > 0:
            return Counter(
                {name: power * degree for name, degree in _compute_degrees(left).items()}
            )
    return Counter({ast.unparse(node): 1})
