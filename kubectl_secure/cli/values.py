"""click types for the values that flags take."""

import math
import re
from collections.abc import Callable
from typing import Any

import click

from kubectl_secure.terminal.durations import parse_duration


class Parsed(click.ParamType):  # type: ignore[type-arg]
    """Adapts a parser that raises ValueError."""

    def __init__(self, name: str, parse: Callable[[str], Any]) -> None:
        self.name = name
        self._parse = parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._parse(value)
        except ValueError as error:
            raise click.UsageError(f"{max(param.opts, key=len) if param else self.name}: {error}") from error


def parse_grace_period(text: str) -> int | None:
    """Whole seconds. As in kubectl, a negative number asks for the default."""
    return None if re.fullmatch(r"-[0-9]+", text) else math.ceil(parse_duration(text))


def parse_workload(text: str) -> str:
    """An empty name, as from an unset variable, would otherwise ask the server for the whole list."""
    if not re.fullmatch(r"([\w.]+/)?[a-z0-9][-a-z0-9.]*", text):
        raise ValueError(f"{text!r} is not TYPE/NAME, as in deploy/web")
    return text


def pairs(parse: Callable[[str, str], tuple[str, str]], *, commas: bool = False) -> Parsed:
    def parse_all(text: str) -> list[tuple[str, str]]:
        items = [item.strip() for item in text.split(",")] if commas else [text]
        if any("=" not in item for item in items):
            # The text is not repeated: in a mistyped --env it may be a secret.
            raise ValueError("write KEY=VALUE")
        return [parse(*item.split("=", 1)) for item in items]

    return Parsed("KEY=VALUE", parse_all)


def several(name: str, parse: Callable[[str], str]) -> Parsed:
    return Parsed(name, lambda text: [parse(item.strip()) for item in text.split(",")])


DURATION = Parsed("DURATION", parse_duration)
WORKLOAD = Parsed("TYPE/NAME", parse_workload)
