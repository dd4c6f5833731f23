"""Opening a shell never changes the files on a volume."""

import pytest

from tests.harness.claims import UNTOUCHED, private_file, state
from tests.harness.cluster.namespace import PERMISSIVE_PSP
from tests.harness.results import output


# A volume for each case: the kubelet regroups a local volume only when no other pod has it mounted.
@pytest.mark.parametrize(("flags", "after"), [([], UNTOUCHED), (["--fs-group=7"], (0o660, 999, 7))])
def test_only_the_fs_group_flag_regroups(namespace, flags, after):
    file = private_file(namespace)
    output(namespace.secure("shell", "--mount=pvc:data", *flags, "--", "ls", "/mnt/data/file"))
    assert state(file) == after


@pytest.mark.parametrize("command", [("shell",), ("run", "job", "--image=lab.invalid/numeric:1", "--rm", "--attach")])
def test_the_configs_fs_group_gives_access_and_changes_nothing(namespace, command):
    file = private_file(namespace)
    (namespace.home / "config.yaml").write_text("fsGroup: 999\n")
    done = namespace.secure(*command, "--config=config.yaml", "--mount=pvc:data", "--", "cat", "/mnt/data/file")
    assert (output(done), state(file)) == ("kept\n", UNTOUCHED)
    assert b"--fs-group 999" in done.stderr


@pytest.mark.parametrize("flags", [[], ["--writable"], ["--mount=pvc:data:/again"]])
def test_a_workloads_fs_group_gives_access_and_changes_nothing(namespace, flags):
    file = private_file(namespace)
    container = {"name": "c", "image": "lab.invalid/numeric:1", "volumeMounts": [{"name": "v", "mountPath": "/v"}]}
    spec = {"containers": [container], "securityContext": {"fsGroup": 999}, "restartPolicy": "Never"}
    spec["volumes"] = [{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}]
    job = {"suspend": True, "template": {"spec": spec}}
    namespace.apply({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "j"}, "spec": job})
    file.parent.chmod(0o777)
    done = namespace.secure("shell", "--like=job/j", *flags, "--", "sh", "-c", "cat /v/file; touch /v/new || true")
    assert output(done) == "kept\n"
    assert state(file) == UNTOUCHED
    assert file.with_name("new").exists() == ("--writable" in flags)


def test_an_injected_fs_group_is_refused_unless_the_claim_is_read_only(make_namespace, old_cluster):
    group = {"rule": "MustRunAs", "ranges": [{"min": 7, "max": 7}]}
    namespace = make_namespace(old_cluster, psp=PERMISSIVE_PSP | {"fsGroup": group})
    file = private_file(namespace)
    refused = namespace.secure("shell", "--mount=pvc:data", "--", "true")
    assert (refused.returncode, namespace.pods()) == (77, [])
    assert b"--fs-group 7" in refused.stderr
    assert output(namespace.secure("shell", "--mount=pvc:data:ro", "--keep", "--", "id", "-G")) == "65532 7\n"
    like = f"--like={namespace.pods()[0]['metadata']['name']}"
    output(namespace.secure("shell", like, "--mount=pvc:data:/rw", "--fs-group=7", "--dry-run=server"))
    assert namespace.secure("shell", like, "--mount=pvc:data:/rw", "--", "true").returncode == 77
    assert state(file) == UNTOUCHED


def test_a_claim_can_be_mounted_by_a_user_who_cannot_read_claims(make_namespace):
    namespace = make_namespace(
        rules=[{"apiGroups": [""], "resources": ["pods", "pods/exec"], "verbs": ["create", "get"]}]
    )
    assert "created" in output(namespace.secure("shell", "--mount=pvc:data", "--dry-run=server"))
