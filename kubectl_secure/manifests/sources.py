"""Read what `-f` and `-k` name, one file at a time."""

import json
import os
import re
import stat
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from kubectl_secure.api.kubectl import run_locally
from kubectl_secure.errors import InputError, UsageError
from kubectl_secure.manifests import pipes
from kubectl_secure.manifests.objects import KUSTOMIZATION_FILES, Found, find_objects, workloads_of
from kubectl_secure.objects.workload import Workload
from kubectl_secure.yamltext.loader import parse
from kubectl_secure.yamltext.loader_tree import Fault

MAX_BYTES = 64 * 2**20
STDIN = "<stdin>"
_SUFFIXES = (".yaml", ".yml", ".json")
_BOM = "\ufeff"
_GO_TEMPLATE = re.compile(r"\{\{-?\s*(?:[.$]|/\*|(?:if|range|with|include|template|define|toYaml|tpl|end)\b)")


@dataclass
class ManifestFile:
    name: str
    # None for stdin and -k, which cannot be written back.
    path: Path | None = None
    text: str = ""
    errors: list[str] = field(default_factory=list)
    objects: list[Found] = field(default_factory=list)
    workloads: list[Workload] = field(default_factory=list)
    encoding: str = "utf-8"
    bom: str = ""

    def encode(self, text: str) -> bytes:
        return (self.bom + text).encode(self.encoding)


def read_sources(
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
            entries = _folder(filename, bool(recursive), [] if skipped is None else skipped)
        for entry in entries:
            if isinstance(entry, ManifestFile):
                yield entry
            elif (identity := entry if entry == "-" else os.path.realpath(entry)) not in seen:
                seen.add(identity)
                yield _read(entry)
    folders = [kustomize] if isinstance(kustomize, str) else kustomize or ()
    for folder in dict.fromkeys(folders):
        yield _build(folder)


def _folder(folder: str, recursive: bool, skipped: list[str]) -> Iterator[str | ManifestFile]:
    pending = [folder]
    while pending:
        try:
            with os.scandir(folder := pending.pop()) as scan:
                entries = sorted(scan, key=lambda entry: entry.name)
        except OSError as error:
            yield ManifestFile(folder, errors=[f"{folder}: cannot read it: {error.strerror}"])
            continue
        for entry in entries:
            wanted = entry.name.endswith(_SUFFIXES) or entry.name in KUSTOMIZATION_FILES
            # A FIFO would block. A broken link is kept, to be reported.
            if wanted and (os.path.isfile(entry) or not os.path.exists(entry)):
                yield entry.path.removeprefix("./")
        if recursive:
            folders = [entry for entry in entries if os.path.isdir(entry) and entry.name != ".git"]
            left = [entry for entry in folders if entry.is_symlink() or entry.name.startswith(".")]
            skipped += [entry.path.removeprefix("./") for entry in left]
            pending += [entry.path for entry in reversed(folders) if entry not in left]


def read_stdin(*, named: bool) -> bytes:
    """`named` says that `-f -` asked for it, so that it is worth a long wait."""
    try:
        return pipes.read_to_end(0, STDIN, pipes.NAMED_SECONDS if named else pipes.UNNAMED_SECONDS, MAX_BYTES)
    except InputError as error:
        if not named:
            error.hints.append("to wait longer for a slow command, give -f -")
        raise


def piped_source(source: ManifestFile, data: bytes) -> ManifestFile:
    """A pipe with no object in it is a command that failed, and other input must not hide that."""
    fill(source, data)
    if not source.objects and not source.errors:
        problem = "has no Kubernetes object" if data else "is empty"
        source.errors.append(f"{source.name} {problem}; did the command that writes to it fail?")
    return source


def _read(filename: str) -> ManifestFile:
    source = ManifestFile(STDIN) if filename == "-" else ManifestFile(filename, Path(filename))
    try:
        if not source.path:
            return piped_source(source, read_stdin(named=True))
        # Without O_NONBLOCK, opening a FIFO waits for a writer with no limit.
        with open(os.open(filename, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            if stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                return fill(source, file.read(MAX_BYTES + 1))
            return piped_source(source, pipes.read_to_end(file.fileno(), filename, pipes.NAMED_SECONDS, MAX_BYTES))
    except InputError as error:
        source.errors.append(error.message)
    except OSError as error:
        is_url = filename.startswith(("http://", "https://"))
        reason = "URLs are not fetched; pipe it to -f -" if is_url else error.strerror
        source.errors.append(f"{source.name}: cannot read it: {reason}")
    return source


def _build(folder: str) -> ManifestFile:
    # Lines are those of kustomize's output, so the name must not pass for a file's.
    source = ManifestFile(f"<kustomize {folder}>")
    if not folder:
        source.errors.append("-k was given an empty name")
        return source
    try:
        text = run_locally(["kustomize", f"./{folder}" if folder.startswith("-") else folder])
    except UsageError as error:
        source.errors.append(f"{source.name}: {error.message}")
        return source
    return fill(source, text.encode())


def fill(source: ManifestFile, data: bytes) -> ManifestFile:
    if len(data) > MAX_BYTES:
        source.errors.append(f"{source.name}: larger than {MAX_BYTES >> 20} MiB; split it into several files")
        return source
    # The codecs that drop the byte-order mark would write it back in this machine's order, and not in the file's.
    source.encoding = json.detect_encoding(data).removesuffix("-sig")
    if source.encoding in ("utf-16", "utf-32"):
        source.encoding += "-le" if data[0] == 0xFF else "-be"
    try:
        text = data.decode(source.encoding)
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(source.encoding).count("\n") + 1
        source.errors.append(f"{source.name}:{line}: not {source.encoding.upper()} text; save it as UTF-8")
        return source
    source.bom, source.text = _BOM if text.startswith(_BOM) else "", text.removeprefix(_BOM)
    documents, faults = parse(source.text)
    unparsed = bool(faults)
    for document in documents:
        for item in find_objects(document, source.name):
            if isinstance(item, Found):
                source.objects.append(item)
            else:
                faults.append(item)
                unparsed |= item is document.flaw
    if unparsed and (template := _GO_TEMPLATE.search(source.text)):
        faults = _blame_template(faults, source.text, template.start())
    source.errors = [f"{source.name}:{fault.line}: {fault.problem}" for fault in sorted(faults, key=lambda f: f.line)]
    source.workloads = [workload for found in source.objects for workload in workloads_of(found)]
    return source


def _blame_template(faults: list[Fault], text: str, position: int) -> list[Fault]:
    """Rendered manifests hold `{{ $labels }}` too, so it takes a fault beside the braces, or a word of Helm's."""
    lines = text.split("\n")
    beside = any("{{" in line for fault in faults for line in lines[max(fault.line - 2, 0) : fault.line])
    if not beside and not re.search(r"\.(?:Values|Release|Chart)\b", text):
        return faults
    advice = "this looks like a Helm template; render it first, and pipe `helm template CHART` to -f -"
    return [Fault(text.count("\n", 0, position) + 1, advice)]
