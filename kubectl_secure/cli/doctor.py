"""`kubectl secure doctor`"""

import json
import math
import shutil
import textwrap
import time
from collections.abc import Iterator
from typing import Any

import click

from kubectl_secure.api.client import Client
from kubectl_secure.cli.argv import Command
from kubectl_secure.cli.global_flags import global_flags
from kubectl_secure.cli.values import Parsed
from kubectl_secure.doctor import Answer, Checkup, examine
from kubectl_secure.errors import Failure, Refused
from kubectl_secure.kubeconfig.resolve import Target, resolve
from kubectl_secure.objects.fields import Object
from kubectl_secure.podspec.options import parse_word
from kubectl_secure.rbac.roles import advice, grant, with_streams
from kubectl_secure.session.shell_pod import plain_shell
from kubectl_secure.terminal.console import printable
from kubectl_secure.terminal.stdio import print_text

_LABEL_WIDTH = 14
_NOTABLE_SKEW = 30


@click.command(cls=Command, options_metavar="[FLAGS]")
@click.option("--image", type=Parsed("IMAGE", parse_word), help="Ask about a shell with this image.")
@click.option("--config", metavar="FILE", help="Read this instead of your own config file.")
@click.option("-o", "--output", type=click.Choice(["json"]), help="Print JSON, with the authorizer's reasons.")
def command(**params: Any) -> int:
    """Say who you are, what you may do here, and whether a shell would start. It creates nothing.

    \b
    Examples:
      kubectl secure doctor
      kubectl secure doctor -n prod -o json
    """
    target = resolve(global_flags(params))
    draft = plain_shell(target.context, target.namespace, params["config"], params["image"])
    checkup = examine(Client(target, read_only=True), draft)
    if params["output"]:
        print_text(json.dumps(_as_data(checkup, target), indent=2) + "\n")
    else:
        width = max(shutil.get_terminal_size().columns, 60)
        wrap = textwrap.TextWrapper(width, subsequent_indent=" " * (_LABEL_WIDTH + 2), break_on_hyphens=False)
        wrap.break_long_words = False
        lines = [wrap.fill(f"{label:<{_LABEL_WIDTH}}{printable(text)}") for label, text in _rows(checkup, target)]
        if objects := _to_ask_for(checkup, target):
            lines += ["", "# For what is missing, " + advice(objects)]
        print_text("\n".join(lines) + "\n")
    return checkup.exit_code


def _to_ask_for(checkup: Checkup, target: Target) -> list[Object]:
    """Only what a command cannot do without, since the rest would be no small role."""
    missing = [each.need.permission for each in checkup.answers if each.allowed is False and each.need.required]
    held = {each.need.permission for each in checkup.answers if each.allowed}
    wanted = [each for each in with_streams(missing) if each not in held]
    return grant(wanted, target.namespace, checkup.user.get("username")) if wanted else []


def _timestamp(seconds: float | None) -> str | None:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds)) if seconds and seconds < 2**37 else None


def _as_data(checkup: Checkup, target: Target) -> Object:
    shell = checkup.shell
    repairs = [] if isinstance(shell, Failure) else shell.repairs
    return {
        "version": 1,
        "server": target.server,
        "namespace": target.namespace,
        "user": checkup.user.get("username"),
        "groups": checkup.user.get("groups"),
        "credentialExpires": _timestamp(checkup.expires),
        "clockSkewSeconds": checkup.skew,
        "permissions": [
            vars(each.need.permission)
            | {"allowed": each.allowed, "reason": each.reason, "required": each.need.required}
            | {"commands": each.need.commands, "purpose": each.need.purpose}
            for each in checkup.answers
        ],
        "podSecurity": checkup.pod_security,
        "engines": checkup.engines,
        "unseenEngines": checkup.unseen_engines,
        "quotaHeadroom": checkup.quotas,
        "shell": {
            "works": {0: True, Refused.exit_code: False}.get(checkup.exit_code),
            "message": shell.message if isinstance(shell, Failure) else None,
            "hints": shell.hints if isinstance(shell, Failure) else [],
            "repairs": [{"change": change, "engine": rule.engine, "policy": rule.policy} for change, rule in repairs],
        },
        "dns": {"reachable": checkup.dns[0], "reason": checkup.dns[1]},
        "grant": _to_ask_for(checkup, target),
    }


def _rows(checkup: Checkup, target: Target) -> Iterator[tuple[str, str]]:
    yield "Cluster", f"{target.server}, namespace {target.namespace}"
    groups = ", ".join(checkup.user.get("groups") or [])
    yield "User", f"{checkup.user['username']}, in {groups}" if groups else "unknown: this server does not say"
    yield "Credential", _expiry(checkup.expires)
    yield "Clock", _skew(checkup.skew)
    for name in ("shell", "run", "exec", "check"):
        answers = [each for each in checkup.answers if name in each.need.commands]
        for position, line in enumerate(_permissions(answers)):
            yield "" if position else f"May {name}", line
    levels = checkup.pod_security
    stated = ", ".join(f"{mode} {level}" for mode, level in (levels or {}).items())
    yield (
        "Pod Security",
        "unknown: cannot read the namespace" if levels is None else stated or "no label; the cluster's default applies",
    )
    unseen = f"; unknown: {', '.join(checkup.unseen_engines)}" if checkup.unseen_engines else ""
    yield "Engines", (", ".join(checkup.engines) or "none seen") + unseen
    if not checkup.quotas:
        yield "Quota", "unknown: you may not list quotas" if checkup.quotas is None else "none"
    for name, left in (checkup.quotas or {}).items():
        yield "Quota", f"{name}: " + ", ".join(f"{key}={value}" for key, value in left.items()) + " left"
    yield "DNS", f"{_word(checkup.dns[0])}: {checkup.dns[1]}"
    for position, line in enumerate(_shell(checkup)):
        yield "" if position else "A shell", line


def _word(answer: bool | None) -> str:
    return {True: "yes", False: "NO", None: "unknown"}[answer]


def _names(answers: list[Answer]) -> str:
    return ", ".join(f"{each.need.permission.verb} {each.need.permission.resource}" for each in answers)


def _permissions(answers: list[Answer]) -> Iterator[str]:
    denied = [each for each in answers if each.allowed is False]
    if blocking := [each for each in denied if each.need.required]:
        reasons = "; ".join(dict.fromkeys(each.reason for each in blocking if each.reason))
        yield f"NO: missing {_names(blocking)}" + (f" ({reasons})" if reasons else "")
    elif any(each.allowed is None for each in answers):
        yield "unknown: the server would not say"
    else:
        yield f"partly: without {_names(denied)}" if denied else "yes"


def _shell(checkup: Checkup) -> Iterator[str]:
    shell = checkup.shell
    if checkup.stops_shell:
        yield f"would fail: missing {_names(checkup.stops_shell)}"
    if not isinstance(shell, Failure):
        yield "its pod is admitted" + (", after these repairs:" if shell.repairs else " as it is")
        yield from (f"- {change} ({rule.rule})" for change, rule in shell.repairs)
    elif all(
        each.need.permission.verb != "create" or each.need.permission.resource != "pods" for each in checkup.stops_shell
    ):
        yield f"{'would fail' if shell.exit_code == Refused.exit_code else 'unknown'}: {shell.message}"
        yield from shell.hints


def _expiry(expires: float | None) -> str:
    if expires is None or not _timestamp(expires):
        return "unknown: it states no expiry"
    minutes = math.floor((expires - time.time()) / 60)
    left = f"{minutes // 1440} days" if minutes >= 2880 else f"{minutes // 60} h {minutes % 60} min"
    return f"expires {_timestamp(expires)}" + (f", in {left}" if minutes >= 0 else ", which by this clock has passed")


def _skew(skew: float | None) -> str:
    if skew is None:
        return "unknown: the server gave no date"
    if abs(skew) <= 2:
        return "agrees with the server's"
    risk = "; tokens may look expired or not yet valid" if abs(skew) > _NOTABLE_SKEW else ""
    return f"{abs(skew):.0f} s {'ahead of' if skew > 0 else 'behind'} the server's{risk}"
