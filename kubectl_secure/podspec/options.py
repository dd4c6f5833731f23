"""What a user can ask of a pod, from flags or config, and how each value is read from text."""

import dataclasses
import re
from dataclasses import dataclass, field
from typing import Literal

from kubectl_secure.objects.quantity import parse_quantity

MAX_ID = 2**31 - 1
MountKind = Literal["pvc", "configMap", "secret", "hostPath"]
_MOUNT_KINDS: dict[str, MountKind] = {
    **dict.fromkeys(("pvc", "persistentvolumeclaim"), "pvc"),
    **dict.fromkeys(("configmap", "cm"), "configMap"),
    **dict.fromkeys(("host", "hostpath"), "hostPath"),
    "secret": "secret",
}
_NAME = r"[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?"


@dataclass(frozen=True)
class Mount:
    kind: MountKind
    source: str
    path: str
    read_only: bool


@dataclass(frozen=True)
class Amount:
    request: str | None
    limit: str | None


@dataclass(frozen=True)
class PodOptions:
    image: str | None = None
    uid: int | Literal["image"] | None = None
    gid: int | None = None
    fs_group: int | None = None
    cpu: Amount | None = None
    memory: Amount | None = None
    seccomp: str | None = None
    workdir: str | None = None
    service_account: str | None = None
    priority_class: str | None = None
    env: dict[str, str] = field(default_factory=dict)
    labels: dict[str, str] = field(default_factory=dict)
    annotations: dict[str, str] = field(default_factory=dict)
    image_pull_secrets: tuple[str, ...] = ()
    cap_add: tuple[str, ...] = ()
    mounts: tuple[Mount, ...] = ()

    def over(self, base: "PodOptions") -> "PodOptions":
        """These options on top of others: a single value replaces, and maps and lists add."""
        merged = vars(base).copy()
        for name, value in vars(self).items():
            if isinstance(value, dict):
                merged[name] = merged[name] | value
            elif isinstance(value, tuple):
                merged[name] = tuple(dict.fromkeys(merged[name] + value))
            elif value is not None:
                merged[name] = value
        result = PodOptions(**merged)
        return dataclasses.replace(result, mounts=tuple({mount.path: mount for mount in result.mounts}.values()))


# Each parser raises ValueError with the rest of a sentence that starts with the flag or key.


def parse_id(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,10}", text) or int(text) > MAX_ID:
        raise ValueError(f"{text!r} is not a number from 0 to {MAX_ID}")
    return int(text)


def parse_uid(text: str) -> int | Literal["image"]:
    return "image" if text == "image" else parse_id(text)


def parse_word(text: str) -> str:
    if not re.fullmatch(r"\S+", text):
        raise ValueError(f"{text!r} is empty or holds white space")
    return text


def parse_path(text: str) -> str:
    if not text.startswith("/"):
        raise ValueError(f"{text!r} is not an absolute path")
    return text.rstrip("/") or "/"


def parse_capability(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z_]+", text):
        raise ValueError(f"{text!r} is not a capability, such as NET_BIND_SERVICE")
    return text.upper().removeprefix("CAP_")


def parse_seccomp(text: str) -> str:
    if not re.fullmatch(r"default|none|localhost/\S+", text):
        raise ValueError(f"{text!r} is not default, none or localhost/PROFILE")
    return text


def parse_cpu(text: str) -> Amount:
    return _parse_amount(text, "500m or 2", smallest="1m")


def parse_memory(text: str) -> Amount:
    return _parse_amount(text, "512Mi or 2Gi", smallest="1M")  # `512m` is half a byte, and `512` is 512 bytes.


def _parse_amount(text: str, example: str, smallest: str) -> Amount:
    request, limit = text.split(":", 1) if ":" in text else (text, text)
    values = [parse_quantity(part) or 0 for part in (request, limit) if part]
    if not values or min(values) < (parse_quantity(smallest) or 0):
        raise ValueError(f"{text!r} is not an amount such as {example}, or REQUEST:LIMIT")
    if values != sorted(values):
        raise ValueError(f"{text!r} has a request above its limit")
    return Amount(request or None, limit or None)


def parse_variable(name: str, value: str) -> tuple[str, str]:
    if not re.fullmatch(r"[!-<>-~]+", name):
        raise ValueError(f"{name!r} is not a variable's name")
    return name, value


def parse_annotation(key: str, value: str) -> tuple[str, str]:
    if not re.fullmatch(rf"([a-z0-9]([-a-z0-9.]{{0,251}}[a-z0-9])?/)?{_NAME}", key, re.ASCII):
        raise ValueError(f"{key!r} is not a valid key")
    return key, value


def parse_label(key: str, value: str) -> tuple[str, str]:
    if value and not re.fullmatch(_NAME, value, re.ASCII):
        raise ValueError(f"{value!r} is not a label value: at most 63 letters, digits, '-', '_' and '.'")
    return parse_annotation(key, value)


def parse_mount(text: str) -> Mount:
    """`KIND:SOURCE[:PATH][:ro]`. A slash may follow the kind, as kubectl writes `pvc/data`."""
    match = re.fullmatch(r"(\w+)[:/]([^:]+)(?::(/[^:]*))?(?::(ro|rw))?", text)
    kind = _MOUNT_KINDS.get(match[1].lower()) if match else None
    if not match or not kind:
        raise ValueError(f"{text!r} is not KIND:SOURCE[:PATH][:ro], with a KIND of pvc, configmap, secret or host")
    source = parse_path(match[2]) if kind == "hostPath" else parse_word(match[2])
    path = parse_path(match[3] or (source if kind == "hostPath" else f"/mnt/{source}"))
    if path == "/":
        raise ValueError(f"{text!r} would hide the whole image; give a path, as in host:/:/host:ro")
    always_read_only = kind in ("configMap", "secret")
    if always_read_only and match[4] == "rw":
        raise ValueError(f"{text!r} cannot be writable")
    return Mount(kind, source, path, always_read_only or match[4] == "ro")
