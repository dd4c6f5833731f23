"""An admission webhook on loopback, which the real API server calls and a Python function drives."""

import base64
import contextlib
import copy
import json
import secrets
import ssl
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import jsonpatch

from tests.harness.cluster.admin import Cluster
from tests.harness.cluster.waiting import wait_until


@dataclass
class Verdict:
    """`status` is a Kubernetes Status, and denies the request. The API server adds its prefix to the message."""

    status: dict | None = None
    warnings: Sequence[str] = ()


Judge = Callable[[dict], Verdict | None]
"""Given each pod that is to be created. None admits it. A mutating webhook's judge changes the pod in place."""


def deny(message: str, **status) -> Verdict:
    return Verdict({"status": "Failure", "message": message, **status})


class Webhook:
    """In force when the constructor returns. In a namespace that other tests share, narrow it with `labels`."""

    def __init__(
        self,
        cluster: Cluster,
        namespace: str,
        judge: Judge,
        *,
        name: str = "pods.policy.example.com",
        mutating: bool = False,
        labels: dict[str, str] | None = None,
        timeout: int = 10,
        failure_policy: str = "Fail",
    ) -> None:
        self.pods: list[dict] = []
        """Each pod that it was asked about, as received."""
        self._judge, self._mutating = judge, mutating
        self._canary = f"canary-{secrets.token_hex(4)}"
        self._in_force = threading.Event()
        self._errors: list[Exception] = []
        authority = base64.b64encode((cluster.directory / "ca.crt").read_bytes()).decode()
        with contextlib.ExitStack() as opened:
            port = opened.enter_context(_serving(cluster, self._review))
            rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"]}
            registration = {
                "name": name,
                "clientConfig": {"url": f"https://127.0.0.1:{port}/", "caBundle": authority},
                "rules": [rule | {"resources": ["pods", "configmaps"]}],
                "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
                "objectSelector": {"matchLabels": labels or {}},
                "admissionReviewVersions": ["v1"],
                "sideEffects": "None",
                "timeoutSeconds": timeout,
                "failurePolicy": failure_policy,
            }
            kind = "mutating" if mutating else "validating"
            path = f"/apis/admissionregistration.k8s.io/v1/{kind}webhookconfigurations"
            cluster.api("POST", path, {"metadata": {"name": self._canary}, "webhooks": [registration]})
            opened.callback(cluster.request, "DELETE", f"{path}/{self._canary}")

            def consulted() -> bool:
                # A ConfigMap, because another policy could stop a pod before it came this far.
                canary = {"metadata": {"name": self._canary, "labels": labels}}
                cluster.request("POST", f"/api/v1/namespaces/{namespace}/configmaps?dryRun=All", canary)
                return self._in_force.is_set()

            wait_until(consulted)
            self._at_close = opened.pop_all()

    def __enter__(self) -> "Webhook":
        return self

    def __exit__(self, *_: object) -> None:
        self._at_close.close()
        if self._errors:
            raise self._errors[0]

    def _review(self, request: dict) -> dict:
        received = request["object"]
        if received["kind"] != "Pod":
            if request.get("name") == self._canary:
                self._in_force.set()
            return {"allowed": True}
        self.pods.append(received)
        pod = copy.deepcopy(received)
        try:
            verdict = self._judge(pod) or Verdict()
        except Exception as error:
            self._errors.append(error)
            verdict = deny(f"the test's judge raised {error!r}")
        response = {"allowed": verdict.status is None, "status": verdict.status, "warnings": list(verdict.warnings)}
        if self._mutating and response["allowed"] and pod != received:
            patch = jsonpatch.make_patch(received, pod).to_string()
            response |= {"patchType": "JSONPatch", "patch": base64.b64encode(patch.encode()).decode()}
        return response


@contextlib.contextmanager
def _serving(cluster: Cluster, review: Callable[[dict], dict]):
    """Yields the port. The API server's own certificate names the loopback address, so it serves here too."""
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(cluster.directory / "server.crt", cluster.directory / "server.key")

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def handle(self) -> None:
            with contextlib.suppress(OSError):  # The API server hangs up on a slow judge.
                super().handle()

        def do_POST(self) -> None:
            document = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            request = document.pop("request")
            body = json.dumps(document | {"response": review(request) | {"uid": request["uid"]}}).encode()
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()
