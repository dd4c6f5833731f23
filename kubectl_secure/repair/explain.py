"""`explain`: from pasted text to the rule, the fields and the remedy of each refusal in it."""

import json
import os
import sys
import textwrap
from dataclasses import dataclass

from kubectl_secure.errors import InputError, UsageError
from kubectl_secure.refusals.engines.gatekeeper import one_for_each_constraint
from kubectl_secure.refusals.pasted import find_refusals
from kubectl_secure.refusals.violation import Violation
from kubectl_secure.repair.remedies import pointers, read, remedy
from kubectl_secure.terminal.console import printable

_MAX_MEBIBYTES = 4
_MAX_BYTES = _MAX_MEBIBYTES * 2**20
_MAX_QUOTED_CHARACTERS = 200


@dataclass(frozen=True)
class Explanation:
    violation: Violation
    # JSON pointers into the pod.
    fields: list[str]
    remedy: str


def read_text(file: str | None) -> str:
    """None and `-` are stdin."""
    try:
        if file is None or file == "-":
            data = _read_stdin()
        else:
            with open(file, "rb") as stream:
                data = stream.read(_MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read {file or 'stdin'}: {error.strerror}") from error
    if len(data) > _MAX_BYTES:
        raise InputError(f"the text is larger than {_MAX_MEBIBYTES} MiB", "pass on only its end, with tail")
    return decode(data)


def _read_stdin() -> bytes:
    if os.isatty(0):
        raise UsageError("pipe a refusal in, or name a file", "to paste one: cat | kubectl secure explain, then Ctrl-D")
    return sys.stdin.buffer.read(_MAX_BYTES + 1)


def explain(text: str) -> list[Explanation]:
    """Raises InputError if the text holds no refusal."""
    violations = find_refusals(text)
    if not violations:
        raise _no_refusal_error(text)
    refusals = map(read, one_for_each_constraint(violations))
    return [Explanation(refusal.violation, pointers(refusal), remedy(refusal)) for refusal in refusals]


def _no_refusal_error(text: str) -> InputError:
    if "runAsNonRoot and image" in text:
        return InputError("that is the kubelet's word, and no policy's", "set a numeric, non-zero runAsUser")
    reason = text.partition(" is forbidden: ")[2].partition("\n")[0]
    if reason:
        return InputError(f"that is the API server's own word, and no policy's: {reason[:_MAX_QUOTED_CHARACTERS]}")
    return InputError("found no refusal in that text", "kubectl prints refusals on stderr, so pipe with 2>&1")


def as_json(explanations: list[Explanation]) -> str:
    violations = [
        {
            "engine": each.violation.engine,
            "policy": printable(each.violation.policy),
            "message": printable(each.violation.message),
            "fields": [printable(field) for field in each.fields],
            "remedy": printable(each.remedy),
        }
        for each in explanations
    ]
    return json.dumps({"violations": violations}, indent=2) + "\n"


def as_text(explanations: list[Explanation], width: int | None) -> str:
    """With no width, lines are not wrapped."""
    wrapper = textwrap.TextWrapper(
        width or sys.maxsize, subsequent_indent=" " * 10, break_long_words=False, break_on_hyphens=False
    )
    paragraphs = []
    for each in explanations:
        rows = [("says:", each.violation.message)]
        rows += [("field:", field) for field in each.fields]
        rows.append(("remedy:", each.remedy))
        lines = [printable(each.violation.rule)]
        lines += [wrapper.fill(f"  {heading:<8}{printable(text)}") for heading, text in rows if text]
        paragraphs.append("\n".join(lines))
    return "\n\n".join(paragraphs) + "\n"


def decode(data: bytes) -> str:
    """Text as editors and PowerShell save it: UTF-8, 16 or 32, with or without a byte-order mark."""
    return data.decode(json.detect_encoding(data), errors="replace")
