"""`kubectl secure run`"""

import json
import re
from typing import Any

import click

from kubectl_secure.cli.argv import TRAILING, Command, switch
from kubectl_secure.cli.invocation import Invocation, note_idle_capabilities, note_unused_fs_group
from kubectl_secure.cli.output import render
from kubectl_secure.cli.pod_flags import grace_period, pod_flags
from kubectl_secure.cli.values import Parsed
from kubectl_secure.errors import UsageError
from kubectl_secure.objects.fields import Object, choose_container, dig, find_container
from kubectl_secure.podspec import lifetime
from kubectl_secure.podspec.draft import Draft, Purpose, make_draft
from kubectl_secure.podspec.overrides import apply_overrides, parse_overrides
from kubectl_secure.podspec.request import apply_options, bare_pod
from kubectl_secure.podspec.run_flags import apply_run_flags, service_for
from kubectl_secure.session.launcher import Launcher, LaunchOptions
from kubectl_secure.session.placement import follow_claims
from kubectl_secure.terminal import stdio
from kubectl_secure.terminal.console import console
from kubectl_secure.terminal.signals import Interrupts

GRACE_SECONDS = 3
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


@click.command(cls=Command, options_metavar="[FLAGS]")
@click.argument("words", nargs=-1, metavar="NAME --image IMAGE [-- ARGS...]")
@switch("--command", help="The trailing words replace the image's entrypoint, and not just its arguments.")
@switch("--attach", help="Show the output, and end with the container's exit code.")
@switch("-i", "--stdin", help="Send stdin. Implies --attach.")
@switch("-t", "--tty", help="With -i: use a terminal.")
@switch("--rm", help="Remove the pod afterwards. Needs --attach or -i.")
@click.option("--restart", type=click.Choice(["Always", "OnFailure", "Never"]), help="Always; with --rm, Never.")
@click.option("--port", type=click.IntRange(1, 65535), metavar="PORT", help="The port that the container serves.")
@switch("--expose", help="Create a Service for --port.")
@click.option("--image-pull-policy", type=click.Choice(["Always", "IfNotPresent", "Never"]), help="When to pull.")
@switch("--privileged", help="Run privileged, which only a permissive namespace admits.")
@switch("--leave-stdin-open", help="Keep stdin open after the first attach ends.")
@click.option("--overrides", type=Parsed("JSON", parse_overrides), help="A patch for the pod.")
@click.option(
    "--override-type",
    type=click.Choice(["strategic", "merge", "json"]),
    default="strategic",
    help="By default, lists merge by name.",
)
@click.option("--field-manager", default="kubectl-run", hidden=True)
@click.option("--cascade", type=click.Choice(["background"]), hidden=True)
@click.option("--template", hidden=True)
@switch("--allow-missing-template-keys", help="", hidden=True)
@switch("--force", help="", hidden=True)
@switch("--save-config", help="", hidden=True)
@switch("--show-managed-fields", help="", hidden=True)
@switch("--wait", help="", hidden=True)  # --rm always returns with the pod gone.
@pod_flags
@click.pass_context
def command(click_context: click.Context, /, words: tuple[str, ...], **params: Any) -> int:
    """Run an image as kubectl run does, with a securityContext that policy admits.

    \b
    Examples:
      kubectl secure run web --image nginxinc/nginx-unprivileged --port 8080
      kubectl secure run once --image alpine:3.22 --rm -i -- uname -a
      kubectl secure run web --image nginx --uid 101 --dry-run=client -o yaml
    """
    # Imported here, so that --help and completion do not wait for the streaming code.
    from kubectl_secure.session.run import Attachment, prepare_attached, run_attached, run_detached, write_service

    attach = params["stdin"] if params["attach"] is None else params["attach"]
    _check_flags(words, params, attach)
    if attach:
        params["tty"] = stdio.grant_terminal(params["tty"])
    report = click_context.obj
    with Interrupts(params["timeout"]).installed() as interrupts:
        invocation = Invocation(params)
        draft = _draft(invocation, words[0], [*words[1:], *(click_context.meta[TRAILING] or ())])
        service = service_for(draft.asked, params["port"]) if params["expose"] else None
        if invocation.dry_run and draft.tentative_user:
            console.note("this pod keeps its image's user; if that is root or a name, add --uid 65532")
        if invocation.dry_run == "client":
            invocation.show([service, draft.pod] if service else [draft.pod])
            return 0
        render([draft.pod], params["output"], "", params)  # A bad template must fail before anything is created.
        grace = 0 if params["force"] else grace_period(params, GRACE_SECONDS)
        options = LaunchOptions(
            bool(params["rm"]),
            not params["no_repair"],
            params["pod_running_timeout"] or None,
            grace,
            params["field_manager"],
        )
        launcher = Launcher(invocation.client, options, interrupts, report)
        checked = [write_service(launcher, service, dry_run=True)] if service else []
        if invocation.dry_run:
            invocation.show_server_dry_run(launcher, draft, checked)
        elif attach:
            attachment = Attachment(
                stdin=bool(draft.main.get("stdin")), tty=bool(draft.main.get("tty")) and params["tty"]
            )
            prepare_attached(launcher, draft, attachment)
            report.command_exit_code = run_attached(launcher, draft, service, attachment)
        else:
            invocation.show(run_detached(launcher, draft, service))
        return report.command_exit_code or 0


def _check_flags(words: tuple[str, ...], params: dict[str, Any], attach: bool) -> None:
    if not words:
        raise UsageError("give the pod a name: kubectl secure run NAME --image IMAGE")
    if not re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", words[0]):
        raise UsageError(f"{words[0]!r} is not a valid name: use up to 63 lower-case letters, digits and inner dashes")
    if params["template"] and not params["output"]:
        params["output"] = "go-template"
    for wrong, message in (
        (params["tty"] and not params["stdin"], "-t needs -i"),
        (params["rm"] and not attach, "--rm needs --attach or -i, so that there is an end to wait for"),
        (params["rm"] and params["keep"], "--rm and --keep contradict each other"),
        (params["expose"] and not params["port"], "--expose needs --port"),
        (attach and params["dry_run"] != "none", "--dry-run cannot go with --attach, -i or -t"),
        (attach and params["output"], "-o cannot go with --attach or -i, since stdout is the command's"),
    ):
        if wrong:
            raise UsageError(message)


def _draft(invocation: Invocation, name: str, words: list[str]) -> Draft:
    params = invocation.params
    if not params["image"]:
        raise UsageError("--image is required")
    options = invocation.config.resolve(invocation.from_flags.over(invocation.config.settings))
    asked = bare_pod(name, invocation.namespace, name)
    if not params["labels"]:
        asked["metadata"]["labels"] = {"run": name}
    apply_options(asked, options)
    apply_run_flags(asked, words, params)
    fs_group = params["fs_group"]
    if params["overrides"] is not None:
        asked = _overridden(asked, params)
        if re.search(r'["/]fsGroup"', json.dumps(params["overrides"])):  # As a key, or in a JSON patch's path.
            fs_group = dig(asked, "spec", "securityContext", "fsGroup")
    if invocation.dry_run != "client":
        follow_claims(invocation.client, asked)

    main = find_container(asked, name) or choose_container(asked, None)
    purpose: Purpose = "run-once" if params["rm"] else "run"
    draft = make_draft(
        asked, main["name"], purpose, options, try_image=True, timeout=params["timeout"], accepted_fs_group=fs_group
    )
    if params["rm"]:
        lifetime.limit_lifetime(draft)
    if params["save_config"]:
        saved = json.dumps(draft.pod, separators=(",", ":"), sort_keys=True) + "\n"
        draft.pod["metadata"].setdefault("annotations", {})[_LAST_APPLIED] = saved
    note_idle_capabilities(draft)
    note_unused_fs_group(draft, options)
    return draft


def _overridden(pod: Object, params: dict[str, Any]) -> Object:
    result = apply_overrides(pod, params["overrides"], params["override_type"])
    if result["metadata"].get("namespace") != pod["metadata"].get("namespace"):
        raise UsageError("--overrides cannot change the namespace; use -n")
    spec = result["spec"]
    if (spec.get("serviceAccountName") or spec.get("serviceAccount")) and "automountServiceAccountToken" not in spec:
        console.note("the service account from --overrides gets no token; --service-account mounts one")
    return result
