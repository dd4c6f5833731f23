"""Merge NOMAD_VAR_*, --var-file and --var into the one document, without repeats, that the parse endpoint takes."""

import json
import os
import re
from collections.abc import Iterator, Sequence

from kubectl_secure.errors import InputError, UsageError

_TOKEN = re.compile(
    r"(?P<comment>(?:#|//)[^\n]*|/\*.*?\*/)"
    r"|<<-?(?P<mark>[\w-]+)\r?\n.*?^[ \t]*(?P=mark)(?=\r?$)"
    r'|"(?:\\.|\$\$\{|\$\{[^{}\n]*\}|[^"\\\n])*"|.',
    re.DOTALL | re.MULTILINE,
)


def merge(source: str, files: Sequence[tuple[str, str]], flags: Sequence[str]) -> str:
    """In Nomad's order: a flag beats a file, and a file beats the environment."""
    declared = dict(blocks(source, "variable"))
    values = {
        name: _expression(os.environ[f"NOMAD_VAR_{name}"], body)
        for name, body in declared.items()
        if f"NOMAD_VAR_{name}" in os.environ
    }
    for path, text in files:
        if text.lstrip().startswith("{"):
            try:
                values |= {name: _literal(value) for name, value in json.loads(text).items()}
            except ValueError as error:
                raise InputError(f"{path} is not valid JSON: {error}") from None
        elif all(re.match(r"[\w-]+\s*=", statement) for statement in _statements(text)):
            values |= attributes(text)
        else:
            raise InputError(f"{path} should hold only NAME = VALUE lines")
    for flag in flags:
        name, equals, value = flag.partition("=")
        if not equals:
            raise UsageError("--var takes NAME=VALUE")
        if name not in declared:
            raise InputError(f"--var sets {name!r}, which the job does not declare")
        values[name] = _expression(value, declared[name])
    return "".join(f"{name} = {value}\n" for name, value in values.items())


def blocks(text: str, kind: str) -> Iterator[tuple[str, dict[str, str]]]:
    for statement in _statements(text):
        if match := re.fullmatch(rf'{kind}\s+"?([^"\s{{]+)"?\s*\{{(.*)\}}', statement, re.DOTALL):
            yield match[1], attributes(match[2])
        elif kind == "variable" and (match := re.fullmatch(r"variables\s*\{(.*)\}", statement, re.DOTALL)):
            yield from ((name, {"default": value}) for name, value in attributes(match[1]).items())


def attributes(text: str) -> dict[str, str]:
    matches = (re.fullmatch(r"([\w-]+)\s*=\s*(.*)", statement, re.DOTALL) for statement in _statements(text))
    return {match[1]: match[2] for match in matches if match}


def _statements(text: str) -> Iterator[str]:
    depth, parts = 0, []
    for match in _TOKEN.finditer(text):
        token = " " if match["comment"] else match[0]
        depth += (token in ("{", "[", "(")) - (token in ("}", "]", ")"))
        parts.append(token)
        if (token == "\n" and depth == 0) or match.end() == len(text):
            if statement := "".join(parts).strip():
                yield statement
            parts = []


def _expression(value: str, declaration: dict[str, str]) -> str:
    """Nomad takes the text literally, unless the variable's type, stated or that of its default, is a collection."""
    if "type" in declaration:
        is_text = declaration["type"] in ("string", "number", "bool")
    else:
        is_text = not declaration.get("default", "").startswith(("[", "{"))
    return _literal(value) if is_text else value


def _literal(value: object) -> str:
    return json.dumps(value, ensure_ascii=False).replace("${", "$${").replace("%{", "%%{")
