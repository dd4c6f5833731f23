"""Configure containerd and the kubelet to run pods without cgroups and without touching the host's network."""

import json
import shlex
from pathlib import Path

from tests.harness.cluster import images, programs

NAME = "localhost"  # The API server dials the kubelet by this name.


def containerd(folder: Path, version: str) -> list:
    """Write containerd's files and return its command."""
    tree, own = programs.node_files(), folder / "node"
    for path in (own, own / "cni-bin", own / "cni-conf"):
        path.mkdir(0o711)
    # With cgroups read-only, runc goes on only if it thinks itself rootless.
    _script(own / "runc", programs.find(tree, "runc"), "--rootless=true")
    _script(own / "cni-bin/bridge", "nsenter", "--net=/run/pod-network", programs.find(tree, "bridge"))
    for plugin in ("host-local", "loopback"):
        (own / "cni-bin" / plugin).symlink_to(programs.find(tree, plugin))
    bridge = {"type": "bridge", "ipam": {"type": "host-local", "ranges": [[{"subnet": "10.244.0.0/22"}]]}}
    network = {"cniVersion": "0.4.0", "name": "pods", "plugins": [bridge]}
    (own / "cni-conf/pods.conflist").write_text(json.dumps(network))

    cri = 'plugins."io.containerd.grpc.v1.cri"'
    settings = {
        "version": 2,
        "root": f"{own}/containerd",
        "grpc.address": str(socket(folder)),
        'plugins."io.containerd.internal.v1.opt".path': f"{own}/opt",
        f"{cri}.cni.bin_dir": f"{own}/cni-bin",
        f"{cri}.cni.conf_dir": f"{own}/cni-conf",
        f"{cri}.containerd.runtimes.runc.runtime_type": "io.containerd.runc.v2",
        f"{cri}.containerd.runtimes.runc.options.BinaryName": f"{own}/runc",
        f"{cri}.disable_apparmor": True,
        f"{cri}.disable_cgroup": True,
        f"{cri}.restrict_oom_score_adj": True,
        f"{cri}.sandbox_image": images.PAUSE,
    }
    (own / "containerd.toml").write_text("".join(f"{key} = {json.dumps(value)}\n" for key, value in settings.items()))
    # containerd finds its shim beside itself.
    return [programs.find(programs.containerd_files(version), "containerd"), f"--config={own}/containerd.toml"]


def socket(folder: Path) -> Path:
    return folder / "containerd.sock"


def import_images(folder: Path, version: str) -> list:
    (folder / "images.tar").write_bytes(images.archive())
    ctr = programs.find(programs.containerd_files(version), "ctr")
    return [ctr, f"--address={socket(folder)}", "--namespace=k8s.io", "images", "import", "images.tar"]


def kubelet(folder: Path, version: str, port: int) -> list:
    """Write the kubelet's configuration and return its command."""
    configuration = {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "address": "127.0.0.1",
        "port": port,
        "healthzPort": 0,
        "authentication": {"x509": {"clientCAFile": f"{folder}/ca.crt"}},
        "tlsCertFile": f"{folder}/server.crt",
        "tlsPrivateKeyFile": f"{folder}/server.key",
        "volumePluginDir": f"{folder}/node/volume-plugins",
        "cgroupsPerQOS": False,
        "enforceNodeAllocatable": [],
        "failSwapOn": False,
        "makeIPTablesUtilChains": False,
        "resolvConf": "",
        # A full disk must not cost us the images, which cannot be pulled again.
        "imageGCHighThresholdPercent": 100,
        "evictionHard": {"memory.available": "10Mi"},
        # 1.24's default of 5 a second would make parallel tests queue for their status updates.
        "kubeAPIQPS": 50,
        "kubeAPIBurst": 100,
    }
    (folder / "node/kubelet.json").write_text(json.dumps(configuration))
    return [
        programs.kubernetes(version) / "kubelet",
        f"--config={folder}/node/kubelet.json",
        "--kubeconfig=admin.conf",
        f"--hostname-override={NAME}",
        f"--container-runtime-endpoint=unix://{socket(folder)}",
        # In-place resizing reads cgroups, and crashes the kubelet when there are none.
        "--container-runtime=remote" if version == programs.OLD else "--feature-gates=InPlacePodVerticalScaling=false",
    ]


def _script(path: Path, *command: str | Path) -> None:
    path.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, command))} "$@"\n')
    path.chmod(0o755)
