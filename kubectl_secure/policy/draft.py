"""A pod on its way to the API server: what the user asked for, and what we made of it."""

import copy
from dataclasses import dataclass, replace
from typing import Literal

from kubectl_secure.policy.hardening import NONROOT_ID, harden
from kubectl_secure.policy.pods import Object, child, containers, find_container

Purpose = Literal["shell", "run-once", "run"]

LABELS = {"app.kubernetes.io/name": "kubectl-secure", "app.kubernetes.io/managed-by": "kubectl-secure"}


@dataclass(frozen=True)
class Draft:
    """Every field that `asked` holds is the user's choice. All else in `pod` is ours, and open to change."""

    asked: Object
    pod: Object
    container: str
    purpose: Purpose
    # The image's user is tried first, and ours takes its place if the kubelet refuses that one.
    tentative_user: bool = False

    @property
    def name(self) -> str:
        return str(self.pod["metadata"]["name"])

    @property
    def namespace(self) -> str:
        return str(self.pod["metadata"]["namespace"])

    @property
    def main(self) -> Object:
        container = find_container(self.pod, self.container)
        assert container is not None
        return container

    def copy(self) -> "Draft":
        return replace(self, pod=copy.deepcopy(self.pod))


def make_draft(asked: Object, container: str, purpose: Purpose, user: Literal["ours", "image", "try-image"]) -> Draft:
    draft = Draft(asked, copy.deepcopy(asked), container, purpose)
    draft.pod["metadata"]["labels"] = LABELS | child(draft.pod, "metadata", "labels")
    if user == "ours":
        return with_our_user(draft)
    harden(draft.pod, draft.main, None)
    nameless = any("runAsUser" not in container["securityContext"] for container in containers(draft.pod))
    return replace(draft, tentative_user=user == "try-image" and nameless)


def with_our_user(draft: Draft) -> Draft:
    """Give every container that names no user ours. It has no passwd entry, so it needs a name and a home too."""
    draft = replace(draft.copy(), tentative_user=False)
    harden(draft.pod, draft.main, NONROOT_ID)
    if draft.main["securityContext"].get("runAsUser"):
        given = draft.main.get("env") or []
        ours = {"HOME": "/tmp", "USER": "nonroot"}
        names = {variable.get("name") for variable in given}
        draft.main["env"] = given + [{"name": name, "value": ours[name]} for name in ours if name not in names]
    return draft
