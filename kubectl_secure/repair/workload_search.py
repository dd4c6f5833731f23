"""Uncover every layer of refusal that stands before a workload's pod. The server shows one at a time."""

import copy
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from kubectl_secure.objects.fields import Object, containers, dig
from kubectl_secure.objects.findings import Edit, Finding, pointer
from kubectl_secure.objects.workload import apply_edits
from kubectl_secure.refusals.prose import container_names, fields
from kubectl_secure.refusals.violation import Violation
from kubectl_secure.repair.advice import remedy
from kubectl_secure.repair.search import complaint
from kubectl_secure.repair.workload_edits import Step, pod_security_findings, steps

MAX_TRIES = 24
# None for a pod of our making that the server finds invalid.
Ask = Callable[[Object], list[Violation] | None]


@dataclass
class Layers:
    findings: list[Finding] = field(default_factory=list)
    # The harmless edits that each made a refusal go away.
    edits: list[Edit] = field(default_factory=list)


def as_findings(violations: list[Violation], pod: Object) -> list[Finding]:
    """`pod` is the one that was refused, in which a container's name gives its place."""
    own = [each for each in violations if each.engine == "psa"]
    exact = pod_security_findings(own[0], pod) if own else []
    # What the server saw and we cannot is in a container that admission injected.
    names = {container.get("name") for container in containers(pod)}
    rest = [each for each in violations if each not in own or not exact or set(container_names(each)) - names]
    return exact + [
        Finding(v.engine, v.policy, v.message, remedy(v, flags=False), tuple(_placed(v, pod))) for v in rest
    ]


def _placed(violation: Violation, pod: Object) -> Iterator[str]:
    kinds, named = ("initContainers", "containers"), container_names(violation)
    places = {
        each.get("name"): f"/spec/{kind}/{i}" for kind in kinds for i, each in enumerate(dig(pod, "spec", kind) or [])
    }
    for field_ in fields(violation):
        found = [places[name] for name in named if name in places]
        if found and re.match(r"/spec/\w*ontainers/", field_):
            yield from (re.sub(r"^/spec/\w*ontainers/[^/]+", place, field_) for place in found)
        else:
            yield field_


def uncover(pod: Object, violations: list[Violation], ask: Ask, uid: int | None = None) -> Layers:
    layers, original = Layers(as_findings(violations, pod)), pod
    reported, ours = set(map(complaint, violations)), set[str]()
    queues: dict[object, Iterator[list[Step]]] = {}
    for _ in range(MAX_TRIES):
        tries = {}
        for violation in violations:
            key = "psa" if violation.engine == "psa" else complaint(violation)
            if key not in tries and (chosen := next(queues.setdefault(key, steps(violation, pod, uid)), None)):
                tries[key] = chosen
        if not tries:
            break
        outcome = ask(_edited(pod, [step for chosen in tries.values() for step in chosen]))
        if outcome is None:
            continue
        standing = set(map(complaint, outcome))
        worked = [step for key, chosen in tries.items() if key not in standing for step in chosen]
        pod = _edited(pod, worked)
        layers.edits += [edit for step in worked if step.harmless for edit in step.edits]
        # A complaint about a value that we made up is not the workload's to answer.
        ours |= {_anonymous(pointer(edit.path)) for step in worked if not step.harmless for edit in step.edits}
        news = [each for each in outcome if complaint(each) not in reported]
        reported |= standing
        theirs = [each for each in news if each.engine == "psa" or not ours & set(map(_anonymous, fields(each)))]
        layers.findings += [each for each in as_findings(theirs, original) if each not in layers.findings]
        violations = outcome
    return layers


def _edited(pod: Object, chosen: list[Step]) -> Object:
    pod = copy.deepcopy(pod)
    apply_edits(pod, (edit for step in chosen for edit in step.edits))
    return pod


def _anonymous(field_: str) -> str:
    return re.sub(r"/(\d+|\*)(?=/|$)", "", field_)
