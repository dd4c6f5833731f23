"""One file's edits: made, read back whole, and then shown as a diff or saved."""

import os
from dataclasses import dataclass
from pathlib import Path

from kubectl_secure.check.fix.edit import Change, edit_text, edited_objects
from kubectl_secure.check.fix.edit_document import same
from kubectl_secure.errors import Unavailable
from kubectl_secure.manifests.sources import ManifestFile, fill
from kubectl_secure.terminal.console import console
from kubectl_secure.yamltext.diff import unified_diff
from kubectl_secure.yamltext.replacement import replace_file
from kubectl_secure.yamltext.splice import Splice, spliced


@dataclass
class Revision:
    old: ManifestFile
    new: ManifestFile
    changes: list[Change]
    splices: list[Splice]

    def diff(self) -> str:
        real = Path(os.path.realpath(self.old.name))  # Neither patch nor git follows a link.
        # `patch -p0` takes the dot as this folder, and `git apply` strips it as it would `a/`.
        name = f"./{real.relative_to(Path.cwd())}" if real.is_relative_to(Path.cwd()) else str(real)
        if self.splices and self.old.encoding != "utf-8":
            raise Unavailable(
                f"{self.old.name} is {self.old.encoding.upper()}, which no diff can change", "use --write"
            )
        mark = len(self.old.bom)
        splices = [Splice(start + mark, end + mark, text) for start, end, text in self.splices]
        return unified_diff(name, self.old.bom + self.old.text, splices)

    def save(self) -> None:
        file = Path(self.old.name)
        try:
            if not file.is_file() or not os.access(file, os.W_OK):
                raise Unavailable(f"{file} is not a regular file that you may write", "leave out --write for a diff")
            linked = file.stat().st_nlink > 1
            replace_file(file, self.old.encode(self.old.text), self.new.encode(self.new.text))
        except OSError as error:
            raise Unavailable(f"cannot edit {file}: {error.strerror}") from error
        if linked:
            console.warn(f"{file} had other hard links, which keep the old text")


def source_of(name: str, data: bytes) -> ManifestFile:
    return fill(ManifestFile(name), data)


def revise(source: ManifestFile, changes: list[Change]) -> Revision:
    """`changes` has one entry for each of the source's workloads."""
    if splices := edit_text(source.text, changes):
        new = source_of(source.name, source.encode(spliced(source.text, splices)))
        edited = edited_objects(changes)
        expected = [edited.get(found, found.manifest) for found in source.objects]
        if not new.errors and same([found.manifest for found in new.objects], expected):
            return Revision(source, new, changes, splices)
        for change in changes:
            change.leave()
    return Revision(source, source, changes, [])
