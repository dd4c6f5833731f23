"""Run an admission engine's program beside a private cluster, on loopback."""

import contextlib
import functools
import ipaddress
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import pytest
import requests

from tests.harness.cluster import kubeconfig, rbac
from tests.harness.cluster.admin import Cluster
from tests.harness.cluster.waiting import wait_until
from tests.harness.cluster.workstation import SETPRIV

Address = ipaddress.IPv4Address | ipaddress.IPv6Address


@dataclass(frozen=True)
class Program:
    path: Path
    crds: Path


def variable(engine: str) -> str:
    return f"KUBECTL_SECURE_TEST_{engine.upper()}"


def named_program(engine: str) -> Program:
    """Skips the test if the engine's variable is unset, also in CI. Fails it if a variable is wrong."""
    name = variable(engine)
    if not os.environ.get(name):
        pytest.skip(f"this test needs a real {engine}: name its program in {name} and its CRDs in {name}_CRDS")
    path = Path(os.environ[name]).expanduser().resolve()
    if not (path.is_file() and os.access(path, os.X_OK)):
        pytest.fail(f"{name} names {path}, which is not an executable file", pytrace=False)
    if not os.environ.get(f"{name}_CRDS"):
        pytest.fail(f"{name} is set, so {name}_CRDS must name the folder of {engine}'s CRDs", pytrace=False)
    crds = Path(os.environ[f"{name}_CRDS"]).expanduser().resolve()
    if not crds.is_dir():
        pytest.fail(f"{name}_CRDS names {crds}, which is not a folder", pytrace=False)
    return Program(path, crds)


def has_webhook(cluster: Cluster, name: str) -> bool:
    """Whether a validating webhook of that name is registered."""
    listed = cluster.api("GET", "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations")
    return any(webhook["name"] == name for item in listed["items"] for webhook in item.get("webhooks", []))


def install_crds(cluster: Cluster, folder: Path) -> None:
    created = cluster.kubectl("create", "--validate=false", "--recursive", f"--filename={folder}", "--output=name")
    for line in created.stdout.split():
        wait_until(functools.partial(_is_established, cluster, line.partition("/")[2]), 120)


def _is_established(cluster: Cluster, crd: str) -> bool:
    """`kubectl wait` fails on a CRD that has no conditions yet."""
    status = cluster.api("GET", f"/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{crd}/status")["status"]
    return any(each["type"] == "Established" and each["status"] == "True" for each in status["conditions"] or [])


def service_account(cluster: Cluster, namespace: str, name: str) -> Path:
    """The kubeconfig of a new cluster-admin service account. An engine admits whatever its own account sends."""
    accounts = f"/api/v1/namespaces/{namespace}/serviceaccounts"
    cluster.api("POST", "/api/v1/namespaces", {"metadata": {"name": namespace}})
    cluster.api("POST", accounts, {"metadata": {"name": name}})
    token = cluster.api("POST", f"{accounts}/{name}/token", {"spec": {"expirationSeconds": 86400}})["status"]["token"]
    everything = [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]
    rbac.grant(cluster, name, None, {"kind": "ServiceAccount", "namespace": namespace, "name": name}, everything)
    rbac.wait_for(cluster, token, None, everything)
    return kubeconfig.write(cluster.directory / f"{name}.conf", cluster.connection, {"token": token})


def answers(url: str, ca_file: Path | None = None) -> bool:
    with requests.Session() as session, contextlib.suppress(requests.RequestException):
        session.trust_env = False
        return session.get(url, verify=str(ca_file) if ca_file else True, timeout=5).ok
    return False


@contextlib.contextmanager
def serving(
    cluster: Cluster, name: str, command: list, environment: dict[str, str], is_ready: Callable[[], object]
) -> Iterator[None]:
    """The engine is ready on entry. It is killed as soon as it is seen with a socket that is not on loopback."""
    home, log = cluster.directory / f"{name}-home", cluster.directory / f"logs/{name}.log"
    home.mkdir()
    # The parent-death signal ends it even when pytest is killed.
    command = [*([SETPRIV, "--pdeathsig=KILL"] if SETPRIV else []), *command]
    environment = environment | {"HOME": str(home), "TMPDIR": str(home)}
    with log.open("wb") as output:
        process = subprocess.Popen(
            command, env=environment, cwd=home, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )

    def check_process() -> None:
        assert process.poll() is None, f"{name} has ended: {log.read_text(errors='replace')[-2000:]}"
        exposed = [str(address) for address in local_addresses(process.pid) if not address.is_loopback]
        assert not exposed, f"{name} has sockets that are not on loopback: {exposed}"

    def has_started() -> object:
        check_process()
        return is_ready()

    try:
        wait_until(has_started, 180)
        check_process()
        assert local_addresses(process.pid), f"{name} is ready, but its sockets cannot be seen. Is it a wrapper?"
        yield
        check_process()
    finally:
        process.kill()
        process.wait()


def local_addresses(pid: int) -> set[Address]:
    """Of each TCP and UDP socket of the process, whether it listens or is connected."""
    descriptors = set()
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            descriptors.add(os.readlink(descriptor))
    addresses = set()
    for protocol in ("tcp", "tcp6", "udp", "udp6"):
        table = Path(f"/proc/{pid}/net/{protocol}")
        lines = table.read_text().splitlines()[1:] if table.exists() else []
        for columns in map(str.split, lines):
            if f"socket:[{columns[9]}]" in descriptors:
                addresses.add(kernel_address(columns[1]))
    return addresses


def kernel_address(text: str) -> Address:
    """The kernel prints ADDRESS:PORT in hex, with each 32-bit word of the address in the machine's byte order."""
    digits = text.partition(":")[0]
    words = [int(digits[start : start + 8], 16) for start in range(0, len(digits), 8)]
    address = ipaddress.ip_address(b"".join(word.to_bytes(4, sys.byteorder) for word in words))
    return getattr(address, "ipv4_mapped", None) or address
