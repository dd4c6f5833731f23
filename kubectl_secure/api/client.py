"""Kubernetes objects over the transport: get, list, create, delete, watch, and follow a log."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from urllib.parse import quote

from kubectl_secure.api.retry import attempts
from kubectl_secure.api.status import ApiError, ReplyLost
from kubectl_secure.api.transport import CONNECTION_ERRORS, Query, Transport
from kubectl_secure.errors import Unavailable, UsageError
from kubectl_secure.kubeconfig.resolve import Target
from kubectl_secure.objects.fields import Object

PAGE_SIZE = 500
_RETRY_PAUSES = (0.0, 0.25, 1.0)


def api_path(resource: str, namespace: str | None = None, name: str | None = None, api: str = "v1") -> str:
    """The URL path of a collection or an object. `resource` may end in a subresource, as in `pods/exec`."""
    plural, _, subresource = resource.partition("/")
    for segment in (namespace, name):
        if segment is not None and (segment in ("", ".", "..") or "/" in segment):
            raise UsageError(f"{segment!r} is not a valid name")
    segments = ["namespaces", namespace] if namespace else []
    segments += [segment for segment in (plural, name, subresource) if segment]
    tail = "/".join(quote(segment, safe="", errors="replace") for segment in segments)
    root = "apis" if "/" in api else "api"
    return f"/{root}/{api}/{tail}"


@dataclass(frozen=True)
class Reply:
    body: Object
    warnings: list[str]


class Client:
    """Safe to share between threads. With `read_only`, nothing that it sends can change the cluster."""

    def __init__(self, target: Target, *, read_only: bool = False) -> None:
        self.target = target
        self.transport = Transport(target)
        self.read_only = read_only

    def get(self, path: str, query: Query | None = None) -> Object:
        return self._call_with_retries("GET", path, query or {}).body

    def find(self, path: str) -> Object | None:
        """The object, or None when it is absent or not ours to read."""
        try:
            return self.get(path)
        except ApiError as error:
            if error.is_forbidden_or_absent:
                return None
            raise

    def namespace(self, name: str) -> Object | None:
        """None when it is not ours to read. Raises if it does not exist, which listing things in it would not show."""
        try:
            return self.get(api_path("namespaces", name=name))
        except ApiError as error:
            if error.code != 403:
                raise
            return None

    def items(self, path: str, query: Query | None = None) -> Iterator[Object]:
        page_query = {**(query or {}), "limit": str(PAGE_SIZE)}
        while True:
            page = self.get(path, page_query)
            yield from page.get("items") or []
            token = page.get("metadata", {}).get("continue")
            if not token:
                return
            page_query["continue"] = token

    def find_items(self, path: str, query: Query | None = None) -> list[Object] | None:
        """The collection, or None when the server has no such kind or it is not ours to list."""
        try:
            return list(self.items(path, query))
        except ApiError as error:
            if error.is_forbidden_or_absent:
                return None
            raise

    def visible_items(self, path: str, query: Query | None = None) -> list[Object]:
        """The collection, which is empty to someone who may not list it."""
        return self.find_items(path, query) or []

    def review(self, path: str, body: Object, *, as_user: str = "") -> Object:
        """Ask one of the review APIs, which answer a POST and store nothing.

        `as_user` is a user to impersonate, for a client that impersonates no one already.
        """
        reply = self._call_with_retries("POST", path, {}, body, as_user)
        status: Object = reply.body.get("status", {})
        return status

    def write(self, method: str, path: str, body: Object, *, dry_run: bool, manager: str = "kubectl-secure") -> Reply:
        """POST, PUT or PATCH. A real write is sent once: the caller decides what a lost reply means."""
        query = {"fieldValidation": "Strict", "fieldManager": manager}
        if dry_run:
            return self._call_with_retries(method, path, query | {"dryRun": "All"}, body)
        self._require_writable()
        return self._call(method, path, query, body)

    def delete(self, path: str, uid: str, grace_seconds: int | None = None) -> bool:
        """Delete the object only if it is still the one with this UID. False when it was already gone."""
        self._require_writable()
        options = {
            "preconditions": {"uid": uid},
            "propagationPolicy": "Background",
            "gracePeriodSeconds": grace_seconds,
        }
        try:
            self._call_with_retries("DELETE", path, {}, options)
        except ApiError as error:
            if error.from_server and error.code in (404, 409):
                return False
            raise
        return True

    def watch(self, path: str, query: Query) -> Iterator[Object]:
        """Events, until the server ends the watch. It is asked to end it before our own timeout would."""
        seconds = max(1, int(self.transport.reply_seconds * 2 / 3))
        exchange = self.transport.send("GET", path, {**query, "watch": "true", "timeoutSeconds": str(seconds)})
        try:
            for line in exchange.response:
                yield json.loads(line)
        except (*CONNECTION_ERRORS, ValueError) as error:
            raise self.transport.lost(error) from error
        finally:
            exchange.close()

    def follow(self, path: str, query: Query) -> Iterator[bytes]:
        """The body as it arrives, with no timeout."""
        exchange = self.transport.send("GET", path, query)
        exchange.socket.settimeout(None)
        try:
            while chunk := exchange.response.read1(2**16):
                self.transport.heard()
                yield chunk
        except CONNECTION_ERRORS as error:
            raise self.transport.lost(error) from error
        finally:
            exchange.close()

    def _require_writable(self) -> None:
        if self.read_only:
            raise AssertionError("a write was attempted through a read-only client")

    def _call_with_retries(
        self, method: str, path: str, query: Query, body: Object | None = None, as_user: str = ""
    ) -> Reply:
        """Only for a request that does no harm if the server receives it twice."""
        for is_last in attempts(*_RETRY_PAUSES):
            try:
                reply = self._call(method, path, query, body, as_user)
                break
            except (ReplyLost, ApiError) as error:
                if is_last or not _is_transient(error):
                    raise
        return reply

    def _call(self, method: str, path: str, query: Query, body: Object | None, as_user: str = "") -> Reply:
        headers = {"Accept": "application/json"}
        if as_user:
            headers["Impersonate-User"] = as_user
        if not self.target.disable_compression:
            headers["Accept-Encoding"] = "gzip"
        content = None
        if body is not None:
            content = json.dumps(body).encode()
            is_patch = method == "PATCH"
            headers["Content-Type"] = "application/strategic-merge-patch+json" if is_patch else "application/json"
        exchange = self.transport.send(method, path, query, content, headers)
        try:
            answer = json.loads(self.transport.finish(exchange))
        except ValueError:
            answer = None
        if not isinstance(answer, dict):
            raise Unavailable(f"{self.target.server} did not answer as a Kubernetes API server does")
        return Reply(answer, exchange.warnings)


def _is_transient(error: ReplyLost | ApiError) -> bool:
    if isinstance(error, ApiError):
        return error.code >= 500 and not error.is_denial
    # A request that timed out has already used all the time that it was given.
    return not isinstance(error.__cause__, TimeoutError)
