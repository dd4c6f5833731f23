"""Read what `-f` and `-k` name, one file at a time."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from kubectl_secure.cluster.kubectl import run_locally
from kubectl_secure.errors import UsageError
from kubectl_secure.manifests.loader import parse
from kubectl_secure.manifests.loader_tree import Fault
from kubectl_secure.manifests.objects import Found, find_objects, is_workload
from kubectl_secure.policy.workload import Workload

MAX_BYTES = 64 * 2**20
STDIN = "<stdin>"
_SUFFIXES = (".yaml", ".yml", ".json")
_BOM = "\ufeff"
_GO_TEMPLATE = re.compile(r"\{\{-?\s*(?:[.$]|/\*|(?:if|range|with|include|template|define|toYaml|tpl|end)\b)")


@dataclass
class Source:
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
    filenames: Iterable[str], *, recursive: bool | None = False, kustomize: str | None = None
) -> Iterator[Source]:
    """In the order given, and by name within a folder. A file that is reached twice is read once."""
    seen: set[str] = set()
    for filename in filenames:
        for entry in _folder(filename, bool(recursive)) if filename != "-" and os.path.isdir(filename) else [filename]:
            if isinstance(entry, Source):
                yield entry
            elif (identity := entry if entry == "-" else os.path.realpath(entry)) not in seen:
                seen.add(identity)
                yield _read(entry)
    if kustomize is not None:
        yield _build(kustomize)


def _folder(folder: str, recursive: bool) -> Iterator[str | Source]:
    pending = [folder]
    while pending:
        try:
            with os.scandir(folder := pending.pop()) as scan:
                entries = sorted(scan, key=lambda entry: entry.name)
        except OSError as error:
            yield Source(folder, errors=[f"{folder}: cannot read it: {error.strerror}"])
            continue
        for entry in entries:
            # A FIFO would block. A broken link is kept, to be reported.
            if entry.name.endswith(_SUFFIXES) and (os.path.isfile(entry) or not os.path.exists(entry)):
                yield entry.path.removeprefix("./")
        if recursive:
            folders = (entry for entry in reversed(entries) if entry.is_dir(follow_symlinks=False))
            pending += [entry.path for entry in folders if not entry.name.startswith(".")]


def _read(filename: str) -> Source:
    source = Source(STDIN) if filename == "-" else Source(filename, Path(filename))
    try:
        with open(filename if source.path else 0, "rb", closefd=source.path is not None) as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        is_url = filename.startswith(("http://", "https://"))
        reason = "URLs are not fetched; pipe it to -f -" if is_url else error.strerror
        source.errors.append(f"{source.name}: cannot read it: {reason}")
        return source
    return fill(source, data)


def _build(folder: str) -> Source:
    # Lines are those of kustomize's output, so the name must not pass for a file's.
    source = Source(f"<kustomize {folder}>")
    try:
        text = run_locally(["kustomize", f"./{folder}" if folder.startswith("-") else folder])
    except UsageError as error:
        source.errors.append(f"{source.name}: {error.message}")
        return source
    return fill(source, text.encode())


def fill(source: Source, data: bytes) -> Source:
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
    source.workloads = [Workload(found.manifest, found) for found in source.objects if is_workload(found.manifest)]
    return source


def _blame_template(faults: list[Fault], text: str, position: int) -> list[Fault]:
    """Rendered manifests hold `{{ $labels }}` too, so it takes a fault beside the braces, or a word of Helm's."""
    lines = text.split("\n")
    beside = any("{{" in line for fault in faults for line in lines[max(fault.line - 2, 0) : fault.line])
    if not beside and not re.search(r"\.(?:Values|Release|Chart)\b", text):
        return faults
    advice = "this looks like a Helm template; render it first, and pipe `helm template CHART` to -f -"
    return [Fault(text.count("\n", 0, position) + 1, advice)]
