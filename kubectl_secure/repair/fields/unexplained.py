"""For a refusal that says nothing: the namespace's own IDs, then the remaining harmless hardenings."""

from collections.abc import Iterator

from kubectl_secure.podspec.hardening import NONROOT_ID
from kubectl_secure.podspec.volumes import has_lasting_mounts
from kubectl_secure.repair.fields.resources import USUAL, amount
from kubectl_secure.repair.fields.situation import Guess, Move, Situation


def repair_unexplained(situation: Situation) -> Iterator[Move]:
    """Each guess builds on those before it. Once the pod passes, what was not needed is taken back."""
    draft = situation.draft
    may_change_identity = not has_lasting_mounts(draft.pod)
    if may_change_identity:
        yield Guess(situation.peers())
    unsized = {field: size for field, size in USUAL.items() if amount(draft, field) is None}
    storage = {field: unsized.pop(field) for field in list(unsized) if field.endswith("storage")}
    context = draft.main["securityContext"]
    user = {} if context.get("runAsUser") else {"uid": NONROOT_ID}
    yield Guess(readOnlyRoot=True, scratch={}, livenessProbe=True, readinessProbe=True, **unsized, **user)
    group = context.get("runAsGroup") or NONROOT_ID
    groups = {"fsGroup": group, "groups": [group]} if may_change_identity else {}
    equal = {f"requests.{resource}": USUAL[f"limits.{resource}"] for resource in ("cpu", "memory")}
    yield Guess(drop=["NET_RAW"], serviceLinks=False, noLifeline=True, startupProbe=True, **storage, **groups, **equal)
    yield Guess({"scratch": None, "limits.cpu": None})
    # These two can keep a pod from starting, on a node with no registry or no AppArmor, so they come last.
    yield Guess(pullPolicy="Always")
    yield Guess(apparmor="field")
