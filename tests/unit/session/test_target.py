"""Which pod `exec` enters, and what it warns of."""

from itertools import pairwise

import pytest

from kubectl_secure.api.workloads import pod_preference_key
from kubectl_secure.session.target import elevated_access
from tests.harness.results import usage_error
from tests.harness.target_pods import container, pod_spec


@pytest.mark.parametrize(
    "words",
    [(), ("",), ("web", "ls"), ("web", "-f", "x"), ("web", "--uid=0"), ("web", "--dry-run=server"), ("web", "-oyaml")],
)
def test_bad_usage(workstation, words):
    assert "kubeconfig" not in usage_error(workstation.secure("exec", *words))


@pytest.mark.parametrize("text", ["", "[", "kind: Pod", "items: [1]", "kind: Pod\n---\nkind: Pod"])
def test_a_manifest_that_names_no_one_object(workstation, text):
    assert workstation.secure("exec", "-f", "-", input=text.encode()).returncode == 65


@pytest.mark.parametrize(
    ("fields", "spec", "expected"),
    [
        ({"securityContext": {"privileged": True}}, {}, ["privileged container app"]),
        ({}, {"hostPID": True, "hostNetwork": True}, ["the host's network", "the host's processes"]),
        ({"env": [{"name": "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"}]}, {}, ["AWS identity"]),
        (
            {"env": [{"name": "AZURE_FEDERATED_TOKEN_FILE"}, {"name": "AZURE_CLIENT_ID", "value": "7"}]},
            {},
            ["Azure identity 7"],
        ),
        ({"env": [{"name": "AZURE_CLIENT_ID", "value": "7"}]}, {}, []),
    ],
)
def test_elevations(fields, spec, expected):
    assert elevated_access({"spec": pod_spec(container(**fields), **spec)}, None) == expected


def test_pods_are_ranked_as_kubectl_ranks_them():
    def pod(phase="Running", node="n", ready=None, restarts=0, **metadata):
        conditions = [{"type": "Ready", "status": "True", "lastTransitionTime": ready}] if ready else []
        status = {"phase": phase, "conditions": conditions, "containerStatuses": [{"restartCount": restarts}]}
        return {"metadata": {"creationTimestamp": "1", **metadata}, "spec": {"nodeName": node}, "status": status}

    ranked = [
        *(pod(ready="1"), pod(ready="2"), pod(ready="1", deletionTimestamp="3")),
        *(pod(), pod(creationTimestamp="2"), pod(restarts=1), pod("Pending"), pod("Pending", node=None)),
    ]
    assert all(pod_preference_key(better) < pod_preference_key(worse) for better, worse in pairwise(ranked))
