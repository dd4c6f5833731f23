import json

POD = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "plain"}}
POD["spec"] = {"containers": [{"name": "app", "image": "lab.invalid/root:1"}]}


def test_what_kubectl_prints_for_a_real_refusal(namespace, workstation):
    refused = namespace.kubectl("apply", "-f", "-", input=json.dumps(POD), check=False)
    done = workstation("explain", "-o", "json", input=refused.stderr.encode())
    violations = json.loads(done.stdout)["violations"]
    assert {(violation["engine"], violation["policy"]) for violation in violations} == {("psa", "restricted:latest")}
    assert [field.removeprefix("/spec/containers/0/securityContext/") for v in violations for field in v["fields"]] == [
        "allowPrivilegeEscalation",
        "capabilities/drop",
        "runAsNonRoot",
        "seccompProfile/type",
    ]
