"""The verdict on one job, as the document that `-o json` prints."""

import os
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

from kubectl_secure.errors import InputError, Refused
from kubectl_secure_nomad import acl, jobs
from kubectl_secure_nomad.api import Api, Rejection
from kubectl_secure_nomad.identity import Identity, identify
from kubectl_secure_nomad.needs import field, needs_of


def check(path: str, flags: Sequence[str], files: Sequence[str]) -> dict[str, Any]:
    api = Api()
    unparsed = None
    try:
        job = jobs.load(api, path, flags, files)
    except jobs.MayNotParse as error:
        job, unparsed = error.outline, error
    except Rejection:
        identify(api)  # A bad token is the likelier cause, and has the clearer message.
        raise
    # As in `nomad job run`, the job's own region and namespace beat the environment's.
    api.region = field(job, "Region", str) or api.region
    namespace = field(job, "Namespace", str) or os.environ.get("NOMAD_NAMESPACE") or "default"
    identity = identify(api)
    needs = list(needs_of(job, namespace))
    if identity.unrestricted:
        needs = []
    missing = [need for need in needs if not acl.granting(need, identity.blocks)]
    warnings = [
        f"{need.any_of[0]} on {acl.heading(need.kind, need.name)} comes from the anonymous policy: "
        "anyone who can reach Nomad has it"
        for need in needs
        if any(block.policy == "anonymous" for block in acl.granting(need, identity.blocks))
    ]
    if unparsed:
        if not (missing and unparsed.namespace_is_known):
            raise unparsed
        warnings.append(f"{unparsed.message}, so the job may need more than is listed: {jobs.WITHOUT_SERVER}")
    not_checked = [] if missing else _check_server(api, identity, namespace)
    remove, policy = acl.cure(needs, identity.blocks)
    return {
        "outcome": "refused" if missing else "allowed",
        "job": field(job, "ID", str),
        "namespace": namespace,
        "identity": identity.kind,
        "complete": not unparsed,
        "missing": [
            {
                "kind": need.kind,
                "name": need.name,
                "capability": need.any_of[0],
                "reason": need.reason,
                "cause": acl.why_missing(need, identity.blocks),
            }
            for need in missing
        ],
        "remove": [{"policy": block.policy, "kind": block.kind, "name": block.name} for block in remove],
        "policy": policy,
        "warnings": list(dict.fromkeys(warnings)),
        "notChecked": not_checked,
    }


def _check_server(api: Api, identity: Identity, namespace: str) -> list[str]:
    """Raises for the refusals that no policy cures. Returns those that were not looked for."""
    not_checked = []
    try:
        api.get(f"namespace/{quote(namespace, safe='')}")
    except Rejection as error:
        if error.status == 404:
            raise InputError(f"the namespace {namespace!r} does not exist", "see `nomad namespace list`") from None
        not_checked.append("whether the namespace exists")
    if identity.kind != "management":
        try:
            scheduler = api.get("operator/scheduler/configuration").get("SchedulerConfig", {})
        except Rejection:
            not_checked.append("whether the scheduler rejects all registrations, which takes operator read")
        else:
            if scheduler.get("RejectJobRegistration"):
                raise Refused("the scheduler is set to reject job registration, except by management tokens")
    return [
        *not_checked,
        "whether the job is valid, which `nomad job plan` shows",
        "Sentinel, quotas, Consul and Vault",
    ]
