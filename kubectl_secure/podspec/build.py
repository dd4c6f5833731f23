"""Build the pod of `shell` or `run`. `build_pod` does every step, and only a repair changes the result."""

import copy
import json
import os
from dataclasses import dataclass, replace
from typing import Protocol

from kubectl_secure.errors import UsageError
from kubectl_secure.objects.fields import Object, child, choose_container, containers, dig, find_container, literal
from kubectl_secure.podspec import lifetime
from kubectl_secure.podspec.draft import LABELS, Draft, Purpose, give_writable_tmp, with_our_user
from kubectl_secure.podspec.hardening import harden
from kubectl_secure.podspec.options import Amount, PodOptions
from kubectl_secure.podspec.overrides import Overrides, apply_overrides, sets_fs_group
from kubectl_secure.podspec.shell_overrides import refuse_conflicts_with_shell
from kubectl_secure.podspec.volumes import (
    add_mount,
    claim_names,
    pin_to_node,
    replace_fs_group_with_supplemental,
    writable_storage,
)
from kubectl_secure.podspec.workload_copy import Original, copy_workload
from kubectl_secure.terminal.console import console

DEFAULT_IMAGE = "docker.io/library/busybox:1.37.0"
_SHELL_CONTAINER = "shell"
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


@dataclass(frozen=True)
class RunOptions:
    """The flags that `run` takes over from `kubectl run`."""

    words: tuple[str, ...]
    words_are_command: bool
    stdin: bool
    leave_stdin_open: bool
    tty: bool
    port: int | None
    image_pull_policy: str | None
    privileged: bool
    restart: str | None
    overrides: Overrides | None
    # kubectl adds the label run=NAME unless --labels is given.
    run_label: bool
    save_config: bool


@dataclass(frozen=True)
class PodRequest:
    name: str
    namespace: str | None
    # From the flags and the config together.
    options: PodOptions
    # Whether the pod is removed when the session ends.
    throwaway: bool
    grace_seconds: int = 0
    grace_is_asked: bool = False
    timeout: float | None = None
    # The fsGroup that a flag gave. One from the config or a workload is not enough to change a claim's files.
    accepted_fs_group: int | None = None
    # For `shell --like`.
    original: Original | None = None
    # Whether `name` is from `shell --name`.
    has_users_name: bool = False
    shell_overrides: Overrides | None = None
    # None for a shell.
    run: RunOptions | None = None


@dataclass(frozen=True)
class PodOwner:
    # Stands for the user on the pod, so that `cleanup` can find it.
    user_hash: str
    may_attach: bool


class ClusterFacts(Protocol):
    """What the pod depends on that only the cluster knows. Each is asked for only if it is needed."""

    def node_holding(self, claims: set[str]) -> str | None:
        """The node on which a ReadWriteOnce claim among these is already mounted."""

    def caller(self) -> PodOwner | None: ...


def new_shell_name() -> str:
    return f"secure-shell-{os.urandom(4).hex()}"


def build_pod(request: PodRequest, cluster: ClusterFacts | None = None) -> Draft:
    # First, all that the user asked for. No repair changes any of it.
    container = request.name if request.run else _SHELL_CONTAINER
    asked = bare_pod(request.name, request.namespace, container)
    accepted_fs_group = request.accepted_fs_group
    if request.original:
        copy_workload(asked, request.original)
    copied = copy.deepcopy(asked)
    if request.grace_is_asked:
        asked["spec"]["terminationGracePeriodSeconds"] = request.grace_seconds
    if request.run and request.run.run_label:
        asked["metadata"]["labels"] = {"run": request.name}
    apply_options(asked, request.options)
    if request.run:
        _apply_run_options(asked, request.run, request.throwaway)
    overrides = request.run.overrides if request.run else request.shell_overrides
    if overrides:
        asked = _overridden(asked, overrides)
        container = (find_container(asked, container) or choose_container(asked, None))["name"]
        if sets_fs_group(overrides.patch):
            accepted_fs_group = dig(asked, "spec", "securityContext", "fsGroup")
    is_renamed = asked["metadata"]["name"] != request.name
    if request.has_users_name and is_renamed:
        raise UsageError("--name and --overrides give the pod different names")
    node = cluster.node_holding(claim_names(asked)) if cluster else None
    if node:
        pin_to_node(asked, node)
    if accepted_fs_group is None:
        replace_fs_group_with_supplemental(asked)

    # Then our defaults, for all that is still unsaid.
    draft = Draft(
        asked,
        copy.deepcopy(asked),
        container,
        _purpose(request),
        keeps_environment=request.original is not None,
        copied=copied,
        has_overrides=overrides is not None,
        accepted_fs_group=accepted_fs_group,
        timeout=request.timeout,
        grace_seconds=request.grace_seconds,
        has_users_name=request.run is not None or request.has_users_name or is_renamed,
    )
    if request.shell_overrides:
        refuse_conflicts_with_shell(asked, draft.asked_main, request.grace_seconds)
    draft = with_defaults(draft, request.options, try_image_user=bool(request.run or request.original))
    if request.options.read_only_root:
        give_writable_tmp(draft)
    if request.run:
        _finish_run(draft, request.run, request.throwaway)
    else:
        _finish_shell(draft, request)

    caller = cluster.caller() if cluster and request.throwaway else None
    if caller:
        lifetime.mark_throwaway(draft, caller.user_hash, session=os.urandom(8).hex())
        if not request.run and not caller.may_attach:
            lifetime.use_deadline_instead(draft)
    return draft


def _purpose(request: PodRequest) -> Purpose:
    if not request.run:
        return "shell"
    return "run-once" if request.throwaway else "run"


def bare_pod(name: str, namespace: str | None, container: str) -> Object:
    metadata = {"name": name}
    if namespace:
        metadata["namespace"] = namespace
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"containers": [{"name": container}]}}


def apply_options(pod: Object, options: PodOptions) -> None:
    """Write each option into the pod, over what it already says. An ephemeral container is built with this too."""
    spec = pod["spec"]
    container = spec["containers"][0]
    if options.image:
        container["image"] = options.image
    if options.workdir:
        container["workingDir"] = options.workdir
    if options.service_account:
        spec["serviceAccountName"] = options.service_account
        spec["automountServiceAccountToken"] = True
    if options.priority_class:
        spec["priorityClassName"] = options.priority_class
    if options.runtime_class:
        spec["runtimeClassName"] = options.runtime_class
    if options.node_selector:
        child(spec, "nodeSelector").update(options.node_selector)
    for toleration in options.tolerations:
        if toleration.as_object() not in spec.setdefault("tolerations", []):
            spec["tolerations"].append(toleration.as_object())
    if options.labels:
        child(pod, "metadata", "labels").update(options.labels)
    if options.annotations:
        child(pod, "metadata", "annotations").update(options.annotations)
    if options.env:
        # The kubelet expands $(NAME) from the variables that come before, so these go first.
        given = [{"name": name, "value": literal(value)} for name, value in options.env.items()]
        others = [variable for variable in container.get("env", []) if variable["name"] not in options.env]
        container["env"] = given + others
    for name in options.image_pull_secrets:
        secrets = spec.setdefault("imagePullSecrets", [])
        if {"name": name} not in secrets:
            secrets.append({"name": name})
    _apply_amount(container, "cpu", options.cpu)
    _apply_amount(container, "memory", options.memory)
    if options.cap_add:
        child(container, "securityContext", "capabilities")["add"] = list(options.cap_add)
    if options.seccomp and options.seccomp != "none":
        child(container, "securityContext")["seccompProfile"] = _seccomp_profile(options.seccomp)
    if options.read_only_root is not None:
        child(container, "securityContext")["readOnlyRootFilesystem"] = options.read_only_root
    _apply_user_and_groups(spec, container, options)
    for mount in options.mounts:
        add_mount(spec, container, mount)


def _apply_amount(container: Object, resource: str, amount: Amount | None) -> None:
    if amount and amount.request:
        child(container, "resources", "requests")[resource] = amount.request
    if amount and amount.limit:
        child(container, "resources", "limits")[resource] = amount.limit


def _seccomp_profile(choice: str) -> Object:
    if choice == "default":
        return {"type": "RuntimeDefault"}
    return {"type": "Localhost", "localhostProfile": choice.removeprefix("localhost/")}


def _apply_user_and_groups(spec: Object, container: Object, options: PodOptions) -> None:
    if options.uid is not None:
        # A group that was copied from a workload goes with its user.
        for key in ("runAsUser", "runAsGroup"):
            container.get("securityContext", {}).pop(key, None)
    if isinstance(options.uid, int):
        child(container, "securityContext")["runAsUser"] = options.uid
    if options.gid is not None:
        child(container, "securityContext")["runAsGroup"] = options.gid
    if options.fs_group is not None:
        child(spec, "securityContext")["fsGroup"] = options.fs_group


def _apply_run_options(pod: Object, run: RunOptions, throwaway: bool) -> None:
    """As kubectl writes them."""
    container = pod["spec"]["containers"][0]
    if run.words:
        # `$(NAME)` is the one way to hand a variable to an image with no shell, so that much is left to the kubelet.
        variables = [variable["name"] for variable in container.get("env", [])]
        key = "command" if run.words_are_command else "args"
        container[key] = [literal(word, variables) for word in run.words]
    if run.stdin:
        container["stdin"] = True
        container["stdinOnce"] = not run.leave_stdin_open
    if run.tty:
        container["tty"] = True
    if run.port:
        container["ports"] = [{"containerPort": run.port}]
    if run.image_pull_policy:
        container["imagePullPolicy"] = run.image_pull_policy
    if run.privileged:
        child(container, "securityContext")["privileged"] = True
    # kubectl's default would start a throw-away pod's command a second time before the pod is removed.
    default_restart = "Never" if throwaway else "Always"
    pod["spec"]["restartPolicy"] = run.restart or default_restart


def _overridden(pod: Object, overrides: Overrides) -> Object:
    result = apply_overrides(pod, overrides.patch, overrides.kind)
    if result["metadata"].get("namespace") != pod["metadata"].get("namespace"):
        raise UsageError("--overrides cannot change the namespace; use -n")
    spec = result["spec"]
    account = spec.get("serviceAccountName") or spec.get("serviceAccount")
    if account and account != pod["spec"].get("serviceAccountName") and "automountServiceAccountToken" not in spec:
        console.note("the service account from --overrides gets no token; --service-account mounts one")
    return result


def with_defaults(draft: Draft, options: PodOptions, *, try_image_user: bool) -> Draft:
    """Add our labels and securityContext. With `try_image_user`, a container that names no user keeps its image's."""
    draft = replace(draft, image_user=options.uid == "image", without_seccomp=options.seccomp == "none")
    draft.pod["metadata"]["labels"] = LABELS | child(draft.pod, "metadata", "labels")
    if isinstance(options.uid, int) or not (try_image_user or draft.image_user):
        return with_our_user(draft)
    harden(draft.pod, draft.main, None, seccomp=not draft.without_seccomp)
    lacks_a_user = any("runAsUser" not in container["securityContext"] for container in containers(draft.pod))
    return replace(draft, tentative_user=lacks_a_user and not draft.image_user)


def _finish_shell(draft: Draft, request: PodRequest) -> None:
    spec = draft.pod["spec"]
    # Someone may wait for a kept pod to be Ready, and without labels of theirs no Service selects it.
    if request.throwaway or dig(draft.asked, "metadata", "labels"):
        spec["readinessGates"] = [*spec.get("readinessGates", []), {"conditionType": lifetime.NEVER_READY}]
    spec["restartPolicy"] = "Never"
    spec["terminationGracePeriodSeconds"] = request.grace_seconds
    if request.throwaway:
        lifetime.run_while_attached(draft)
    else:
        lifetime.idle(draft)


def _finish_run(draft: Draft, run: RunOptions, throwaway: bool) -> None:
    if throwaway:
        lifetime.limit_lifetime(draft)
    if run.save_config:
        saved = json.dumps(draft.pod, separators=(",", ":"), sort_keys=True) + "\n"
        child(draft.pod, "metadata", "annotations")[_LAST_APPLIED] = saved


def service_for(pod: Object, port: int) -> Object:
    """For `run --expose`. It selects by the user's labels alone, since ours are on every pod that we make."""
    metadata = {key: pod["metadata"][key] for key in ("name", "namespace", "labels") if key in pod["metadata"]}
    spec = {"selector": metadata.get("labels"), "ports": [{"port": port, "protocol": "TCP", "targetPort": port}]}
    return {"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec}


def note_options_without_effect(draft: Draft, options: PodOptions) -> None:
    context = draft.main["securityContext"]
    added = dig(context, "capabilities", "add")
    if added and context.get("runAsUser") != 0:
        console.note(
            f"a non-root process gets {', '.join(map(str, added))} only as an entrypoint with that file capability; "
            "any other needs --uid 0"
        )
    group, claims = options.fs_group, writable_storage(draft.pod)
    if group is not None and draft.accepted_fs_group is None and claims:
        console.note(
            f"the config's fsGroup {group} is only a supplemental group here, so the files on {', '.join(claims)} "
            f"keep their group and mode; --fs-group {group} changes them permanently"
        )
