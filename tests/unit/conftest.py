"""These tests need no cluster and no service, so `tests/run --quick` runs them as any user."""

import pytest


def _refuse(request):
    pytest.fail(f"a test that uses `{request.fixturename}` belongs in tests/e2e", pytrace=False)


cluster = pytest.fixture(_refuse, name="cluster")
old_cluster = pytest.fixture(_refuse, name="old_cluster")
make_cluster = pytest.fixture(_refuse, name="make_cluster")
