"""A pod on its way to the API server: what the user asked for, and what we made of it."""

import copy
from dataclasses import dataclass, replace
from typing import Literal

from kubectl_secure.objects.fields import Object, find_container
from kubectl_secure.podspec.hardening import NONROOT_ID, harden

# "run-once" is `run --rm`, and "debug" is the ephemeral container of `exec --image`.
Purpose = Literal["shell", "run-once", "run", "debug"]

HOME = "/tmp"
LABELS = {"app.kubernetes.io/name": "kubectl-secure", "app.kubernetes.io/managed-by": "kubectl-secure"}


@dataclass(frozen=True)
class Draft:
    """Every field that `asked` holds is the user's choice. All else in `pod` is ours, and open to change."""

    asked: Object
    pod: Object
    # The name of the container that runs the user's command.
    container: str
    purpose: Purpose
    # The image's user is tried first, and ours takes its place if the kubelet refuses that one.
    tentative_user: bool = False
    # Two things that a user can ask for and a pod cannot say: the image's own user, and no seccomp profile.
    image_user: bool = False
    without_seccomp: bool = False
    # With --like, HOME and USER may come from the image or from envFrom, and the pod must not override them.
    keeps_environment: bool = False
    # With --like, the runAsUser of the workload.
    copied_user: int | None = None
    # The fsGroup that a flag gave. No other may reach a writable claim.
    accepted_fs_group: int | None = None
    timeout: float | None = None
    # How long a command that we exec may take to stop. It is 0 for `run`, whose command the kubelet stops.
    grace_seconds: int = 0
    via_job: bool = False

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

    @property
    def asked_main(self) -> Object:
        return find_container(self.asked, self.container) or {}

    def copy(self) -> "Draft":
        return replace(self, pod=copy.deepcopy(self.pod))


def with_our_user(draft: Draft) -> Draft:
    """Give every container that names no user ours."""
    draft = replace(draft.copy(), tentative_user=False)
    harden(draft.pod, draft.main, NONROOT_ID, seccomp=not draft.without_seccomp)
    give_home(draft)
    return draft


def give_home(draft: Draft) -> None:
    """A user that is not the image's has no passwd entry, so it needs a name and a home that it can write to."""
    if draft.keeps_environment:
        return
    context = draft.main["securityContext"]
    defaults = {}
    if context.get("runAsUser") or context.get("readOnlyRootFilesystem"):
        defaults["HOME"] = HOME
    if context.get("runAsUser"):
        defaults["USER"] = "nonroot"
    given = draft.main.get("env") or []
    names = {variable.get("name") for variable in given}
    added = [{"name": name, "value": value} for name, value in defaults.items() if name not in names]
    if added:
        draft.main["env"] = given + added
