"""hostNetwork, hostPID and hostIPC are unset or false."""

from kubectl_secure.objects.findings import Edit
from kubectl_secure.pod_security.subject import Breach, Breaches, Subject


def check(pod: Subject, minor: int) -> Breaches:
    for field in ("hostNetwork", "hostPID", "hostIPC"):
        if pod.spec.get(field) is True:
            yield Breach(
                f"pod must not set {field}=true",
                f"Remove {field}, or run it in a namespace at the privileged level.",
                [Edit(("spec", field), None)],
            )
