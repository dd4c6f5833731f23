"""Print the results of `check`, and choose its exit code."""

from collections.abc import Sequence
from typing import Any

from kubectl_secure.check.output.bar import progress
from kubectl_secure.check.output.json_form import render_json
from kubectl_secure.check.output.omitted import NOTHING, Omitted
from kubectl_secure.check.output.sarif_form import render_sarif
from kubectl_secure.check.output.text_form import render_text
from kubectl_secure.errors import InputError, Refused, Unavailable
from kubectl_secure.objects.workload import Result
from kubectl_secure.terminal.console import console
from kubectl_secure.terminal.stdio import print_text

__all__ = ["exit_code", "print_results", "progress"]

_FORMS = {"text": render_text, "json": render_json, "sarif": render_sarif}


def print_results(
    results: list[Result],
    errors: list[str],
    form: str | None,
    *,
    summary: Sequence[dict[str, Any]] = (),
    policies: Sequence[Result] = (),
    omitted: Omitted = NOTHING,
) -> None:
    """The errors go to stderr in every form, and last, where a long report cannot bury them.

    `policies` holds warnings on NetworkPolicies, which are no workloads and so are not counted.
    """
    console.progress("")
    problems = errors or ([] if results else ["no workloads found, so nothing was checked"])
    # A piece at a time: the whole report of a large cluster would take more memory than its objects.
    for piece in _FORMS[form or "text"](results, problems, summary, policies, omitted):
        print_text(piece)
    for problem in problems:
        console.error(problem, [])


def exit_code(results: list[Result], errors: list[str]) -> int:
    statuses = {result.status for result in results}
    if errors or not results:
        return InputError.exit_code
    if "fail" in statuses:
        return Refused.exit_code
    return Unavailable.exit_code if "unverified" in statuses else 0
