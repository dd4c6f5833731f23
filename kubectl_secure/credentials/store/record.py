"""All that is kept for one identity, and its encrypted form. docs/credentials.md describes the formats.

A file is `KSEC`, the format's number in one byte, a 12-byte nonce, and AES-256-GCM of the JSON. The header and the
record's name are authenticated with it, so a record that is renamed, or copied over another, does not open.
"""

import dataclasses
import json
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from kubectl_secure.credentials.call import Call, build_call, parse_call
from kubectl_secure.credentials.fast_path import digest, matching_variables
from kubectl_secure.credentials.sources.base import IssuedCredential, Source
from kubectl_secure.credentials.sources.table import SOURCES
from kubectl_secure.errors import UsageError
from kubectl_secure.terminal.flags import FlagValues

_FORMAT_1 = b"KSEC\x01"
_FORMAT_2 = b"KSEC\x02"
_NONCE_BYTES = 12
_MOST_STANZAS = 16


@dataclass
class Record:
    # The digest of the source's kind, the account and the identity.
    name: str
    kind: str
    label: str
    # Those of each stanza that has used it, oldest first. A source can be made again from any of them.
    settings: list[FlagValues] = field(default_factory=list, repr=False)
    # The source's session.
    state: dict[str, Any] = field(default_factory=dict, repr=False)
    # By variant.
    issued: dict[str, IssuedCredential] = field(default_factory=dict)
    # Digests of the last call's variables and cluster info, which tell stanzas with the same settings apart.
    # A record that the first release wrote has neither.
    environment: dict[str, str] | None = field(default=None, repr=False)
    cluster: str = ""

    def was_used_by(self, call: Call) -> bool:
        return call.source.kind == self.kind and call.stored_settings() in self.settings

    def add_call(self, call: Call) -> None:
        if not self.was_used_by(call):
            self.settings = [*self.settings, call.stored_settings()][-_MOST_STANZAS:]

    def calls(self) -> list[Call]:
        """Settings that this release cannot use, such as those of a source that it lacks, are left out."""
        if self.kind not in SOURCES:
            return []
        calls = []
        for values in self.settings:
            with suppress(UsageError):
                calls.append(build_call(self.kind, values))
        return calls

    def source(self) -> Source[Any] | None:
        """As the newest of its stanzas sets it up."""
        calls = self.calls()
        return calls[-1].source if calls else None


def variable_digests(patterns: Sequence[str]) -> dict[str, str]:
    return {name: digest(value) for name, value in matching_variables(patterns).items()}


def seal(record: Record, key: bytes) -> bytes:
    # Imported here, since a plugin that is not cached comes through this module on every call and needs no cipher.
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

    nonce = os.urandom(_NONCE_BYTES)
    plain = json.dumps(dataclasses.asdict(record)).encode()
    return _FORMAT_2 + nonce + AESGCM(key).encrypt(nonce, plain, _FORMAT_2 + record.name.encode())


def unseal(data: bytes, name: str, key: bytes) -> Record | None:
    """None for a record that is damaged, of a later format, or under another name or key."""
    from cryptography.exceptions import InvalidTag
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

    header = data[: len(_FORMAT_2)]
    nonce = data[len(header) : len(header) + _NONCE_BYTES]
    encrypted = data[len(header) + _NONCE_BYTES :]
    if header not in (_FORMAT_1, _FORMAT_2) or not encrypted:
        return None
    try:
        plain = AESGCM(key).decrypt(nonce, encrypted, header + name.encode())
    except InvalidTag:
        return None
    # It is authenticated, so it has the shape that its format states.
    fields = json.loads(plain)
    if header == _FORMAT_1:
        fields["settings"] = _settings_from_arguments(fields.pop("calls"))
    fields["settings"] = [_with_tuples(values) for values in fields["settings"]]
    fields["issued"] = {variant: IssuedCredential(**each) for variant, each in fields["issued"].items()}
    return Record(**fields)


def _settings_from_arguments(calls: list[list[str]]) -> list[FlagValues]:
    """Format 1 kept each stanza's command line. One that cannot be parsed costs the record nothing else."""
    settings = []
    for arguments in calls:
        with suppress(UsageError):
            values = parse_call(arguments).stored_settings()
            if values not in settings:
                settings.append(values)
    return settings


def _with_tuples(value: Any) -> Any:
    """JSON has made a list of each tuple."""
    if isinstance(value, dict):
        return {name: _with_tuples(item) for name, item in value.items()}
    if isinstance(value, list):
        return tuple(_with_tuples(item) for item in value)
    return value
