"""Merge NOMAD_VAR_*, --var-file and --var into the one document, without repeats, that the parse endpoint takes."""

import json
import os
import re
from collections.abc import Iterator, Sequence

from kubectl_secure.errors import InputError, UsageError

# HCL expressions, unevaluated, by name.
Attributes = dict[str, str]

# A comment, a heredoc, a quoted string, or any one character.
_TOKEN = re.compile(
    r"(?P<comment>(?:#|//)[^\n]*|/\*.*?\*/)"
    r"|<<-?(?P<mark>[\w-]+)\r?\n.*?^[ \t]*(?P=mark)(?=\r?$)"
    r'|"(?:\\.|\$\$\{|\$\{[^{}\n]*\}|[^"\\\n])*"|.',
    re.DOTALL | re.MULTILINE,
)
_ATTRIBUTE = re.compile(r"(?P<name>[\w-]+)\s*=\s*(?P<expression>.*)", re.DOTALL)
_LABELLED_BLOCK = re.compile(r'(?P<type>\w+)\s+"?(?P<label>[^"\s{]+)"?\s*\{(?P<body>.*)\}', re.DOTALL)
_VARIABLES_BLOCK = re.compile(r"variables\s*\{(?P<body>.*)\}", re.DOTALL)


def merge_variables(source: str, var_files: Sequence[tuple[str, str]], var_flags: Sequence[str]) -> str:
    """Each file is its path and its text. As in Nomad, a flag overrides a file, and a file the environment."""
    declared = _declared_variables(source)
    expressions = {}
    for name, declaration in declared.items():
        from_environment = os.environ.get(f"NOMAD_VAR_{name}")
        if from_environment is not None:
            expressions[name] = _expression(from_environment, declaration)
    for path, text in var_files:
        expressions |= _parse_var_file(path, text)
    for flag in var_flags:
        name, equals, value = flag.partition("=")
        if not equals:
            raise UsageError("--var takes NAME=VALUE")
        if name not in declared:
            raise InputError(f"--var sets {name!r}, which the job does not declare")
        expressions[name] = _expression(value, declared[name])
    return "".join(f"{name} = {expression}\n" for name, expression in expressions.items())


def _parse_var_file(path: str, text: str) -> Attributes:
    if text.lstrip().startswith("{"):
        try:
            values = json.loads(text)
        except ValueError as error:
            raise InputError(f"{path} is not valid JSON: {error}") from None
        return {name: _literal(value) for name, value in values.items()}
    if not all(_ATTRIBUTE.fullmatch(statement) for statement in _statements(text)):
        raise InputError(f"{path} should hold only NAME = VALUE lines")
    return _attributes(text)


def _declared_variables(source: str) -> dict[str, Attributes]:
    """From `variable "NAME" {...}` blocks, and from `variables { NAME = DEFAULT }`."""
    declared = {}
    for statement in _statements(source):
        block = _LABELLED_BLOCK.fullmatch(statement)
        if block and block["type"] == "variable":
            declared[block["label"]] = _attributes(block["body"])
        defaults = _VARIABLES_BLOCK.fullmatch(statement)
        if defaults:
            for name, default in _attributes(defaults["body"]).items():
                declared[name] = {"default": default}
    return declared


def find_blocks(text: str, block_type: str) -> Iterator[tuple[str, Attributes]]:
    """The label and the attributes of each top-level block of this type."""
    for statement in _statements(text):
        block = _LABELLED_BLOCK.fullmatch(statement)
        if block and block["type"] == block_type:
            yield block["label"], _attributes(block["body"])


def _attributes(text: str) -> Attributes:
    matches = map(_ATTRIBUTE.fullmatch, _statements(text))
    return {match["name"]: match["expression"] for match in matches if match}


def _statements(text: str) -> list[str]:
    """Without comments. A statement ends at a line break that is outside all brackets."""
    statements: list[list[str]] = [[]]
    depth = 0
    for match in _TOKEN.finditer(text):
        token = " " if match["comment"] else match[0]
        if token in ("{", "[", "("):
            depth += 1
        elif token in ("}", "]", ")"):
            depth -= 1
        if token == "\n" and depth == 0:
            statements.append([])
        else:
            statements[-1].append(token)
    joined = ("".join(tokens).strip() for tokens in statements)
    return [statement for statement in joined if statement]


def _expression(value: str, declaration: Attributes) -> str:
    """Nomad takes the text literally, unless the variable's type, stated or that of its default, is a collection."""
    if "type" in declaration:
        is_text = declaration["type"] in ("string", "number", "bool")
    else:
        is_text = not declaration.get("default", "").startswith(("[", "{"))
    return _literal(value) if is_text else value


def _literal(value: object) -> str:
    """JSON is valid HCL, once the starts of HCL's templates are escaped."""
    return json.dumps(value, ensure_ascii=False).replace("${", "$${").replace("%{", "%%{")
