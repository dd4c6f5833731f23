"""What `check` has to say of a workload, the edit that `fix` can make for it, and the field paths that both use."""

from dataclasses import dataclass
from typing import Any, Literal

Severity = Literal["violation", "warning", "note"]
# The keys and list indexes that lead to a field.
FieldPath = tuple[str | int, ...]


@dataclass(frozen=True)
class Edit:
    """Set the field at `path`, from the root of the pod or template, making its parents. None removes the field."""

    path: FieldPath
    value: Any


@dataclass(frozen=True)
class Finding:
    # One of `explain`'s engines, or `schema`, `server`, `mutation` or `network`.
    engine: str
    rule: str
    message: str
    remedy: str = ""
    # JSON pointers from the root of the pod or template, or with `in_pod` false, of the whole object.
    fields: tuple[str, ...] = ()
    severity: Severity = "violation"
    in_pod: bool = True
    # The smallest change that meets the rule.
    edits: tuple[Edit, ...] = ()
    # The edits undo nothing that the workload states, so `fix` may write them. Other edits are only sent in a
    # dry-run, to find the refusals that this one hides.
    harmless: bool = False


def pointer(path: FieldPath) -> str:
    """As a JSON pointer: /spec/containers/0/name."""
    return "".join("/" + str(part).replace("~", "~0").replace("/", "~1") for part in path)


def dotted(json_pointer: str) -> str:
    """/spec/containers/0/name as the API server writes it: spec.containers[0].name."""
    text = ""
    for escaped in json_pointer.split("/")[1:]:
        part = escaped.replace("~1", "/").replace("~0", "~")
        text += f".{part}" if part.isidentifier() else f"[{part}]"
    return text.removeprefix(".")
