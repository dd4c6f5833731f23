"""Whether the caller's token may run one job."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal
from urllib.parse import quote

from kubectl_secure.errors import InputError, Refused
from kubectl_secure_nomad import acl
from kubectl_secure_nomad.api import NomadClient, NomadError
from kubectl_secure_nomad.jobs import PARSE_LOCALLY_HINT, ParseForbidden, job_requirements, load_job, read_field
from kubectl_secure_nomad.tokens import AclToken, TokenKind, look_up_token


@dataclass(frozen=True)
class MissingCapability:
    requirement: acl.Requirement
    # Why the token's policies do not grant it.
    cause: str


@dataclass(frozen=True)
class Verdict:
    job: str
    namespace: str
    token_kind: TokenKind
    # False if the job could not be parsed, and so may need more than is listed.
    complete: bool
    missing: list[MissingCapability]
    remedy: acl.Remedy
    warnings: list[str]
    not_checked: list[str]

    @property
    def outcome(self) -> Literal["allowed", "refused"]:
        return "refused" if self.missing else "allowed"


def check_job(path: str, var_flags: Sequence[str], var_files: Sequence[str]) -> Verdict:
    client = NomadClient()
    parse_error = None
    try:
        job = load_job(client, path, var_flags, var_files)
    except ParseForbidden as error:
        job = error.partial_job
        parse_error = error
    except NomadError:
        # This raises if the token is bad, which is the likelier cause and has the clearer message.
        look_up_token(client)
        raise
    # As in `nomad job run`, the job's own region and namespace override the environment's.
    client.region = read_field(job, "Region", str) or client.region
    namespace = read_field(job, "Namespace", str) or os.environ.get("NOMAD_NAMESPACE") or "default"
    token = look_up_token(client)
    # This also rejects a malformed job, so it is done for any token.
    requirements = job_requirements(job, namespace)
    if token.is_unrestricted:
        requirements = []

    missing = []
    warnings = []
    for requirement in requirements:
        granting = acl.granting_blocks(requirement, token.blocks)
        if not granting:
            missing.append(MissingCapability(requirement, acl.why_missing(requirement, token.blocks)))
        if any(block.policy == "anonymous" for block in granting):
            warnings.append(
                f"{requirement.capability} on {acl.block_header(requirement.kind, requirement.name)} "
                "comes from the anonymous policy: anyone who can reach Nomad has it"
            )
    if parse_error:
        # The job's name and namespace alone can show that it would be refused, and never that it would be allowed.
        if not (missing and parse_error.namespace_is_known):
            raise parse_error
        warnings.append(f"{parse_error.message}, so the job may need more than is listed: {PARSE_LOCALLY_HINT}")
    not_checked = [] if missing else _check_server(client, token, namespace)
    return Verdict(
        job=read_field(job, "ID", str),
        namespace=namespace,
        token_kind=token.kind,
        complete=parse_error is None,
        missing=missing,
        remedy=acl.find_remedy(requirements, token.blocks),
        warnings=list(dict.fromkeys(warnings)),
        not_checked=not_checked,
    )


def _check_server(client: NomadClient, token: AclToken, namespace: str) -> list[str]:
    """Raises if the server would refuse the job whatever the token's policies. Returns what was not checked."""
    not_checked = []
    try:
        if client.find(f"namespace/{quote(namespace, safe='')}") is None:
            raise InputError(f"the namespace {namespace!r} does not exist", "see `nomad namespace list`")
    except NomadError:
        not_checked.append("whether the namespace exists")
    if token.kind is not TokenKind.MANAGEMENT:
        try:
            scheduler = client.get("operator/scheduler/configuration").get("SchedulerConfig", {})
        except NomadError:
            not_checked.append("whether the scheduler rejects all registrations, which takes operator read")
        else:
            if scheduler.get("RejectJobRegistration"):
                raise Refused("the scheduler is set to reject job registration, except by management tokens")
    not_checked.append("whether the job is valid, which `nomad job plan` shows")
    not_checked.append("Sentinel, quotas, Consul and Vault")
    return not_checked
