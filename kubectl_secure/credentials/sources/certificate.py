"""A client certificate from the cluster's own signer.

It never approves its own request, since whoever may approve one can become any user.

The session's state has `pending`, the name and private key of a request that is not yet answered, and `held`, the
expiry and fingerprint of the certificate that the broker serves in the meantime.
"""

import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from kubectl_secure.credentials import fast_path
from kubectl_secure.credentials.sources.base import Caller, IssuedCredential, Source, SourceState, State
from kubectl_secure.credentials.sources.flags import parse_lifetime
from kubectl_secure.credentials.sources.source_context import SourceContext, require_context
from kubectl_secure.errors import UsageError
from kubectl_secure.kubeconfig.exec_plugin import WAIT_SECONDS, fingerprint
from kubectl_secure.kubeconfig.flags import KUBECTL_FLAGS, GlobalFlags
from kubectl_secure.terminal.durations import parse_duration
from kubectl_secure.terminal.flags import Flag, FlagTable

_CLIENT_SIGNER = "kubernetes.io/kube-apiserver-client"
# How long to wait for approval, with and without someone at a terminal.
_ATTENDED_WAIT = 120.0
_UNATTENDED_WAIT = 5.0
_RENEWAL_REQUEST_TIMEOUT = 2.0


@dataclass(frozen=True)
class CertificateSettings:
    kubectl: GlobalFlags
    common_name: str
    groups: tuple[str, ...] = ()
    duration: int = 24 * 3600
    signer_name: str = _CLIENT_SIGNER
    wait: float | None = None

    def __post_init__(self) -> None:
        require_context(self.kubectl)
        if not 1 <= len(self.common_name.encode()) <= 64:
            raise UsageError("--common-name must be 1 to 64 bytes long, which is X.509's limit")
        if not all(self.groups):
            raise UsageError("--group must not be empty")
        if self.kubectl.namespace:
            raise UsageError("a certificate belongs to no namespace, so leave out --namespace")


_FLAGS = FlagTable(
    CertificateSettings,
    {
        "common_name": Flag("--common-name", "USER", "The user that the certificate names.", required=True),
        "groups": Flag("--group", "NAME", "A group that it names. Repeatable.", repeatable=True),
        "duration": Flag("--duration", "DURATION", "The life to ask for, 10m or more (24h).", parse_lifetime),
        "signer_name": Flag("--signer-name", "NAME", f"Instead of {_CLIENT_SIGNER}."),
        "wait": Flag(
            "--wait", "DURATION", "How long to wait for approval (2m at a terminal, and otherwise 5s).", parse_duration
        ),
        "kubectl": KUBECTL_FLAGS,
    },
)


class CertificateSource(Source[CertificateSettings]):
    kind = "certificate"
    summary = "Request a client certificate for a key made here"
    usage = "--context NAME --common-name USER [FLAGS]"
    help = """Request a client certificate for a key made here, as the user of another context. \
Someone else approves it.

    kubectl does not pass its --kubeconfig on to a plugin, so give it here too if you use it.

    \b
    Example:
      kubectl-secure credential certificate --context bootstrap \\
        --common-name ada --group developers
    """
    flags = _FLAGS
    uses_context = True
    needs_approval = True

    @property
    def label(self) -> str:
        return f"a certificate for {self.settings.common_name} through context {self.settings.kubectl.context}"

    @property
    def longest_wait(self) -> float:
        # The other context may need a login of its own.
        return WAIT_SECONDS + 60 + (self.settings.wait or _ATTENDED_WAIT)

    @cached_property
    def _context(self) -> SourceContext:
        return SourceContext(self.settings.kubectl)

    def variables(self) -> Sequence[str]:
        return self._context.VARIABLES

    def files(self) -> Sequence[str]:
        return self._context.files()

    def identity(self, caller: Caller) -> Mapping[str, Any]:
        settings = self.settings
        wanted = [settings.common_name, sorted(set(settings.groups)), settings.signer_name, settings.duration]
        # The content of a token file is left out, or each rotation of it would need a new approval.
        return {"through": self._context.identity(), "wanted": wanted}

    def obtain(self, session: SourceState, caller: Caller) -> IssuedCredential:
        from kubectl_secure.credentials.sources.signing_request import LEAST_USEFUL_SECONDS, SigningRequest

        if _held_seconds(session) > LEAST_USEFUL_SECONDS and not caller.explicit_login:
            # This is an early renewal, and must not hold up the command that the old certificate can serve.
            client = self._context.client(interactive=False, request_timeout=_RENEWAL_REQUEST_TIMEOUT)
            wait = 0.0
            attended = False
        else:
            client = self._context.client(interactive=caller.interactive)
            attended = caller.interactive or caller.explicit_login
            default_wait = _ATTENDED_WAIT if attended else _UNATTENDED_WAIT
            wait = default_wait if self.settings.wait is None else self.settings.wait
        request = SigningRequest(client, session, self.settings)
        issued = request.collect(wait, announce=attended, start_over=caller.explicit_login)
        session.state["held"] = {"expires": issued.expires, "fingerprint": fingerprint("", issued.certificate)}
        return issued

    def is_waiting_for_approval(self, state: State) -> bool:
        return "pending" in state

    def logout_note(self, state: State, *, revoked: bool) -> str:
        return "the certificate's key is destroyed, and the next certificate needs a new approval"


def _held_seconds(session: SourceState) -> float:
    """How much longer the broker can serve the certificate that it has. One that the server rejected is forgotten."""
    held = session.state.get("held")
    if not held:
        return 0
    if os.environ.get(fast_path.REJECTED) == held["fingerprint"]:
        del session.state["held"]
        return 0
    return float(held["expires"]) - time.time()
