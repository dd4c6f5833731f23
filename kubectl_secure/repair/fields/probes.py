"""Probes and a preStop hook that do nothing, for a throw-away pod. A pod that lasts needs real ones."""

from collections.abc import Iterator
from functools import partial

from kubectl_secure.objects.fields import PROBES, Object
from kubectl_secure.refusals.numbers import Unit
from kubectl_secure.refusals.requirement import Relation
from kubectl_secure.refusals.vocabulary import CONTAINER
from kubectl_secure.repair.editor import Editor, put
from kubectl_secure.repair.fields.field import (
    KEEP,
    THROWAWAY_PODS,
    Basis,
    Candidate,
    Field,
    Guessing,
    Question,
    always,
    says,
)
from kubectl_secure.repair.fields.ranking import from_requirements

# With this, a probe that cannot succeed still never restarts the container.
_NEVER_FAILS = 100000
_NEEDS_REAL_PROBE = "a lasting pod needs a real probe; pass one with --overrides"
_HANDLERS = ("exec", "httpGet", "tcpSocket")


def _handler_candidates(question: Question) -> Iterator[Candidate]:
    wanted = [each.key.partition("/")[0] for each in question.own if each.relation is not Relation.ABSENT]
    if question.asks(Relation.ABSENT) and not any(each.key for each in question.own):
        yield KEEP
    for handler in dict.fromkeys([*wanted, "exec", *question.choices(_HANDLERS)]):
        if handler in _HANDLERS:
            yield Candidate(handler, Basis.STATED)
    if question.own:
        yield Candidate("httpGet")


def _write_probe(name: str, editor: Editor, handler: str) -> None:
    # Some rules want a container's probes to differ.
    actions = {
        "exec": {"command": ["sh", "-c", f": {name}"]},
        "httpGet": {"path": f"/{name}", "port": 65535},
        "tcpSocket": {"port": 65535 - PROBES.index(name)},
    }
    _set_on_main_containers(editor, (name,), {handler: actions[handler], "failureThreshold": _NEVER_FAILS})


def _set_on_main_containers(editor: Editor, path: tuple[str, ...], value: Object) -> None:
    for container, asked in editor.containers():
        if container in editor.draft.pod["spec"]["containers"]:
            put(container, asked, path, dict(value))


def _write_timing(name: str, editor: Editor, value: int) -> None:
    for container, asked in editor.containers():
        for probe in PROBES:
            # A low threshold is safe only for a probe that succeeds, and only a shell's image is known to have `sh`.
            succeeds = "exec" in container.get(probe, {}) and editor.draft.purpose == "shell"
            if probe in container and probe not in asked and (succeeds or name != "failureThreshold"):
                container[probe][name] = value


def _probe(name: str, *, is_usual: bool) -> Field:
    return Field(
        paths=(f"{CONTAINER}/{name}",),
        spelt=rf"{name.removesuffix('Probe')}(?:[ _-]?probe)?"
        if is_usual
        else r"startup(?:[ _-]?probe|(?=,| and | or ))",
        words=r"probe|health[ -]?check|sonde|sonda" if is_usual else "",
        family="probes",
        remedy="add the probe",
        candidates=_handler_candidates,
        write=partial(_write_probe, name),
        describe=says(f"add a {name} that does nothing"),
        repairs=THROWAWAY_PODS,
        guessing=Guessing.ALWAYS,
        advice=_NEEDS_REAL_PROBE,
    )


def _timing(name: str, default: int) -> Field:
    return Field(
        paths=(f"{CONTAINER}/livenessProbe/{name}",),
        units=(Unit.SECONDS, Unit.NONE),
        remedy=f"set the probe's {name} within what the rule allows",
        candidates=lambda question: from_requirements(question, default, range(1, _NEVER_FAILS), largest_first=True),
        write=partial(_write_timing, name),
        describe=says(f"set the probes' {name} {{}}"),
        repairs=THROWAWAY_PODS,
        advice=_NEEDS_REAL_PROBE,
    )


PROBE_FIELDS = (
    _probe("livenessProbe", is_usual=True),
    _probe("readinessProbe", is_usual=True),
    _probe("startupProbe", is_usual=False),
    _timing("initialDelaySeconds", 5),
    _timing("periodSeconds", 10),
    _timing("timeoutSeconds", 5),
    _timing("failureThreshold", 3),
)
PRE_STOP = Field(
    paths=(f"{CONTAINER}/lifecycle/preStop",),
    spelt="pre-?stop",
    path_pattern="/lifecycle(?:/preStop(?:/.*)?)?",
    remedy="add a preStop hook",
    candidates=always({"exec": {"command": ["sh", "-c", ":"]}}),
    write=lambda editor, hook: _set_on_main_containers(editor, ("lifecycle", "preStop"), hook),
    describe=says("add a preStop hook that does nothing"),
    repairs=THROWAWAY_PODS,
    guessing=Guessing.ALWAYS,
    advice="a lasting pod needs a real preStop hook; pass one with --overrides",
)
