"""Start a cluster on this machine."""

import contextlib
import random
import socket
from collections.abc import Sequence

import requests

from tests.harness.cluster import control_plane, credentials, node, programs
from tests.harness.cluster.admin import Cluster
from tests.harness.cluster.sandbox import Sandbox, check_machine


class LocalCluster(Cluster):
    """Ready for pods when the constructor returns. It ends with `stop()`, or with the process that made it."""

    def __init__(self, version: str = programs.CURRENT, api_flags: Sequence[str] = ()) -> None:
        fetch(version)
        self._api_flags = list(api_flags)
        self._sandbox = Sandbox()
        try:
            self._start(version)
        except BaseException:
            self._sandbox.stop()
            raise

    def __enter__(self) -> "LocalCluster":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def restart_api_server(self, api_flags: Sequence[str] | None = None) -> None:
        """Kill the API server and wait for a new one on the same port. `api_flags` replaces the extra flags."""
        if api_flags is not None:
            self._api_flags = list(api_flags)
        self._sandbox.start("api-server", self._api_command + self._api_flags)
        self._sandbox.wait_for("the API server", lambda: self._get("/readyz"))

    def stop(self) -> None:
        self.close()
        self._sandbox.stop()

    def _start(self, version: str) -> None:
        sandbox, folder = self._sandbox, self._sandbox.folder
        api_port, etcd_port, peer_port, kubelet_port = free_ports(4)
        credentials.write(folder, f"https://127.0.0.1:{api_port}")
        super().__init__(folder, programs.kubernetes(version) / "kubectl")
        self._api_command = control_plane.api_server(version, api_port, etcd_port)

        sandbox.start("etcd", control_plane.etcd(etcd_port, peer_port))
        sandbox.start("containerd", node.containerd(folder, version))
        sandbox.wait_for("containerd", node.socket(folder).exists)
        sandbox.start("api-server", self._api_command + self._api_flags)
        sandbox.run("image-import", node.import_images(folder, version))
        sandbox.wait_for("the API server", lambda: self._get("/readyz"))
        sandbox.start("controller-manager", control_plane.controller_manager(version))
        sandbox.start("scheduler", control_plane.scheduler(version))
        sandbox.start("kubelet", node.kubelet(folder, version, kubelet_port))
        sandbox.wait_for("the node", self._node_takes_pods)
        sandbox.wait_for("the controllers", lambda: self._get("/api/v1/namespaces/default/serviceaccounts/default"))

    def _node_takes_pods(self) -> bool:
        """A node is born with a not-ready taint, which the controller manager lifts."""
        response = self._get(f"/api/v1/nodes/{node.NAME}")
        return bool(response) and not response.json()["spec"].get("taints")

    def _get(self, path: str) -> requests.Response | None:
        with contextlib.suppress(requests.RequestException):
            return self.request("GET", path)
        return None


def fetch(version: str) -> None:
    """Raise NoCluster unless this machine can start that version."""
    check_machine()
    programs.kubernetes(version)
    programs.node_files()
    programs.containerd_files(version)
    programs.image_files()


def free_ports(count: int) -> list[int]:
    """Below the range that the kernel hands out, so that no connection takes one before its server binds it."""
    ports: set[int] = set()
    while len(ports) < count:
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", random.SystemRandom().randrange(20000, 32000)))
            ports.add(probe.getsockname()[1])
    return list(ports)
