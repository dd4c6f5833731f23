"""The outcome of a command, for `--report`. It holds no command line, variable or credential."""

import contextlib
import json
import os
import re
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TextIO

from kubectl_secure.errors import Failure, UsageError
from kubectl_secure.terminal.console import console

if TYPE_CHECKING:
    from kubectl_secure.refusals.violation import Violation
    from kubectl_secure.repair.admitted import Admission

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
    # The repairs of earlier pods of this command. One that is made again is not shown again.
    _shown: list[dict[str, str]] = field(default_factory=list)
    _file: TextIO | None = None

    def open(self, path: str) -> None:
        """At the very start, so that a bad path creates nothing and an old report cannot pass for this one."""
        if path.startswith("-"):
            raise UsageError(
                f"--report takes a file, and not {path!r}",
                "stdout is the command's, so to see the report write --report /dev/stderr",
            )
        try:
            descriptor = _inherited_descriptor(path)
            # Opening such a file again would empty it, and it may be a log that the caller appends to.
            self._file = open(path if descriptor is None else os.dup(descriptor), "w", encoding="ascii")  # noqa: SIM115
        except OSError as error:
            raise UsageError(f"--report: cannot write {path}: {error.strerror}") from error

    def record(self, admission: "Admission") -> None:
        """Show and keep what the dry-run taught."""
        from kubectl_secure.podspec.mutations import mutations

        self.namespace = admission.draft.namespace
        self.mutations = mutations(admission.draft.pod, admission.returned)
        self._shown += self.repairs
        self.repairs = [repair for repair in self.repairs if repair["engine"] == "kubelet"]
        for change, cause in admission.repairs:
            self.add_repair(change, cause)
        self.warn(admission.warnings)

    def add_repair(self, change: str, cause: "Violation") -> None:
        repair = {"change": change, "engine": cause.engine, "policy": cause.policy}
        if repair not in self._shown:
            console.note(f"{change} ({cause.rule})", "repaired:")
        self.repairs.append(repair)

    def warn(self, warnings: list[str]) -> None:
        for warning in warnings:
            console.warn(warning)
        self.warnings = list(dict.fromkeys(self.warnings + warnings))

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


def _inherited_descriptor(path: str) -> int | None:
    """The descriptor of ours that the path names, or that is already open on the same file for our output."""
    if numbered := re.fullmatch(r"/(?:dev|proc/self)/fd/([0-9]{1,9})", path):
        return int(numbered[1])
    with contextlib.suppress(FileNotFoundError):
        for descriptor in (2, 1):
            if os.path.samestat(os.stat(path), os.fstat(descriptor)):
                return descriptor
    return None
