"""The flags with which `check`, `fix` and `reach` are given manifests."""

from collections.abc import Callable
from typing import Any

import click

from kubectl_secure.cli import completers
from kubectl_secure.cli.argv import F, switch

_FLAGS: tuple[Callable[[Any], Any], ...] = (
    click.option(
        "-f",
        "--filename",
        multiple=True,
        metavar="PATH",
        shell_complete=completers.FILE,
        help="A file or folder of manifests, or - for stdin.",
    ),
    switch("-R", "--recursive", help="Also read the folders within those of -f."),
    click.option(
        "-k",
        "--kustomize",
        multiple=True,
        metavar="DIR",
        shell_complete=completers.FOLDER,
        help="Build this kustomization, and read the result.",
    ),
)


def manifest_flags(command: F) -> F:
    for flag in reversed(_FLAGS):
        command = flag(command)
    return command
