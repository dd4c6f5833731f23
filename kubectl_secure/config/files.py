"""Find the config files, and stack the layers that apply to this context and namespace."""

import os
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path

from kubectl_secure.config.schema import Reader, Settings
from kubectl_secure.config.spelling import nearest
from kubectl_secure.errors import UsageError
from kubectl_secure.podspec.options import Mount, PodOptions, parse_mount
from kubectl_secure.yamltext.settings import read_settings

SYSTEM_FILE = "/etc/kubectl-secure/config.yaml"


@dataclass
class Config:
    settings: Settings = field(default_factory=Settings)
    runtimes: dict[str, Settings] = field(default_factory=dict)
    mounts: dict[str, Mount] = field(default_factory=dict)

    def runtime(self, name: str) -> Settings:
        if name not in self.runtimes:
            raise UsageError(
                f"no runtime named {name!r} in the config; {nearest(name, self.runtimes)}",
                "an image goes after --image, and a command after --",
            )
        return self.runtimes[name]

    def resolve(self, settings: Settings) -> PodOptions:
        """The options, with each `--mount` word turned into mounts."""
        mounts = tuple(mount for word in settings.mount for mount in self._mounts_for(word))
        return replace(settings.options, mounts=mounts).over(PodOptions())

    def _mounts_for(self, word: str) -> list[Mount]:
        if word == "all":
            if not self.mounts:
                raise UsageError("--mount all: the config names no mounts for this context and namespace")
            return list(self.mounts.values())
        if word in self.mounts:
            return [self.mounts[word]]
        if ":" not in word and "/" not in word:
            raise UsageError(
                f"--mount: no mount named {word!r} in the config; {nearest(word, self.mounts)}",
                f"for a claim, write --mount pvc:{word}",
            )
        try:
            return [parse_mount(word)]
        except ValueError as error:
            raise UsageError(f"--mount: {error}") from error


def load_config(explicit: str | None, context: str | None, namespace: str) -> Config:
    config = Config()
    for path in _paths(explicit):
        for layer in Reader(str(path), namespace).layers(read_settings(path, unique_keys=True)):
            if _matches(context or "", layer.contexts) and _matches(namespace, layer.namespaces):
                config.settings = layer.settings.over(config.settings)
                config.mounts |= layer.mounts
                for name, runtime in layer.runtimes.items():
                    config.runtimes[name] = runtime.over(config.runtimes.get(name, Settings()))
    return config


def _matches(name: str, patterns: list[str]) -> bool:
    return not patterns or any(fnmatchcase(name, pattern) for pattern in patterns)


def _paths(explicit: str | None) -> list[Path]:
    """A file that someone named must exist. A default one is never relative, so never in the working directory."""
    if explicit == "":
        raise UsageError("--config needs a file's name")
    folder = Path(os.environ.get("XDG_CONFIG_HOME", ""))
    if not folder.is_absolute():
        folder = Path(os.path.expanduser("~/.config"))
    paths = []
    for named, default in (
        (os.environ.get("KUBECTL_SECURE_SYSTEM_CONFIG"), Path(SYSTEM_FILE)),
        (explicit or os.environ.get("KUBECTL_SECURE_CONFIG"), folder / "kubectl-secure" / "config.yaml"),
    ):
        if named or (default.is_absolute() and os.path.lexists(default)):
            paths.append(Path(named) if named else default)
    return paths
