"""Load and merge kubeconfig files by client-go's rules (tools/clientcmd/loader.go), remembering each entry's file.

The Python client's loader is no substitute: it lets the last file's current-context win, and drops impersonation.
"""

import binascii
import os
from base64 import b64decode
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from kubectl_secure.errors import UsageError
from kubectl_secure.yamltext.settings import read_settings

# YAML 1.1, which is what kubectl reads.
_BOOLEANS = dict.fromkeys(("true", "yes", "on", "y"), True) | dict.fromkeys(("false", "no", "off", "n"), False)


@dataclass(frozen=True)
class Entry:
    """A cluster, user or context, or a mapping inside one. Its readers check types and never quote a value."""

    kind: str
    name: str = ""
    file: Path | None = None
    fields: dict[str, Any] = field(default_factory=dict, repr=False)

    def fault(self, problem: str, *hints: str) -> UsageError:
        where = f"{self.file}: " if self.file else ""
        what = f"{self.kind} {self.name!r}: " if self.name else ""
        return UsageError(where + what + problem, *hints)

    def text(self, key: str) -> str:
        value = self.fields.get(key)
        if value is not None and not isinstance(value, str):
            raise self.fault(f"{key} must be text")
        if value and "\0" in value:
            raise self.fault(f"{key} holds a NUL character")
        return value or ""

    def boolean(self, key: str) -> bool:
        value = _BOOLEANS.get(str(self.fields.get(key) or "false").lower())
        if value is None:
            raise self.fault(f"{key} must be true or false")
        return value

    def path(self, key: str) -> str:
        """A relative path follows the file that holds it."""
        value = self.text(key)
        if not value or os.path.isabs(value) or self.file is None:
            return value
        return os.path.normpath(self.file.parent / value)

    def data(self, key: str) -> bytes:
        try:
            return b64decode(self.text(key).replace("\n", "").replace("\r", ""), validate=True)
        except (binascii.Error, ValueError):
            raise self.fault(f"{key} is not base64") from None

    def texts(self, key: str) -> tuple[str, ...]:
        return tuple(replace(self, fields={key: item}).text(key) for item in self._items(key))

    def child(self, key: str) -> "Entry":
        return self._nested(key, self.fields.get(key))

    def children(self, key: str) -> list["Entry"]:
        return [self._nested(f"each item of {key}", item) for item in self._items(key)]

    def _items(self, key: str) -> list[Any]:
        value = self.fields.get(key)
        if value is not None and not isinstance(value, list):
            raise self.fault(f"{key} must be a list")
        return value or []

    def _nested(self, label: str, value: object) -> "Entry":
        if value is not None and not isinstance(value, dict):
            raise self.fault(f"{label} must be a mapping")
        return replace(self, fields=value or {})


@dataclass
class Kubeconfig:
    """The merged files. The first definition of a name wins, whole."""

    searched: list[Path]
    files: list[Path] = field(default_factory=list)
    current_context: str = ""
    current_context_file: Path | None = None
    clusters: dict[str, Entry] = field(default_factory=dict)
    users: dict[str, Entry] = field(default_factory=dict)
    contexts: dict[str, Entry] = field(default_factory=dict)

    @property
    def origin(self) -> str:
        """The files, for a message."""
        return ", ".join(map(str, self.files or self.searched)) or "$KUBECONFIG"


def load(explicit: str | None = None) -> Kubeconfig:
    """`--kubeconfig`, which must exist; or else those files of $KUBECONFIG that do; or else ~/.kube/config."""
    if explicit:
        names = [explicit]
    elif listed := os.environ.get("KUBECONFIG"):
        names = listed.split(os.pathsep)
    else:
        names = [os.path.expanduser("~/.kube/config")]
    config = Kubeconfig(searched=list(dict.fromkeys(Path(os.path.abspath(name)) for name in names if name)))
    for file in config.searched:
        if (settings := read_settings(file) if explicit else read_if_present(file)) is not None:
            _merge(config, Entry("file", file=file, fields=settings))
            config.files.append(file)
    return config


def read_if_present(file: Path) -> dict[str, Any] | None:
    """Only absence is forgiven: to skip an unreadable file would be to use some other file's cluster."""
    try:
        return read_settings(file)
    except UsageError as error:
        if isinstance(error.__cause__, FileNotFoundError | NotADirectoryError):
            return None
        raise


def read_file(path: str, purpose: str, entry: Entry) -> bytes:
    """A certificate, key or token that an entry or a flag points to."""
    try:
        with open(path, "rb") as file:
            content = file.read(2**24)
    except OSError as error:
        raise entry.fault(f"cannot read {purpose} {path}: {error.strerror}") from error
    if not content.strip():
        raise entry.fault(f"{purpose} {path} is empty")
    return content


def _merge(config: Kubeconfig, document: Entry) -> None:
    if document.text("kind") not in ("", "Config") or document.text("apiVersion") not in ("", "v1"):
        raise document.fault("not a kubeconfig: expected apiVersion v1 and kind Config")
    if (current := document.text("current-context")) and not config.current_context:
        config.current_context, config.current_context_file = current, document.file
    for kind, merged in (("cluster", config.clusters), ("user", config.users), ("context", config.contexts)):
        seen = set()
        for item in document.children(f"{kind}s"):
            name = item.text("name")
            if name in seen:
                raise document.fault(f"{kind} {name!r} is defined twice")
            seen.add(name)
            merged.setdefault(name, replace(item, kind=kind, name=name).child(kind))
