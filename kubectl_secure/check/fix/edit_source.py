"""One file's edits: made, read back whole, and then shown as a diff or saved."""

import os
from dataclasses import dataclass
from pathlib import Path

from kubectl_secure.check.fix.edit import Change, edited_objects, splices_for
from kubectl_secure.errors import Unavailable
from kubectl_secure.manifests.sources import ManifestFile, parse_into
from kubectl_secure.terminal.console import console
from kubectl_secure.yamltext.diff import unified_diff
from kubectl_secure.yamltext.replacement import replace_file
from kubectl_secure.yamltext.rewrite import same_data
from kubectl_secure.yamltext.splice import Splice, apply_splices


@dataclass
class Revision:
    """A file before and after its edits."""

    old: ManifestFile
    new: ManifestFile
    changes: list[Change]
    splices: list[Splice]

    def diff(self) -> str:
        old = self.old
        if self.splices and old.encoding != "utf-8":
            raise Unavailable(f"{old.name} is {old.encoding.upper()}, which no diff can change", "use --write")
        real = Path(os.path.realpath(old.name))  # Neither patch nor git follows a link.
        # `patch -p0` takes the dot as this folder, and `git apply` strips it as it would `a/`.
        name = f"./{real.relative_to(Path.cwd())}" if real.is_relative_to(Path.cwd()) else str(real)
        splices = [splice.shifted(len(old.bom)) for splice in self.splices]
        return unified_diff(name, old.bom + old.text, splices)

    def save(self) -> None:
        file = Path(self.old.name)
        try:
            if not file.is_file() or not os.access(file, os.W_OK):
                raise Unavailable(f"{file} is not a regular file that you may write", "leave out --write for a diff")
            has_hard_links = file.stat().st_nlink > 1
            replace_file(file, self.old.encode(self.old.text), self.new.encode(self.new.text))
        except OSError as error:
            raise Unavailable(f"cannot edit {file}: {error.strerror}") from error
        if has_hard_links:
            console.warn(f"{file} had other hard links, which keep the old text")


def revise(file: ManifestFile, changes: list[Change]) -> Revision:
    """Make the edits in memory, and read the whole file back. `changes` has one entry for each of its workloads."""
    splices = splices_for(file.text, changes)
    if not splices:
        return Revision(file, file, changes, [])
    new = parse_into(ManifestFile(file.name), file.encode(apply_splices(file.text, splices)))
    edited = edited_objects(changes)
    expected = [edited.get(found, found.manifest) for found in file.objects]
    actual = [found.manifest for found in new.objects]
    if not new.errors and same_data(actual, expected):
        return Revision(file, new, changes, splices)
    for change in changes:
        change.abandon()
    return Revision(file, file, changes, [])
