"""`kubectl secure shell`"""

from dataclasses import replace
from functools import cache
from typing import Any

import click

from kubectl_secure.api.workloads import as_running, get_workload
from kubectl_secure.cli.argv import TRAILING, Command, switch
from kubectl_secure.cli.invocation import Invocation, note_idle_capabilities, note_unused_fs_group
from kubectl_secure.cli.pod_flags import grace_period, pod_flags
from kubectl_secure.cli.values import WORKLOAD
from kubectl_secure.config import Settings
from kubectl_secure.errors import UsageError
from kubectl_secure.objects.fields import Object, choose_container, dig
from kubectl_secure.podspec.controllers import pod_template
from kubectl_secure.podspec.draft import Draft
from kubectl_secure.podspec.options import PodOptions
from kubectl_secure.podspec.request import apply_options
from kubectl_secure.podspec.workload_copy import containers_left_out, imitate, keep_downward_values
from kubectl_secure.session.launcher import Launcher, LaunchOptions
from kubectl_secure.session.placement import follow_claims
from kubectl_secure.session.shell_pod import BUILT_IN, empty_shell, shell_draft
from kubectl_secure.session.wrapper import Wrapper
from kubectl_secure.terminal import stdio
from kubectl_secure.terminal.console import console
from kubectl_secure.terminal.signals import Interrupts


@click.command(cls=Command, options_metavar="[FLAGS]")
@click.argument("words", nargs=-1, metavar="[RUNTIME] [-- COMMAND...]")
@click.option("--like", type=WORKLOAD, help="Take this workload's image, environment, volumes and identity.")
@click.option("-c", "--container", metavar="NAME", help="With --like: the container to take them from.")
@switch("--writable", help="With --like: mount its claims and host paths as it does, and not read-only.")
@switch("-i", "--stdin", help="Send stdin. On by default; --stdin=false leaves it unread.")
@switch("-t", "--tty", help="Use a terminal. On by default when stdin, stdout and stderr all are one.")
@pod_flags
@click.pass_context
def command(click_context: click.Context, /, words: tuple[str, ...], **params: Any) -> int:
    """Open a shell, or run one command, in a pod that is removed afterwards.

    RUNTIME is a name from the config, such as python3.11.

    \b
    Examples:
      kubectl secure shell
      kubectl secure shell --image alpine:3.22 -- cat /etc/os-release
      kubectl secure shell --mount pvc:data:/data:ro -- tar -c /data > data.tar
      kubectl secure shell --like deploy/web
      kubectl secure shell --dry-run=client -o yaml
    """
    # Imported here, so that --help and completion do not wait for the streaming code.
    from kubectl_secure.session.shell import prepare_shell, run_shell

    _check_flags(words, params)
    report = click_context.obj
    with Interrupts(params["timeout"]).installed() as interrupts:
        invocation = Invocation(params, needs_cluster=bool(params["like"]))
        draft = _draft(invocation, words[0] if words else None)
        if invocation.dry_run == "client":
            invocation.show([draft.pod])
            return 0
        options = LaunchOptions(not params["keep"], not params["no_repair"], params["pod_running_timeout"] or None)
        launcher = Launcher(invocation.client, options, interrupts, report)
        prepare_shell(launcher, draft)
        if invocation.dry_run:
            invocation.show_server_dry_run(launcher, draft)
            return 0
        stdin, size = stdio.work_out_input(params["stdin"], params["tty"])
        wrapper = Wrapper(
            click_context.meta[TRAILING] or (), stdin=stdin, size=size, container_stays=bool(params["keep"])
        )
        code = report.command_exit_code = run_shell(launcher, draft, wrapper)
        return code


def _check_flags(words: tuple[str, ...], params: dict[str, Any]) -> None:
    if len(words) > 1:
        raise UsageError("the command goes after --, as in: kubectl secure shell -- ls -l")
    if params["output"] and params["dry_run"] == "none":
        raise UsageError("-o needs --dry-run=client or --dry-run=server, since stdout is the command's")
    for flag in ("container", "writable"):
        if params[flag] and not params["like"]:
            raise UsageError(f"--{flag} needs --like")


def _draft(invocation: Invocation, runtime: str | None) -> Draft:
    params, config = invocation.params, invocation.config
    asked = empty_shell(invocation.namespace)
    chosen = invocation.from_flags.over(Settings() if runtime is None else config.runtime(runtime))
    defaults = config.settings.over(BUILT_IN)
    copied_user = None
    if params["like"]:
        # The config's defaults describe a plain shell. Of them, only what a policy may ask for applies to a likeness.
        kept = ("labels", "annotations", "cpu", "memory", "priority_class")
        defaults = Settings(PodOptions(**{name: getattr(defaults.options, name) for name in kept}))
        _imitate(invocation, asked, chosen.options)
        copied_user = dig(asked, "spec", "containers", 0, "securityContext", "runAsUser")
    options = config.resolve(chosen.over(defaults))
    apply_options(asked, options)
    if invocation.dry_run != "client" or params["like"]:
        follow_claims(invocation.client, asked)

    draft = shell_draft(
        asked,
        options,
        like=bool(params["like"]),
        keep=bool(params["keep"]),
        timeout=params["timeout"],
        grace=grace_period(params),
        accepted_fs_group=params["fs_group"],
    )
    note_idle_capabilities(draft)
    note_unused_fs_group(draft, options)
    return replace(draft, copied_user=copied_user)


def _imitate(invocation: Invocation, pod: Object, flags: PodOptions) -> None:
    params, client = invocation.params, invocation.client
    workload = get_workload(client, params["like"])
    template = pod_template(workload)
    source = choose_container(template, params["container"])
    others = containers_left_out(template, source)
    left_out = f"; left out: {', '.join(others)}" if others else ""
    console.note(f"copied container {source['name']} of {params['like']}{left_out}")
    for line in imitate(pod, template, source, flags, writable=bool(params["writable"])):
        console.note(line)
    keep_downward_values(pod, cache(lambda: as_running(client, workload, template)), source["name"], flags)
    labels = dig(template, "metadata", "labels") or {}
    if not labels.keys() & flags.labels.keys():
        console.note(
            f"this pod has none of the labels of {params['like']}, so its NetworkPolicies do not select it; "
            "-l KEY=VALUE adds a label, and the pod still takes no traffic"
        )
