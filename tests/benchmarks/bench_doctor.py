"""`doctor`, beside the `kubectl auth can-i` calls that ask only its questions about permissions."""

from kubectl_secure.rbac.needs import NEEDS
from tests.benchmarks.measure import compare, timed


def test_doctor(namespace):
    kubectl = namespace.cluster.kubectl_path

    def can_i():
        total = 0
        for need in NEEDS:
            resource, _, subresource = need.permission.resource.partition("/")
            question = [kubectl, "auth", "can-i", need.permission.verb, resource, f"--subresource={subresource}"]
            total += timed(question, namespace.env, codes=(0, 1))
        return total

    compare(
        f"doctor, against {len(NEEDS)} can-i calls",
        lambda: timed([kubectl, "secure", "doctor"], namespace.env),
        can_i,
        2,
        3,
    )
