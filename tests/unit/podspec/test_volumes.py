"""Which fsGroup a pod gets."""

import pytest

from tests.harness.results import drafted


@pytest.mark.parametrize(
    ("flags", "fs_group"),
    [
        ([], 999),
        (["--mount=pvc:data:ro"], 999),
        (["--mount=pvc:data"], None),
        (["--mount=pvc:data", "--fs-group=999"], 999),
        (["--mount=pvc:data", '--overrides={"spec": {"securityContext": {"fsGroup": 999}}}'], 999),
        (['--overrides={"spec": {"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "c"}}]}}'], None),
    ],
)
def test_the_configs_fs_group_stays_where_it_is_harmless_or_asked_for(workstation, flags, fs_group):
    (workstation.home / "config.yaml").write_text("fsGroup: 999\n")
    pod = drafted(workstation, "run", "job", "--image=i", "--config=config.yaml", *flags)
    assert pod["spec"]["securityContext"].get("fsGroup") == fs_group
