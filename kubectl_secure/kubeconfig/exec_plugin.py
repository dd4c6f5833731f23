"""Run a kubeconfig's exec credential plugin (client-go, plugin/pkg/client/auth/exec)."""

import json
import math
import os
import re
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

import yaml

from kubectl_secure.errors import Unavailable
from kubectl_secure.exec_credential import EXEC_INFO, V1, V1BETA1
from kubectl_secure.kubeconfig.kuberc import permitted_command
from kubectl_secure.kubeconfig.load import Entry
from kubectl_secure.objects import shapes
from kubectl_secure.objects.fields import dig

WAIT_SECONDS = 600.0  # Long enough for a login in a browser.


@dataclass(frozen=True)
class Credential:
    """Two are equal when the server could not tell them apart."""

    authorization: str = field(default="", repr=False)
    key_pair: tuple[bytes, bytes] | None = field(default=None, repr=False)
    expires: float = field(default=math.inf, compare=False)


@dataclass(frozen=True)
class ExecPlugin:
    command: str
    arguments: tuple[str, ...] = field(repr=False)
    environment: tuple[tuple[str, str], ...] = field(repr=False)
    api_version: str
    interactive_mode: str
    wants_cluster: bool
    install_hint: str
    # For wrapping a plugin that answers in one version whatever it is asked. The status is the same in both.
    any_version: bool = False

    @classmethod
    def parse(cls, stanza: Entry) -> "ExecPlugin":
        command = stanza.text("command")
        version = stanza.text("apiVersion")
        mode = stanza.text("interactiveMode")
        if not mode and version == V1BETA1:
            mode = "IfAvailable"
        environment = tuple((item.text("name"), item.text("value")) for item in stanza.children("env"))
        if not command:
            raise stanza.fault("exec needs a command")
        if version not in (V1, V1BETA1):
            raise stanza.fault(f"exec needs apiVersion {V1} or {V1BETA1}")
        if mode not in ("Never", "IfAvailable", "Always"):
            raise stanza.fault("exec needs interactiveMode Never, IfAvailable or Always")
        if any(not name or "=" in name for name, _ in environment):
            raise stanza.fault("each item of exec's env needs a name, without '='")
        return cls(
            command=os.path.normpath(stanza.path("command")) if os.path.dirname(command) else command,
            arguments=stanza.texts("args"),
            environment=environment,
            api_version=version,
            interactive_mode=mode,
            wants_cluster=stanza.boolean("provideClusterInfo"),
            install_hint=stanza.text("installHint"),
        )

    def run(self, cluster: dict[str, Any] | None, kuberc: str | None, rejected: Credential | None = None) -> Credential:
        """The protocol has no way to say that a credential was rejected. Our own plugin is told by a variable."""
        import subprocess

        executable = permitted_command(self.command, kuberc)
        interactive = self.interactive_mode != "Never" and terminal_is_free()
        if self.interactive_mode == "Always" and not interactive:
            raise self._failed("needs a terminal on stdin (interactiveMode: Always)")
        environment = self._environment(interactive, cluster, rejected)
        try:
            done = subprocess.run(
                [executable, *self.arguments],
                stdin=None if interactive else subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                env=environment,
                timeout=WAIT_SECONDS,
            )
        except FileNotFoundError as error:
            hints = self.install_hint.strip().splitlines() or ["Install it, or correct the kubeconfig's exec command."]
            raise self._failed("was not found", *hints) from error
        except OSError as error:
            raise self._failed(f"cannot be started: {error.strerror}") from error
        except subprocess.TimeoutExpired:
            # Not chained: that exception quotes the arguments, which can hold a client secret.
            raise self._failed(f"gave no answer in {WAIT_SECONDS:g} s") from None
        if done.returncode < 0:
            raise self._failed(f"was ended by signal {-done.returncode}")
        if done.returncode:
            raise self._failed(f"failed with exit code {done.returncode}")
        return self._credential(done.stdout)

    def _environment(
        self, interactive: bool, cluster: dict[str, Any] | None, rejected: Credential | None
    ) -> dict[str, str]:
        spec: dict[str, Any] = {"interactive": interactive}
        if cluster:
            spec["cluster"] = cluster
        request = {"kind": "ExecCredential", "apiVersion": self.api_version, "spec": spec}
        environment = os.environ | dict(self.environment)
        environment[EXEC_INFO] = json.dumps(request, default=str)
        if rejected:
            token = rejected.authorization.removeprefix("Bearer ")
            certificate = rejected.key_pair[0].decode() if rejected.key_pair else ""
            environment["KUBECTL_SECURE_REJECTED"] = fingerprint(token, certificate)
        return environment

    def _credential(self, output: bytes) -> Credential:
        reply = _decode(output)
        if not isinstance(reply, dict) or reply.get("kind", "ExecCredential") != "ExecCredential":
            raise self._failed("did not print an ExecCredential")
        accepted_versions = (V1, V1BETA1) if self.any_version else (self.api_version,)
        if reply.get("apiVersion") not in accepted_versions:
            raise self._failed(f"did not answer in {self.api_version}, the apiVersion that the kubeconfig asks for")
        status = reply.get("status")
        if not isinstance(status, dict):
            raise self._failed("printed no status")
        values = [status.get(key) or "" for key in ("token", "clientCertificateData", "clientKeyData")]
        if not any(values) or not all(isinstance(value, str) for value in values):
            raise self._failed("printed neither a token nor a certificate")
        token, certificate, key = values
        if bool(certificate) != bool(key):
            raise self._failed("printed only one of clientCertificateData and clientKeyData")
        if not token.isprintable():
            raise self._failed("printed a token that holds a line break or another control character")
        return Credential(
            authorization=f"Bearer {token}" if token else "",
            key_pair=(certificate.encode(errors="replace"), key.encode(errors="replace")) if key else None,
            expires=self._expiry(status.get("expirationTimestamp")),
        )

    def _expiry(self, timestamp: object) -> float:
        if timestamp is None:
            return math.inf
        try:
            # Python 3.10's fromisoformat reads neither "Z" nor nanoseconds.
            return datetime.strptime(re.sub(r"\.\d+", "", str(timestamp)), "%Y-%m-%dT%H:%M:%S%z").timestamp()
        except ValueError:
            raise self._failed("printed an expirationTimestamp that is not RFC 3339") from None

    def _failed(self, problem: str, *hints: str) -> Unavailable:
        return Unavailable(f"credential plugin {self.command!r} {problem}", *hints)


def fingerprint(token: str, certificate: str) -> str:
    import hashlib

    return hashlib.sha256(f"{token}\n{certificate}".encode()).hexdigest()


def cluster_extension(cluster: Entry) -> Any:
    """The cluster's settings for plugins, with the numbers and booleans that our kubeconfig reader leaves as text."""
    as_text = _exec_extension(cluster.children("extensions"))
    if as_text is None or cluster.file is None or not cluster.file.is_file():
        return as_text
    try:
        typed = yaml.load(cluster.file.read_bytes(), yaml.CSafeLoader)
    except (OSError, yaml.YAMLError, ValueError):  # PyYAML raises ValueError for a date such as 2001-13-45.
        return as_text
    for _, item in shapes.entries(dig(typed, "clusters")):
        if str(item.get("name")) == cluster.name:
            typed_cluster = replace(cluster, fields=item).child("cluster")
            return _exec_extension(typed_cluster.children("extensions"))
    return as_text


def _exec_extension(extensions: list[Entry]) -> Any:
    for item in extensions:
        if item.fields.get("name") == "client.authentication.k8s.io/exec":
            return item.fields.get("extension")
    return None


def _decode(output: bytes) -> object:
    """client-go's decoder takes YAML too, and a few hand-written plugins rely on that."""
    try:
        if output.lstrip().startswith(b"{"):
            return json.loads(output)
        return yaml.load(output, yaml.BaseLoader)
    except (ValueError, RecursionError, yaml.YAMLError):
        return None


def terminal_is_free() -> bool:
    """A terminal in raw mode belongs to a running session, and a plugin's prompt would take its input."""
    if not os.isatty(0):
        return False
    import termios

    try:
        local_modes = termios.tcgetattr(0)[3]
    except termios.error:
        return False
    return bool(local_modes & termios.ICANON)
