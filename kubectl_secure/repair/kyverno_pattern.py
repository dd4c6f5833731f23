"""Read out what a Kyverno pattern says at the path where it failed. The pattern is quoted, never evaluated."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from kubectl_secure.objects.fields import Object, dig

_ANCHOR = re.compile(r"([=X^<+]?)\((.*)\)")


def wanted_at(policy: Object, rule_name: str, paths: Sequence[str]) -> str:
    """Statements such as `securityContext.runAsUser must be 54005;`, for the same reading as a refusal gets."""
    rules = dig(policy, "spec", "rules") or []
    rule = next((rule for rule in rules if dig(rule, "name") == rule_name.removeprefix("autogen-")), None)
    patterns = [dig(rule, "validate", "pattern"), *(dig(rule, "validate", "anyPattern") or [])]
    failed = [re.sub(r"/\d+(?=/|$)", "", path) for path in paths]
    statements = []
    for path, anchor, value in (leaf for pattern in patterns if pattern for leaf in _leaves(pattern, "", "")):
        # `=(field)` binds only a field that is present, so it is at fault only when the path names it.
        if path in failed or (anchor != "=" and any(path.startswith(f"{parent}/") for parent in failed)):
            field = ".".join(path.split("/")[-3:])
            statements.append(f"{field} must not be set;" if anchor == "X" else f"{field} must be {value};")
    return " ".join(dict.fromkeys(statements))


def _leaves(node: Any, path: str, anchor: str) -> Iterator[tuple[str, str, Any]]:
    if isinstance(node, dict):
        for key, value in node.items():
            match = _ANCHOR.fullmatch(key)
            if not match or match[1] not in ("", "<"):  # Those two are conditions, and want nothing.
                yield from _leaves(value, f"{path}/{match[2] if match else key}", match[1] if match else "")
    elif isinstance(node, list):
        for item in node:
            yield from _leaves(item, path, anchor)
    elif "{{" not in str(node):
        yield path, anchor, node
