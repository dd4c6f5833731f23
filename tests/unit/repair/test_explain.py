"""The `explain` command."""

import pytest

from kubectl_secure.errors import InputError
from kubectl_secure.repair.explain import explain

LABEL = "ValidatingAdmissionPolicy 'owners' with binding 'b' denied request: the label `team` is required"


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


KYVERNO = (
    'admission webhook "validate.kyverno.svc-fail" denied the request: \n\n'
    "resource Pod/a/b was blocked due to the following policies \n\n"
)
SCC = 'pods "x" is forbidden: unable to validate against any security context constraint: '
CONTEXT = "/spec/containers/0/securityContext"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            KYVERNO + "p:\n  nfs: 'validation failure: validation error: No. rule nfs failed at path /hostPath/'",
            [("p/nfs", ["/spec/volumes/*/hostPath"])],
        ),
        (
            KYVERNO + "p:\n  the id: 'validation error: No. rule the id execution\n    error: resource value ''1'' "
            "does not match ''2'' at path /spec/containers/2/securityContext/runAsGroup/'",
            [("p/the id", ["/spec/containers/2/securityContext/runAsGroup"])],
        ),
        (
            KYVERNO
            + "a:\n  r: 'global anchor mismatch: x'\nb:\n  r: cel preconditions not met\nc:\n  r: No privileged pods",
            [("c/r", [f"{CONTEXT}/privileged"])],
        ),
        (
            "5s Warning PolicyViolation policy/ro Pod a/b: [root] fail (blocked); set readOnlyRootFilesystem\n",
            [("ro/root", [f"{CONTEXT}/readOnlyRootFilesystem"])],
        ),
        (
            'admission webhook "mutate.kyverno.svc-fail" denied the request: mutation policy dns error: failed',
            [("dns", [])],
        ),
        (
            'Warning: existing pods in namespace "a" violate the new PodSecurity enforce level "baseline:latest"\n'
            "Warning: web-1 (and 2 other pods): privileged, hostPort\nWarning: db-0: privileged\n",
            [
                ("baseline:latest", [f"{CONTEXT}/privileged"]),
                ("baseline:latest", ["/spec/containers/0/ports/*/hostPort"]),
            ],
        ),
        (
            SCC + "[provider a-v2: .containers[0].runAsUser: Invalid value: 1: must be in the ranges: [5, 9], "
            "provider a-v3: .spec.securityContext.hostUsers: Invalid value: null: Host Users must be set to false]",
            [("a-v2", [f"{CONTEXT}/runAsUser"]), ("a-v3", ["/spec/hostUsers"])],
        ),
        (
            "ValidatingAdmissionPolicy 'gatekeeper-k8slabels' with binding 'gatekeeper-k8slabels-owners' "
            "denied request: missing required label, requires all of: team, tier",
            [("owners", ["/metadata/labels/team", "/metadata/labels/tier"])],
        ),
        (
            "ValidatingAdmissionPolicy 'p' denied request: topologySpreadConstraints must be set",
            [("p", ["/spec/topologySpreadConstraints"])],
        ),
    ],
    ids=["foreach", "execution error", "skipped", "event", "mutation", "label", "providers", "generated", "schema"],
)
def test_each_rule_is_given_with_its_fields(text, expected):
    assert [(each.violation.policy, each.fields) for each in explain(text)] == expected


def test_a_rule_that_passed_is_no_refusal():
    with pytest.raises(InputError):
        explain("Warning: policy ro.root: validation rule 'root' passed.\npod/web created\n")


def test_an_event_that_was_cut_short_points_to_describe():
    [only] = explain(
        '1m Warning FailedCreate job/a Error creating: admission webhook "w.example" denied the request: ...'
    )
    assert "kubectl describe" in only.remedy
