"""Load and merge kubeconfig files by client-go's rules (tools/clientcmd/loader.go), remembering each entry's file.

The Python client's loader is no substitute: it lets the last file's current-context win, and drops impersonation.
"""

import os
from base64 import b64decode
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

from kubectl_secure.errors import InputError, UsageError
from kubectl_secure.objects import shapes
from kubectl_secure.yamltext.settings import read_settings

# YAML 1.1, which is what kubectl reads.
_BOOLEANS = dict.fromkeys(("true", "yes", "on", "y"), True) | dict.fromkeys(("false", "no", "off", "n"), False)
_MAX_FILE_BYTES = 16 * 2**20

T = TypeVar("T")


@dataclass(frozen=True)
class Entry:
    """A cluster, user or context, or a mapping inside one. Its methods check types, and no error quotes a value."""

    kind: str
    name: str = ""
    file: Path | None = None
    fields: dict[str, Any] = field(default_factory=dict, repr=False)

    def fault(self, problem: str, *hints: str) -> UsageError:
        """An error that names this entry and its file."""
        where = f"{self.file}: " if self.file else ""
        what = f"{self.kind} {self.name!r}: " if self.name else ""
        return UsageError(where + what + problem, *hints)

    def text(self, key: str) -> str:
        return self._as_text(self.fields.get(key), key)

    def boolean(self, key: str) -> bool:
        value = _BOOLEANS.get(str(self.fields.get(key) or "false").lower())
        if value is None:
            raise self.fault(f"{key} must be true or false")
        return value

    def path(self, key: str) -> str:
        """A relative path starts from the folder of the file that holds it."""
        value = self.text(key)
        if not value or os.path.isabs(value) or self.file is None:
            return value
        return os.path.normpath(self.file.parent / value)

    def data(self, key: str) -> bytes:
        """The decoded value of a base64 field."""
        try:
            return b64decode(self.text(key).replace("\n", "").replace("\r", ""), validate=True)
        except ValueError:
            raise self.fault(f"{key} is not base64") from None

    def texts(self, key: str) -> tuple[str, ...]:
        items = self._checked(shapes.sequence, self.fields.get(key), key)
        return tuple(self._as_text(item, key) for item in items)

    def child(self, key: str) -> "Entry":
        return self._as_entry(self.fields.get(key), key)

    def children(self, key: str) -> list["Entry"]:
        items = self._checked(shapes.sequence, self.fields.get(key), key)
        return [self._as_entry(item, f"each item of {key}") for item in items]

    def _as_text(self, value: object, what: str) -> str:
        text = self._checked(shapes.text, value, what, "text")
        if "\0" in text:
            raise self.fault(f"{what} holds a NUL character")
        return text

    def _as_entry(self, value: object, what: str) -> "Entry":
        return Entry(self.kind, self.name, self.file, self._checked(shapes.mapping, value, what))

    def _checked(self, check: Callable[..., T], *arguments: object) -> T:
        """A wrong shape in a kubeconfig is a usage error, and not bad input."""
        try:
            return check(*arguments)
        except InputError as error:
            raise self.fault(error.message) from None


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
    elif os.environ.get("KUBECONFIG"):
        names = os.environ["KUBECONFIG"].split(os.pathsep)
    else:
        names = [os.path.expanduser("~/.kube/config")]
    paths = [Path(os.path.abspath(name)) for name in names if name]
    config = Kubeconfig(searched=list(dict.fromkeys(paths)))
    for file in config.searched:
        settings = read_settings(file) if explicit else read_if_present(file)
        if settings is not None:
            _merge(config, Entry("file", file=file, fields=settings))
            config.files.append(file)
    return config


def read_if_present(file: Path) -> dict[str, Any] | None:
    """None only if the file is absent. Skipping an unreadable one would select some other file's cluster."""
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
            content = file.read(_MAX_FILE_BYTES)
    except OSError as error:
        raise entry.fault(f"cannot read {purpose} {path}: {error.strerror}") from error
    if not content.strip():
        raise entry.fault(f"{purpose} {path} is empty")
    return content


def _merge(config: Kubeconfig, document: Entry) -> None:
    if document.text("kind") not in ("", "Config") or document.text("apiVersion") not in ("", "v1"):
        raise document.fault("not a kubeconfig: expected apiVersion v1 and kind Config")
    current = document.text("current-context")
    if current and not config.current_context:
        config.current_context = current
        config.current_context_file = document.file
    for kind, merged in (("cluster", config.clusters), ("user", config.users), ("context", config.contexts)):
        seen = set()
        for item in document.children(f"{kind}s"):
            name = item.text("name")
            if name in seen:
                raise document.fault(f"{kind} {name!r} is defined twice")
            seen.add(name)
            named = replace(item, kind=kind, name=name)
            merged.setdefault(name, named.child(kind))
