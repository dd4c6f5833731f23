"""Find and read the files, folders, pipes and kustomizations that `-f` and `-k` name, one file at a time."""

import json
import os
import re
import select
import stat
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from kubectl_secure.api.kubectl import run_locally
from kubectl_secure.errors import InputError, UsageError
from kubectl_secure.manifests.objects import KUSTOMIZATION_FILES, ManifestObject, find_objects, workloads_of
from kubectl_secure.objects.workload import Workload
from kubectl_secure.yamltext.document import LineError
from kubectl_secure.yamltext.loader import parse

# How long a pipe that -f names may stay silent.
NAMED_SECONDS = 300
# The same for a stdin that no flag names. A CI runner or `ssh` may have left it open with nothing to send.
UNNAMED_SECONDS = 10
_CHUNK_BYTES = 2**20


def silence_limit(*, named: bool) -> float:
    return NAMED_SECONDS if named else UNNAMED_SECONDS


def read_to_end(descriptor: int, name: str, seconds: float, limit: int) -> bytes:
    """Stops once it has more than `limit` bytes. Raises InputError after `seconds` of silence, except at a terminal."""
    timeout = None if os.isatty(descriptor) else seconds
    data = bytearray()
    while len(data) <= limit:
        readable, _, _ = select.select([descriptor], [], [], timeout)
        if not readable:
            raise InputError(f"{name} is still open, and nothing was written to it for {seconds:g} s")
        try:
            chunk = os.read(descriptor, _CHUNK_BYTES)
        except BlockingIOError:  # Another reader of the same pipe took the data.
            continue
        except OSError as error:
            raise InputError(f"{name}: cannot read it: {error.strerror}") from error
        if not chunk:
            break
        data += chunk
    return bytes(data)


MAX_BYTES = 64 * 2**20
STDIN = "<stdin>"
_SUFFIXES = (".yaml", ".yml", ".json")
_BOM = "\ufeff"
_GO_TEMPLATE = re.compile(r"\{\{-?\s*(?:[.$]|/\*|(?:if|range|with|include|template|define|toYaml|tpl|end)\b)")
_HELM_OBJECT = re.compile(r"\.(?:Values|Release|Chart)\b")


@dataclass
class ManifestFile:
    name: str
    # None for stdin and -k, which cannot be written back.
    path: Path | None = None
    text: str = ""
    errors: list[str] = field(default_factory=list)
    objects: list[ManifestObject] = field(default_factory=list)
    workloads: list[Workload] = field(default_factory=list)
    encoding: str = "utf-8"
    bom: str = ""

    def encode(self, text: str) -> bytes:
        """The text in this file's encoding, with its byte-order mark."""
        return (self.bom + text).encode(self.encoding)


def read_manifests(
    filenames: Iterable[str],
    *,
    recursive: bool | None = False,
    kustomize: str | Sequence[str] | None = None,
    skipped: list[str] | None = None,
) -> Iterator[ManifestFile]:
    """In the order given, and by name within a folder. A file that is reached twice is read once.

    The hidden and linked folders that a recursive walk does not enter are added to `skipped`.
    """
    seen: set[str] = set()
    for filename in filenames:
        entries: Iterable[str | ManifestFile] = [filename]
        if filename != "-" and os.path.isdir(filename):
            entries = _walk_folder(filename, bool(recursive), [] if skipped is None else skipped)
        for entry in entries:
            if isinstance(entry, ManifestFile):
                yield entry
                continue
            real_path = entry if entry == "-" else os.path.realpath(entry)
            if real_path not in seen:
                seen.add(real_path)
                yield _read_file(entry)
    if isinstance(kustomize, str):
        kustomize = [kustomize]
    for folder in dict.fromkeys(kustomize or ()):
        yield _run_kustomize(folder)


def read_stdin(*, named: bool) -> bytes:
    """`named` says that `-f -` asked for it, so that it is worth a long wait."""
    try:
        return read_to_end(0, STDIN, silence_limit(named=named), MAX_BYTES)
    except InputError as error:
        if not named:
            error.hints.append("to wait longer for a slow command, give -f -")
        raise


def parse_piped_into(file: ManifestFile, data: bytes) -> ManifestFile:
    """As `parse_into`, but no object is an error: the command that writes to the pipe has probably failed."""
    parse_into(file, data)
    if not file.objects and not file.errors:
        problem = "has no Kubernetes object" if data else "is empty"
        file.errors.append(f"{file.name} {problem}; did the command that writes to it fail?")
    return file


def parse_into(file: ManifestFile, data: bytes) -> ManifestFile:
    """Fill in the file's text, objects, workloads and errors from its content, and return it."""
    if len(data) > MAX_BYTES:
        file.errors.append(f"{file.name}: larger than {MAX_BYTES >> 20} MiB; split it into several files")
        return file
    file.encoding = _encoding_of(data)
    try:
        text = data.decode(file.encoding)
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(file.encoding).count("\n") + 1
        file.errors.append(f"{file.name}:{line}: not {file.encoding.upper()} text; save it as UTF-8")
        return file
    file.bom = _BOM if text.startswith(_BOM) else ""
    file.text = text.removeprefix(_BOM)

    documents, errors = parse(file.text)
    has_syntax_error = bool(errors)
    for document in documents:
        for item in find_objects(document, file.name):
            if isinstance(item, ManifestObject):
                file.objects.append(item)
                file.workloads += workloads_of(item)
            else:
                errors.append(item)
                if item is document.json_error:
                    has_syntax_error = True
    if has_syntax_error:
        errors = _explain_helm_template(errors, file.text)
    errors.sort(key=lambda error: error.line)
    file.errors = [f"{file.name}:{error.line}: {error.problem}" for error in errors]
    return file


def _walk_folder(top: str, recursive: bool, skipped: list[str]) -> Iterator[str | ManifestFile]:
    """The path of each manifest. A folder that cannot be listed comes as a ManifestFile that holds the error."""
    pending = [top]
    while pending:
        folder = pending.pop()
        try:
            with os.scandir(folder) as scan:
                entries = sorted(scan, key=lambda entry: entry.name)
        except OSError as error:
            yield ManifestFile(folder, errors=[f"{folder}: cannot read it: {error.strerror}"])
            continue
        for entry in entries:
            has_manifest_name = entry.name.endswith(_SUFFIXES) or entry.name in KUSTOMIZATION_FILES
            # A FIFO would block. A broken link is kept, to be reported.
            if has_manifest_name and (os.path.isfile(entry) or not os.path.exists(entry)):
                yield entry.path.removeprefix("./")
        if not recursive:
            continue
        subfolders = []
        for entry in entries:
            if not os.path.isdir(entry) or entry.name == ".git":
                continue
            if entry.is_symlink() or entry.name.startswith("."):
                skipped.append(entry.path.removeprefix("./"))
            else:
                subfolders.append(entry.path)
        pending += reversed(subfolders)


def _read_file(filename: str) -> ManifestFile:
    file = ManifestFile(STDIN) if filename == "-" else ManifestFile(filename, Path(filename))
    try:
        if filename == "-":
            return parse_piped_into(file, read_stdin(named=True))
        # Without O_NONBLOCK, opening a FIFO waits for a writer with no limit.
        with open(os.open(filename, os.O_RDONLY | os.O_NONBLOCK), "rb") as opened:
            if stat.S_ISREG(os.fstat(opened.fileno()).st_mode):
                return parse_into(file, opened.read(MAX_BYTES + 1))
            return parse_piped_into(file, read_to_end(opened.fileno(), filename, silence_limit(named=True), MAX_BYTES))
    except InputError as error:
        file.errors.append(error.message)
    except OSError as error:
        is_url = filename.startswith(("http://", "https://"))
        reason = "URLs are not fetched; pipe it to -f -" if is_url else error.strerror
        file.errors.append(f"{file.name}: cannot read it: {reason}")
    return file


def _run_kustomize(folder: str) -> ManifestFile:
    # Line numbers are those of kustomize's output, so the name must not look like a file's.
    file = ManifestFile(f"<kustomize {folder}>")
    if not folder:
        file.errors.append("-k was given an empty name")
        return file
    try:
        text = run_locally(["kustomize", f"./{folder}" if folder.startswith("-") else folder])
    except UsageError as error:
        file.errors.append(f"{file.name}: {error.message}")
        return file
    return parse_into(file, text.encode())


def _encoding_of(data: bytes) -> str:
    """A codec that keeps the byte-order mark. The others would write it back in this machine's byte order."""
    encoding = json.detect_encoding(data).removesuffix("-sig")
    if encoding in ("utf-16", "utf-32"):
        encoding += "-le" if data[0] == 0xFF else "-be"
    return encoding


def _explain_helm_template(errors: list[LineError], text: str) -> list[LineError]:
    """One piece of advice in place of the errors, if the text is a Helm template that was not rendered."""
    action = _GO_TEMPLATE.search(text)
    if not action:
        return errors
    # Rendered manifests hold `{{ $labels }}` too, so braces alone prove nothing.
    lines = text.split("\n")
    has_error_at_braces = any(_is_at_braces(error, lines) for error in errors)
    if not has_error_at_braces and not _HELM_OBJECT.search(text):
        return errors
    advice = "this looks like a Helm template; render it first, and pipe `helm template CHART` to -f -"
    return [LineError(text.count("\n", 0, action.start()) + 1, advice)]


def _is_at_braces(error: LineError, lines: list[str]) -> bool:
    """Whether `{{` is on the error's line or on the one before."""
    return any("{{" in line for line in lines[max(error.line - 2, 0) : error.line])
