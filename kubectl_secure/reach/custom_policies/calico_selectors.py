"""Turn a Calico selector expression into label selectors that together match at least all that it does."""

import re
from collections import deque

from kubectl_secure.errors import InputError
from kubectl_secure.objects.selectors import Requirement

# Any one of the alternatives matches when all of its requirements are met.
Alternatives = list[tuple[Requirement, ...]]

_NOTHING: Alternatives = []
_ANYTHING: Alternatives = [()]
_MAX_ALTERNATIVES = 64
_MAX_DEPTH = 32
_MAX_CHARACTERS = 16384
_TOKEN = re.compile(r""""[^"]*"|'[^']*'|&&|\|\||[=!]=|[\w./-]+|\S""")


def parse_calico_selector(text: str) -> Alternatives:
    if len(text) > _MAX_CHARACTERS:
        raise InputError("a selector is too long")
    tokens = deque(_TOKEN.findall(text))
    if not tokens:
        return _ANYTHING
    alternatives = _expression(tokens, negated=False, depth=0)
    if tokens:
        raise InputError(f"a selector has an unexpected {tokens[0]!r}")
    return alternatives


def _expression(tokens: deque[str], negated: bool, depth: int) -> Alternatives:
    """Negation is passed down to the comparisons, which swaps && and || on the way."""
    if depth > _MAX_DEPTH:
        raise InputError("a selector is nested too deeply")
    combine = _and if negated else _or
    result = _conjunction(tokens, negated, depth)
    while _take(tokens, "||"):
        result = combine(result, _conjunction(tokens, negated, depth))
    return result


def _conjunction(tokens: deque[str], negated: bool, depth: int) -> Alternatives:
    combine = _or if negated else _and
    result = _operand(tokens, negated, depth)
    while _take(tokens, "&&"):
        result = combine(result, _operand(tokens, negated, depth))
    return result


def _operand(tokens: deque[str], negated: bool, depth: int) -> Alternatives:
    while _take(tokens, "!"):
        negated = not negated
    if _take(tokens, "("):
        result = _expression(tokens, negated, depth + 1)
        _expect(tokens, ")")
        return result
    word = _next(tokens)
    if not _take(tokens, "("):
        return _comparison(word, tokens, negated)
    if word == "all":
        _expect(tokens, ")")
        return _NOTHING if negated else _ANYTHING
    if word != "has":
        raise InputError(f"a selector calls {word}()")
    label = _next(tokens)
    _expect(tokens, ")")
    return [(Requirement(label, "DoesNotExist" if negated else "Exists"),)]


def _comparison(label: str, tokens: deque[str], negated: bool) -> Alternatives:
    operator = _next(tokens)
    if operator in ("not", "starts", "ends"):
        operator += _next(tokens)
    if operator in ("contains", "startswith", "endswith"):
        # A label selector cannot test part of a value.
        _string(tokens)
        return _ANYTHING if negated else [(Requirement(label, "Exists"),)]
    if operator in ("==", "!="):
        values = [_string(tokens)]
    elif operator in ("in", "notin"):
        values = _strings(tokens)
    else:
        raise InputError(f"a selector has the unknown operator {operator!r}")
    is_in = (operator in ("==", "in")) != negated
    if not values:
        return _NOTHING if is_in else _ANYTHING
    return [(Requirement(label, "In" if is_in else "NotIn", tuple(values)),)]


def _or(left: Alternatives, right: Alternatives) -> Alternatives:
    """Past the limit, the result is widened to match everything."""
    if len(left) + len(right) > _MAX_ALTERNATIVES:
        return _ANYTHING
    return left + right


def _and(left: Alternatives, right: Alternatives) -> Alternatives:
    """Past the limit, the result is widened by leaving out the right side."""
    if len(left) * len(right) > _MAX_ALTERNATIVES:
        return left
    return [first + second for first in left for second in right]


def _strings(tokens: deque[str]) -> list[str]:
    _expect(tokens, "{")
    values = []
    while not _take(tokens, "}"):
        values.append(_string(tokens))
        _take(tokens, ",")
    return values


def _string(tokens: deque[str]) -> str:
    token = _next(tokens)
    if len(token) < 2 or token[0] not in "'\"":
        raise InputError(f"a selector has {token!r} in place of a quoted value")
    return token[1:-1]


def _take(tokens: deque[str], wanted: str) -> bool:
    if not tokens or tokens[0] != wanted:
        return False
    tokens.popleft()
    return True


def _expect(tokens: deque[str], wanted: str) -> None:
    if not _take(tokens, wanted):
        raise InputError(f"a selector lacks a {wanted!r}")


def _next(tokens: deque[str]) -> str:
    if not tokens:
        raise InputError("a selector ends too soon")
    return tokens.popleft()
