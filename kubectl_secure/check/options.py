"""The options of `check`, and those that `fix` shares with it."""

from collections.abc import Iterator
from dataclasses import dataclass

from kubectl_secure.manifests.files import ManifestFile, read_manifests
from kubectl_secure.pod_security.levels import Level

# What --offline judges by when there is no --level.
DEFAULT_OFFLINE_LEVEL = Level("restricted")


@dataclass(frozen=True)
class ManifestOptions:
    """-f, -R and -k."""

    filenames: tuple[str, ...] = ()
    recursive: bool = False
    kustomizations: tuple[str, ...] = ()

    @property
    def names_any(self) -> bool:
        return bool(self.filenames or self.kustomizations)

    def read(self, skipped_folders: list[str]) -> Iterator[ManifestFile]:
        """One file at a time. The folders that -R does not enter are added to `skipped_folders` on the way."""
        return read_manifests(
            self.filenames, recursive=self.recursive, kustomize=self.kustomizations, skipped=skipped_folders
        )


@dataclass(frozen=True)
class CheckOptions:
    manifests: ManifestOptions = ManifestOptions()
    # Live workloads as TYPE/NAME, or one namespace as ns/NAME.
    names: tuple[str, ...] = ()
    all_namespaces: bool = False
    offline: bool = False
    level: Level | None = None
    # Dry-runs a second. 0 is no limit, and None is the default.
    rate: float | None = None

    @property
    def names_live_workloads(self) -> bool:
        return bool(self.names) or self.all_namespaces
