"""The flags that place, confine, name and patch a pod: what they write, and what they refuse."""

import json

import pytest

from kubectl_secure.errors import UsageError
from kubectl_secure.podspec.build import PodRequest, build_pod
from kubectl_secure.podspec.draft import SCRATCH_VOLUME
from kubectl_secure.podspec.lifetime import NEVER_READY
from kubectl_secure.podspec.options import Mount, PodOptions, parse_mount, parse_toleration
from kubectl_secure.podspec.overrides import Overrides
from kubectl_secure.podspec.workload_copy import Original, defaults_for_copy
from tests.harness.results import drafted, main_container, usage_error


def shell(options=None, patch=None, kind="strategic", like=None, **request):
    options = (options or PodOptions()).over(PodOptions(image="i"))
    mounts = tuple(map(parse_mount, options.mount_words))
    options = PodOptions(**vars(options) | {"mounts": mounts})
    request = {"throwaway": True, "grace_seconds": 30} | request
    if like:
        request["original"] = Original("deploy/web", like, lambda: like, None, False, options)
    overrides = None if patch is None else Overrides(patch, kind)
    return build_pod(PodRequest("random", "team", options, shell_overrides=overrides, **request))


def template(container=None, **spec):
    return {"spec": {"containers": [{"name": "app", "image": "app", **(container or {})}], **spec}}


def on_container(**fields):
    return {"spec": {"containers": [{"name": "shell", **fields}]}}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a.io/gpu", {"key": "a.io/gpu", "operator": "Exists"}),
        ("gpu:NoExecute", {"key": "gpu", "operator": "Exists", "effect": "NoExecute"}),
        ("gpu=", {"key": "gpu", "operator": "Equal", "value": ""}),
        ("gpu=a:NoSchedule", {"key": "gpu", "operator": "Equal", "value": "a", "effect": "NoSchedule"}),
    ],
)
def test_a_toleration(text, expected):
    assert parse_toleration(text).as_object() == expected


@pytest.mark.parametrize(
    ("text", "why"), [("", "key"), (":NoSchedule", "key"), ("a:Never", "effect"), ("a:", "effect"), ("a=b c", "value")]
)
def test_what_is_not_a_toleration(text, why):
    with pytest.raises(ValueError, match=why):
        parse_toleration(text)


@pytest.mark.parametrize(
    ("text", "size"), [("emptydir:1Gi:/s", "1Gi"), ("emptyDir:1G:/s/:rw", "1G"), ("emptydir:/s", "")]
)
def test_an_empty_dir(text, size):
    assert parse_mount(text) == Mount("emptyDir", size, "/s", read_only=False)


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("emptydir:1Gi", "emptydir:SIZE:PATH"),
        ("emptydir:1Gi:s", "emptydir:SIZE:PATH"),
        ("emptydir:/s:1Gi", "emptydir:SIZE:PATH"),
        ("emptydir:512m:/s", "not a size"),
        ("emptydir:1GB:/s", "not a size"),
        ("emptydir:1Gi:/", "whole image"),
        ("emptydir:1Gi:/s:ro", "stay empty"),
    ],
)
def test_what_is_not_an_empty_dir(text, why):
    with pytest.raises(ValueError, match=why):
        parse_mount(text)


@pytest.mark.parametrize("command", [("shell",), ("run", "web", "--image=i")])
def test_flags_go_over_the_config(workstation, tmp_path, command):
    config = tmp_path / "config.yaml"
    config.write_text(
        "nodeSelector: {pool: a, zone: z}\ntolerations: [spot]\nruntimeClass: kata\nreadOnlyRoot: true\n"
        "mount: [emptydir:1Gi:/scratch]"
    )
    flags = ("--node-selector=pool=b,disk=ssd", "--toleration=spot,gpu=a", "--runtime-class=gvisor")
    pod = drafted(workstation, *command, f"--config={config}", *flags)
    spec = pod["spec"]
    assert spec["nodeSelector"] == {"pool": "b", "zone": "z", "disk": "ssd"}
    assert ([each["key"] for each in spec["tolerations"]], spec["runtimeClassName"]) == (["spot", "gpu"], "gvisor")
    assert [volume["emptyDir"] for volume in spec["volumes"]] == [{"sizeLimit": "1Gi"}, {}]
    assert main_container(pod)["securityContext"]["readOnlyRootFilesystem"] is True


def test_a_flag_turns_off_the_configs_read_only_root(workstation, tmp_path):
    config = tmp_path / "config.yaml"
    config.write_text("readOnlyRoot: true")
    pod = drafted(workstation, "shell", f"--config={config}", "--read-only-root=false")
    assert main_container(pod)["securityContext"]["readOnlyRootFilesystem"] is False
    assert "volumes" not in pod["spec"]
    config.write_text("readOnlyRoot: maybe")
    done = workstation("shell", "--dry-run=client", f"--config={config}")
    assert "readOnlyRoot: 'maybe' is not true or false" in usage_error(done)


@pytest.mark.parametrize(
    ("words", "why"),
    [(("shell", "--name=My_Pod"), "not a valid name"), (("exec", "web", "--seccomp=none"), "needs --image")],
)
def test_bad_flags(workstation, words, why):
    assert why in usage_error(workstation(*words))


def test_a_read_only_root_is_asked_for_and_its_tmp_is_ours():
    draft = shell(PodOptions(read_only_root=True))
    assert draft.asked_main["securityContext"] == {"readOnlyRootFilesystem": True}
    assert draft.main["volumeMounts"] == [{"name": SCRATCH_VOLUME, "mountPath": "/tmp"}]
    assert "volumes" not in draft.asked["spec"]


def test_the_users_own_tmp_replaces_ours():
    draft = shell(PodOptions(read_only_root=True, mount_words=("emptydir:2Gi:/tmp/",)))
    assert draft.pod["spec"]["volumes"] == draft.asked["spec"]["volumes"]
    assert [volume["emptyDir"] for volume in draft.pod["spec"]["volumes"]] == [{"sizeLimit": "2Gi"}]


@pytest.mark.parametrize(("flag", "read_only", "mounts"), [(None, True, 0), (True, True, 1), (False, False, 0)])
def test_like_a_workload_with_a_read_only_root(flag, read_only, mounts):
    like = template({"securityContext": {"readOnlyRootFilesystem": True}})
    main = shell(PodOptions(read_only_root=flag), like=like).main
    assert (main["securityContext"]["readOnlyRootFilesystem"], len(main.get("volumeMounts", []))) == (read_only, mounts)


def test_flags_add_to_a_workloads_placement_and_the_config_gives_way():
    spot = parse_toleration("spot")
    like = template(
        nodeSelector={"pool": "a", "arch": "arm64"}, runtimeClassName="gvisor", tolerations=[spot.as_object()]
    )
    options = PodOptions(node_selector={"pool": "b"}, runtime_class="kata", tolerations=(spot, parse_toleration("gpu")))
    spec = shell(options, like=like).pod["spec"]
    assert (spec["nodeSelector"], spec["runtimeClassName"]) == ({"pool": "b", "arch": "arm64"}, "kata")
    assert [each["key"] for each in spec["tolerations"]] == ["spot", "gpu"]
    assert defaults_for_copy(options, like) == PodOptions(tolerations=options.tolerations)
    assert defaults_for_copy(options, template()) == options


@pytest.mark.parametrize(
    ("patch", "kind"),
    [
        ({"metadata": {"name": "mine"}}, "merge"),
        ([{"op": "replace", "path": "/metadata/name", "value": "mine"}], "json"),
    ],
)
def test_a_name_from_overrides_is_the_users(patch, kind):
    draft = shell(patch=patch, kind=kind)
    assert (draft.name, draft.has_users_name, Overrides(patch, kind).pod_name) == ("mine", True, "mine")
    with pytest.raises(UsageError, match="different names"):
        shell(patch=patch, kind=kind, has_users_name=True)


def test_only_a_given_name_is_the_users():
    assert (shell(patch={}).has_users_name, shell(has_users_name=True).has_users_name) == (False, True)


def test_overrides_are_asked_for_and_the_shell_keeps_its_own():
    patch = on_container(workingDir="/w")
    patch["spec"] |= {"readinessGates": [{"conditionType": "a"}], "restartPolicy": "Never", "activeDeadlineSeconds": 9}
    draft = shell(patch=patch)
    assert (draft.asked_main["workingDir"], draft.pod["spec"]["activeDeadlineSeconds"]) == ("/w", 9)
    assert [gate["conditionType"] for gate in draft.pod["spec"]["readinessGates"]] == ["a", NEVER_READY]
    assert draft.main == shell().main | {"workingDir": "/w"}


def test_labels_from_overrides_keep_traffic_from_a_kept_pod():
    draft = shell(patch={"metadata": {"labels": {"app": "web"}}}, throwaway=False)
    assert draft.pod["spec"]["readinessGates"] == [{"conditionType": NEVER_READY}]


def test_an_fs_group_in_overrides_is_accepted():
    draft = shell(PodOptions(mount_words=("pvc:data",)), {"spec": {"securityContext": {"fsGroup": 7}}})
    assert (draft.accepted_fs_group, draft.pod["spec"]["securityContext"]["fsGroup"]) == (7, 7)


def test_other_overrides_do_not_accept_a_workloads_fs_group(capfd):
    like = template(securityContext={"fsGroup": 7}, serviceAccountName="web")
    draft = shell(PodOptions(mount_words=("pvc:data",)), on_container(workingDir="/w"), like=like)
    assert (draft.accepted_fs_group, draft.pod["spec"]["securityContext"]["supplementalGroups"]) == (None, [7])
    assert "gets no token" not in capfd.readouterr().err


@pytest.mark.parametrize(
    ("patch", "why"),
    [
        (on_container(command=["id"]), "cannot set command"),
        (on_container(args=["-l"]), "cannot set args"),
        (on_container(stdin=False), "cannot set stdin"),
        (on_container(tty=True), "cannot set tty"),
        (on_container(restartPolicy="Always"), "cannot set restartPolicy"),
        (on_container(volumeMounts=[{"mountPath": 7, "name": "v"}]), "mountPath must be a string"),
        ({"spec": {"restartPolicy": "OnFailure"}}, "cannot set restartPolicy"),
        ({"spec": {"terminationGracePeriodSeconds": 1}}, "cannot set terminationGracePeriodSeconds"),
        ({"spec": {"readinessGates": "a"}}, "must be a list"),
        ({"spec": {"containers": [{"name": "app", "workingDir": "/w"}]}}, "'app' without an image"),
        ({"metadata": {"annotations": {"kubectl-secure/owner": "a"}}}, "cannot set annotation"),
        ({"metadata": {"namespace": "other"}}, "use -n"),
    ],
    ids=json.dumps,
)
def test_overrides_that_a_shell_cannot_honour(patch, why):
    with pytest.raises(UsageError, match=why):
        shell(patch=patch)


def test_the_shells_container_cannot_become_an_init_container():
    spec = {"containers": [{"name": "other", "image": "i"}], "initContainers": [{"name": "shell", "image": "i"}]}
    with pytest.raises(UsageError, match=r"in spec\.containers"):
        shell(patch={"spec": spec}, kind="merge")
