"""Parse a CEL expression into a tree. Nothing here evaluates one."""

import re
from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple

from kubectl_secure.refusals.requirement import Value

_MAX_TOKENS = 2000
_MAX_DEPTH = 60
_TOKEN = re.compile(
    r"\s+|//[^\n]*"
    r"""|(?P<raw>[rR](?:'[^']*'|"[^"]*"))"""
    r"""|(?P<string>'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
    r"|(?P<number>\d{1,19}(?:\.\d{1,9})?)u?"
    r"|(?P<name>[A-Za-z_]\w*)"
    r"|(?P<operator>&&|\|\||[<>=!]=|\.\?|\[\?|[-+*/%!<>?:.,()\[\]{}])"
)
# How tightly each binary operator binds.
_PRECEDENCE = {"||": 1, "&&": 2, "+": 4, "-": 4, "*": 5, "/": 5, "%": 5}
_PRECEDENCE |= dict.fromkeys(("==", "!=", "<", "<=", ">", ">=", "in"), 3)
_KEYWORDS: dict[str, Value] = {"true": True, "false": False, "null": None}


class NotCel(Exception):
    """The text is not an expression, was cut short, or is past the limits on size and nesting."""


@dataclass(frozen=True)
class Constant:
    value: Value


@dataclass(frozen=True)
class Name:
    name: str


@dataclass(frozen=True)
class Call:
    """A function, a method with its receiver first, or an operator.

    `a.b` and `a['b']` are both the function `.`. A list is `[]`, a map `{}`, and `a ? b : c` is `?:`.
    """

    function: str
    arguments: tuple["Node", ...]


Node = Constant | Name | Call


class _Token(NamedTuple):
    kind: str
    text: str


def parse_cel(text: str) -> Node:
    parser = _Parser(_tokens(text))
    tree = parser.expression()
    parser.expect("")
    return tree


def _tokens(text: str) -> list[_Token]:
    tokens: list[_Token] = []
    position = 0
    while position < len(text):
        match = _TOKEN.match(text, position)
        if not match or len(tokens) > _MAX_TOKENS:
            raise NotCel
        if match.lastgroup:
            tokens.append(_Token(match.lastgroup, match[match.lastgroup]))
        position = match.end()
    return [*tokens, _Token("end", "")]


class _Parser:
    def __init__(self, tokens: list[_Token]) -> None:
        self._remaining = tokens[::-1]
        self._depth = 0

    def expression(self) -> Node:
        self._depth += 1
        if self._depth > _MAX_DEPTH:
            raise NotCel
        node = self._binary(1)
        if self._accept("?"):
            when_true = self.expression()
            self.expect(":")
            node = Call("?:", (node, when_true, self.expression()))
        self._depth -= 1
        return node

    def expect(self, text: str) -> None:
        if not self._accept(text):
            raise NotCel

    def _accept(self, *texts: str) -> bool:
        if self._remaining and self._remaining[-1].text in texts:
            self._remaining.pop()
            return True
        return False

    def _next(self) -> _Token:
        if self._remaining[-1].kind == "end":
            raise NotCel
        return self._remaining.pop()

    def _binary(self, lowest: int) -> Node:
        left = self._unary()
        for _ in range(_MAX_DEPTH):
            operator = self._remaining[-1].text
            if _PRECEDENCE.get(operator, 0) < lowest:
                return left
            self._next()
            left = Call(operator, (left, self._binary(_PRECEDENCE[operator] + 1)))
        raise NotCel

    def _unary(self) -> Node:
        negated = False
        while self._accept("!"):
            negated = not negated
        if self._accept("-"):
            return Call("-", (Constant(Decimal(0)), self._member()))
        node = self._member()
        return Call("!", (node,)) if negated else node

    def _member(self) -> Node:
        node = self._primary()
        for _ in range(_MAX_DEPTH):
            if self._accept(".", ".?"):
                name = self._next().text
                is_method = self._accept("(")
                node = Call(name, (node, *self._items(")"))) if is_method else Call(".", (node, Constant(name)))
            elif self._accept("[", "[?"):
                node = Call(".", (node, self.expression()))
                self.expect("]")
            else:
                return node
        raise NotCel

    def _primary(self) -> Node:
        kind, text = self._next()
        if kind == "number":
            return Constant(Decimal(text))
        if kind == "raw":
            return Constant(text[2:-1])
        if kind == "string":
            return Constant(re.sub(r"\\([\\'\"])", r"\1", text[1:-1]))
        if text in _KEYWORDS:
            return Constant(_KEYWORDS[text])
        if kind == "name":
            return Call(text, self._items(")")) if self._accept("(") else Name(text)
        if text in ("[", "[?"):
            return Call("[]", self._items("]"))
        if text == "{":
            return Call("{}", self._items("}"))
        if text != "(":
            raise NotCel
        node = self.expression()
        self.expect(")")
        return node

    def _items(self, closing: str) -> tuple[Node, ...]:
        items = []
        while not self._accept(closing):
            items.append(self.expression())
            self._accept(",", ":")
        return tuple(items)
