"""A record's two formats. Format 1 is read from the files that release 9cfcd6e wrote."""

import base64
import dataclasses
import json
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from kubectl_secure.credentials.call import parse_call
from kubectl_secure.credentials.store.record import Record, seal, unseal

RELEASE = Path(__file__).parents[3] / "harness/credentials/release-9cfcd6e"
KEY = bytes(32)
NONCE = bytes(12)


def key_of(file: Path) -> bytes:
    if file.parent.name == "keyring":
        return base64.b64decode(json.loads((RELEASE / "expected.json").read_text())["keyringSecret"])
    return file.with_name("key").read_bytes()


def decrypted(data: bytes, name: str, key: bytes) -> dict:
    """As docs/credentials.md describes a file, and with none of the product's code."""
    return json.loads(AESGCM(key).decrypt(data[5:17], data[17:], data[:5] + name.encode()))


def encrypted(header: bytes, fields: dict) -> bytes:
    return header + NONCE + AESGCM(KEY).encrypt(NONCE, json.dumps(fields).encode(), header + b"name")


@pytest.mark.parametrize("file", sorted(RELEASE.glob("*/*.record")), ids=lambda file: file.stem[:8])
def test_a_record_of_format_1_opens_whole_and_is_saved_as_format_2(file):
    old = decrypted(file.read_bytes(), file.stem, key_of(file))
    record = unseal(file.read_bytes(), file.stem, key_of(file))
    assert (record.kind, record.label, record.state) == (old["kind"], old["label"], old["state"])
    for variant, issued in old["issued"].items():
        assert dataclasses.asdict(record.issued[variant]).items() >= issued.items()
    stanzas = [parse_call(arguments) for arguments in old["calls"]]
    assert [(call.source.settings, call.options) for call in record.calls()] == [
        (call.source.settings, call.options) for call in stanzas
    ]
    assert record.source().label == old["label"]

    saved = seal(record, KEY)
    assert saved[:5] == b"KSEC\x02"
    assert "calls" not in decrypted(saved, file.stem, KEY)
    reopened = unseal(saved, file.stem, KEY)
    assert reopened == record
    assert all(reopened.was_used_by(call) for call in stanzas)


@pytest.mark.parametrize(
    ("words", "stored"),
    [
        (
            "cache --ttl 1m --watch=a --api-version=v1 -- plugin -x",
            {"--ttl": 60, "--watch": ["a"], "--": ["plugin", "-x"], "--api-version": "client.authentication.k8s.io/v1"},
        ),
        (
            "service-account --name=a --context b -n c --as-group=d --duration=2h --insecure-skip-tls-verify=false",
            {
                "--name": "a",
                "--context": "b",
                "--namespace": "c",
                "--as-group": ["d"],
                "--duration": 7200,
                "--insecure-skip-tls-verify": False,
            },
        ),
        (
            "oidc --oidc-issuer-url=https://id.invalid --oidc-client-id=k --listen-address=1,2 --logtostderr",
            {
                "--oidc-issuer-url": "https://id.invalid",
                "--oidc-client-id": "k",
                "--listen-address": [["127.0.0.1", 1], ["127.0.0.1", 2]],
            },
        ),
    ],
)
def test_format_2_keeps_each_setting_under_its_flags_name(words, stored):
    call = parse_call(words.split())
    record = Record("name", call.source.kind, call.source.label)
    record.add_call(call)
    saved = seal(record, KEY)
    assert decrypted(saved, "name", KEY)["settings"] == [stored]
    assert unseal(saved, "name", KEY).source().settings == call.source.settings


def test_a_command_line_that_cannot_be_parsed_does_not_cost_the_login():
    fields = {"name": "name", "kind": "oidc", "label": "", "state": {"refresh_token": "kept"}, "issued": {}}
    record = unseal(encrypted(b"KSEC\x01", fields | {"calls": [["oidc", "--unknown"]]}), "name", KEY)
    assert (record.state, record.source()) == ({"refresh_token": "kept"}, None)


def test_a_later_format_is_not_guessed_at():
    fields = dataclasses.asdict(Record("name", "oidc", ""))
    assert unseal(encrypted(b"KSEC\x02", fields), "name", KEY) == Record("name", "oidc", "")
    assert unseal(encrypted(b"KSEC\x03", fields), "name", KEY) is None
