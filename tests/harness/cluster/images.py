"""The test images, built without a registry or an engine, in the format of `docker save`."""

import hashlib
import io
import json
import platform
import subprocess
import tarfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from tests.harness.cluster import programs

PAUSE = "lab.invalid/pause:1"
SLEEP = ["/sleep", "2147483647"]
IMAGES = {
    (PAUSE,): (["sleep"], {"User": "65535", "Entrypoint": SLEEP}),
    ("lab.invalid/distroless:1",): (["sleep"], {"User": "65532", "Entrypoint": SLEEP}),
    ("lab.invalid/root:1", "docker.io/library/busybox:1.37.0"): (["busybox"], {"Cmd": ["sh"]}),
    ("lab.invalid/numeric:1",): (["busybox"], {"User": "1234", "Cmd": ["sh"]}),
    ("lab.invalid/named:1",): (["busybox"], {"User": "app", "Cmd": ["sh"]}),
    ("lab.invalid/entrypoint:1",): (["busybox"], {"Entrypoint": ["echo", "entrypoint:"], "Cmd": ["default"]}),
    ("lab.invalid/dash:1",): (["busybox", "dash"], {"Cmd": ["sh"]}),
    ("lab.invalid/bash:1",): (["busybox", "bash"], {"Cmd": ["bash"]}),
    ("lab.invalid/nologin:1",): (["busybox", "nologin"], {"User": "1234"}),
}

Entry = tuple[tarfile.TarInfo, bytes]


def archive() -> bytes:
    files = programs.image_files()
    layers = {
        "sleep": _tar([_file("sleep", programs.find(files, "busybox").read_bytes())]),
        "busybox": _tar(_busybox(files)),
        "dash": _tar(_dash(files)),
        "bash": _tar([_file("bin/bash", programs.find(files, "bash-static").read_bytes()), _link("bin/sh", "bash")]),
        "nologin": _tar([_file("bin/sh", b"#!/bin/ash\necho This account is currently not available.\nexit 1\n")]),
    }
    digests = {name: hashlib.sha256(layer).hexdigest() for name, layer in layers.items()}
    entries = [_file(f"{digests[name]}.tar", layer) for name, layer in layers.items()]
    manifest = []
    for number, (tags, (stack, settings)) in enumerate(IMAGES.items()):
        description = {
            "os": "linux",
            "architecture": {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine(), platform.machine()),
            "config": {"Env": ["PATH=/bin"], **settings},
            "rootfs": {"type": "layers", "diff_ids": [f"sha256:{digests[name]}" for name in stack]},
        }
        entries.append(_file(f"{number}.json", json.dumps(description).encode()))
        manifest.append({"RepoTags": tags, "Config": f"{number}.json", "Layers": [f"{digests[n]}.tar" for n in stack]})
    return _tar([*entries, _file("manifest.json", json.dumps(manifest).encode())])


def _busybox(files: Path) -> Iterator[Entry]:
    program = programs.find(files, "busybox")
    yield from map(_folder, ("app", "bin", "etc"))
    yield _folder("root", 0o700)
    yield _folder("tmp", 0o1777)
    yield _file("app/private", b"only uid 1234 reads this\n", 0o600, owner=1234)
    yield _file("etc/group", b"root:x:0:\napp:x:1234:\n", 0o644)
    yield _file("etc/passwd", b"root:x:0:0::/root:/bin/sh\napp:x:1234:1234::/app:/bin/sh\n", 0o644)
    yield _file("bin/busybox", program.read_bytes())
    for applet in sorted(set(subprocess.check_output([program, "--list"], text=True).split())):
        if applet != "busybox":
            yield _link(f"bin/{applet}", "busybox")


def _dash(files: Path) -> Iterator[Entry]:
    """Debian has no static dash, so the C library comes along. The loader's folder depends on the architecture."""
    yield _file("bin/dash", programs.find(files, "dash").read_bytes())
    yield _link("bin/sh", "dash")
    yield _folder("lib")
    yield _link("lib64", "lib")
    for library in (programs.find(files, "libc.so.6"), programs.find(files, "ld-linux*.so.*")):
        yield _file(f"lib/{library.name}", library.read_bytes())


def _file(name: str, content: bytes, mode: int = 0o755, owner: int = 0) -> Entry:
    header = tarfile.TarInfo(name)
    header.size, header.mode, header.uid, header.gid = len(content), mode, owner, owner
    return header, content


def _folder(name: str, mode: int = 0o755) -> Entry:
    header, content = _file(name, b"", mode)
    header.type = tarfile.DIRTYPE
    return header, content


def _link(name: str, target: str) -> Entry:
    header, content = _file(name, b"")
    header.type, header.linkname = tarfile.SYMTYPE, target
    return header, content


def _tar(entries: Iterable[Entry]) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        for header, content in entries:
            tar.addfile(header, io.BytesIO(content))
    return buffer.getvalue()
