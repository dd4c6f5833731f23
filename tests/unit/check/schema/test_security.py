"""Security settings that have the right type and are still invalid."""

import pytest

from kubectl_secure.check.schema.validation import check_schema
from tests.harness.security_settings import INVALID, VALID, pod_with


@pytest.mark.parametrize("settings", INVALID + VALID, ids=lambda settings: str(settings)[-60:])
def test_offline(settings):
    rules = [finding.rule for finding in check_schema(pod_with(settings))]
    assert rules == (["invalid-value"] if settings in INVALID else [])
