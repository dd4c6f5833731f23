"""What `doctor` prints, as text and as JSON."""

import json
import math
import textwrap
import time
from collections.abc import Iterator

from kubectl_secure.doctor.checks import DoctorReport, PermissionCheck
from kubectl_secure.doctor.shell_route import ShellRoute
from kubectl_secure.errors import Failure, Refused
from kubectl_secure.objects.fields import Object
from kubectl_secure.rbac.identity import UserInfo
from kubectl_secure.rbac.roles import Permission, format_role_request
from kubectl_secure.session.stream_refusals import StreamVerdict
from kubectl_secure.terminal.console import printable

FORMAT_VERSION = 1
_HEADING_WIDTH = 14
_MIN_WIDTH = 60
_NEGLIGIBLE_SKEW_SECONDS = 2
_HARMFUL_SKEW_SECONDS = 30
_MINUTES_PER_DAY = 24 * 60
# A time past this, in about the year 6300, is taken for no expiry.
_MAX_TIMESTAMP = 2**37
_YES_OR_NO = {True: "yes", False: "NO", None: "unknown"}


def as_json(report: DoctorReport) -> str:
    document = {
        "version": FORMAT_VERSION,
        "server": report.server,
        "namespace": report.namespace,
        "user": report.user.username,
        "groups": report.user.groups,
        "credentialExpires": _timestamp(report.credential_expiry),
        "clockSkewSeconds": report.clock_skew,
        "permissions": [_permission_json(check) for check in report.permissions],
        "podSecurity": report.pod_security,
        "engines": report.engines,
        "unseenEngines": report.unlisted_engines,
        "quotaHeadroom": report.quota_headroom,
        "shell": _shell_json(report),
        "dns": {"reachable": report.dns.reachable, "reason": report.dns.reason},
        "grant": report.role_to_request(),
    }
    return json.dumps(document, indent=2) + "\n"


def _permission_json(check: PermissionCheck) -> Object:
    permission = check.needed.permission
    return {
        "verb": permission.verb,
        "resource": permission.resource,
        "group": permission.group,
        "allowed": check.allowed,
        "reason": check.reason,
        "required": check.needed.required,
        "commands": check.needed.commands,
        "purpose": check.needed.purpose,
    }


def _shell_json(report: DoctorReport) -> Object:
    works = None
    if report.exit_code == 0:
        works = True
    elif report.exit_code == Refused.exit_code:
        works = False
    route = report.route
    failure = report.shell if isinstance(report.shell, Failure) else None
    if not failure and not route.through:
        failure = route.exec.refusal
    repairs = [
        {"change": change, "engine": violation.engine, "policy": violation.policy}
        for change, violation in route.repairs
    ]
    return {
        "works": works,
        "message": failure.message if failure else None,
        "hints": failure.hints if failure else [],
        "repairs": repairs,
        "through": route.through,
        "exec": _verdict_json(route.exec),
        "attach": _verdict_json(route.attach) if route.attach else None,
    }


def _verdict_json(verdict: StreamVerdict) -> Object:
    if verdict.refusal:
        return {"allowed": False, "reason": verdict.refusal.message}
    return {"allowed": None if verdict.doubt else True, "reason": verdict.doubt}


def as_text(report: DoctorReport, width: int) -> str:
    wrapper = textwrap.TextWrapper(
        max(width, _MIN_WIDTH),
        subsequent_indent=" " * (_HEADING_WIDTH + 2),
        break_on_hyphens=False,
        break_long_words=False,
    )
    lines = [wrapper.fill(f"{heading:<{_HEADING_WIDTH}}{printable(text)}") for heading, text in _rows(report)]
    role = report.role_to_request()
    if role:
        lines += ["", "# For what is missing, " + format_role_request(role)]
    return "\n".join(lines) + "\n"


def _rows(report: DoctorReport) -> Iterator[tuple[str, str]]:
    """Each is a heading and its text."""
    yield "Cluster", f"{report.server}, namespace {report.namespace}"
    yield "User", _describe_user(report.user)
    yield "Credential", _describe_expiry(report.credential_expiry)
    yield "Clock", _describe_skew(report.clock_skew)
    for command in ("shell", "run", "exec", "check"):
        yield f"May {command}", _describe_command(report, command)
    yield "Pod Security", _describe_pod_security(report.pod_security)
    yield "Engines", _describe_engines(report)
    for line in _describe_quotas(report.quota_headroom):
        yield "Quota", line
    yield "DNS", f"{_YES_OR_NO[report.dns.reachable]}: {report.dns.reason}"
    for position, line in enumerate(_describe_shell(report)):
        heading = "A shell" if position == 0 else ""
        yield heading, line


def _describe_user(user: UserInfo) -> str:
    if not user.groups:
        return "unknown: this server does not say"
    return f"{user.username}, in {', '.join(user.groups)}"


def _timestamp(seconds: float | None) -> str | None:
    if not seconds or seconds >= _MAX_TIMESTAMP:
        return None
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


def _describe_expiry(expiry: float | None) -> str:
    timestamp = _timestamp(expiry)
    if expiry is None or timestamp is None:
        return "unknown: it states no expiry"
    minutes = math.floor((expiry - time.time()) / 60)
    if minutes < 0:
        return f"expires {timestamp}, which by this clock has passed"
    if minutes >= 2 * _MINUTES_PER_DAY:
        return f"expires {timestamp}, in {minutes // _MINUTES_PER_DAY} days"
    return f"expires {timestamp}, in {minutes // 60} h {minutes % 60} min"


def _describe_skew(skew: float | None) -> str:
    if skew is None:
        return "unknown: the server gave no date"
    if abs(skew) <= _NEGLIGIBLE_SKEW_SECONDS:
        return "agrees with the server's"
    relation = "ahead of" if skew > 0 else "behind"
    text = f"{abs(skew):.0f} s {relation} the server's"
    if abs(skew) > _HARMFUL_SKEW_SECONDS:
        text += "; tokens may look expired or not yet valid"
    return text


def _describe_command(report: DoctorReport, command: str) -> str:
    """What RBAC says of it, and for those that exec, what admission says of that."""
    text = _describe_permissions(report.permissions_for(command))
    route = report.route
    if command not in ("shell", "exec") or text.startswith(("NO", "unknown")):
        return text
    if not route.exec_rule:
        return f"{text}; whether policy allows exec is not checked" if route.exec.doubt else text
    refused = f"exec is refused by {route.exec_rule.rule}"
    if command == "exec" or not route.through:
        return f"NO: {refused}"
    if route.through == "log":
        return f"partly: {refused}; only a command with no stdin or terminal, through the pod's log"
    return f"{text}, through an attach: {refused}"


def _describe_permissions(checks: list[PermissionCheck]) -> str:
    denied = [check for check in checks if check.allowed is False]
    required = [check for check in denied if check.needed.required]
    if required:
        text = f"NO: missing {_permission_names(required)}"
        reasons = dict.fromkeys(check.reason for check in required if check.reason)
        if reasons:
            text += f" ({'; '.join(reasons)})"
        return text
    if any(check.allowed is None for check in checks):
        return "unknown: the server would not say"
    if denied:
        return f"partly: without {_permission_names(denied)}"
    return "yes"


def _permission_names(checks: list[PermissionCheck]) -> str:
    permissions = [check.needed.permission for check in checks]
    return ", ".join(f"{permission.verb} {permission.resource}" for permission in permissions)


def _describe_pod_security(levels: dict[str, str] | None) -> str:
    if levels is None:
        return "unknown: cannot read the namespace"
    if not levels:
        return "no label; the cluster's default applies"
    return ", ".join(f"{mode} {level}" for mode, level in levels.items())


def _describe_engines(report: DoctorReport) -> str:
    text = ", ".join(report.engines) or "none seen"
    if report.unlisted_engines:
        text += f"; unknown: {', '.join(report.unlisted_engines)}"
    return text


def _describe_quotas(headroom: dict[str, dict[str, str]] | None) -> Iterator[str]:
    if headroom is None:
        yield "unknown: you may not list quotas"
        return
    if not headroom:
        yield "none"
    for name, amounts in headroom.items():
        listed = ", ".join(f"{key}={amount}" for key, amount in amounts.items())
        yield f"{name}: {listed} left"


def _describe_shell(report: DoctorReport) -> Iterator[str]:
    missing = report.missing_for_shell
    if missing:
        yield f"would fail: missing {_permission_names(missing)}"
    shell = report.shell
    if isinstance(shell, Failure):
        # Without the right to create pods, the dry-run's failure says only that again.
        if not any(check.needed.permission == Permission("create", "pods") for check in missing):
            outcome = "would fail" if shell.exit_code == Refused.exit_code else "unknown"
            yield f"{outcome}: {shell.message}"
            yield from shell.hints
    elif report.route.repairs:
        yield "its pod is admitted, after these repairs:"
        for change, violation in report.route.repairs:
            yield f"- {change} ({violation.rule})"
    else:
        yield "its pod is admitted as it is"
    if not missing:
        yield from _describe_streams(report.route)


def _describe_streams(route: ShellRoute) -> Iterator[str]:
    for verb, verdict in (("exec", route.exec), ("attach", route.attach)):
        if verdict and verdict.refusal:
            yield verdict.refusal.message
        elif verdict and verdict.doubt:
            yield f"{verb} is not checked: {verdict.doubt}"
    if not route.through:
        yield "would fail: without exec it needs get pods, and an attach or get pods/log"
