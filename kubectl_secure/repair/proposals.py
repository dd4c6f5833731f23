"""Which repair serves which fault. Repairs are keyed by what is wrong with the pod, whatever engine said so."""

from collections.abc import Iterator
from functools import partial

from kubectl_secure.refusals.prose import is_spelled_out, topics
from kubectl_secure.repair.fields import confinement, conveniences, identity, lifecycle
from kubectl_secure.repair.fields.resources import USUAL, repair_resources
from kubectl_secure.repair.fields.situation import Guess, Move, Repair, Situation
from kubectl_secure.repair.fields.unexplained import repair_unexplained
from kubectl_secure.repair.responsibility import others_at_fault, was_asked

REPAIRS: dict[str, Repair] = {
    **{knob: partial(identity.repair_id, knob) for knob in identity.KNOBS},
    "nonroot": identity.repair_root,
    "groupChange": confinement.repair_group_change,
    "drop": confinement.repair_drop,
    "seccomp": confinement.repair_seccomp,
    "apparmor": confinement.repair_apparmor,
    "readOnlyRoot": confinement.repair_read_only_root,
    "pullPolicy": confinement.repair_pull_policy,
    "serviceLinks": confinement.repair_service_links,
    "userNamespace": confinement.repair_user_namespace,
    "resources": repair_resources,
    "probes": lifecycle.repair_probes,
    "deadline": lifecycle.repair_deadline,
    "grace": lifecycle.repair_grace,
    "owner": lifecycle.repair_bare_pod,
    "stdin": conveniences.repair_stdin,
    "volumes": conveniences.repair_volumes,
    "labels": partial(conveniences.give_up, "noLabels"),
    "annotations": partial(conveniences.give_up, "noAnnotations"),
    "env": partial(conveniences.give_up, "noVariables"),
}
# Only the user can supply these.
USERS_TO_GIVE = (
    *("labels", "annotations", "env", "image", "pullSecret", "priorityClass", "serviceAccount", "namespace"),
    *("runtimeClass", "placement"),
)
# These say exactly what is wrong, so there is nothing to guess.
_EXPLICIT_ENGINES = ("psa", "psp", "scc", "quota", "limitrange", "rbac")


def proposals(situation: Situation) -> Iterator[Iterator[Move]]:
    """One series of moves for each fault that the violation names. They are tried side by side."""
    about = topics(situation.violation)
    if not others_at_fault(situation.violation, situation.draft):
        yield from (REPAIRS[topic.name](situation) for topic in about if topic.name in REPAIRS)


def last_resorts(situation: Situation) -> Iterator[Move]:
    """For when the violation named no fault, or mending those that it named was not enough."""
    violation, draft = situation.violation, situation.draft
    about = topics(violation)
    if violation.engine == "quota" and not about and not draft.main.get("resources"):
        yield Guess(
            {field: USUAL[field] for field in ("requests.cpu", "requests.memory")}
        )  # It may count BestEffort pods.
    if violation.engine in _EXPLICIT_ENGINES or others_at_fault(violation, draft):
        return
    # A word such as "image" may be there in passing. A path, a field's name or a key is not.
    named = [topic for topic in about if topic.name in USERS_TO_GIVE and is_spelled_out(violation, topic)]
    if not (
        about and (violation.paths or named or any(was_asked(t, draft) for t in about if t.name not in USERS_TO_GIVE))
    ):
        yield from map(Guess, repair_unexplained(situation))
