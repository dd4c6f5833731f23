"""What `nomad check` prints, as text and as JSON."""

import json

from kubectl_secure.errors import Failure
from kubectl_secure.terminal.console import printable
from kubectl_secure_nomad.acl import block_header
from kubectl_secure_nomad.check import Verdict
from kubectl_secure_nomad.tokens import TokenKind

_WHY_UNRESTRICTED = {TokenKind.MANAGEMENT: " (a management token)", TokenKind.ACLS_DISABLED: " (ACLs are off)"}


def as_text(verdict: Verdict) -> str:
    why = _WHY_UNRESTRICTED.get(verdict.token_kind, "")
    lines = [f"{verdict.outcome}: job {verdict.job!r} in namespace {verdict.namespace!r}{why}"]
    lines += [f"  not checked: {question}" for question in verdict.not_checked]
    for missing in verdict.missing:
        requirement = missing.requirement
        header = block_header(requirement.kind, requirement.name)
        lines.append(f"  missing {requirement.capability} on {header}: {requirement.reason}")
        lines.append(f"    {missing.cause}")
    for block in verdict.remedy.remove:
        header = block_header(block.kind, block.name)
        lines.append(f"\nNo grant outweighs a deny: have the {header} block removed from policy {block.policy}.")
    if verdict.remedy.policy:
        if verdict.token_kind is TokenKind.ANONYMOUS:
            lines.append("\nNOMAD_TOKEN is not set. Ask for a token with the anonymous policy's grants and:\n")
        else:
            lines.append("\nAsk for this policy to be added to your token:\n")
        lines.append(verdict.remedy.policy)
    return printable("\n".join(lines).rstrip())


def as_json(verdict: Verdict) -> str:
    missing = [
        {
            "kind": each.requirement.kind,
            "name": each.requirement.name,
            "capability": each.requirement.capability,
            "reason": each.requirement.reason,
            "cause": each.cause,
        }
        for each in verdict.missing
    ]
    document = {
        "outcome": verdict.outcome,
        "job": verdict.job,
        "namespace": verdict.namespace,
        "identity": verdict.token_kind.value,
        "complete": verdict.complete,
        "missing": missing,
        "remove": [{"policy": each.policy, "kind": each.kind, "name": each.name} for each in verdict.remedy.remove],
        "policy": verdict.remedy.policy,
        "warnings": verdict.warnings,
        "notChecked": verdict.not_checked,
    }
    return json.dumps(document, indent=2)


def failure_as_json(failure: Failure) -> str:
    return json.dumps({"outcome": failure.outcome, "message": failure.message, "hints": failure.hints})
