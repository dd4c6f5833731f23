"""A client certificate from the cluster's own signer. Someone else approves it: to do so is to be any user at all.

The session holds `pending`, the key and name of a request that is not yet answered, and `held`, which says until
when the broker has a certificate to serve in the meantime.
"""

import os
import time
from collections.abc import Mapping, Sequence
from email.utils import parsedate_to_datetime
from typing import Any

from kubectl_secure.api.client import Client, Object, api_path
from kubectl_secure.api.status import ApiError
from kubectl_secure.credentials import hit
from kubectl_secure.credentials.source import Caller, Issued, Session, Source
from kubectl_secure.credentials.sources.source_context import SourceContext
from kubectl_secure.errors import Failure, Refused, Unavailable
from kubectl_secure.kubeconfig.exec_plugin import WAIT_SECONDS, fingerprint
from kubectl_secure.terminal.console import console

CLIENT_SIGNER = "kubernetes.io/kube-apiserver-client"
_WATCHED_WAIT, _UNWATCHED_WAIT = 120.0, 5.0
_RENEWAL_REPLY_SECONDS = 2.0
_LEAST_USEFUL_SECONDS = 3.0
_ASK_AGAIN = "make a new request with: kubectl secure auth login"


class CertificateSource(Source):
    kind = "certificate"
    durable = True

    def __init__(
        self,
        context: SourceContext,
        common_name: str,
        groups: Sequence[str],
        signer: str,
        seconds: int,
        wait: float | None,
    ) -> None:
        self._context, self._wait = context, wait
        self._wanted = common_name, sorted(set(groups)), signer, seconds
        self.label = f"a certificate for {common_name} through context {context.flags.context}"
        self.patience = WAIT_SECONDS + 60 + (wait or _WATCHED_WAIT)  # The other context may need a login of its own.

    def variables(self) -> Sequence[str]:
        return self._context.VARIABLES

    def files(self) -> Sequence[str]:
        return self._context.files()

    def identity(self, caller: Caller) -> Mapping[str, Any]:
        # The content of a token file is left out: each rotation would cost an approval, for the very same subject.
        return {"through": self._context.identity(), "wanted": self._wanted}

    def obtain(self, session: Session, caller: Caller) -> Issued:
        if _holds_good_certificate(session) and not caller.explicit_login:
            client = self._context.client(interactive=False, reply_seconds=_RENEWAL_REPLY_SECONDS)
            return self._collect(client, session, 0, announce=False, start_over=False)
        watched = caller.interactive or caller.explicit_login
        wait = (_WATCHED_WAIT if watched else _UNWATCHED_WAIT) if self._wait is None else self._wait
        client = self._context.client(interactive=caller.interactive)
        return self._collect(client, session, wait, announce=watched, start_over=caller.explicit_login)

    def _collect(self, client: Client, session: Session, wait: float, *, announce: bool, start_over: bool) -> Issued:
        request = _find(client, session.state["pending"]["name"]) if "pending" in session.state else None
        try:
            if request and (issued := _outcome(client, session, request)):
                return issued
        except _Expired:
            request = None
        except _Dead:
            # It is reported until the cluster cleans it up, or a caller in the background would ask again and again.
            if not start_over:
                raise
            request = None
        request = request or self._submit(client, session)
        name = session.state["pending"]["name"]
        approve = f"kubectl certificate approve {name}"
        deadline, pause = time.monotonic() + wait, 0.1
        while not (issued := _outcome(client, session, request)):
            approved = _condition(request, "Approved")
            if (left := deadline - time.monotonic()) <= 0:
                if approved:
                    raise Unavailable(
                        f"certificate request {name} is approved, but {self._wanted[2]} has issued no certificate",
                        "try again later; some clusters, such as EKS, never issue client certificates",
                    )
                raise Refused(
                    f"certificate request {name} is waiting for approval",
                    f"ask an administrator to run: {approve}",
                    "then run your command again, which resumes this request",
                )
            if announce and not approved:
                console.note(f"waiting up to {wait:g} s for an administrator to run: {approve}")
            time.sleep(min(pause, left))
            pause = min(pause * 2, 2.0)
            if not (request := _find(client, name)):
                del session.state["pending"]
                raise Refused(f"certificate request {name} was deleted before it was answered", _ASK_AGAIN)
        return issued

    def _submit(self, client: Client, session: Session) -> Object:
        from kubectl_secure.credentials.sources.signing_request import prepare

        key, request = prepare(*self._wanted)
        session.state["pending"] = {"name": request["metadata"]["name"], "key": key}
        session.save()  # Or an approval could be spent on a key that is lost.
        try:
            return client.write("POST", _path(), request, dry_run=False).body
        except ApiError as error:
            if error.from_server and error.code < 500:
                del session.state["pending"]
            raise self._explained(error) from None

    def _explained(self, error: ApiError) -> ApiError:
        error.message = f"context {self._context.flags.context!r} could not request a certificate: {error.message}"
        if error.code == 403 and "cannot create" in error.message:
            error.hints = ["its user needs `create` and `get` on certificatesigningrequests"]
        return error


class _Dead(Refused):
    """The request will never give a certificate that we can use."""


class _Expired(Unavailable):
    """The certificate ran out before it was collected."""


def _holds_good_certificate(session: Session) -> bool:
    held = session.state.get("held")
    if held and os.environ.get(hit.REJECTED) == held["fingerprint"]:
        del session.state["held"]
        return False
    return bool(held and held["expires"] > time.time() + _LEAST_USEFUL_SECONDS)


def _outcome(client: Client, session: Session, request: Object) -> Issued | None:
    from kubectl_secure.credentials.sources.signing_request import certificate_for

    name, key = session.state["pending"]["name"], session.state["pending"]["key"]
    for kind, verb in (("Denied", "was denied"), ("Failed", "could not be signed")):
        if condition := _condition(request, kind):
            reason = condition.get("message") or condition.get("reason") or "no reason was given"
            raise _Dead(f"certificate request {name} {verb}: {reason}", _ASK_AGAIN)
    if not (encoded := (request.get("status") or {}).get("certificate")):
        return None
    if not (certificate := certificate_for(key, encoded)):
        raise _Dead(f"the certificate in request {name} is not for the key that was made here", _ASK_AGAIN)
    life = certificate.not_after - _server_time(client, name)
    del session.state["pending"]
    if life < _LEAST_USEFUL_SECONDS:
        raise _Expired(f"the certificate in request {name} has already expired", _ASK_AGAIN)
    now = time.time()
    session.state["held"] = {"expires": now + life, "fingerprint": fingerprint("", certificate.pem)}
    # The last third of its life is left for someone to approve the next.
    return Issued(now + life, "", certificate.pem, key, certificate.common_name, renew_at=now + life * 2 / 3)


def _condition(request: Object, kind: str) -> Object | None:
    conditions = (request.get("status") or {}).get("conditions") or []
    return next((found for found in conditions if found.get("type") == kind and found.get("status") == "True"), None)


def _find(client: Client, name: str) -> Object | None:
    """Not `Client.find`: to take a 403 for absence would make a new request on every call."""
    try:
        return client.get(_path(name))
    except ApiError as error:
        if error.from_server and error.code == 404:
            return None
        raise


def _server_time(client: Client, name: str) -> float:
    """It is the server that judges a certificate's dates, and our clock may be hours off."""
    try:
        exchange = client.transport.send("GET", _path(name), {})
        client.transport.finish(exchange)
        return parsedate_to_datetime(exchange.response.getheader("Date", "")).timestamp() + 1  # It is rounded down.
    except (Failure, ValueError):
        return time.time()


def _path(name: str | None = None) -> str:
    return api_path("certificatesigningrequests", name=name, api="certificates.k8s.io/v1")
