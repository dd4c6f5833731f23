"""The command lines of etcd and the control plane. Relative paths are in the cluster's folder."""

from tests.harness.cluster import programs


def etcd(port: int, peer_port: int) -> list:
    """Clients need a certificate: whoever can write to etcd can run a privileged pod on this machine."""
    tls = {"cert-file": "server.crt", "key-file": "server.key", "trusted-ca-file": "ca.crt", "client-cert-auth": "true"}
    flags = {
        "data-dir": "etcd",
        "unsafe-no-fsync": "true",
        "listen-client-urls": f"https://127.0.0.1:{port}",
        "advertise-client-urls": f"https://127.0.0.1:{port}",
        "listen-peer-urls": f"https://127.0.0.1:{peer_port}",
        # This etcd cannot be asked for progress, so the API server's caches rely on hearing it unasked.
        "experimental-watch-progress-notify-interval": "1s",
        **tls,
        **{f"peer-{name}": value for name, value in tls.items()},
    }
    return _command(programs.find(programs.node_files(), "etcd"), flags)


def api_server(version: str, port: int, etcd_port: int) -> list:
    flags = {
        "bind-address": "127.0.0.1",
        "advertise-address": "127.0.0.1",
        "secure-port": port,
        "endpoint-reconciler-type": "none",  # An endpoint may not be a loopback address.
        "tls-cert-file": "server.crt",
        "tls-private-key-file": "server.key",
        "etcd-servers": f"https://127.0.0.1:{etcd_port}",
        "etcd-cafile": "ca.crt",
        "etcd-certfile": "admin.crt",
        "etcd-keyfile": "admin.key",
        "authorization-mode": "RBAC",
        "client-ca-file": "ca.crt",
        "token-auth-file": "tokens.csv",
        "service-account-issuer": "https://lab.invalid",
        "service-account-key-file": "service-accounts.key",
        "service-account-signing-key-file": "service-accounts.key",
        "service-cluster-ip-range": "10.96.0.0/20",
        "kubelet-client-certificate": "admin.crt",
        "kubelet-client-key": "admin.key",
        "kubelet-preferred-address-types": "Hostname",
        "allow-privileged": "true",
    }
    if version == programs.OLD:
        flags["enable-admission-plugins"] = "PodSecurityPolicy"
    return _command(programs.kubernetes(version) / "kube-apiserver", flags)


def controller_manager(version: str) -> list:
    flags = {
        **_CLIENT,
        "root-ca-file": "ca.crt",
        "cluster-signing-cert-file": "ca.crt",
        "cluster-signing-key-file": "ca.key",
        "service-account-private-key-file": "service-accounts.key",
        "flex-volume-plugin-dir": "node/volume-plugins",
        "kube-api-qps": 200,
        "kube-api-burst": 400,
    }
    return _command(programs.kubernetes(version) / "kube-controller-manager", flags)


def scheduler(version: str) -> list:
    return _command(programs.kubernetes(version) / "kube-scheduler", _CLIENT)


_CLIENT = {"kubeconfig": "admin.conf", "leader-elect": "false", "secure-port": 0}


def _command(program: object, flags: dict) -> list:
    return [program, *(f"--{name}={value}" for name, value in flags.items())]
