"""Fetch the cluster's programs into the cache: Kubernetes from conda-forge, the rest from Debian."""

import fcntl
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

CURRENT = "1.34.3"
OLD = "1.24.3"
NODE_PACKAGES = ("containerd", "containernetworking-plugins", "etcd-server", "runc")
DEBIAN_KEYS = "/usr/share/keyrings/debian-archive-keyring.gpg"
IMAGE_PACKAGES = ("bash-static", "busybox-static", "dash", "libc6")


class NoCluster(Exception):
    """This machine cannot provide a cluster. The message says why, and what would help."""


def cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "kubectl-secure-tests"


def kubernetes(version: str) -> Path:
    """The folder that holds kubectl, the kubelet and the control plane."""
    packages = (f"kubernetes-server={version}", f"kubernetes-client={version}")
    return from_conda_forge("Kubernetes", version, *packages)


def from_conda_forge(product: str, version: str, *packages: str) -> Path:
    """The folder that holds the packages' programs."""

    def fetch(target: Path) -> None:
        if not shutil.which("micromamba"):
            raise NoCluster(
                f"micromamba is needed to fetch {product}: put it on PATH, for example with `brew install micromamba`, "
                "`conda install -c conda-forge micromamba`, or as Mamba's installation guide describes"
            )
        run("micromamba", "create", "--yes", "--quiet", "--prefix", target, "--channel", "conda-forge", *packages)

    return cached(f"{product.lower()}-{version}", fetch) / "bin"


def node_files() -> Path:
    return cached("node", lambda target: _unpack(NODE_PACKAGES, target))


def containerd_files(version: str) -> Path:
    """Debian 12's containerd, 1.6.20, drops the end of a log. Debian 13's is 1.7, and runs on 12."""
    if version == OLD:
        return node_files()
    return cached("containerd-1.7", lambda target: _unpack(("containerd",), target, suite="trixie"))


def image_files() -> Path:
    return cached("image-files", lambda target: _unpack(IMAGE_PACKAGES, target))


def find(tree: Path, pattern: str) -> Path:
    """A file of an unpacked package. Releases of Debian differ on /bin, /sbin and /usr."""
    for path in sorted(tree.rglob(pattern)):
        if path.is_file() and not path.is_symlink() and not {"etc", "share"} & set(path.relative_to(tree).parts):
            return path
    raise NoCluster(f"no {pattern} in {tree}: remove that folder to fetch it again")


def cached(name: str, fetch: Callable[[Path], None]) -> Path:
    target = cache() / name
    complete = target / ".complete"
    if complete.exists():
        return target
    cache().mkdir(parents=True, exist_ok=True)
    with (cache() / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not complete.exists():
            print(f"Fetching {name} into {cache()}", file=sys.stderr)
            shutil.rmtree(target, ignore_errors=True)
            fetch(target)
            complete.touch()
    return target


def _unpack(packages: tuple[str, ...], target: Path, suite: str | None = None) -> None:
    """Unpack rather than install, with package lists of our own: no root, no services, no change to the system."""
    if not (shutil.which("apt-get") and shutil.which("dpkg-deb")):
        raise NoCluster("apt-get and dpkg-deb are needed to fetch the node's programs and the images' files")
    lists = cache() / f"{target.name}.lists"
    (lists / "partial").mkdir(parents=True, exist_ok=True)
    apt = ("apt-get", "-qq", "-o", f"Dir::State::Lists={lists}", "-o", f"Dir::Cache={lists}")
    try:
        if suite:
            sources = lists / "sources"
            sources.mkdir(exist_ok=True)
            (sources / "debian.list").write_text(f"deb [signed-by={DEBIAN_KEYS}] {_debian_mirror()} {suite} main\n")
            apt += ("-o", f"Dir::Etc::SourceList={os.devnull}", "-o", f"Dir::Etc::SourceParts={sources}")
        run(*apt, "update")
        with tempfile.TemporaryDirectory(dir=lists) as downloads:
            run(*apt, "download", *packages, cwd=downloads)
            for package in Path(downloads).glob("*.deb"):
                run("dpkg-deb", "--extract", package, target)
    finally:
        shutil.rmtree(lists)


def _debian_mirror() -> str:
    """The one that this machine uses. apt lists it even before the first update."""
    listing = ("apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI) $(RELEASE)")
    release = platform.freedesktop_os_release().get("VERSION_CODENAME")
    for line in subprocess.check_output(listing, text=True).splitlines():
        address, _, suite = line.partition(" ")
        if suite == release and address.rstrip("/").endswith("/debian"):
            return address
    raise NoCluster("apt has no Debian mirror, which is needed to fetch containerd 1.7")


def run(*command: str | Path, cwd: str | None = None) -> None:
    done = subprocess.run(command, cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=1800)
    if done.returncode:
        raise NoCluster(f"{command[0]} could not fetch the cluster's programs: {done.stderr.strip()[-500:]}")
