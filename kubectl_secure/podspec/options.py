"""What a user can ask of a pod. A new option is a field of PodOptions, a row of POD_OPTIONS, and a step in build.py."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, Literal

from kubectl_secure.objects.fields import MAX_ID
from kubectl_secure.objects.quantity import parse_quantity

MountKind = Literal["pvc", "configMap", "secret", "hostPath", "emptyDir"]
_MOUNT_KINDS: dict[str, MountKind] = {
    "pvc": "pvc",
    "persistentvolumeclaim": "pvc",
    "configmap": "configMap",
    "cm": "configMap",
    "host": "hostPath",
    "hostpath": "hostPath",
    "secret": "secret",
}
TAINT_EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")
# This floor catches a missing or wrong unit: `512` is 512 bytes, and `512m` is half a byte.
_SMALLEST_SIZE = "1M"
_LABEL_NAME = r"[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?"


@dataclass(frozen=True)
class Mount:
    kind: MountKind
    # For an emptyDir, its size limit, or "" for none.
    source: str
    path: str
    read_only: bool


@dataclass(frozen=True)
class Amount:
    request: str | None
    limit: str | None


@dataclass(frozen=True)
class Toleration:
    key: str
    # None tolerates any value, and any effect.
    value: str | None
    effect: str | None

    def as_object(self) -> dict[str, str]:
        toleration = {"key": self.key, "operator": "Exists"}
        if self.value is not None:
            toleration |= {"operator": "Equal", "value": self.value}
        if self.effect:
            toleration["effect"] = self.effect
        return toleration


@dataclass(frozen=True)
class PodOptions:
    image: str | None = None
    uid: int | Literal["image"] | None = None
    gid: int | None = None
    fs_group: int | None = None
    cpu: Amount | None = None
    memory: Amount | None = None
    seccomp: str | None = None
    # False asks for a writable root, which no repair then takes away.
    read_only_root: bool | None = None
    workdir: str | None = None
    service_account: str | None = None
    priority_class: str | None = None
    runtime_class: str | None = None
    node_selector: dict[str, str] = field(default_factory=dict)
    tolerations: tuple[Toleration, ...] = ()
    env: dict[str, str] = field(default_factory=dict)
    labels: dict[str, str] = field(default_factory=dict)
    annotations: dict[str, str] = field(default_factory=dict)
    image_pull_secrets: tuple[str, ...] = ()
    cap_add: tuple[str, ...] = ()
    # As typed after --mount. A word may name a mount of the config, which turns these into `mounts`.
    mount_words: tuple[str, ...] = ()
    mounts: tuple[Mount, ...] = ()

    def over(self, base: "PodOptions") -> "PodOptions":
        """These options on top of others: a single value replaces, and maps and lists add."""
        merged: dict[str, Any] = {}
        for option in POD_OPTIONS:
            own, inherited = option.value_in(self), option.value_in(base)
            if option.form in (Form.SINGLE, Form.SWITCH):
                merged[option.field] = inherited if own is None else own
            elif option.form is Form.LIST:
                merged[option.field] = tuple(dict.fromkeys(inherited + own))
            elif option.form is Form.WORDS:
                merged[option.field] = inherited + own
            else:
                merged[option.field] = inherited | own
        return PodOptions(**merged)

    def as_defaults_for_a_copy(self) -> "PodOptions":
        """The config describes a plain shell. With --like, only what a policy may ask for applies."""
        kept = [option for option in POD_OPTIONS if option.applies_to_copy]
        return PodOptions(**{option.field: option.value_in(self) for option in kept})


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


def parse_boolean(text: str) -> bool:
    if text.lower() not in ("true", "false"):
        raise ValueError(f"{text!r} is not true or false")
    return text.lower() == "true"


def parse_pod_name(text: str) -> str:
    if not re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", text):
        raise ValueError(f"{text!r} is not a valid name: use up to 63 lower-case letters, digits and inner dashes")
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
    return _parse_amount(text, "512Mi or 2Gi", smallest=_SMALLEST_SIZE)


def _parse_amount(text: str, example: str, smallest: str) -> Amount:
    request, colon, limit = text.partition(":")
    if not colon:
        limit = request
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
    if not re.fullmatch(rf"([a-z0-9]([-a-z0-9.]{{0,251}}[a-z0-9])?/)?{_LABEL_NAME}", key, re.ASCII):
        raise ValueError(f"{key!r} is not a valid key")
    return key, value


def parse_label(key: str, value: str) -> tuple[str, str]:
    if value and not re.fullmatch(_LABEL_NAME, value, re.ASCII):
        raise ValueError(f"{value!r} is not a label value: at most 63 letters, digits, '-', '_' and '.'")
    return parse_annotation(key, value)


def parse_toleration(text: str) -> Toleration:
    """`KEY[=VALUE][:EFFECT]`, as `kubectl taint` writes a taint."""
    pair, colon, effect = text.partition(":")
    key, equals, value = pair.partition("=")
    if colon and effect not in TAINT_EFFECTS:
        raise ValueError(f"{effect!r} is not an effect: {', '.join(TAINT_EFFECTS)}")
    parse_label(key, value)
    return Toleration(key, value if equals else None, effect or None)


def parse_mount(text: str) -> Mount:
    """`KIND:SOURCE[:PATH][:ro]`. A slash may follow the kind, as kubectl writes `pvc/data`."""
    if re.match(r"emptydir\b", text, re.IGNORECASE):
        return _parse_empty_dir(text)
    match = re.fullmatch(r"(\w+)[:/]([^:]+)(?::(/[^:]*))?(?::(ro|rw))?", text)
    if not match or match[1].lower() not in _MOUNT_KINDS:
        raise ValueError(
            f"{text!r} is not KIND:SOURCE[:PATH][:ro], with a KIND of pvc, configmap, secret or host, "
            "or emptydir:SIZE:PATH"
        )
    kind_word, source_word, path_word, mode = match.groups()
    kind = _MOUNT_KINDS[kind_word.lower()]
    if kind == "hostPath":
        source = parse_path(source_word)
        path = parse_path(path_word or source)
    else:
        source = parse_word(source_word)
        path = parse_path(path_word or f"/mnt/{source}")
    if path == "/":
        raise ValueError(f"{text!r} would hide the whole image; give a path, as in host:/:/host:ro")
    always_read_only = kind in ("configMap", "secret")
    if always_read_only and mode == "rw":
        raise ValueError(f"{text!r} cannot be writable")
    return Mount(kind, source, path, read_only=always_read_only or mode == "ro")


def _parse_empty_dir(text: str) -> Mount:
    """`emptydir[:SIZE]:PATH`"""
    match = re.fullmatch(r"\w+(?::([^:/]+))?:(/[^:]*)(?::(ro|rw))?", text)
    if not match:
        raise ValueError(f"{text!r} is not emptydir:SIZE:PATH, as in emptydir:1Gi:/scratch")
    size, path, mode = match[1], parse_path(match[2]), match[3]
    if size and (parse_quantity(size) or 0) < (parse_quantity(_SMALLEST_SIZE) or 0):
        raise ValueError(f"{size!r} is not a size of at least {_SMALLEST_SIZE}, such as 512Mi or 2Gi")
    if path == "/":
        raise ValueError(f"{text!r} would hide the whole image; give a path such as /scratch")
    if mode == "ro":
        raise ValueError(f"{text!r} would stay empty; leave out :ro")
    return Mount("emptyDir", size or "", path, read_only=False)


class Form(Enum):
    """How an option is written as a flag. In the config, lists are YAML lists and pairs are a mapping."""

    SINGLE = auto()
    # The flag takes no value, or `=true` or `=false`.
    SWITCH = auto()
    # The flag may be repeated, and each may hold several values between commas.
    LIST = auto()
    # The flag may be repeated, with one value each.
    WORDS = auto()
    # The flag may be repeated, with one KEY=VALUE each. The parser takes the key and the value.
    PAIR = auto()
    # The same, with several between commas.
    PAIRS = auto()


@dataclass(frozen=True)
class PodOption:
    """One field of PodOptions, as a flag of `shell` and `run` and as a key of the config."""

    field: str
    flags: tuple[str, ...]
    config_key: str
    metavar: str
    parse: Callable[..., Any]
    help: str
    form: Form = Form.SINGLE
    # Whether the config's value applies to `shell --like`.
    applies_to_copy: bool = False
    # The help for `exec`, if an ephemeral container takes the option too.
    exec_help: str = ""

    @property
    def flag(self) -> str:
        return max(self.flags, key=len)

    def value_in(self, options: PodOptions) -> Any:
        return getattr(options, self.field)


POD_OPTIONS = (
    PodOption(
        field="image",
        flags=("--image",),
        config_key="image",
        metavar="IMAGE",
        parse=parse_word,
        help="The container image.",
        exec_help="Add an ephemeral container of this image.",
    ),
    PodOption(
        field="uid",
        flags=("--uid",),
        config_key="uid",
        metavar="N|image",
        parse=parse_uid,
        help="The user to run as; `image` keeps the image's own.",
        exec_help="With --image: the user, instead of the target's.",
    ),
    PodOption(
        field="gid",
        flags=("--gid",),
        config_key="gid",
        metavar="N",
        parse=parse_id,
        help="The group to run as; by default the same number as the user.",
        exec_help="With --image: the group, instead of the target's.",
    ),
    PodOption(
        field="fs_group",
        flags=("--fs-group",),
        config_key="fsGroup",
        metavar="N",
        parse=parse_id,
        help="Hand the files of writable volumes to this group, for good.",
    ),
    PodOption(
        field="cpu",
        flags=("--cpu",),
        config_key="cpu",
        metavar="AMOUNT",
        parse=parse_cpu,
        help="Request and limit, or REQUEST:LIMIT.",
        applies_to_copy=True,
    ),
    PodOption(
        field="memory",
        flags=("--memory", "--mem"),
        config_key="memory",
        metavar="AMOUNT",
        parse=parse_memory,
        help="As for --cpu, as in 512Mi.",
        applies_to_copy=True,
    ),
    PodOption(
        field="seccomp",
        flags=("--seccomp",),
        config_key="seccomp",
        metavar="PROFILE",
        parse=parse_seccomp,
        help="default, localhost/PROFILE, or none.",
        exec_help="With --image: default, localhost/PROFILE, or none.",
    ),
    PodOption(
        field="read_only_root",
        flags=("--read-only-root",),
        config_key="readOnlyRoot",
        metavar="",
        parse=parse_boolean,
        help="Make the root filesystem read-only. /tmp stays writable.",
        form=Form.SWITCH,
    ),
    PodOption(
        field="env",
        flags=("--env",),
        config_key="env",
        metavar="KEY=VALUE",
        parse=parse_variable,
        help="A variable. Repeatable.",
        form=Form.PAIR,
        exec_help="With --image: a variable. Repeatable.",
    ),
    PodOption(
        field="labels",
        flags=("-l", "--labels"),
        config_key="labels",
        metavar="KEY=VALUE",
        parse=parse_label,
        help="Labels, comma-separated.",
        form=Form.PAIRS,
        applies_to_copy=True,
    ),
    PodOption(
        field="annotations",
        flags=("--annotations",),
        config_key="annotations",
        metavar="KEY=VALUE",
        parse=parse_annotation,
        help="An annotation. Repeatable.",
        form=Form.PAIR,
        applies_to_copy=True,
    ),
    PodOption(
        field="workdir",
        flags=("--workdir",),
        config_key="workdir",
        metavar="PATH",
        parse=parse_path,
        help="The folder to start in.",
    ),
    PodOption(
        field="service_account",
        flags=("--service-account",),
        config_key="serviceAccount",
        metavar="NAME",
        parse=parse_word,
        help="Run as this service account, with its token.",
    ),
    PodOption(
        field="priority_class",
        flags=("--priority-class",),
        config_key="priorityClass",
        metavar="NAME",
        parse=parse_word,
        help="The pod's PriorityClass.",
        applies_to_copy=True,
    ),
    PodOption(
        field="runtime_class",
        flags=("--runtime-class",),
        config_key="runtimeClass",
        metavar="NAME",
        parse=parse_word,
        help="The pod's RuntimeClass.",
        applies_to_copy=True,
    ),
    PodOption(
        field="node_selector",
        flags=("--node-selector",),
        config_key="nodeSelector",
        metavar="KEY=VALUE",
        parse=parse_label,
        help="Run only on nodes with these labels, comma-separated.",
        form=Form.PAIRS,
        applies_to_copy=True,
    ),
    PodOption(
        field="tolerations",
        flags=("--toleration",),
        config_key="tolerations",
        metavar="KEY[=VALUE][:EFFECT]",
        parse=parse_toleration,
        help="A taint to tolerate. Repeatable.",
        form=Form.LIST,
        applies_to_copy=True,
    ),
    PodOption(
        field="image_pull_secrets",
        flags=("--image-pull-secret",),
        config_key="imagePullSecrets",
        metavar="NAME",
        parse=parse_word,
        help="For a private registry.",
        form=Form.LIST,
    ),
    PodOption(
        field="cap_add",
        flags=("--cap-add",),
        config_key="capAdd",
        metavar="NAME",
        parse=parse_capability,
        help="A Linux capability to add.",
        form=Form.LIST,
        exec_help="With --image: a Linux capability to add.",
    ),
    PodOption(
        field="mount_words",
        flags=("--mount",),
        config_key="mount",
        metavar="KIND:SOURCE[:PATH][:ro]",
        parse=str,
        help=(
            "KIND is pvc, configmap, secret or host. Also emptydir:SIZE:PATH, a mount named in the config, or `all`. "
            "Repeatable."
        ),
        form=Form.WORDS,
    ),
)


def flag_usage(field: str, value: str | None = None) -> str:
    """For a hint: the flag that sets this field of PodOptions, with its placeholder or another value."""
    [option] = [option for option in POD_OPTIONS if option.field == field]
    return f"{option.flag} {option.metavar if value is None else value}".strip()
