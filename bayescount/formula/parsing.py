"""Splitting a formula into its response and the terms, offsets and groups of each part."""

import ast
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import pandas as pd

from bayescount.errors import FormulaError
from bayescount.formula.evaluation import Evaluator
from bayescount.formula.expression import Expression, quote_column_name
from bayescount.formula.syntax import Node, parse_text, split_text
from bayescount.formula.term_sets import (
    TERM_OPERATORS,
    FormulaTerm,
    TermSet,
    add_terms,
    collect_terms,
    combine_terms,
    cross_terms,
)

_SYNTAX_HINT = "Write 'y ~ terms', or 'y ~ terms | zero terms' for a model with a zero part."
_GROUP_SYNTAX_HINT = "Add each on its own: + (1 | g), + (1 + x | g), + (x || g) or + (1 | a/b)."
_DOT = Node("name", ".")
# Whether each takes labels, such as times, and not predictors; filled by `register_term`.
LATENT_FUNCTIONS: dict[str, bool] = {}


@dataclass(frozen=True)
class Side:
    """The right-hand side for one part of the model."""

    terms: tuple[FormulaTerm, ...]
    offsets: tuple[Expression, ...] = ()
    groups: tuple["GroupSyntax", ...] = ()
    calls: tuple["CallSyntax", ...] = ()
    implied: tuple[FormulaTerm, ...] = ()  # those of `terms` that a latent term added
    hidden: tuple[FormulaTerm, ...] = ()  # those of them that a summary omits

    @property
    def written_terms(self) -> tuple[FormulaTerm, ...]:
        """The fixed terms that the formula has."""
        return tuple(term for term in self.terms if term not in self.implied)

    def add_implied_terms(self, terms: Iterable[FormulaTerm], is_hidden: bool) -> "Side":
        """Return the side with those of `terms` that it lacks."""
        added = tuple(x for x in terms if frozenset(x) not in map(frozenset, self.terms))
        ordered = tuple(sorted((*self.terms, *added), key=len))
        hidden = (*self.hidden, *added * is_hidden)
        return replace(self, terms=ordered, implied=(*self.implied, *added), hidden=hidden)

    @property
    def labels(self) -> list[Expression]:
        """The expressions that name the times, series and areas of its latent terms."""
        return [x for call in self.calls if LATENT_FUNCTIONS[call.function] for x in call.variables]

    @property
    def smooths(self) -> tuple["CallSyntax", ...]:
        """The latent terms that are functions of predictors."""
        return tuple(call for call in self.calls if not LATENT_FUNCTIONS[call.function])

    @property
    def latent(self) -> tuple["GroupSyntax | CallSyntax", ...]:
        """The latent terms."""
        return (*self.groups, *self.calls)

    @property
    def predictors(self) -> list[Expression]:
        """The expressions in its terms, with repeats. Offsets and group labels are left out."""
        latent = (x for syntax in self.latent for x in syntax.predictors)
        return [*(x for term in self.terms for x in term), *latent]

    @property
    def expressions(self) -> list[Expression]:
        """Every expression that the side needs, once, but for the factors that name groups."""
        fixed = (x for term in self.terms for x in term)
        return list(dict.fromkeys([*fixed, *self.offsets, *self.predictors, *self.labels]))

    @property
    def factors(self) -> list[Expression]:
        """The expressions that name groups."""
        return list(dict.fromkeys(x for group in self.groups for x in group.factors))


@dataclass(frozen=True)
class GroupSyntax:
    """Terms whose coefficients vary between the combinations of some factors."""

    side: Side
    factors: FormulaTerm
    is_correlated: bool = True  # False for `||`
    function: ClassVar[str] = "|"

    @property
    def predictors(self) -> list[Expression]:
        """The expressions whose coefficients vary."""
        return self.side.predictors

    @property
    def label(self) -> str:
        """The name of its grouping."""
        return format_term_name(self.factors)

    @property
    def name(self) -> str:
        """The term as a formula would write it."""
        varying = [format_term_source(term) for term in self.side.terms if term]
        inside = " + ".join(["1" if () in self.side.terms else "0", *varying])
        return (
            f"({inside} {'|' if self.is_correlated else '||'} {format_term_source(self.factors)})"
        )


@dataclass(frozen=True)
class CallSyntax:
    """A latent term that is written as a call. Each option is a constant or an expression."""

    function: str
    arguments: tuple[Expression, ...]
    options: tuple[tuple[str, Any], ...]
    shows_options: bool = field(default=False, compare=False)  # in `label`, to make that unique

    @property
    def variables(self) -> list[Expression]:
        """The expressions among its arguments and options."""
        return [*self.arguments, *(x for _, x in self.options if isinstance(x, Expression))]

    @property
    def predictors(self) -> list[Expression]:
        """Its variables, unless they are labels."""
        return [] if LATENT_FUNCTIONS[self.function] else self.variables

    def get_expression(self, option: str) -> Expression | None:
        """Return the column or expression that an option names, if it is given."""
        if (value := dict(self.options).get(option)) is None or isinstance(value, Expression):
            return value
        raise FormulaError(f"In {self.name}, {option}= takes a column, without quotes.")

    def check_arguments(self, count: int, option_names: Collection[str], hint: str = "") -> None:
        """Reject the call unless it has `count` distinct arguments, and only these options."""
        names = [name for name, _ in self.options]
        has_known_options = set(names) <= set(option_names) and len(set(names)) == len(names)
        if not (has_known_options and len(set(self.arguments)) == len(self.arguments) == count):
            options = f", and then any of {', '.join(f'{x}=' for x in option_names)}" * bool(
                option_names
            )
            raise FormulaError(
                f"Cannot use {self.name}: {self.function}() takes {count} column(s){options}."
                f"{hint and ' '}{hint}"
            )

    @property
    def label(self) -> str:
        """The call without its options, as the names of its parameters show it."""
        arguments = ", ".join(x.name for x in self.arguments)
        return self.name if self.shows_options else f"{self.function}({arguments})"

    @property
    def name(self) -> str:
        """The term as a formula would write it."""

        def format_value(value: Any) -> str:
            if isinstance(value, Expression):
                return value.source
            return f"c({', '.join(map(repr, value))})" if isinstance(value, tuple) else repr(value)

        texts = [x.source for x in self.arguments]
        texts += [f"{option}={format_value(value)}" for option, value in self.options]
        return f"{self.function}({', '.join(texts)})"


@dataclass(frozen=True)
class Formula:
    """A formula as written: `zero` is None unless it has a `|`."""

    response: Expression
    main: Side
    zero: Side | None


def parse_formula(formula: str, columns: Sequence[str], reserved: Sequence[str] = ()) -> Formula:
    """Read a formula. `.` stands for the `columns` that have no other role in the model."""
    if not isinstance(formula, str):
        raise FormulaError(f"The formula must be text, not {formula!r}. {_SYNTAX_HINT}")
    left, *rights = split_text(formula, "~")
    if len(rights) != 1 or not left.strip() or not _is_variable(parse_text(left)):
        raise FormulaError(f"{formula!r} needs one response on the left of one ~. {_SYNTAX_HINT}")
    response = _parse_response(parse_text(left), columns)
    trees = parse_parts(rights[0])

    excluded = {*response.columns, *reserved}
    for node in (node for tree in trees for node in tree.list_descendants()):
        if node.kind == "call" and node.value == "offset":
            excluded.update(_list_columns(node, columns))
        elif _is_group(node):
            excluded.update(_list_columns(node.children[0].children[-1], columns))
        elif _is_latent(node):  # the `by=` of a smooth needs a term of its own
            has_labels = LATENT_FUNCTIONS[node.value]
            for child in (x for x in node.children if has_labels or x.kind != "keyword"):
                excluded.update(_list_columns(child, columns))
    dot = [(Expression.from_column(name),) for name in columns if name not in excluded]
    sides = [expand_side(tree, columns, dot) for tree in trees]

    used = {x for side in sides for x in (*side.expressions, *side.factors)}
    if {response, Expression.from_tree(response.tree)} & used:
        raise FormulaError(f"The response {response.name!r} is also among the terms. Remove it.")
    return Formula(response, sides[0], sides[1] if len(sides) == 2 else None)


def parse_parts(right_side: str) -> list[Node]:
    """The syntax tree of the main part and, after any `|`, that of the zero part."""
    texts = split_text(right_side, "|")
    if len(texts) > 2 or not all(text.strip() for text in texts):
        raise FormulaError(f"'~{right_side}' has an empty part, or too many. {_SYNTAX_HINT}")
    return [parse_text(text) for text in texts]


def expand_side(tree: Node, columns: Collection[str], dot: Iterable[FormulaTerm]) -> Side:
    """Apply R's term algebra to one part, in which `.` stands for the terms `dot`."""
    return _TermExpander(columns, collect_terms(dot)).build_side(tree)


def list_referenced_columns(formulas: Iterable[str | None], columns: Collection[str]) -> list[str]:
    """Every column that these valid formulas name, even in a term that they remove."""
    trees = (tree for text in formulas if text for tree in parse_parts(split_text(text, "~")[1]))
    return list(dict.fromkeys(name for tree in trees for name in _list_columns(tree, columns)))


def get_trials(response: Expression) -> Expression | None:
    """The number of trials that a response `cbind(successes, failures)` implies."""
    if response.function != "cbind" or not isinstance(response.tree, ast.Call):
        return None
    successes, failures = response.tree.args
    match failures:
        case ast.BinOp(total, ast.Sub(), right) if ast.unparse(right) == ast.unparse(successes):
            return Expression.from_tree(total)  # so that new data need not hold the successes
    return Expression.from_tree(ast.BinOp(successes, ast.Add(), failures))


def format_term_name(term: FormulaTerm) -> str:
    """A term as a formula would show it."""
    return ":".join(factor.name for factor in term) or "Intercept"


def format_term_source(term: FormulaTerm) -> str:
    """A term as a formula must write it, with backticks where a column's name needs them."""

    def format_expression(expression: Expression) -> str:
        if expression.is_column:
            return quote_column_name(expression.name)
        if expression.function == "cbind":
            return expression.source
        return expression.name if expression.function else f"{{{expression.name}}}"

    return ":".join(map(format_expression, term))


def _is_variable(node: Node) -> bool:
    return node.kind in ("name", "column", "call", "{") and node != _DOT and not _is_latent(node)


def _is_latent(node: Node) -> bool:
    return node.kind == "call" and node.value in LATENT_FUNCTIONS


def _is_group(node: Node) -> bool:
    return node.kind == "(" and node.children[0].kind == "or"


def _convert_variable(node: Node, columns: Collection[str]) -> Expression:
    if node.kind in ("name", "column"):
        return Expression.from_column(node.value)
    return Expression.from_syntax(node, columns)


def _list_columns(node: Node, columns: Collection[str]) -> list[str]:
    if _is_variable(node):
        return _convert_variable(node, columns).columns
    if node.kind == "keyword":
        return Expression.from_syntax(node.children[0], columns, allows_constant=True).columns
    return [name for child in node.children for name in _list_columns(child, columns)]


def _parse_response(node: Node, columns: Collection[str]) -> Expression:
    response = _convert_variable(node, columns)
    if response.function != "cbind":
        return response
    if len(node.children) != 2 or any(child.kind == "keyword" for child in node.children):
        raise FormulaError(f"{response.name} needs two arguments: cbind(successes, failures).")
    return Expression(response.argument.name, response.tree)


@dataclass
class _TermExpander:
    """Evaluates one side. As in R, the last 0 or 1 anywhere in it sets the intercept."""

    columns: Collection[str]
    dot: TermSet
    has_intercept: bool = True
    groups: list[GroupSyntax] = field(default_factory=list)
    calls: list[CallSyntax] = field(default_factory=list)

    def build_side(self, tree: Node) -> Side:
        terms, offsets = list[FormulaTerm]([()]), []
        for term in sorted(self._expand_sum(tree, 1, allows_latent=True).values(), key=len):
            if all(factor.function != "offset" for factor in term):
                terms += [term] if term else []
            elif len(term) == 1:
                offsets.append(term[0].argument)
            else:
                raise FormulaError(
                    f"In {format_term_name(term)!r}, an offset() cannot be part of an interaction."
                )
        groups, calls = tuple(dict.fromkeys(self.groups)), tuple(dict.fromkeys(self.calls))
        return Side(tuple(terms[not self.has_intercept :]), tuple(offsets), groups, calls)

    def _expand_sum(self, node: Node, sign: int, allows_latent: bool = False) -> TermSet:
        """The terms of `node`, which is being added (`sign` 1) or removed (-1)."""
        is_sum = node.kind == "sum"
        operators, operands = (("+", *node.value), node.children) if is_sum else (("+",), (node,))
        term_set: TermSet = {}
        for operator, operand in zip(operators, operands, strict=True):
            is_added = operator == "+"
            while operand.kind == "sign":
                is_added, operand = is_added == (operand.value == "+"), operand.children[0]
            if _is_group(operand) and allows_latent and is_added:
                self._add_groups(operand.children[0])
            elif _is_latent(operand) and allows_latent and is_added:
                self._add_call(operand)
            elif operand.kind == "(" and not _is_group(operand) and is_added:
                added = self._expand_sum(operand.children[0], sign, allows_latent)
                add_terms(term_set, added.values())
            elif is_added:
                add_terms(term_set, self._expand_product(operand, sign).values())
            else:
                for key in self._expand_product(operand, -sign):
                    term_set.pop(key, None)
        return term_set

    def _expand_product(self, node: Node, sign: int) -> TermSet:
        if node == _DOT:
            return self.dot
        if _is_variable(node):
            variable = _convert_variable(node, self.columns)
            if variable.function == "cbind":
                raise FormulaError("cbind(successes, failures) belongs on the left of ~.")
            return collect_terms([(variable,)])
        match node:
            case Node("literal", str(text)):
                raise FormulaError(
                    f"Text in quotes, {text!r}, is not a term. Put the name of a column in "
                    "backticks: `my column`."
                )
            case Node("literal", 0 | 1):
                self.has_intercept = (node.value == 1) == (sign == 1)
                return {}
            case Node("(", _, (inner,)):
                return self._expand_sum(inner, sign)
            case Node("power", _, (base, Node("literal", int(power)))) if power > 0:
                term_set = base_terms = self._expand_sum(base, sign)
                for _ in range(min(power, len(base_terms)) - 1):
                    term_set = cross_terms(term_set, base_terms)
                return term_set
            case Node(_, tuple(operators), (first, *others)) if TERM_OPERATORS.issuperset(
                operators
            ):
                term_set = self._expand_sum(first, sign)
                for operator, other in zip(operators, others, strict=True):
                    term_set = combine_terms(operator, term_set, self._expand_sum(other, sign))
                return term_set
            case Node("call"):
                raise FormulaError(f"{node.value}() is a term of its own. Add it with +.")
            case Node("or"):
                raise FormulaError(f"Cannot read a group term in the formula. {_GROUP_SYNTAX_HINT}")
        culprit = node.value[0] if isinstance(node.value, tuple) else node.value or node.kind
        raise FormulaError(
            f"Cannot use {culprit!r} between the terms of a formula. Put arithmetic and "
            "comparisons inside I(), and a name with spaces or symbols in backticks."
        )

    def _add_call(self, node: Node) -> None:
        def convert_option(child: Node) -> Any:
            if isinstance(child.value, tuple) and ":" in child.value:
                raise FormulaError(
                    f"An option of {node.value}() cannot use ':'. For the combinations of two "
                    "factors, join them in one column."
                )
            value = Expression.from_syntax(child, self.columns, allows_constant=True)
            return value if value.columns else Evaluator(pd.DataFrame()).evaluate_constant(value)

        arguments = [x for x in node.children if x.kind != "keyword"]
        if any(x.kind == "literal" for x in arguments):
            raise FormulaError(f"{node.value}() takes columns, and then named options such as k=5.")
        if any(x.kind == "or" for x in arguments):
            raise FormulaError(
                f"{node.value}() takes no |. For each level of g, write {node.value}(t, by=g), and "
                "leave out the 0 + and the factor() that glmmTMB needs."
            )
        options = (
            (x.value, convert_option(x.children[0])) for x in node.children if x.kind == "keyword"
        )
        expressions = tuple(Expression.from_syntax(x, self.columns) for x in arguments)
        self.calls.append(CallSyntax(node.value, expressions, tuple(options)))

    def _add_groups(self, node: Node) -> None:
        sides = [_TermExpander(self.columns, self.dot).build_side(x) for x in node.children]
        varying, by = sides[0], sides[-1]
        is_plain = not any(side.offsets or side.latent for side in sides)
        if node.value not in (("|",), ("||",)) or not is_plain or not any(by.terms):
            raise FormulaError(f"Cannot read a group term in the formula. {_GROUP_SYNTAX_HINT}")
        self.groups += [
            GroupSyntax(varying, term, node.value == ("|",)) for term in by.terms if term
        ]
