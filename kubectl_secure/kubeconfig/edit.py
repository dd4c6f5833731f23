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

from kubectl_secure.errors import Unavailable, UsageError
from kubectl_secure.objects import shapes
from kubectl_secure.yamltext.atomic_write import remove_abandoned, replace_file, temporary_file
from kubectl_secure.yamltext.settings import parse_settings
from kubectl_secure.yamltext.splice import Splicer
from kubectl_secure.yamltext.tree import parse

_LOCK_SECONDS = 2.0
_ENCODING_OF_BOM = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    b"": "utf-8",
}


class KubeconfigEdit:
    """Each edit is read back, and refused unless it has changed what was meant and nothing else."""

    def __init__(self, file: Path) -> None:
        self.file = file
        self._real = Path(os.path.realpath(file))
        if not self._real.is_file():
            raise UsageError(f"{file} is not a regular file, so it cannot be edited")
        with self._reporting_os_errors():
            self._original = self._real.read_bytes()
        self._bom = next(bom for bom in _ENCODING_OF_BOM if self._original.startswith(bom))
        self._text = self._original.removeprefix(self._bom).decode(_ENCODING_OF_BOM[self._bom])

    def set_user(self, name: str, key: str, value: object, replacing: Collection[str], whole: dict[str, Any]) -> None:
        """Set one field of a user, and remove those in `replacing`.

        `whole` is the entry as it is to be. It is written out if the entry is an alias, a merge or null.
        """
        root = parse(self._text)
        expected = self._read(self._text)
        users = root.get("users")
        indexes = [index for index, item in shapes.entries(expected.get("users")) if item.get("name") == name]
        if not users or not users.children or not indexes:
            raise self._cannot_edit_alone(name)
        item_node = users.children[indexes[0]]
        expected_item = expected["users"][indexes[0]]
        if not item_node.pairs:
            raise self._cannot_edit_alone(name)

        splicer = Splicer(self._text, root, flow_as_json=True)
        user_node = item_node.get("user")
        if user_node and user_node.pairs and not user_node.get("<<"):
            splicer.put(user_node, key, value, replacing=replacing)
            kept = {field: old for field, old in expected_item["user"].items() if field not in replacing}
            expected_item["user"] = kept | self._as_read({key: value})
        else:
            splicer.put(item_node, "user", whole)
            expected_item["user"] = self._as_read(whole)
        self._accept(splicer.result(), expected, name)

    def replace_token(self, old: str, new: str) -> bool:
        """In place, so that comments and quotes stay. False if it is not there once, or might need other quoting."""
        if self._text.count(old) != 1 or not re.fullmatch(r"[A-Za-z][\w.~+/=-]{7,}", new, re.ASCII):
            return False
        self._text = self._text.replace(old, new)
        return True

    def add(self, kind: str, name: str, fields: dict[str, Any]) -> None:
        """Add a cluster, user or context."""
        item = {"name": name, kind: fields}
        expected = self._read(self._text)
        expected[f"{kind}s"] = [*shapes.list_or_empty(expected.get(f"{kind}s")), self._as_read(item)]
        root = parse(self._text)
        splicer = Splicer(self._text, root, flow_as_json=True)
        splicer.append(root, f"{kind}s", item)
        self._accept(splicer.result(), expected, name)

    def require_writable(self) -> None:
        if not (os.access(self._real, os.W_OK) and os.access(self._real.parent, os.W_OK)):
            raise UsageError(f"{self.file} or its folder is read-only", "copy it, and pass the copy as --kubeconfig")

    @contextlib.contextmanager
    def trial_copy(self) -> Iterator[Path]:
        """A temporary copy with the edits made. It is beside the file, so that relative paths still work."""
        for folder in (self.file.parent, self._real.parent):
            remove_abandoned(folder)
        with contextlib.ExitStack() as stack:
            with self._reporting_os_errors():
                copy = stack.enter_context(temporary_file(self.file.parent, self._encoded()))
                stack.enter_context(_start_remover(copy))
            yield copy

    def save(self) -> None:
        with self._reporting_os_errors(), contextlib.ExitStack() as stack:
            # kubectl locks the name that it was given, which may be either of these.
            for path in dict.fromkeys((self._real, self.file.parent.resolve() / self.file.name)):
                stack.enter_context(_kubectl_lock(path))
            replace_file(self.file, self._original, self._encoded())

    def _encoded(self) -> bytes:
        return self._bom + self._text.encode(_ENCODING_OF_BOM[self._bom])

    def _read(self, text: str) -> Any:
        """The data goes through JSON, so that an alias is a copy and a change to its anchor shows."""
        data = parse_settings(text.encode(), self.file)
        return json.loads(json.dumps(data, default=str))

    def _as_read(self, mapping: dict[str, Any]) -> Any:
        """With its numbers and booleans as text, as they will be read back."""
        return self._read(json.dumps(mapping, ensure_ascii=False))

    def _accept(self, text: str, expected: object, name: str) -> None:
        try:
            actual = self._read(text)
        except UsageError:
            raise self._cannot_edit_alone(name) from None
        if actual != expected:
            raise self._cannot_edit_alone(name)
        self._text = text

    def _cannot_edit_alone(self, name: str) -> UsageError:
        return UsageError(
            f"{self.file}: {name!r} cannot be written without changing other entries, as happens with YAML anchors",
            "give that entry lines of its own, and run this again",
        )

    @contextlib.contextmanager
    def _reporting_os_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise Unavailable(f"cannot edit {self.file}: {error.strerror}") from error


def _start_remover(file: Path) -> "subprocess.Popen[bytes]":
    """A process that removes the file when its stdin ends, which happens even if we are ended by SIGKILL."""
    return subprocess.Popen(
        ["/bin/sh", "-c", 'read -r line; command -p rm -f -- "$1"', "sh", str(file)],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )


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
