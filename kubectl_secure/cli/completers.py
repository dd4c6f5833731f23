"""What click calls to complete a flag's value or an argument."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

    from kubectl_secure.cli.completion_names import Names

Completer = Callable[[click.Context, click.Parameter, str], "list[str] | list[CompletionItem]"]


def names(look_up: Callable[["Names"], Iterable[str]]) -> Completer:
    """Names from the kubeconfig, the config or the cluster."""

    def complete(context: click.Context, _param: click.Parameter, incomplete: str) -> list[str]:
        # Imported here, so that a command that is run does not load it.
        from kubectl_secure.cli.completion_names import Names

        found = look_up(Names(context.params, incomplete))
        return [name for name in dict.fromkeys(found) if name.startswith(incomplete)]

    return complete


def words(*choices: str) -> Completer:
    """The usual values of a flag that takes others too."""
    return lambda _context, _param, incomplete: [word for word in choices if word.startswith(incomplete)]


FILE: Completer = click.Path().shell_complete
FOLDER: Completer = click.Path(file_okay=False).shell_complete
NAMESPACES = names(lambda found: found.namespaces())
LEVELS = words("restricted", "baseline")
FORMATS = words("json", "yaml", "name")
# For the flags that are declared as data: by the flag's name, or else by what its help calls the value.
_BY_NAME = {
    "--namespace": NAMESPACES,
    "--context": names(lambda found: found.kubeconfig.contexts),
    "--cluster": names(lambda found: found.kubeconfig.clusters),
    "--user": names(lambda found: found.kubeconfig.users),
    "--service-account": names(lambda found: found.listed("serviceaccounts")),
    "--runtime-class": names(lambda found: found.runtime_classes()),
    "--node-selector": names(lambda found: found.node_labels()),
    "--toleration": names(lambda found: found.taints()),
    "--seccomp": words("default", "none", "localhost/"),
    "FILE": FILE,
    "DIR": FOLDER,
    "KIND:SOURCE[:PATH][:ro]": names(lambda found: found.mounts()),
}


def for_flag(name: str, metavar: str) -> Completer | None:
    return _BY_NAME.get(name) or _BY_NAME.get(metavar)
