"""Edit one kubeconfig file in memory, and then replace it whole or not at all."""

import codecs
import contextlib
import json
import os
import re
import subprocess
import time
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import yaml

from kubectl_secure.errors import Unavailable, UsageError
from kubectl_secure.yamltext.replacement import remove_abandoned, replace_file, temporary_file
from kubectl_secure.yamltext.splice import Splicer
from kubectl_secure.yamltext.tree import parse

_LOCK_SECONDS = 2.0
_MARKS = {codecs.BOM_UTF8: "utf-8", codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be", b"": "utf-8"}


class KubeconfigEdit:
    """Each edit is read back, and refused unless it has changed what was meant and nothing else."""

    def __init__(self, file: Path) -> None:
        self.file = file
        self._real = Path(os.path.realpath(file))
        if not self._real.is_file():
            raise UsageError(f"{file} is not a regular file, so it cannot be edited")
        with self._reporting():
            self._original = self._real.read_bytes()
        self._mark = next(mark for mark in _MARKS if self._original.startswith(mark))
        self._text = self._original[len(self._mark) :].decode(_MARKS[self._mark])

    def set_user(self, name: str, key: str, value: object, replacing: Collection[str], whole: dict[str, Any]) -> None:
        """`whole` is the entry as it is to be, for one that has no lines of its own: an alias, a merge or null."""
        root = parse(self._text)
        expected, users, splicer = _data(self._text), root.get("users"), Splicer(self._text, root, flow_as_json=True)
        if not users or not users.children:
            raise self._tangled(name)
        index = next((at for at, item in enumerate(expected["users"]) if item and item.get("name") == name), None)
        if index is None or not (item := users.children[index]).pairs:
            raise self._tangled(name)
        if (user := item.get("user")) and user.pairs and not user.get("<<"):
            splicer.put(user, key, value, replacing=replacing)
            others = {field: old for field, old in expected["users"][index]["user"].items() if field not in replacing}
            expected["users"][index]["user"] = others | {key: _as_read(value)}
        else:
            splicer.put(item, "user", whole)
            expected["users"][index]["user"] = _as_read(whole)
        self._accept(splicer.result(), expected, name)

    def replace_token(self, old: str, new: str) -> bool:
        """In place, so that comments and quotes stay. False if it is not there once, or might need other quoting."""
        if self._text.count(old) != 1 or not re.fullmatch(r"[A-Za-z][\w.~+/=-]{7,}", new, re.ASCII):
            return False
        self._text = self._text.replace(old, new)
        return True

    def add(self, kind: str, name: str, fields: dict[str, Any]) -> None:
        item, expected = {"name": name, kind: fields}, _data(self._text)
        present = expected.get(f"{kind}s")
        expected[f"{kind}s"] = [*(present if isinstance(present, list) else ()), _as_read(item)]
        root = parse(self._text)
        splicer = Splicer(self._text, root, flow_as_json=True)
        splicer.append(root, f"{kind}s", item)
        self._accept(splicer.result(), expected, name)

    def require_writable(self) -> None:
        if not (os.access(self._real, os.W_OK) and os.access(self._real.parent, os.W_OK)):
            raise UsageError(f"{self.file} or its folder is read-only", "copy it, and pass the copy as --kubeconfig")

    @contextlib.contextmanager
    def trial_copy(self) -> Iterator[Path]:
        """Beside the file, so that relative paths lead to the same places."""
        for folder in (self.file.parent, self._real.parent):
            remove_abandoned(folder)
        with contextlib.ExitStack() as held:
            with self._reporting():
                copy = held.enter_context(temporary_file(self.file.parent, self._encoded()))
                # Its stdin ends when this process does, even by SIGKILL, and it then removes the copy.
                remover = ["/bin/sh", "-c", 'read -r line; command -p rm -f -- "$1"', "sh", str(copy)]
                quiet = subprocess.DEVNULL
                held.enter_context(
                    subprocess.Popen(remover, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True)
                )
            yield copy

    def save(self) -> None:
        with self._reporting(), contextlib.ExitStack() as held:
            # kubectl locks the name that it was given, which may be either of these.
            for path in dict.fromkeys((self._real, self.file.parent.resolve() / self.file.name)):
                held.enter_context(_kubectl_lock(path))
            replace_file(self.file, self._original, self._encoded())

    def _encoded(self) -> bytes:
        return self._mark + self._text.encode(_MARKS[self._mark])

    def _accept(self, text: str, expected: object, name: str) -> None:
        with contextlib.suppress(yaml.YAMLError):
            if _data(text) == expected:
                self._text = text
                return
        raise self._tangled(name)

    def _tangled(self, name: str) -> UsageError:
        return UsageError(
            f"{self.file}: {name!r} cannot be written without changing other entries, as happens with YAML anchors",
            "give that entry lines of its own, and run this again",
        )

    @contextlib.contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise Unavailable(f"cannot edit {self.file}: {error.strerror}") from error


def _data(text: str) -> Any:
    """Through JSON, so that an alias is a copy and a change to its anchor shows."""
    return json.loads(json.dumps(next(yaml.load_all(text, yaml.CBaseLoader))))


def _as_read(value: object) -> Any:
    return _data(json.dumps(value, ensure_ascii=False))


@contextlib.contextmanager
def _kubectl_lock(file: Path) -> Iterator[None]:
    """client-go's convention (tools/clientcmd/loader.go): whoever creates FILE.lock may write FILE."""
    lock = file.with_name(file.name + ".lock")
    deadline = time.monotonic() + _LOCK_SECONDS
    while True:
        try:
            lock.touch(0o600, exist_ok=False)
            break
        except FileExistsError:
            if time.monotonic() > deadline:
                raise Unavailable(f"another program is writing {file}", f"if none is, remove {lock}") from None
            time.sleep(0.05)
    try:
        yield
    finally:
        lock.unlink(missing_ok=True)
