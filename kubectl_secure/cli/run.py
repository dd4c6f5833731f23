"""`kubectl secure run`"""

from dataclasses import replace
from typing import Any

import click

from kubectl_secure.cli.argv import TRAILING, Command, switch
from kubectl_secure.cli.output import Printer
from kubectl_secure.cli.pod_flags import open_session, pod_flags, pod_options, pod_overrides, session_options
from kubectl_secure.errors import UsageError
from kubectl_secure.podspec.build import RunOptions, service_for
from kubectl_secure.podspec.options import parse_pod_name
from kubectl_secure.session.context import RUN_GRACE_SECONDS, DryRun
from kubectl_secure.terminal import stdio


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
    from kubectl_secure.session.run import build_run_pod, dry_run, run_attached, run_detached

    attach = params["stdin"] if params["attach"] is None else params["attach"]
    if params["template"] and not params["output"]:
        params["output"] = "go-template"
    _check_flags(words, params, attach)
    tty = stdio.grant_terminal(params["tty"]) if attach else bool(params["tty"])
    options = session_options(params, remove=bool(params["rm"]), default_grace=RUN_GRACE_SECONDS)
    options = replace(options, field_manager=params["field_manager"])
    if params["force"]:
        options = replace(options, grace_seconds=0)
    printer = Printer(
        params["output"],
        options.dry_run,
        template=params["template"],
        allow_missing_keys=params["allow_missing_template_keys"] is not False,
        show_managed_fields=bool(params["show_managed_fields"]),
    )
    run = _run_options(params, (*words[1:], *(click_context.meta[TRAILING] or ())), tty)

    with open_session(click_context, options) as session:
        draft = build_run_pod(session, words[0], pod_options(params), run)
        service = service_for(draft.asked, params["port"]) if params["expose"] else None
        if options.dry_run is DryRun.CLIENT:
            printer.print([service, draft.pod] if service else [draft.pod])
            return 0
        # A bad template must fail before anything is created.
        printer.render([draft.pod])
        if options.dry_run is DryRun.SERVER:
            printer.print(dry_run(session, draft, service))
        elif attach:
            session.report.command_exit_code = run_attached(session, draft, service, tty=tty)
        else:
            printer.print(run_detached(session, draft, service))
        return session.report.command_exit_code or 0


def _run_options(params: dict[str, Any], words: tuple[str, ...], tty: bool) -> RunOptions:
    return RunOptions(
        words=words,
        words_are_command=bool(params["command"]),
        stdin=bool(params["stdin"]),
        leave_stdin_open=bool(params["leave_stdin_open"]),
        tty=tty,
        port=params["port"],
        image_pull_policy=params["image_pull_policy"],
        privileged=bool(params["privileged"]),
        restart=params["restart"],
        overrides=pod_overrides(params),
        run_label=not params["labels"],
        save_config=bool(params["save_config"]),
    )


def _check_flags(words: tuple[str, ...], params: dict[str, Any], attach: bool) -> None:
    if not words:
        raise UsageError("give the pod a name: kubectl secure run NAME --image IMAGE")
    try:
        parse_pod_name(words[0])
    except ValueError as error:
        raise UsageError(str(error)) from error
    if params["tty"] and not params["stdin"]:
        raise UsageError("-t needs -i")
    if params["rm"] and not attach:
        raise UsageError("--rm needs --attach or -i, so that there is an end to wait for")
    if params["rm"] and params["keep"]:
        raise UsageError("--rm and --keep contradict each other")
    if params["expose"] and not params["port"]:
        raise UsageError("--expose needs --port")
    if attach and params["dry_run"] != "none":
        raise UsageError("--dry-run cannot go with --attach, -i or -t")
    if attach and params["output"]:
        raise UsageError("-o cannot go with --attach or -i, since stdout is the command's")
    if not params["image"]:
        raise UsageError("--image is required")
