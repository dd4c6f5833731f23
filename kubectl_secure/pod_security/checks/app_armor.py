"""An AppArmor profile, by field or by annotation, is the default or a local one. Both count at every version."""

from kubectl_secure.objects.api_values import respell
from kubectl_secure.objects.findings import Edit
from kubectl_secure.objects.shapes import mapping_or_empty
from kubectl_secure.pod_security.subject import Breach, Breaches, Subject

PREFIX = "container.apparmor.security.beta.kubernetes.io/"


def check(pod: Subject, minor: int) -> Breaches:
    for scope in pod.scopes:
        profile = scope.context.get("appArmorProfile")
        if profile is not None and (kind := mapping_or_empty(profile).get("type")) not in (
            "RuntimeDefault",
            "Localhost",
        ):
            meant = respell("appArmorProfile", kind) == "RuntimeDefault"
            path = scope.at("appArmorProfile", "type")
            yield Breach(
                f'{scope} must not set securityContext.appArmorProfile.type to "{kind or ""}"',
                "Use RuntimeDefault or Localhost.",
                [Edit(path, "RuntimeDefault") if meant else Edit(path[:-1], None)],
                harmless=meant,
                paths=[path],
            )
    for key, value in pod.annotations.items():
        if (
            str(key).startswith(PREFIX)
            and value not in (None, "", "runtime/default")
            and not str(value).startswith("localhost/")
        ):
            yield Breach(
                f'annotation {key} must not be "{value}"',
                "Remove it, or use runtime/default or localhost/PROFILE.",
                [Edit(("metadata", "annotations", key), None)],
            )
