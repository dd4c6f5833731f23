"""The config files: find them, check them, and stack the layers that apply to this context and namespace."""

import os
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from kubectl_secure.errors import UsageError, nearest
from kubectl_secure.podspec import options
from kubectl_secure.podspec.options import Mount, PodOptions, parse_mount
from kubectl_secure.yamltext.settings import read_settings

T = TypeVar("T")
FORMAT_VERSION = "1"

_SCALARS: dict[str, tuple[str, Callable[[str], object]]] = {
    "image": ("image", options.parse_word),
    "uid": ("uid", options.parse_uid),
    "gid": ("gid", options.parse_id),
    "fsGroup": ("fs_group", options.parse_id),
    "cpu": ("cpu", options.parse_cpu),
    "memory": ("memory", options.parse_memory),
    "seccomp": ("seccomp", options.parse_seccomp),
    "workdir": ("workdir", options.parse_path),
    "serviceAccount": ("service_account", options.parse_word),
    "priorityClass": ("priority_class", options.parse_word),
}
_MAPS = {"env": options.parse_variable, "labels": options.parse_label, "annotations": options.parse_annotation}
_LISTS = {
    "imagePullSecrets": ("image_pull_secrets", options.parse_word),
    "capAdd": ("cap_add", options.parse_capability),
}
_POD_KEYS = (*_SCALARS, *_MAPS, *_LISTS, "mount")
_LAYER_KEYS = (*_POD_KEYS, "runtimes", "mounts")
_VARIABLES = ("namespace", "uid", "gid", "home")


@dataclass(frozen=True)
class Settings:
    """Pod options, and `--mount` words that can be resolved only once every file has been read."""

    options: PodOptions = field(default_factory=PodOptions)
    mount: tuple[str, ...] = ()

    def over(self, base: "Settings") -> "Settings":
        return Settings(self.options.over(base.options), base.mount + self.mount)


@dataclass(frozen=True)
class Layer:
    settings: Settings
    runtimes: dict[str, Settings]
    mounts: dict[str, Mount]
    contexts: list[str]
    namespaces: list[str]


class Reader:
    def __init__(self, file: str, namespace: str) -> None:
        self._file = file
        values = (namespace, str(os.getuid()), str(os.getgid()), os.path.expanduser("~"))
        self._variables = dict(zip(_VARIABLES, values, strict=True))

    def layers(self, document: dict[str, Any]) -> list[Layer]:
        if document.get("version") not in (None, FORMAT_VERSION):
            raise self._fault("version", f"this release reads version {FORMAT_VERSION}; upgrade kubectl-secure")
        layers = [self._layer(self._mapping(document, "", (*_LAYER_KEYS, "version", "profiles")), "")]
        profiles = document.get("profiles") or []
        if not isinstance(profiles, list):
            raise self._fault("profiles", "must be a list")
        for index, profile in enumerate(profiles):
            where = f"profiles[{index}]."
            layers.append(self._layer(self._mapping(profile, where, (*_LAYER_KEYS, "context", "namespace")), where))
        return layers

    def _layer(self, node: dict[str, Any], where: str) -> Layer:
        runtimes = {}
        for name, value in self._mapping(node.get("runtimes"), f"{where}runtimes.").items():
            place = f"{where}runtimes.{name}."
            long_form = {"image": value} if isinstance(value, str) else value
            runtimes[name] = self._settings(self._mapping(long_form, place, _POD_KEYS), place)
        mounts = {}
        for name, value in self._mapping(node.get("mounts"), f"{where}mounts.").items():
            if name == "all" or re.search("[:/]", name):
                raise self._fault(f"{where}mounts.{name}", "a mount's name cannot be 'all', or hold ':' or '/'")
            mounts[name] = self._value(value, f"{where}mounts.{name}", options.parse_mount)
        for key in ("context", "namespace"):
            if key in node and not node[key]:
                raise self._fault(where + key, "is empty; to match every one, leave the key out")
        contexts, namespaces = (self._list(node.get(key), where + key, str) for key in ("context", "namespace"))
        return Layer(self._settings(node, where), runtimes, mounts, contexts, namespaces)

    def _settings(self, node: dict[str, Any], where: str) -> Settings:
        values: dict[str, Any] = {}
        for key, (name, parse) in _SCALARS.items():
            if node.get(key) is not None:
                values[name] = self._value(node[key], where + key, parse)
        for key, (name, parse_item) in _LISTS.items():
            values[name] = tuple(self._list(node.get(key), where + key, parse_item))
        for key, parse_pair in _MAPS.items():
            values[key] = self._pairs(node.get(key), f"{where}{key}.", parse_pair)
        return Settings(PodOptions(**values), tuple(self._list(node.get("mount"), where + "mount", str)))

    def _pairs(self, node: Any, where: str, parse: Callable[[str, str], tuple[str, str]]) -> dict[str, str]:
        entries = self._mapping(node, where).items()
        return dict(
            self._value("" if value is None else value, where + key, partial(parse, key)) for key, value in entries
        )

    def _mapping(self, node: Any, where: str, known: Collection[str] | None = None) -> dict[str, Any]:
        if not isinstance(node, dict | None):
            raise self._fault(where, "must be a mapping of keys to values")
        for key in node or {}:
            if not isinstance(key, str):
                raise self._fault(where, "holds a key that is not text")
            if known is not None and key not in known:
                raise self._fault(where, f"unknown key {key!r}; {nearest(key, known)}")
        return node or {}

    def _list(self, node: Any, where: str, parse: Callable[[str], T]) -> list[T]:
        items = node if isinstance(node, list) else [] if node is None else [node]
        return [self._value(item, where, parse) for item in items]

    def _value(self, node: Any, where: str, parse: Callable[[str], T]) -> T:
        if not isinstance(node, str):
            raise self._fault(where, "must be a single value")
        try:
            return parse(re.sub(r"\$(\$?)\{([^{}]*)\}", self._expand, node))
        except ValueError as error:
            raise self._fault(where, str(error)) from error

    def _expand(self, match: re.Match[str]) -> str:
        if match[1]:
            return match[0][1:]
        if match[2] not in self._variables:
            raise ValueError(
                f"unknown variable {match[0]} (write ${match[0]} for the text); {nearest(match[2], _VARIABLES)}"
            )
        return self._variables[match[2]]

    def _fault(self, where: str, problem: str) -> UsageError:
        return UsageError(": ".join(part for part in (self._file, where.rstrip("."), problem) if part))


SYSTEM_FILE = "/etc/kubectl-secure/config.yaml"


@dataclass
class Config:
    settings: Settings = field(default_factory=Settings)
    runtimes: dict[str, Settings] = field(default_factory=dict)
    mounts: dict[str, Mount] = field(default_factory=dict)

    def runtime(self, name: str) -> Settings:
        if name not in self.runtimes:
            raise UsageError(
                f"no runtime named {name!r} in the config; {nearest(name, self.runtimes)}",
                "an image goes after --image, and a command after --",
            )
        return self.runtimes[name]

    def resolve(self, settings: Settings) -> PodOptions:
        """The options, with each `--mount` word turned into mounts."""
        mounts = tuple(mount for word in settings.mount for mount in self._mounts_for(word))
        return replace(settings.options, mounts=mounts).over(PodOptions())

    def _mounts_for(self, word: str) -> list[Mount]:
        if word == "all":
            if not self.mounts:
                raise UsageError("--mount all: the config names no mounts for this context and namespace")
            return list(self.mounts.values())
        if word in self.mounts:
            return [self.mounts[word]]
        if ":" not in word and "/" not in word:
            raise UsageError(
                f"--mount: no mount named {word!r} in the config; {nearest(word, self.mounts)}",
                f"for a claim, write --mount pvc:{word}",
            )
        try:
            return [parse_mount(word)]
        except ValueError as error:
            raise UsageError(f"--mount: {error}") from error


def load_config(explicit: str | None, context: str | None, namespace: str) -> Config:
    config = Config()
    for path in _paths(explicit):
        for layer in Reader(str(path), namespace).layers(read_settings(path, unique_keys=True)):
            if _matches(context or "", layer.contexts) and _matches(namespace, layer.namespaces):
                config.settings = layer.settings.over(config.settings)
                config.mounts |= layer.mounts
                for name, runtime in layer.runtimes.items():
                    config.runtimes[name] = runtime.over(config.runtimes.get(name, Settings()))
    return config


def _matches(name: str, patterns: list[str]) -> bool:
    return not patterns or any(fnmatchcase(name, pattern) for pattern in patterns)


def _paths(explicit: str | None) -> list[Path]:
    """A file that someone named must exist. A default one is never relative, so never in the working directory."""
    if explicit == "":
        raise UsageError("--config needs a file's name")
    folder = Path(os.environ.get("XDG_CONFIG_HOME", ""))
    if not folder.is_absolute():
        folder = Path(os.path.expanduser("~/.config"))
    paths = []
    for named, default in (
        (os.environ.get("KUBECTL_SECURE_SYSTEM_CONFIG"), Path(SYSTEM_FILE)),
        (explicit or os.environ.get("KUBECTL_SECURE_CONFIG"), folder / "kubectl-secure" / "config.yaml"),
    ):
        if named or (default.is_absolute() and os.path.lexists(default)):
            paths.append(Path(named) if named else default)
    return paths
