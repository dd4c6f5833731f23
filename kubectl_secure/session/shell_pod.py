"""The pod that `shell` makes, for it and for the commands that ask about it."""

import os
from dataclasses import replace

from kubectl_secure.config import Settings, load_config
from kubectl_secure.kubeconfig.flags import GlobalFlags
from kubectl_secure.kubeconfig.resolve import locate
from kubectl_secure.objects.fields import Object
from kubectl_secure.podspec import lifetime
from kubectl_secure.podspec.draft import Draft, make_draft
from kubectl_secure.podspec.options import PodOptions
from kubectl_secure.podspec.request import apply_options, bare_pod

DEFAULT_IMAGE = "docker.io/library/busybox:1.37.0"
BUILT_IN = Settings(PodOptions(image=DEFAULT_IMAGE))
CONTAINER = "shell"


def empty_shell(namespace: str | None) -> Object:
    return bare_pod(f"secure-shell-{os.urandom(4).hex()}", namespace, CONTAINER)


def shell_draft(
    asked: Object,
    options: PodOptions,
    *,
    like: bool = False,
    keep: bool = False,
    timeout: float | None = None,
    grace: int = lifetime.GRACE_SECONDS,
    accepted_fs_group: int | None = None,
) -> Draft:
    draft = make_draft(
        asked,
        CONTAINER,
        "shell",
        options,
        try_image=like,
        timeout=timeout,
        accepted_fs_group=accepted_fs_group,
        keeps_environment=like,
    )
    draft = replace(draft, grace_seconds=grace)
    # Someone may wait for a kept pod to be Ready, and without labels of theirs no Service selects it.
    if options.labels or not keep:
        draft.pod["spec"]["readinessGates"] = [{"conditionType": lifetime.NEVER_READY}]
    draft.pod["spec"] |= {"restartPolicy": "Never", "terminationGracePeriodSeconds": grace}
    if keep:
        lifetime.idle(draft)
    else:
        lifetime.hold_by_lifeline(draft)
    return draft


def plain_shell(context: str | None, namespace: str, config_file: str | None, image: str | None = None) -> Draft:
    """What `shell` with no flags would ask for."""
    config = load_config(config_file, context, namespace)
    options = config.resolve(Settings(PodOptions(image=image)).over(config.settings.over(BUILT_IN)))
    asked = empty_shell(namespace)
    apply_options(asked, options)
    return shell_draft(asked, options)


def plain_shell_pod(flags: GlobalFlags, config_file: str | None = None) -> Object:
    """It needs no kubeconfig."""
    context, namespace = locate(flags)
    return plain_shell(context, namespace or "default", config_file).pod
