"""A workstation whose kubeconfig the tests rewrite, and a plugin for `auth setup` to wrap."""

import json
from pathlib import Path

import yaml

from tests.harness.cluster import kubeconfig

V1BETA1 = "client.authentication.k8s.io/v1beta1"


def auth(station, *words, code: int = 0, **options) -> tuple[str, str]:
    done = station.secure("auth", *words, **options)
    assert done.returncode == code, done.stderr.decode()
    return done.stdout.decode(), done.stderr.decode()


def status(station, *words, **options) -> list[dict]:
    return json.loads(auth(station, "status", "-ojson", *words, **options)[0])["identities"]


def plugin(folder: Path, token: str) -> dict:
    """The stanza of a program that prints the token and counts its runs."""
    answer = {"kind": "ExecCredential", "apiVersion": V1BETA1, "status": {"token": token}}
    program = folder / "cloud"
    program.write_text(f"#!/bin/sh\necho \"$PROFILE\" >> {folder}/runs\necho '{json.dumps(answer)}'\n")
    program.chmod(0o755)
    return {"apiVersion": V1BETA1, "command": str(program)}


def runs(folder: Path) -> list[str]:
    return (folder / "runs").read_text().splitlines()


def write_user(namespace, user: dict) -> bytes:
    return kubeconfig.write(namespace.kubeconfig, namespace.cluster.connection, user, namespace.name).read_bytes()


def entries(file: Path, kind: str = "user") -> dict[str, dict]:
    return {item["name"]: item[kind] for item in yaml.safe_load(file.read_bytes())[f"{kind}s"]}


def whoami(namespace, *flags) -> str:
    return namespace.kubectl("auth", "whoami", "-ojsonpath={.status.userInfo.username}", *flags).stdout
