"""The outcome of a command, for `--report`. It holds no command line, variable or credential."""

import json
from dataclasses import dataclass, field
from typing import TextIO

from kubectl_secure.console import console
from kubectl_secure.errors import Failure, UsageError

FORMAT_VERSION = 1


@dataclass
class Report:
    namespace: str | None = None
    pod: str | None = None
    removed: bool | None = None
    command_exit_code: int | None = None
    warnings: list[str] = field(default_factory=list)
    mutations: list[str] = field(default_factory=list)
    repairs: list[dict[str, str]] = field(default_factory=list)
    _file: TextIO | None = None

    def open(self, path: str) -> None:
        """At the very start, so that a bad path creates nothing and an old report cannot pass for this one."""
        try:
            self._file = open(path, "w", encoding="ascii")  # noqa: SIM115
        except OSError as error:
            raise UsageError(f"--report: cannot write {path}: {error.strerror}") from error

    def close(self, exit_code: int, failure: Failure | None) -> None:
        if not self._file:
            return
        document = {
            "version": FORMAT_VERSION,
            "outcome": failure.outcome if failure else "completed",
            "exitCode": exit_code,
            "commandExitCode": self.command_exit_code,
            "message": failure.message if failure else None,
            "hints": failure.hints if failure else [],
            "namespace": self.namespace,
            "pod": self.pod,
            "removed": self.removed,
            "warnings": self.warnings,
            "mutations": self.mutations,
            "repairs": self.repairs,
        }
        try:
            with self._file:
                self._file.write(json.dumps(document, indent=2) + "\n")
        except OSError as error:
            console.warn(f"the report was not written: {error.strerror}")
