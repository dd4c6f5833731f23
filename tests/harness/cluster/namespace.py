"""A namespace for one test, with an unprivileged user who works in it."""

import copy
import secrets
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urlsplit

from tests.harness.cluster import kubeconfig, rbac
from tests.harness.cluster.admin import Cluster, run_kubectl
from tests.harness.cluster.proxy import Relay
from tests.harness.cluster.waiting import wait_until
from tests.harness.cluster.workstation import Workstation

PERMISSIVE_PSP = {
    "privileged": True,
    "allowedCapabilities": ["*"],
    "volumes": ["*"],
    "hostPorts": [{"min": 0, "max": 65535}],
    **dict.fromkeys(("hostIPC", "hostNetwork", "hostPID"), True),
    **{field: {"rule": "RunAsAny"} for field in ("fsGroup", "runAsUser", "seLinux", "supplementalGroups")},
}


class Namespace(Workstation):
    def __init__(
        self,
        cluster: Cluster,
        *,
        level: str | None = "restricted",
        rules: Sequence[dict] | None = None,
        cluster_rules: Sequence[dict] = (),
        labels: dict[str, str] | None = None,
        annotations: dict[str, str] | None = None,
        psp: dict | None = PERMISSIVE_PSP,
    ) -> None:
        """`rules` replaces the `edit` role. `psp` is the spec of the one PodSecurityPolicy usable here, up to 1.24."""
        self.cluster = cluster
        self.name = f"test-{secrets.token_hex(4)}"
        self.user = f"system:serviceaccount:{self.name}:user"
        self.path = f"/api/v1/namespaces/{self.name}"
        home = cluster.folder / f"home-{self.name}"
        self.kubeconfig = home / "kubeconfig"
        super().__init__(home, cluster.kubectl_path, self.kubeconfig)
        self._at_close.callback(shutil.rmtree, home, ignore_errors=True)

        labels = ({"pod-security.kubernetes.io/enforce": level} if level else {}) | (labels or {})
        metadata = {"name": self.name, "labels": labels, "annotations": annotations}
        cluster.api("POST", "/api/v1/namespaces", {"metadata": metadata})
        self._at_close.callback(self._delete_namespace)
        # The controller makes `default` too, but a pod could come first. Whoever loses that race gets a 409.
        cluster.request("POST", f"{self.path}/serviceaccounts", {"metadata": {"name": "default"}})
        cluster.api("POST", f"{self.path}/serviceaccounts", {"metadata": {"name": "user"}})
        issued = cluster.api("POST", f"{self.path}/serviceaccounts/user/token", {"spec": {"expirationSeconds": 86400}})
        self.token: str = issued["status"]["token"]
        kubeconfig.write(self.kubeconfig, cluster.connection, {"token": self.token}, self.name)

        if psp is not None and cluster.has_psp:
            self._allow_psp(psp)
        self.grant(rules)
        if cluster_rules:
            self.grant(cluster_rules, cluster_wide=True)

    def grant(self, rules: Sequence[dict] | None, *, cluster_wide: bool = False) -> None:
        """Give the user more rights, and wait until they are in force."""
        name, namespace = f"{self.name}-{secrets.token_hex(3)}", None if cluster_wide else self.name
        user = {"kind": "ServiceAccount", "namespace": self.name, "name": "user"}
        rbac.grant(self.cluster, name, namespace, user, rules)
        if cluster_wide:
            for plural in ("roles", "rolebindings"):
                self._at_close.callback(self.cluster.request, "DELETE", f"{rbac.path(plural, None)}/{name}")
        rbac.wait_for(self.cluster, self.token, namespace, rules)

    def kubectl(self, *args: str | Path, input: str | None = None, check: bool = True) -> subprocess.CompletedProcess:
        """As the user."""
        return run_kubectl([self.cluster.kubectl_path, *args], self.env, input, check)

    def apply(self, *objects: dict) -> list[dict]:
        """As admin."""
        return self.cluster.apply(*objects, namespace=self.name)

    def pods(self) -> list[dict]:
        """As admin. Pods that are being deleted are included."""
        return self.cluster.api("GET", f"{self.path}/pods")["items"]

    def local_volume(self, name: str) -> Path:
        """The folder behind a new, bound ReadWriteOnce claim. Unlike a hostPath volume, it is subject to fsGroup."""
        volume = f"{self.name}-{name}"
        folder = self.cluster.directory / f"volume-{volume}"
        folder.mkdir()
        self._at_close.callback(shutil.rmtree, folder, ignore_errors=True)
        node = {"key": "kubernetes.io/hostname", "operator": "In", "values": [self.cluster.node_name]}
        shared = {"accessModes": ["ReadWriteOnce"], "storageClassName": ""}
        volume_spec = shared | {
            "capacity": {"storage": "1Gi"},
            "local": {"path": str(folder)},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [node]}]}},
        }
        self._create_cluster_object("/api/v1/persistentvolumes", {"name": volume}, volume_spec)
        # A claim that the controller sees before its volume waits 15 s for the next attempt.
        wait_until(lambda: self._phase(f"/api/v1/persistentvolumes/{volume}") == "Available")
        claims = f"{self.path}/persistentvolumeclaims"
        claim_spec = shared | {"volumeName": volume, "resources": {"requests": {"storage": "1Gi"}}}
        self.cluster.api("POST", claims, {"metadata": {"name": name}, "spec": claim_spec})
        wait_until(lambda: self._phase(f"{claims}/{name}") == "Bound")
        return folder

    def through(self, proxy: Relay) -> "Namespace":
        """The same namespace, user and home, with a kubeconfig that names the proxy as its server."""
        connection = self.cluster.connection | {"server": proxy.url}
        if (host := urlsplit(self.cluster.server).hostname) != "127.0.0.1":
            connection.setdefault("tls-server-name", host)
        routed = copy.copy(self)
        routed.kubeconfig = self.home / f"kubeconfig-{secrets.token_hex(3)}"
        routed.env = self.env | {"KUBECONFIG": str(routed.kubeconfig)}
        kubeconfig.write(routed.kubeconfig, connection, {"token": self.token}, self.name)
        return routed

    def _allow_psp(self, spec: dict) -> None:
        """For every service account here, so that controllers' pods are admitted too."""
        seccomp = {"seccomp.security.alpha.kubernetes.io/allowedProfileNames": "*"}
        metadata = {"name": self.name, "annotations": seccomp}
        self._create_cluster_object("/apis/policy/v1beta1/podsecuritypolicies", metadata, spec)
        use = {"apiGroups": ["policy"], "resources": ["podsecuritypolicies"], "resourceNames": [self.name]}
        rules = [use | {"verbs": ["use"]}]
        accounts = {"kind": "Group", "name": f"system:serviceaccounts:{self.name}"}
        rbac.grant(self.cluster, "psp", self.name, accounts, rules)
        rbac.wait_for(self.cluster, self.token, self.name, rules)

    def _create_cluster_object(self, collection: str, metadata: dict, spec: dict) -> None:
        self.cluster.api("POST", collection, {"metadata": metadata, "spec": spec})
        self._at_close.callback(self.cluster.request, "DELETE", f"{collection}/{metadata['name']}")

    def _phase(self, path: str) -> str | None:
        return self.cluster.api("GET", path)["status"].get("phase")

    def _delete_namespace(self) -> None:
        """The namespace controller takes seconds to begin, and other tests need the node's room now."""
        self.cluster.request("DELETE", self.path)
        self.cluster.request("DELETE", f"{self.path}/pods", {"gracePeriodSeconds": 0})
