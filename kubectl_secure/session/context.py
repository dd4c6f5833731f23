"""What every step of `shell`, `run` and `exec` is given."""

from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from typing import TYPE_CHECKING

from kubectl_secure.kubeconfig.flags import GlobalFlags
from kubectl_secure.session.report import Report
from kubectl_secure.terminal.signals import Interrupts

# These are imported where they are used, so that --help and completion do not wait for them.
if TYPE_CHECKING:
    from kubectl_secure.api.client import Client
    from kubectl_secure.config import Config

GRACE_SECONDS = 30
# A container's first process often ignores SIGTERM, and `run --rm` would then wait out the whole period.
RUN_GRACE_SECONDS = 3


class DryRun(Enum):
    NONE = "none"
    CLIENT = "client"
    SERVER = "server"


@dataclass(frozen=True)
class SessionOptions:
    dry_run: DryRun
    # Whether the pod is removed afterwards.
    remove: bool
    repair: bool
    timeout: float | None
    start_timeout: float | None
    grace_seconds: int
    # Whether a flag gave it.
    grace_is_asked: bool
    config_file: str | None
    field_manager: str = "kubectl-secure"
    # Whether even a client dry run reads from the cluster, as --like does.
    reads_cluster: bool = False


@dataclass(frozen=True)
class UserCommand:
    """What to run. With no words it is the best shell, and None leaves stdin or the terminal to be worked out."""

    words: tuple[str, ...]
    stdin: bool | None
    tty: bool | None


@dataclass
class Session:
    flags: GlobalFlags
    options: SessionOptions
    interrupts: Interrupts
    report: Report

    @cached_property
    def client(self) -> "Client":
        from kubectl_secure.api.client import Client
        from kubectl_secure.kubeconfig.resolve import resolve

        return Client(resolve(self.flags), read_only=self.options.dry_run is not DryRun.NONE)

    @cached_property
    def config(self) -> "Config":
        from kubectl_secure.config import load_config

        context, namespace = self._location
        return load_config(self.options.config_file, context, namespace or "default")

    @property
    def namespace(self) -> str | None:
        """None only for a client dry run with no namespace chosen."""
        return self._location[1]

    @property
    def is_offline(self) -> bool:
        return self.options.dry_run is DryRun.CLIENT and not self.options.reads_cluster

    @cached_property
    def _location(self) -> tuple[str | None, str | None]:
        """The context and the namespace. Offline, there need be no kubeconfig."""
        from kubectl_secure.kubeconfig.resolve import locate

        if self.is_offline:
            return locate(self.flags)
        return self.client.target.context, self.client.target.namespace
