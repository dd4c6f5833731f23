"""What `shell` and `run` both do between their flags and their session."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from kubectl_secure.api.client import Client, Object
from kubectl_secure.cli.global_flags import global_flags
from kubectl_secure.cli.output import print_objects
from kubectl_secure.cli.pod_flags import flag_settings
from kubectl_secure.config import load_config
from kubectl_secure.kubeconfig.resolve import locate, resolve
from kubectl_secure.objects.fields import dig
from kubectl_secure.podspec.draft import Draft
from kubectl_secure.podspec.options import PodOptions
from kubectl_secure.podspec.volumes import writable_storage
from kubectl_secure.session.launcher import Launcher
from kubectl_secure.terminal.console import console


class Invocation:
    def __init__(self, params: dict[str, Any], *, needs_cluster: bool = False) -> None:
        self.params = params
        self.flags = global_flags(params)
        self.dry_run: str | None = None if params["dry_run"] == "none" else params["dry_run"]
        if self.dry_run == "client" and not needs_cluster:
            context, self.namespace = locate(self.flags)
        else:
            context, self.namespace = self.client.target.context, self.client.target.namespace
        self.config = load_config(params["config"], context, self.namespace or "default")
        self.from_flags = flag_settings(params)

    @cached_property
    def client(self) -> Client:
        return Client(resolve(self.flags), read_only=bool(self.dry_run))

    def show(self, objects: Sequence[Object]) -> None:
        verb = {None: "created", "client": "created (dry run)", "server": "created (server dry run)"}[self.dry_run]
        print_objects(objects, self.params["output"], verb, self.params)

    def show_server_dry_run(self, launcher: Launcher, draft: Draft, others: Sequence[Object] = ()) -> None:
        returned = launcher.check(draft).returned
        for change in launcher.report.mutations:
            console.note(f"the server {change}")
        self.show([*others, returned])


def note_idle_capabilities(draft: Draft) -> None:
    context = draft.main["securityContext"]
    if (added := dig(context, "capabilities", "add")) and context.get("runAsUser") != 0:
        console.note(
            f"a non-root process gets {', '.join(map(str, added))} only as an entrypoint with that file capability; "
            "any other needs --uid 0"
        )


def note_unused_fs_group(draft: Draft, options: PodOptions) -> None:
    group, claims = options.fs_group, writable_storage(draft.pod)
    if group is not None and draft.accepted_fs_group is None and claims:
        console.note(
            f"the config's fsGroup {group} is only a supplemental group here, so the files on {', '.join(claims)} "
            f"keep their group and mode; --fs-group {group} changes them permanently"
        )
