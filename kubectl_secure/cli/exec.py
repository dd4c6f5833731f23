"""`kubectl secure exec`"""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from kubectl_secure.api.client import Client
from kubectl_secure.api.parallel import Background
from kubectl_secure.api.watchdog import watch_network
from kubectl_secure.cli.argv import TRAILING, Command, switch
from kubectl_secure.cli.global_flags import global_flags
from kubectl_secure.cli.output import OUTPUT, print_objects
from kubectl_secure.cli.pod_flags import grace_period, session_flags
from kubectl_secure.cli.values import Parsed, pairs, parse_workload, several
from kubectl_secure.errors import InputError, UsageError
from kubectl_secure.kubeconfig.resolve import resolve
from kubectl_secure.objects.fields import dig
from kubectl_secure.podspec import options
from kubectl_secure.session.exec_target import Place, find_place, warn_of_elevation
from kubectl_secure.session.report import Report
from kubectl_secure.session.wrapper import Wrapper
from kubectl_secure.terminal import stdio
from kubectl_secure.terminal.console import console
from kubectl_secure.terminal.signals import Interrupts
from kubectl_secure.yamltext.settings import read_settings

if TYPE_CHECKING:
    from kubectl_secure.session.exec import NeedsImage

_ID = Parsed("N", options.parse_id)


@click.command(cls=Command, options_metavar="[FLAGS]")
@click.argument("words", nargs=-1, metavar="POD|TYPE/NAME [-- COMMAND...]")
@click.option("-c", "--container", metavar="NAME", help="The container to enter, or with --image to run beside.")
@click.option("-f", "--filename", metavar="FILE", help="A manifest that names the pod or workload.")
@switch("-i", "--stdin", help="Send stdin. With no command, on by default.")
@switch("-t", "--tty", help="Use a terminal. With no command, on by default on a terminal.")
@click.option("--image", type=Parsed("IMAGE", options.parse_word), help="Add an ephemeral container of this image.")
@click.option("--uid", type=_ID, help="With --image: the user, instead of the target's.")
@click.option("--gid", type=_ID, help="With --image: the group, instead of the target's.")
@click.option("--env", multiple=True, type=pairs(options.parse_variable), help="With --image: a variable. Repeatable.")
@click.option(
    "--cap-add",
    multiple=True,
    type=several("NAME", options.parse_capability),
    help="With --image: a Linux capability to add.",
)
@click.option(
    "--dry-run",
    type=click.Choice(["none", "client", "server"]),
    metavar="=client|server",
    help="With --image: add nothing. `server` asks admission.",
)
@click.option("-o", "--output", type=OUTPUT, help="With --dry-run: yaml, json, name, or another format of kubectl's.")
@click.option("--config", metavar="FILE", help="Read this instead of your own config file.")
@session_flags
@click.pass_context
def command(click_context: click.Context, /, words: tuple[str, ...], **params: Any) -> int:
    """Run a command in a pod, as kubectl exec does, or open its best shell.

    With --image, it runs in an ephemeral container that sees the target's processes. That container ends with the
    session, but stays in the pod's spec for good. The wait for a running pod is 1m by default.

    \b
    Examples:
      kubectl secure exec deploy/web
      kubectl secure exec web-0 -c app -- tar -c /data > data.tar
      kubectl secure exec -i svc/db -- psql < dump.sql
      kubectl secure exec deploy/web --image busybox:1.37.0 -- ls /proc/1/root
    """
    # Imported here, so that --help and completion do not wait for the streaming code.
    from kubectl_secure.session.exec import NeedsImage, run_in_place

    params["dry_run"] = None if params["dry_run"] == "none" else params["dry_run"]
    _check_flags(words, params)
    report, trailing = click_context.obj, click_context.meta[TRAILING] or ()
    with Interrupts(params["timeout"]).installed() as interrupts:
        reference, namespace = _read_manifest(params) if params["filename"] else (words[0], None)
        try:
            parse_workload(reference)
        except ValueError as error:
            raise UsageError(str(error)) from error
        client = Client(resolve(global_flags(params)), read_only=bool(params["dry_run"]))
        report.namespace = namespace or client.target.namespace
        place = find_place(client, reference, namespace, params["container"], params["pod_running_timeout"])
        report.pod, report.removed = place.name, False
        Background(lambda: watch_network(client.transport, interrupts))
        warn_of_elevation(client, place)
        if not params["image"]:
            try:
                wrapper = _wrapper(trailing, params, container_stays=True)
                code = run_in_place(client, place, wrapper, interrupts, grace_period(params))
                report.command_exit_code = code
                return code
            except NeedsImage as failure:
                params["image"] = _offer_image(client, place, failure, params)
        wrapper = _wrapper(trailing, params, container_stays=False)
        return _run_ephemeral(client, place, wrapper, interrupts, report, params)


def _check_flags(words: tuple[str, ...], params: dict[str, Any]) -> None:
    if len(words) > 1:
        raise UsageError("the command goes after --, as in: kubectl secure exec web -- ls -l")
    if bool(words) == bool(params["filename"]):
        raise UsageError("name one target: POD, TYPE/NAME or -f FILE")
    for flag in ("uid", "gid", "env", "cap_add", "dry_run"):
        if params[flag] not in (None, ()) and not params["image"]:
            raise UsageError(f"--{flag.replace('_', '-')} needs --image, since a running container cannot be changed")
    if params["output"] and not params["dry_run"]:
        raise UsageError("-o needs --dry-run=client or --dry-run=server, since stdout is the command's")


def _read_manifest(params: dict[str, Any]) -> tuple[str, str | None]:
    """`TYPE/NAME`, and the namespace if the file has one."""
    path = params["filename"]
    try:
        document = read_settings(Path("/dev/stdin" if path == "-" else path))
    except UsageError as error:
        raise InputError(error.message) from error
    if isinstance(items := document.get("items"), list) and len(items) == 1:
        document = items[0]
    kind, name = dig(document, "kind"), dig(document, "metadata", "name")
    namespace = dig(document, "metadata", "namespace")
    if not (isinstance(kind, str) and isinstance(name, str) and isinstance(namespace, str | None)):
        raise InputError(f"{path} must hold one object, with a kind and a name")
    if namespace and params["namespace"] and namespace != params["namespace"]:
        raise UsageError(f"{path} names namespace {namespace}, and -n names {params['namespace']}")
    return f"{kind}/{name}", namespace


def _wrapper(trailing: Sequence[str], params: dict[str, Any], *, container_stays: bool) -> Wrapper:
    stdin, tty = params["stdin"], params["tty"]
    if trailing:  # As with kubectl, both are off unless asked for.
        stdin, tty = bool(stdin), bool(tty)
    sends, size = stdio.work_out_input(stdin, tty)
    return Wrapper(trailing, stdin=sends, size=size, container_stays=container_stays)


# Plain `exec` is timed against kubectl's, so what only an ephemeral container needs is imported where it is used.


def _offer_image(client: Client, place: Place, failure: "NeedsImage", params: dict[str, Any]) -> str:
    """The image that the user agreed to. Raises the failure otherwise."""
    from kubectl_secure.config import load_config
    from kubectl_secure.session.ephemeral import require_permission
    from kubectl_secure.session.shell_pod import DEFAULT_IMAGE

    image = (
        load_config(params["config"], client.target.context, place.namespace).settings.options.image or DEFAULT_IMAGE
    )
    failure.hints.append(f"add --image {image} to work beside it in an ephemeral container")
    if not stdio.all_terminals():
        raise failure
    console.warn(failure.message)
    require_permission(client, place)
    question = (
        f"Use an ephemeral container of {image}? It ends with this session, but can never be removed from the pod."
    )
    if not stdio.confirm(question):
        raise failure
    return image


def _run_ephemeral(
    client: Client, place: Place, wrapper: Wrapper, interrupts: Interrupts, report: Report, params: dict[str, Any]
) -> int:
    from kubectl_secure.cli.invocation import note_idle_capabilities
    from kubectl_secure.session.ephemeral import draft_for, negotiate, run_beside

    chosen = options.PodOptions(
        **{name: params[name] for name in ("image", "uid", "gid")},
        env=dict(chain(*params["env"])),
        cap_add=tuple(chain(*params["cap_add"])),
    )
    draft = draft_for(
        client, place, chosen, params["timeout"], grace_period(params), probe=params["dry_run"] != "client"
    )
    if params["dry_run"] == "client":
        print_objects([draft.pod], params["output"], f"container {draft.container} added (dry run)", params)
        return 0
    admission = negotiate(client, place, draft, report, repair=not params["no_repair"])
    note_idle_capabilities(admission.draft)
    if params["dry_run"]:
        for change in report.mutations:
            console.note(f"the server {change}")
        verb = f"container {draft.container} added (server dry run)"
        print_objects([admission.returned], params["output"], verb, params)
        return 0
    code = run_beside(client, admission.draft, wrapper, interrupts, report, params["pod_running_timeout"] or None)
    report.command_exit_code = code
    return code
