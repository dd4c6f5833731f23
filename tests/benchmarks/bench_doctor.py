"""`doctor`, beside the `kubectl auth can-i` calls that ask only its questions about permissions."""

from kubectl_secure.rbac.permissions import COMMAND_PERMISSIONS
from tests.benchmarks.measure import compare, timed


def test_doctor(namespace):
    kubectl = namespace.cluster.kubectl_path

    def can_i():
        total = 0
        for needed in COMMAND_PERMISSIONS:
            resource, _, subresource = needed.permission.resource.partition("/")
            question = [kubectl, "auth", "can-i", needed.permission.verb, resource, f"--subresource={subresource}"]
            total += timed(question, namespace.env, codes=(0, 1))
        return total

    compare(
        f"doctor, against {len(COMMAND_PERMISSIONS)} can-i calls",
        lambda: timed([kubectl, "secure", "doctor"], namespace.env),
        can_i,
        2,
        3,
    )
