"""All that is kept for one identity, and its encrypted form.

Format 1 is `KSEC`, the version byte, a 12-byte nonce, and AES-256-GCM of the JSON. The header and the record's name
are authenticated with it, so a record that is renamed, or copied over another, does not open.
"""

import dataclasses
import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from kubectl_secure.credentials import hit
from kubectl_secure.credentials.source import Issued

_HEADER = b"KSEC\x01"
_NONCE_BYTES = 12


@dataclass
class Record:
    # The digest of the source's kind and identity.
    name: str
    kind: str
    label: str
    # What followed `credential`, in each stanza that has used it. A source can be made again from any of them.
    calls: list[list[str]] = field(default_factory=list, repr=False)
    state: dict[str, Any] = field(default_factory=dict, repr=False)
    # By variant.
    issued: dict[str, Issued] = field(default_factory=dict)
    # Digests of the variables and the cluster info of the last call, which tell stanzas with the same arguments apart.
    # Records from the first release have neither.
    environment: dict[str, str] | None = field(default=None, repr=False)
    cluster: str = ""


def describe_environment(variables: Sequence[str]) -> dict[str, str]:
    return {name: hit.digest(value) for name, value in hit.environment(variables).items()}


def seal(record: Record, key: bytes) -> bytes:
    nonce = os.urandom(_NONCE_BYTES)
    plain = json.dumps(dataclasses.asdict(record)).encode()
    return _HEADER + nonce + AESGCM(key).encrypt(nonce, plain, _HEADER + record.name.encode())


def unseal(data: bytes, name: str, key: bytes) -> Record | None:
    """None for a record that is damaged, of another format, or under another name or key."""
    header, rest = data[: len(_HEADER)], data[len(_HEADER) :]
    try:
        fields = json.loads(AESGCM(key).decrypt(rest[:_NONCE_BYTES], rest[_NONCE_BYTES:], header + name.encode()))
        issued = {variant: Issued(**each) for variant, each in fields.pop("issued").items()}
        return Record(**fields, issued=issued) if header == _HEADER else None
    except (InvalidTag, ValueError, TypeError):
        return None
