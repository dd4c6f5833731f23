import json

import pytest

POD = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "plain"}}
POD["spec"] = {"containers": [{"name": "app", "image": "lab.invalid/root:1"}]}
LABEL = "ValidatingAdmissionPolicy 'owners' with binding 'b' denied request: the label `team` is required"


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


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_text_form(workstation, encoding):
    done = workstation("explain", input=f"{LABEL}\r\n".encode(encoding))
    assert (done.returncode, done.stdout.decode().splitlines()) == (
        0,
        [
            "ValidatingAdmissionPolicy owners",
            "  says:   the label `team` is required",
            "  field:  /metadata/labels/team",
            "  remedy: add the label (--labels team=VALUE)",
        ],
    )


@pytest.mark.parametrize("text", [b"", b"pod/web created\n", b"\xff\x00\xfe", b"x" * (4 * 2**20 + 1)], ids=range(4))
def test_no_refusal_is_65(workstation, text):
    done = workstation("explain", input=text)
    assert (done.returncode, done.stdout, done.stderr[:7]) == (65, b"", b"error: ")


@pytest.mark.parametrize("flags", [[], ["-o", "json"]])
def test_no_escape_gets_through(workstation, flags):
    done = workstation("explain", *flags, input=f"{LABEL} \x1b]0;title\x07 \x9b2J".encode())
    assert b"title" in done.stdout
    assert not set(done.stdout.decode()) & set("\x1b\x07\x9b")
