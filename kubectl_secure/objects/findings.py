"""What `check` has to say of a workload, and the edit that `fix` can make for it."""

from dataclasses import dataclass
from typing import Any, Literal

Severity = Literal["violation", "warning", "note"]
Path = tuple[str | int, ...]


@dataclass(frozen=True)
class Edit:
    """Set the field at `path`, from the root of the pod or template, making its parents. None removes the field."""

    path: Path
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
    # The smallest change that meets the rule. `fix` considers it only if it is `harmless`: it undoes nothing that the
    # workload states. The others serve to look past this refusal to the next, in a dry-run.
    edits: tuple[Edit, ...] = ()
    harmless: bool = False


def pointer(path: Path) -> str:
    return "".join("/" + str(part).replace("~", "~0").replace("/", "~1") for part in path)
