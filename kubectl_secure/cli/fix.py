"""`kubectl secure fix`"""

from typing import Any, Literal

import click

from kubectl_secure.check.fix.run import FixOptions, print_outcome, run_fix
from kubectl_secure.check.fix.side_effects import OwnerChoices
from kubectl_secure.check.options import ManifestOptions
from kubectl_secure.cli import completers
from kubectl_secure.cli.argv import TRAILING, Command, switch
from kubectl_secure.cli.global_flags import global_flags
from kubectl_secure.cli.manifest_flags import manifest_flags
from kubectl_secure.cli.values import Parsed
from kubectl_secure.errors import UsageError
from kubectl_secure.objects.fields import MAX_ID
from kubectl_secure.pod_security.levels import parse_level
from kubectl_secure.podspec.options import parse_id


def _parse_uid(text: str) -> int | Literal["image"]:
    if text == "image":
        return "image"
    if not text.isdecimal() or not 0 < int(text) <= MAX_ID:
        raise ValueError(f"{text!r} is neither `image` nor a number from 1 to {MAX_ID}")
    return int(text)


@click.command(cls=Command, options_metavar="[FLAGS]")
@manifest_flags
@switch("-w", "--write", help="Change the files in place, instead of printing a diff.")
@switch("--offline", help="Meet a Pod Security level, and ask no cluster.")
@click.option(
    "--level",
    type=Parsed("LEVEL[:v1.NN]", parse_level),
    shell_complete=completers.LEVELS,
    help="With --offline: restricted (the default) or baseline.",
)
@click.option(
    "--uid",
    type=Parsed("N|image", _parse_uid),
    help="For containers that must not be root and name no user: run as N, or as the image's own numeric user.",
)
@click.option(
    "--fs-group",
    type=Parsed("N", parse_id),
    help="For pods whose volumes a new user could not use. The kubelet changes their files' group for good.",
)
@switch("--read-only-root", help="Make the root filesystem read-only where a policy demands it.")
@switch("-q", "--quiet", help="Say nothing on stderr but warnings, errors and what still fails.")
@click.pass_context
def command(click_context: click.Context, /, **params: Any) -> int:
    """Make the smallest edits with which manifests are admitted.

    A workload is edited only if that gets it admitted. Where a flag must decide something first, it is left as it is,
    with exit 77. Comments and layout are kept. Files give a diff; stdin and -k give the whole stream.

    \b
    Examples:
      kubectl secure fix --uid image -f deploy.yaml
      kubectl secure fix --uid image --offline -R -f manifests/ --write
      helm template chart/ | kubectl secure fix --uid 1000 | kubectl apply -f -
    """
    flags = global_flags(params)
    options = FixOptions(
        manifests=ManifestOptions(params["filename"], bool(params["recursive"]), params["kustomize"]),
        write=bool(params["write"]),
        offline=bool(params["offline"]),
        level=params["level"],
        choices=OwnerChoices(params["uid"], params["fs_group"], bool(params["read_only_root"])),
    )
    if click_context.meta[TRAILING]:
        raise UsageError("fix takes no command")
    if options.level and not options.offline:
        raise UsageError("--level goes with --offline; online, the namespace's own policy decides")
    outcome = run_fix(options, flags)
    print_outcome(outcome)
    return outcome.exit_code
