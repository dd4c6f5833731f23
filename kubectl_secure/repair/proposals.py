"""Which candidates to try for a violation. Repairs are keyed by what is wrong with the pod, whatever engine said so."""

from collections.abc import Iterator
from functools import partial

from kubectl_secure.podspec.hardening import NONROOT_ID
from kubectl_secure.podspec.volumes import has_lasting_mounts
from kubectl_secure.refusals.prose import is_spelled_out, topics
from kubectl_secure.repair.fields import confinement, conveniences, identity, lifecycle
from kubectl_secure.repair.fields.candidates import Candidate, Guess, Repair, RepairContext
from kubectl_secure.repair.fields.resources import DEFAULT_SIZES, amount, repair_resources
from kubectl_secure.repair.responsibility import other_containers_at_fault, was_asked

REPAIRS: dict[str, Repair] = {
    **{setting: partial(identity.repair_id, setting) for setting in identity.ID_SETTINGS},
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
    "labels": partial(conveniences.repair_banned_entries, "noLabels"),
    "annotations": partial(conveniences.repair_banned_entries, "noAnnotations"),
    "env": partial(conveniences.repair_banned_entries, "noVariables"),
}
# Only the user can supply these.
USER_SUPPLIED_TOPICS = (
    "labels",
    "annotations",
    "env",
    "image",
    "pullSecret",
    "priorityClass",
    "serviceAccount",
    "namespace",
    "runtimeClass",
    "placement",
)
# These say exactly what is wrong, so there is nothing to guess.
_EXPLICIT_ENGINES = ("psa", "psp", "scc", "quota", "limitrange", "rbac")


def proposals(context: RepairContext) -> Iterator[Iterator[Candidate]]:
    """A series of candidates for each topic of the violation. One dry-run tries the next of every series."""
    about = topics(context.violation)
    if not other_containers_at_fault(context.violation, context.draft):
        yield from (REPAIRS[topic.name](context) for topic in about if topic.name in REPAIRS)


def fallback_guesses(context: RepairContext) -> Iterator[Candidate]:
    """For when the violation named no field, or repairing those that it named was not enough."""
    violation, draft = context.violation, context.draft
    about = topics(violation)
    if violation.engine == "quota" and not about and not draft.main.get("resources"):
        # The quota may count only BestEffort pods.
        yield Guess({field: DEFAULT_SIZES[field] for field in ("requests.cpu", "requests.memory")})
    if violation.engine in _EXPLICIT_ENGINES or other_containers_at_fault(violation, draft):
        return
    # A word such as "image" may be incidental, so only a path, a field's name or a key rules out guessing.
    named = [topic for topic in about if topic.name in USER_SUPPLIED_TOPICS and is_spelled_out(violation, topic)]
    if not (
        about
        and (violation.paths or named or any(was_asked(t, draft) for t in about if t.name not in USER_SUPPLIED_TOPICS))
    ):
        yield from map(Guess, _unexplained_guesses(context))


def _unexplained_guesses(context: RepairContext) -> Iterator[Candidate]:
    """For a refusal that names no field: the namespace's own IDs, and then the remaining harmless hardenings.

    Each guess is added to those before it. Once the pod passes, those that were not needed are removed.
    """
    draft = context.draft
    may_change_identity = not has_lasting_mounts(draft.pod)
    if may_change_identity:
        yield Guess(context.namespace_ids())
    unsized = {field: size for field, size in DEFAULT_SIZES.items() if amount(draft, field) is None}
    storage = {field: unsized.pop(field) for field in list(unsized) if field.endswith("storage")}
    security_context = draft.main["securityContext"]
    user = {} if security_context.get("runAsUser") else {"uid": NONROOT_ID}
    yield Guess(readOnlyRoot=True, scratch={}, livenessProbe=True, readinessProbe=True, **unsized, **user)
    group = security_context.get("runAsGroup") or NONROOT_ID
    groups = {"fsGroup": group, "groups": [group]} if may_change_identity else {}
    equal = {f"requests.{resource}": DEFAULT_SIZES[f"limits.{resource}"] for resource in ("cpu", "memory")}
    yield Guess(drop=["NET_RAW"], serviceLinks=False, noKeepalive=True, startupProbe=True, **storage, **groups, **equal)
    yield Guess({"scratch": None, "limits.cpu": None})
    # These two can keep a pod from starting, on a node with no registry or no AppArmor, so they come last.
    yield Guess(pullPolicy="Always")
    yield Guess(apparmor="field")
