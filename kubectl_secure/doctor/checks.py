"""Ask the cluster all of `doctor`'s questions at once. None creates anything, and what cannot be read is None."""

from dataclasses import dataclass
from functools import partial

from kubectl_secure.api.client import Client, api_path
from kubectl_secure.api.parallel import Background
from kubectl_secure.api.status import ApiError
from kubectl_secure.doctor.shell_route import ShellRoute, find_route
from kubectl_secure.errors import Failure, Refused, Unavailable
from kubectl_secure.objects.fields import Object, dig
from kubectl_secure.objects.quantity import format_quantity, parse_quantity
from kubectl_secure.podspec import lifetime
from kubectl_secure.podspec.draft import Draft
from kubectl_secure.rbac.identity import UserInfo, user_info
from kubectl_secure.rbac.permissions import COMMAND_PERMISSIONS, CommandPermission, review_access
from kubectl_secure.rbac.roles import role_and_binding, with_stream_verbs
from kubectl_secure.reach.notices import DnsResult, check_dns
from kubectl_secure.refusals.violation import ENGINE_NAMES
from kubectl_secure.repair.admitted import Admission

_ENGINE_BY_API_GROUP = {
    "kyverno.io": "Kyverno",
    "policies.kyverno.io": "Kyverno",
    "templates.gatekeeper.sh": "Gatekeeper",
    "policies.kubewarden.io": "Kubewarden",
    "security.openshift.io": "OpenShift SCC",
    "auto.gke.io": "GKE Warden",
}
# The built-in kinds that configure admission, by their plural.
_ADMISSION_KINDS = {
    "validatingadmissionpolicies": "ValidatingAdmissionPolicy",
    "validatingwebhookconfigurations": "validating webhook",
    "mutatingwebhookconfigurations": "mutating webhook",
}
_POD_SECURITY_LABEL = "pod-security.kubernetes.io/"


@dataclass(frozen=True)
class PermissionCheck:
    needed: CommandPermission
    # None when the server will not say.
    allowed: bool | None
    reason: str


@dataclass(frozen=True)
class DoctorReport:
    server: str
    namespace: str
    user: UserInfo
    # In seconds since the epoch.
    credential_expiry: float | None
    # In seconds, and positive when the local clock is ahead.
    clock_skew: float | None
    permissions: list[PermissionCheck]
    # LEVEL:VERSION by mode.
    pod_security: dict[str, str] | None
    engines: list[str]
    # The kinds of policy that this user may not list.
    unlisted_engines: list[str]
    # For each quota, what is left of each resource.
    quota_headroom: dict[str, dict[str, str]] | None
    route: ShellRoute
    dns: DnsResult

    @property
    def shell(self) -> Admission | Failure:
        """The outcome of the dry-run of a shell's pod."""
        return self.route.pod

    def permissions_for(self, command: str) -> list[PermissionCheck]:
        checks = [check for check in self.permissions if command in check.needed.commands]
        if command == "shell" and self.route.through in ("attach", "log"):
            return [check for check in checks if check.needed.permission.resource != "pods/exec"]
        return checks

    @property
    def _required_for_shell(self) -> list[PermissionCheck]:
        return [check for check in self.permissions_for("shell") if check.needed.required]

    @property
    def missing_for_shell(self) -> list[PermissionCheck]:
        return [check for check in self._required_for_shell if check.allowed is False]

    @property
    def exit_code(self) -> int:
        if self.missing_for_shell or not self.route.through:
            return Refused.exit_code
        if isinstance(self.shell, Failure):
            return self.shell.exit_code
        if any(check.allowed is None for check in self._required_for_shell):
            return Unavailable.exit_code
        return 0

    def role_to_request(self) -> list[Object]:
        """A Role and its binding, or nothing. Optional permissions are left out, so that the Role stays small."""
        denied = [check.needed for check in self.permissions if check.allowed is False]
        missing = [needed.permission for needed in denied if needed.required]
        held = {check.needed.permission for check in self.permissions if check.allowed}
        wanted = [permission for permission in with_stream_verbs(missing) if permission not in held]
        if not wanted:
            return []
        return role_and_binding(wanted, self.namespace, self.user.username)


def run_checks(client: Client, shell_draft: Draft) -> DoctorReport:
    namespace = shell_draft.namespace
    # A policy may look at the labels and annotations of a real shell, so placeholders of the same form are sent.
    lifetime.mark_throwaway(shell_draft, "0" * 20, "0" * 16)
    user_request = Background(partial(user_info, client))
    route = Background(partial(find_route, client, shell_draft))
    permissions = [Background(partial(_check_permission, client, each, namespace)) for each in COMMAND_PERMISSIONS]
    pod_security = Background(partial(_pod_security_levels, client, namespace))
    quota_headroom = Background(partial(_quota_headroom, client, namespace))
    api_groups = Background(partial(client.find, "/apis"))
    policy_api = Background(partial(client.find, "/apis/policy/v1beta1"))
    listings = {
        name: Background(partial(_list, client, api_path(plural, api="admissionregistration.k8s.io/v1")))
        for plural, name in _ADMISSION_KINDS.items()
    }
    dns = Background(partial(check_dns, client, shell_draft.pod))

    # This is awaited first, so that an unreachable cluster or a rejected credential is the error.
    user = user_request.result()
    engines = _served_engines(api_groups.result(), policy_api.result())
    unlisted = []
    for name, listing in listings.items():
        items = listing.result()
        if items is None:
            unlisted.append(name)
        elif items:
            engines.append(f"{name} ({len(items)})")
    engines += _engines_that_refused(route.result(), engines)
    return DoctorReport(
        server=client.target.server,
        namespace=client.target.namespace,
        user=user,
        pod_security=pod_security.result(),
        quota_headroom=quota_headroom.result(),
        credential_expiry=client.transport.credential_expiry(),
        clock_skew=client.transport.clock_skew(),
        permissions=[check.result() for check in permissions],
        engines=engines,
        unlisted_engines=[name for name in unlisted if name not in engines],
        route=route.result(),
        dns=dns.result(),
    )


def _check_permission(client: Client, needed: CommandPermission, namespace: str) -> PermissionCheck:
    review = review_access(client, needed.permission, namespace)
    return PermissionCheck(needed, review.allowed, review.reason)


def _list(client: Client, path: str) -> list[Object] | None:
    """Unlike Client.find_items, it gives an empty list for a kind that the server lacks, which is not unknown."""
    try:
        return list(client.items(path))
    except ApiError as error:
        if not error.is_forbidden_or_absent:
            raise
        return [] if error.code == 404 else None


def _served_engines(api_groups: Object | None, policy_api: Object | None) -> list[str]:
    engines = []
    for group in dig(api_groups, "groups") or []:
        engine = _ENGINE_BY_API_GROUP.get(group["name"])
        if engine and engine not in engines:
            engines.append(engine)
    if any(resource["name"] == "podsecuritypolicies" for resource in dig(policy_api, "resources") or []):
        engines.append("PodSecurityPolicy")
    return engines


def _engines_that_refused(route: ShellRoute, known: list[str]) -> list[str]:
    """An engine that made the shell need a repair is there, even if its policies cannot be listed."""
    names = set()
    for _, violation in route.repairs:
        if violation.engine == "rbac":
            continue
        name = ENGINE_NAMES[violation.engine].removesuffix(" policy").removesuffix(" constraint")
        if not any(engine.startswith(name) for engine in known):
            names.add(name)
    return sorted(names)


def _pod_security_levels(client: Client, namespace: str) -> dict[str, str] | None:
    found = client.namespace(namespace)
    if found is None:
        return None
    labels = dig(found, "metadata", "labels") or {}
    levels = {}
    for mode in ("enforce", "warn", "audit"):
        key = _POD_SECURITY_LABEL + mode
        if key in labels:
            version = labels.get(f"{key}-version", "latest")
            levels[mode] = f"{labels[key]}:{version}"
    return levels


def _quota_headroom(client: Client, namespace: str) -> dict[str, dict[str, str]] | None:
    quotas = _list(client, api_path("resourcequotas", namespace))
    if quotas is None:
        return None
    headroom = {}
    for quota in quotas:
        keys = dig(quota, "spec", "hard") or {}
        headroom[quota["metadata"]["name"]] = {key: _amount_left(quota, key) for key in keys}
    return headroom


def _amount_left(quota: Object, key: str) -> str:
    hard = parse_quantity(dig(quota, "spec", "hard", key))
    used = parse_quantity(dig(quota, "status", "used", key))
    if hard is None or used is None:
        return "unknown"
    if used >= hard:
        return "0"
    resource = key.rpartition(".")[2]
    if resource.endswith(("cpu", "memory", "storage")):
        return format_quantity(resource, hard - used)
    return str(int(hard - used))
