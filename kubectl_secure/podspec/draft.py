"""A pod on its way to the API server: what the user asked for, and what we made of it."""

import copy
from dataclasses import dataclass, field, replace
from typing import Literal

from kubectl_secure.objects.fields import Object, containers, dig, find_container
from kubectl_secure.podspec.hardening import NONROOT_ID, confinement, harden

# "run-once" is `run --rm`, "debug" is the ephemeral container of `exec --image`, and "workload" is the pod of a
# manifest that `check` or `fix` was given.
Purpose = Literal["shell", "run-once", "run", "debug", "workload"]

HOME = "/tmp"
SCRATCH_VOLUME = "kubectl-secure-tmp"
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
    # The part of `asked` that --like took from the workload, before any flag.
    copied: Object = field(default_factory=dict)
    has_overrides: bool = False
    # The fsGroup that a flag gave. No other may reach a writable claim.
    accepted_fs_group: int | None = None
    timeout: float | None = None
    # How long a command that we exec may take to stop. It is 0 for `run`, whose command the kubelet stops.
    grace_seconds: int = 0
    # Whether the user chose the pod's name.
    has_users_name: bool = True
    # Whether a shell's command starts with its container, and not at a word from us.
    starts_command: bool = False
    via_job: bool = False
    # Fields of that Job's spec that a repair has set.
    job_spec: Object = field(default_factory=dict)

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

    @property
    def self_starting_containers(self) -> list[str]:
        """Those that run a program of the user's as soon as they start. A second pod would run it again."""
        names = [container["name"] for container in containers(self.asked)]
        if self.purpose == "shell" and not self.starts_command:
            names.remove(self.container)
        return names

    @property
    def copied_user(self) -> int | None:
        user: int | None = dig(self.copied, "spec", "containers", 0, "securityContext", "runAsUser")
        return user

    def copy(self) -> "Draft":
        return replace(self, pod=copy.deepcopy(self.pod))


def with_our_user(draft: Draft) -> Draft:
    """Give every container that names no user ours."""
    draft = replace(draft.copy(), tentative_user=False)
    harden(draft.pod, draft.main, NONROOT_ID, seccomp=not draft.without_seccomp)
    give_home(draft)
    return draft


def lost_confinement(before: Draft, after: Object, container: str) -> set[str]:
    """Which of the user, group and seccomp profile were left to the server, and are missing from its pod."""
    return confinement(before.pod, before.container) - confinement(after, container)


def give_writable_tmp(draft: Draft) -> None:
    """Under a read-only root. An ephemeral container cannot add a volume."""
    if not draft.main["securityContext"].get("readOnlyRootFilesystem"):
        return
    mounts = draft.main.get("volumeMounts") or []
    if draft.purpose != "debug" and all(mount["mountPath"].rstrip("/") != HOME for mount in mounts):
        spec = draft.pod["spec"]
        draft.main["volumeMounts"] = [*mounts, {"name": SCRATCH_VOLUME, "mountPath": HOME}]
        spec["volumes"] = [*(spec.get("volumes") or []), {"name": SCRATCH_VOLUME, "emptyDir": {}}]
    give_home(draft)


def has_scratch_mount(draft: Draft) -> bool:
    return any(mount["name"] == SCRATCH_VOLUME for mount in draft.main.get("volumeMounts") or [])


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
