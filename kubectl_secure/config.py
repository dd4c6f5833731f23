"""The config files: find them, check them, and stack the layers that apply to this context and namespace."""

import os
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from kubectl_secure.errors import InputError, UsageError, nearest
from kubectl_secure.objects import shapes
from kubectl_secure.podspec.options import POD_OPTIONS, Form, Mount, PodOptions, parse_mount
from kubectl_secure.yamltext.settings import read_settings

T = TypeVar("T")
FORMAT_VERSION = "1"
SYSTEM_FILE = "/etc/kubectl-secure/config.yaml"

_POD_KEYS = tuple(option.config_key for option in POD_OPTIONS)
_LAYER_KEYS = (*_POD_KEYS, "runtimes", "mounts")


@dataclass(frozen=True)
class Layer:
    """The top level of a file, or one of its profiles."""

    defaults: PodOptions
    runtimes: dict[str, PodOptions]
    mounts: dict[str, Mount]
    contexts: list[str]
    namespaces: list[str]


class _FileReader:
    """Turns the mapping in one file into layers. Every fault names the file and the key."""

    def __init__(self, file: str, namespace: str) -> None:
        self._file = file
        self._variables = {
            "namespace": namespace,
            "uid": str(os.getuid()),
            "gid": str(os.getgid()),
            "home": os.path.expanduser("~"),
        }

    def layers(self, document: dict[str, Any]) -> list[Layer]:
        if document.get("version") not in (None, FORMAT_VERSION):
            raise self._fault("version", f"this release reads version {FORMAT_VERSION}; upgrade kubectl-secure")
        layers = [self._layer(self._mapping(document, "", (*_LAYER_KEYS, "version", "profiles")), "")]
        profiles = shapes.sequence(document.get("profiles") or None, self._place("profiles"))
        for index, profile in enumerate(profiles):
            where = f"profiles[{index}]."
            layers.append(self._layer(self._mapping(profile, where, (*_LAYER_KEYS, "context", "namespace")), where))
        return layers

    def _layer(self, node: dict[str, Any], where: str) -> Layer:
        runtimes = {}
        for name, value in self._mapping(node.get("runtimes"), f"{where}runtimes.").items():
            place = f"{where}runtimes.{name}."
            long_form = {"image": value} if isinstance(value, str) else value
            runtimes[name] = self._options(self._mapping(long_form, place, _POD_KEYS), place)
        mounts = {}
        for name, value in self._mapping(node.get("mounts"), f"{where}mounts.").items():
            if name == "all" or re.search("[:/]", name):
                raise self._fault(f"{where}mounts.{name}", "a mount's name cannot be 'all', or hold ':' or '/'")
            mounts[name] = self._value(value, f"{where}mounts.{name}", parse_mount)
        for key in ("context", "namespace"):
            if key in node and not node[key]:
                raise self._fault(where + key, "is empty; to match every one, leave the key out")
        contexts = self._list(node.get("context"), where + "context", str)
        namespaces = self._list(node.get("namespace"), where + "namespace", str)
        return Layer(self._options(node, where), runtimes, mounts, contexts, namespaces)

    def _options(self, node: dict[str, Any], where: str) -> PodOptions:
        values: dict[str, Any] = {}
        for option in POD_OPTIONS:
            given, place = node.get(option.config_key), where + option.config_key
            if option.form in (Form.PAIR, Form.PAIRS):
                values[option.field] = self._pairs(given, f"{place}.", option.parse)
            elif option.form in (Form.LIST, Form.WORDS):
                values[option.field] = tuple(self._list(given, place, option.parse))
            elif given is not None:
                values[option.field] = self._value(given, place, option.parse)
        return PodOptions(**values)

    def _pairs(self, node: Any, where: str, parse: Callable[[str, str], tuple[str, str]]) -> dict[str, str]:
        pairs = {}
        for key, value in self._mapping(node, where).items():
            name, text = self._value("" if value is None else value, where + key, partial(parse, key))
            pairs[name] = text
        return pairs

    def _mapping(self, node: Any, where: str, known: Collection[str] | None = None) -> dict[str, Any]:
        mapping = shapes.mapping(node, self._place(where), type_name="a mapping of keys to values")
        for key in mapping:
            if not isinstance(key, str):
                raise self._fault(where, "holds a key that is not text")
            if known is not None and key not in known:
                raise self._fault(where, f"unknown key {key!r}; {nearest(key, known)}")
        return mapping

    def _list(self, node: Any, where: str, parse: Callable[[str], T]) -> list[T]:
        """A single value stands for a list of one."""
        if node is None:
            return []
        items = node if isinstance(node, list) else [node]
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
                f"unknown variable {match[0]} (write ${match[0]} for the text); {nearest(match[2], self._variables)}"
            )
        return self._variables[match[2]]

    def _place(self, where: str) -> str:
        """The start of a message."""
        key = where.rstrip(".")
        return f"{self._file}: {key}:" if key else f"{self._file}:"

    def _fault(self, where: str, problem: str) -> InputError:
        return InputError(f"{self._place(where)} {problem}")


@dataclass
class Config:
    defaults: PodOptions = field(default_factory=PodOptions)
    runtimes: dict[str, PodOptions] = field(default_factory=dict)
    mounts: dict[str, Mount] = field(default_factory=dict)

    def runtime(self, name: str) -> PodOptions:
        if name not in self.runtimes:
            raise UsageError(
                f"no runtime named {name!r} in the config; {nearest(name, self.runtimes)}",
                "an image goes after --image, and a command after --",
            )
        return self.runtimes[name]

    def with_mounts(self, options: PodOptions) -> PodOptions:
        """The options, with each `--mount` word turned into mounts. Of two at one path, the later stays."""
        by_path = {}
        for word in options.mount_words:
            for mount in self._mounts_for(word):
                by_path[mount.path] = mount
        return replace(options, mounts=tuple(by_path.values()))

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
        try:
            layers = _FileReader(str(path), namespace).layers(read_settings(path, unique_keys=True))
        except InputError as error:
            raise UsageError(error.message) from error
        for layer in layers:
            if _matches(context or "", layer.contexts) and _matches(namespace, layer.namespaces):
                config.defaults = layer.defaults.over(config.defaults)
                config.mounts |= layer.mounts
                for name, runtime in layer.runtimes.items():
                    config.runtimes[name] = runtime.over(config.runtimes.get(name, PodOptions()))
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
    system_file = _named_or_default(os.environ.get("KUBECTL_SECURE_SYSTEM_CONFIG"), Path(SYSTEM_FILE))
    named = explicit or os.environ.get("KUBECTL_SECURE_CONFIG")
    user_file = _named_or_default(named, folder / "kubectl-secure" / "config.yaml")
    return [path for path in (system_file, user_file) if path]


def _named_or_default(named: str | None, default: Path) -> Path | None:
    if named:
        return Path(named)
    return default if default.is_absolute() and os.path.lexists(default) else None
