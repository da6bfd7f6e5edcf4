"""Tokenizing and parsing formula text into a syntax tree, with R's operator precedence."""

import ast
import functools
import re
from typing import Any, NamedTuple

from bayescount.errors import FormulaError

_QUOTED = r"""`[^`]+`|'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_TOKEN = re.compile(
    rf"""\s*(?:
        (?P<quoted>{_QUOTED})
        | (?P<number>(?:\d[\d_]*\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)L?(?![\w.])
        | (?:(?:base|splines|stats)::)?(?P<word>[\w.]+)
        | (?P<symbol>%%|%/%|%in%|\*\*|//|&&|\|\s*\||[<>=!]=|\S)
    )""",
    re.VERBOSE,
)
# From the lowest precedence to the highest. Python's spellings are accepted beside R's.
_OPERATOR_LEVELS = {
    "or": ("|", "||", "or"),
    "and": ("&", "&&", "and"),
    "not": (),
    "comparison": ("==", "!=", "<", "<=", ">", ">=", "in"),
    "sum": ("+", "-"),
    "product": ("*", "/", "//", "%"),
    "special": ("%%", "%/%", "%in%"),
    "colon": (":",),
    "sign": (),
    "power": ("^", "**"),
}
_PRECEDENCE = {kind: rank for rank, kind in enumerate(_OPERATOR_LEVELS)}
_BINARY_KINDS = {x: kind for kind, operators in _OPERATOR_LEVELS.items() for x in operators}
_UNARY_KINDS = {"!": "not", "not": "not", "-": "sign", "+": "sign"}
_BRACKETS = {"(": ")", "[": "]", "{": "}"}


class Node(NamedTuple):
    """A node of the syntax tree. What `value` holds depends on `kind`.

    ============================  ===========================================  ============
    kind                          value                                        children
    ============================  ===========================================  ============
    "name", "column", "literal"   the bare name, backquoted name or constant   none
    "call", "keyword"             the function's or argument's name            arguments
    "(", "[", "{"                 None                                         the contents
    "not", "sign"                 the operator                                 one operand
    a level of binary operators   a tuple of n - 1 operators                   n operands
    ============================  ===========================================  ============
    """

    kind: str
    value: Any = None
    children: tuple["Node", ...] = ()

    def list_descendants(self) -> list["Node"]:
        """This node and every node below it, breadth first."""
        nodes = [self]
        for node in nodes:
            nodes.extend(node.children)
        return nodes


class Token(NamedTuple):
    """A lexeme: `kind` is a group name of the token pattern, and `start` its offset in the text."""

    kind: str
    text: str
    start: int


@functools.lru_cache(maxsize=256)
def tokenize_formula(source: str) -> tuple[Token, ...]:
    """Split `source` into tokens. Unbalanced brackets and quotes raise FormulaError."""
    tokens, expected_closers = [], []
    for match in _TOKEN.finditer(source.rstrip()):
        kind = str(match.lastgroup)
        text = "".join(match[kind].split()) if kind == "symbol" else match[kind]
        tokens.append(Token(kind, text, match.start(kind)))
        if text in _BRACKETS:
            expected_closers.append(_BRACKETS[text])
        elif expected_closers[-1:] == [text]:
            expected_closers.pop()
        elif kind == "symbol" and text in (*_BRACKETS.values(), *"`'\""):
            expected_closers.append("")  # never matched
    if expected_closers:
        raise FormulaError(f"{source!r} has an unmatched bracket or quote.")
    return tuple(tokens)


def split_text(source: str, separator: str) -> list[str]:
    """Split `source` at each `separator` token that is outside all brackets and quotes."""
    segments, depth, start = [], 0, 0
    for token in tokenize_formula(source):
        depth += (token.text in _BRACKETS) - (token.text in _BRACKETS.values())
        if token.text == separator and not depth:
            segments.append(source[start : token.start])
            start = token.start + len(separator)
    return [*segments, source[start:]]


@functools.lru_cache(maxsize=256)
def parse_text(source: str) -> Node:
    """The syntax tree of one expression, or of one part of a formula."""
    parser = _Parser(tokenize_formula(source))
    try:
        tree = parser.parse_operation()
        parser.consume_token("")
    except (SyntaxError, ValueError, RecursionError):
        raise FormulaError(
            f"Cannot read {source.strip()!r}. Join terms with + - * : / or ^, put arithmetic "
            "inside I(), and a column's name in backticks if it holds spaces or symbols. A "
            "formula holds only columns, constants, operators and the documented functions."
        ) from None
    return tree


class _Parser:
    """A precedence-climbing parser. It raises SyntaxError at an unexpected token."""

    def __init__(self, tokens: tuple[Token, ...]) -> None:
        self._stack = [Token("end", "", -1)] * 2 + list(reversed(tokens))

    @property
    def _next_text(self) -> str:
        return self._stack[-1].text

    def consume_token(self, expected: str) -> None:
        if self._stack.pop().text != expected:
            raise SyntaxError

    def parse_operation(self, min_precedence: int = 0) -> Node:
        node = self._parse_operand()
        while (kind := _BINARY_KINDS.get(self._next_text)) and _PRECEDENCE[kind] >= min_precedence:
            # A power is right-associative. Other chains stay flat, so a long sum is not deep.
            operand_precedence = _PRECEDENCE[kind] + (kind != "power")
            operators, operands = [], [node]
            while _BINARY_KINDS.get(self._next_text) == kind:
                operators.append(self._stack.pop().text)
                operands.append(self.parse_operation(operand_precedence))
            node = Node(kind, tuple(operators), tuple(operands))
        return node

    def _parse_operand(self) -> Node:
        kind, text, _ = self._stack.pop()
        ends_operand = self._next_text in ("", ")", ",", ":", "*", "/", "|", "+")
        if text in _UNARY_KINDS and not (kind == "word" and ends_operand):
            operand = self.parse_operation(_PRECEDENCE[_UNARY_KINDS[text]])
            return Node(_UNARY_KINDS[text], text, (operand,))
        if text in _BRACKETS:
            contents = self._parse_arguments(_BRACKETS[text])
            if text != "[" and len(contents) != 1:
                raise SyntaxError
            return Node(text, None, contents)
        if kind == "word" and self._next_text == "(":
            self.consume_token("(")
            return Node("call", text.removeprefix("np."), self._parse_arguments(")"))
        if kind == "word":
            return Node("name", text)
        if text.startswith("`"):
            return Node("column", text[1:-1])
        if kind in ("number", "quoted"):
            return Node("literal", ast.literal_eval(text))
        raise SyntaxError

    def _parse_arguments(self, closer: str) -> tuple[Node, ...]:
        arguments = []
        while self._next_text != closer:
            if self._stack[-1].kind == "word" and self._stack[-2].text == "=":
                keyword = self._stack.pop().text
                self.consume_token("=")
                arguments.append(Node("keyword", keyword, (self.parse_operation(),)))
            else:
                arguments.append(self.parse_operation())
            if self._next_text != closer:
                self.consume_token(",")
        self.consume_token(closer)
        return tuple(arguments)
