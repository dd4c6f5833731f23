"""The offline verdict against the fixtures of kubernetes/pod-security-admission."""

import re

import yaml

from kubectl_secure.check.offline import judge
from kubectl_secure.objects.workload import Workload
from kubectl_secure.pod_security.levels import parse_level
from tests.harness.shared_data import shared

# At restricted, the check that overrides the one a fixture is named for reports in its place.
OVERRIDDEN = {
    "capabilities_baseline": "capabilities_restricted",
    "hostpathvolumes": "restrictedvolumes",
    "procmount": "procmount_restricted",
    "seccompprofile_baseline": "seccompprofile_restricted",
}


def test_every_upstream_fixture_gets_its_verdict_from_the_check_it_is_named_for():
    files = sorted(shared("data/pod-security").glob("*/*/*/*.yaml"))
    assert len(files) == 418
    for file in files:
        name, version, verdict = file.parts[-4:-1]
        result = judge(Workload(yaml.safe_load(file.read_text())), parse_level(f"{name}:{version}"))
        assert result.status == verdict, file
        if verdict == "fail":
            check = re.sub(r"\d+$", "", file.stem)
            assert {check, OVERRIDDEN.get(check)} & {finding.rule.lower() for finding in result.findings}, file
