"""`run`: create the user's pod, see it start, and attach if asked."""

import contextlib
import os
from dataclasses import dataclass
from functools import partial

from kubectl_secure.api.client import Object, api_path
from kubectl_secure.api.parallel import Background
from kubectl_secure.api.status import ApiError
from kubectl_secure.podspec import lifetime
from kubectl_secure.podspec.draft import Draft
from kubectl_secure.rbac.identity import owner_mark
from kubectl_secure.rbac.permissions import Permission, allowed, lacking, may_stream
from kubectl_secure.repair.admission import verdict
from kubectl_secure.session.attached import AttachedRun
from kubectl_secure.session.launcher import Launcher
from kubectl_secure.session.startup import Startup


@dataclass(frozen=True)
class Attachment:
    stdin: bool
    tty: bool


def prepare_attached(launcher: Launcher, draft: Draft, attachment: Attachment) -> None:
    """Refuse now what would otherwise fail after the command has started."""
    client, namespace = launcher.client, draft.namespace
    needs = {Permission("get", "pods/log"): "show the output", Permission("get", "pods"): "learn the exit code"}
    answers = {need: Background(partial(allowed, client, need, namespace, draft.name)) for need in needs}
    if attachment.stdin:
        needs[attach := Permission("create", "pods/attach")] = "send stdin"
        answers[attach] = Background(lambda: may_stream(client, "attach", namespace, draft.name))
    if launcher.options.remove:
        lifetime.mark_throwaway(draft, owner_mark(client), os.urandom(8).hex())
    for need, purpose in needs.items():
        if answers[need].result() is False:
            raise lacking(client, need, namespace, purpose)


def write_service(launcher: Launcher, service: Object, *, dry_run: bool) -> Object:
    path = api_path("services", service["metadata"]["namespace"])
    try:
        reply = launcher.client.write("POST", path, service, dry_run=dry_run, manager=launcher.options.manager)
    except ApiError as error:
        raise verdict(error) from error
    launcher.report.warn(reply.warnings)
    return reply.body


def run_detached(launcher: Launcher, draft: Draft, service: Object | None) -> list[Object]:
    """Returns what was created, once the container has started."""

    def session(_draft: Draft, startup: Startup) -> list[Object]:
        startup.wait(lambda: startup.has_started() or not startup.monitor.sees_pod)
        return [*_expose(launcher, startup, service), startup.monitor.pod]

    return launcher.launch(draft, session)


def run_attached(launcher: Launcher, draft: Draft, service: Object | None, attachment: Attachment) -> int:
    def session(_draft: Draft, startup: Startup) -> int:
        _expose(launcher, startup, service)
        return AttachedRun(launcher, startup, streams).run(stdin=attachment.stdin, tty=attachment.tty)

    with contextlib.ExitStack() as streams:
        return launcher.launch(draft, session)


def _expose(launcher: Launcher, startup: Startup, service: Object | None) -> list[Object]:
    if service is None:
        return []
    startup.wait(lambda: startup.has_started() or not startup.monitor.sees_pod)  # Until then it may be replaced.
    if launcher.options.remove:
        # However we end, the garbage collector then takes the Service with the pod.
        pod = startup.monitor.pod["metadata"]
        owner = {"apiVersion": "v1", "kind": "Pod", "name": pod["name"], "uid": pod["uid"]}
        service = service | {"metadata": service["metadata"] | {"ownerReferences": [owner]}}
    return [write_service(launcher, service, dry_run=False)]
