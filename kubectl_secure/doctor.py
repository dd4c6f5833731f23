"""`doctor`'s questions, all asked at once. None creates anything, and what cannot be read is None: unknown."""

from dataclasses import dataclass
from functools import partial

from kubectl_secure.api.client import Client, Object, api_path
from kubectl_secure.api.parallel import Background
from kubectl_secure.api.status import ApiError
from kubectl_secure.errors import Failure, Refused, Unavailable
from kubectl_secure.objects.fields import dig
from kubectl_secure.objects.quantity import format_quantity, parse_quantity
from kubectl_secure.podspec import lifetime
from kubectl_secure.podspec.draft import Draft
from kubectl_secure.rbac.identity import user_info
from kubectl_secure.rbac.needs import NEEDS, Need
from kubectl_secure.rbac.permissions import review_access
from kubectl_secure.reach.own_pod import dns_reach
from kubectl_secure.refusals.violation import ENGINE_NAMES
from kubectl_secure.repair.admission import Admission, admit

_ENGINE_GROUPS = {
    **dict.fromkeys(("kyverno.io", "policies.kyverno.io"), "Kyverno"),
    "templates.gatekeeper.sh": "Gatekeeper",
    "policies.kubewarden.io": "Kubewarden",
    "security.openshift.io": "OpenShift SCC",
    "auto.gke.io": "GKE Warden",
}
_ADMISSION_KINDS = {
    "validatingadmissionpolicies": "ValidatingAdmissionPolicy",
    "validatingwebhookconfigurations": "validating webhook",
    "mutatingwebhookconfigurations": "mutating webhook",
}
_LABEL = "pod-security.kubernetes.io/"


@dataclass(frozen=True)
class Answer:
    need: Need
    allowed: bool | None
    reason: str


@dataclass(frozen=True)
class Checkup:
    user: Object
    expires: float | None
    skew: float | None
    answers: list[Answer]
    pod_security: dict[str, str] | None
    engines: list[str]
    # The kinds of policy that this user may not list.
    unseen_engines: list[str]
    quotas: dict[str, dict[str, str]] | None
    shell: Admission | Failure
    dns: tuple[bool | None, str]

    @property
    def stops_shell(self) -> list[Answer]:
        return [a for a in self.answers if a.allowed is False and a.need.required and "shell" in a.need.commands]

    @property
    def exit_code(self) -> int:
        if self.stops_shell:
            return Refused.exit_code
        if isinstance(self.shell, Failure):
            return self.shell.exit_code
        unknown = any(a.allowed is None and a.need.required and "shell" in a.need.commands for a in self.answers)
        return Unavailable.exit_code if unknown else 0


def examine(client: Client, draft: Draft) -> Checkup:
    namespace = draft.namespace
    lifetime.mark_throwaway(draft, "0" * 20, "0" * 16)
    user = Background(partial(user_info, client))
    shell = Background(partial(_shell, client, draft))
    reviews = [Background(partial(review_access, client, need.permission, namespace)) for need in NEEDS]
    labels = Background(partial(client.namespace, namespace))
    quotas = Background(partial(_listed, client, api_path("resourcequotas", namespace)))
    groups, psp = (Background(partial(client.find, path)) for path in ("/apis", "/apis/policy/v1beta1"))
    kinds = {
        name: Background(partial(_listed, client, api_path(plural, api="admissionregistration.k8s.io/v1")))
        for plural, name in _ADMISSION_KINDS.items()
    }
    dns = Background(partial(dns_reach, client, draft.pod))

    who = user.result()  # First, so that an unreachable cluster or a rejected credential is the error.
    served = [_ENGINE_GROUPS.get(group["name"]) for group in dig(groups.result(), "groups") or []]
    engines = list(dict.fromkeys(filter(None, served)))
    if any(each["name"] == "podsecuritypolicies" for each in dig(psp.result(), "resources") or []):
        engines.append("PodSecurityPolicy")
    engines += [f"{name} ({len(found)})" for name, listing in kinds.items() if (found := listing.result())]
    if isinstance(admitted := shell.result(), Admission):  # These were met, even if they cannot be listed.
        met = {
            ENGINE_NAMES[rule.engine].removesuffix(" policy").removesuffix(" constraint")
            for _, rule in admitted.repairs
        }
        engines += sorted(name for name in met if not any(known.startswith(name) for known in engines))
    found_labels = labels.result() and (dig(labels.result(), "metadata", "labels") or {})
    listed_quotas = quotas.result()
    return Checkup(
        user=who,
        expires=client.transport.credential_expiry(),
        skew=client.transport.clock_skew(),
        answers=[Answer(need, *review.result()) for need, review in zip(NEEDS, reviews, strict=True)],
        pod_security=None if found_labels is None else _levels(found_labels),
        engines=engines,
        unseen_engines=[name for name, listing in kinds.items() if listing.result() is None and name not in engines],
        quotas=None if listed_quotas is None else {each["metadata"]["name"]: _headroom(each) for each in listed_quotas},
        shell=shell.result(),
        dns=dns.result(),
    )


def _shell(client: Client, draft: Draft) -> Admission | Failure:
    try:
        return admit(client, draft)
    except Failure as error:
        return error


def _listed(client: Client, path: str) -> list[Object] | None:
    try:
        return list(client.items(path))
    except ApiError as error:
        if not error.is_forbidden_or_absent:
            raise
        return [] if error.code == 404 else None


def _levels(labels: dict[str, str]) -> dict[str, str]:
    modes = (mode for mode in ("enforce", "warn", "audit") if _LABEL + mode in labels)
    return {mode: f"{labels[_LABEL + mode]}:{labels.get(f'{_LABEL}{mode}-version', 'latest')}" for mode in modes}


def _headroom(quota: Object) -> dict[str, str]:
    left = {}
    for key, hard in (dig(quota, "spec", "hard") or {}).items():
        limit, used = parse_quantity(hard), parse_quantity(dig(quota, "status", "used", key))
        resource = key.rpartition(".")[2]
        if limit is None or used is None:
            left[key] = "unknown"
        elif limit > used and resource.endswith(("cpu", "memory", "storage")):
            left[key] = format_quantity(resource, limit - used)
        else:
            left[key] = str(max(int(limit - used), 0))
    return left
