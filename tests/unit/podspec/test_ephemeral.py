"""The ephemeral container that `exec --image` adds."""

import pytest

from kubectl_secure.podspec.ephemeral import UserAndGroup, declared_user, ephemeral_draft
from kubectl_secure.podspec.options import PodOptions
from tests.harness.target_pods import pod_spec


@pytest.mark.parametrize(
    ("options", "target", "expected"),
    [
        ({}, UserAndGroup(7, 8), (7, 8, True)),
        ({}, UserAndGroup(7, None), (7, None, True)),
        ({}, UserAndGroup(), (65532, 65532, True)),
        ({"uid": 9}, UserAndGroup(7, 8), (9, 9, True)),
        ({"uid": 7}, UserAndGroup(7, 8), (7, 8, True)),
        ({"gid": 0}, UserAndGroup(7, 8), (7, 0, True)),
        ({"uid": 0}, UserAndGroup(7, 8), (0, 0, False)),
    ],
)
def test_only_the_users_choices_are_asked_for(options, target, expected):
    pod = {"metadata": {"name": "web"}, "spec": pod_spec(securityContext={"runAsNonRoot": True})}
    draft = ephemeral_draft(pod, "app", "ours", PodOptions(image="i", **options), target)
    assert tuple(map(draft.main["securityContext"].get, ("runAsUser", "runAsGroup", "runAsNonRoot"))) == expected
    assert list(draft.asked["spec"]["ephemeralContainers"][0].get("securityContext", {}).values()) == [
        *options.values()
    ]
    assert draft.pod["spec"] == pod["spec"] | {"ephemeralContainers": [draft.main]}


def test_the_status_knows_the_user_better_than_the_spec():
    pod = {"spec": pod_spec(securityContext={"runAsUser": 7})}
    status = {"containerStatuses": [{"name": "app", "user": {"linux": {"uid": 7, "gid": 8}}}]}
    assert (declared_user(pod, "app"), declared_user(pod | {"status": status}, "app")) == ((7, None), (7, 8))


@pytest.mark.parametrize(
    ("choice", "expected"),
    [
        (None, {"type": "Localhost", "localhostProfile": "pods.json"}),
        ("default", {"type": "RuntimeDefault"}),
        ("localhost/a/b.json", {"type": "Localhost", "localhostProfile": "a/b.json"}),
        ("none", None),
    ],
)
def test_the_seccomp_flag_wins_over_the_pods_profile(choice, expected):
    context = {"seccompProfile": {"type": "Localhost", "localhostProfile": "pods.json"}}
    pod = {"metadata": {"name": "web"}, "spec": pod_spec(securityContext=context)}
    draft = ephemeral_draft(pod, "app", "ours", PodOptions(image="i", seccomp=choice), UserAndGroup())
    assert draft.main["securityContext"].get("seccompProfile") == expected
    assert draft.without_seccomp == (choice == "none")
