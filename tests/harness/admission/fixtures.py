"""Namespaces that a test can put under policy, and clusters that have a real admission engine."""

import contextlib
from collections.abc import Callable, Iterator
from types import ModuleType

import pytest

pytest.register_assert_rewrite("tests.harness.admission.policy_namespace")

from tests.harness.admission import engine_process, real_gatekeeper, real_kyverno  # noqa: E402
from tests.harness.admission.policy_namespace import PolicyNamespace  # noqa: E402
from tests.harness.cluster import external  # noqa: E402
from tests.harness.cluster.admin import Cluster, NeedsLocalNode  # noqa: E402
from tests.harness.cluster.local import LocalCluster  # noqa: E402


@pytest.fixture
def make_policy_namespace(make_namespace) -> Iterator[Callable[..., PolicyNamespace]]:
    """Takes the arguments of `make_namespace`."""
    with contextlib.ExitStack() as made:
        yield lambda *args, **options: PolicyNamespace(make_namespace(*args, **options), made)


@pytest.fixture
def policy_namespace(make_policy_namespace) -> PolicyNamespace:
    """It enforces `restricted`, so no repair that loosens the pod can pass."""
    return make_policy_namespace()


@contextlib.contextmanager
def _private_cluster_with(engine: ModuleType) -> Iterator[Cluster]:
    if external.named():
        raise NeedsLocalNode(f"this test starts a {engine.NAME} of its own, and {external.VARIABLE} is set")
    program = engine_process.named_program(engine.NAME)
    with LocalCluster() as cluster, engine.running(cluster, program):
        yield cluster


def _cluster_with(engine: ModuleType, request: pytest.FixtureRequest) -> contextlib.AbstractContextManager[Cluster]:
    if not external.named():
        return _private_cluster_with(engine)
    cluster = request.getfixturevalue("cluster")
    if not engine.is_installed(cluster):
        pytest.skip(f"this test needs a real {engine.NAME}, and the cluster in {external.VARIABLE} has none")
    return contextlib.nullcontext(cluster)


@pytest.fixture(scope="module")
def kyverno_cluster(request: pytest.FixtureRequest) -> Iterator[Cluster]:
    with _cluster_with(real_kyverno, request) as cluster:
        yield cluster


@pytest.fixture
def private_kyverno_cluster() -> Iterator[Cluster]:
    """For one test, which may leave policies behind."""
    with _private_cluster_with(real_kyverno) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def gatekeeper_cluster(request: pytest.FixtureRequest) -> Iterator[Cluster]:
    with _cluster_with(real_gatekeeper, request) as cluster:
        yield cluster


@pytest.fixture
def kyverno_namespace(kyverno_cluster, make_namespace) -> Iterator[real_kyverno.KyvernoNamespace]:
    with contextlib.ExitStack() as made:
        yield real_kyverno.KyvernoNamespace(make_namespace(kyverno_cluster), made)


@pytest.fixture
def gatekeeper_namespace(gatekeeper_cluster, make_namespace) -> Iterator[real_gatekeeper.GatekeeperNamespace]:
    with contextlib.ExitStack() as made:
        yield real_gatekeeper.GatekeeperNamespace(make_namespace(gatekeeper_cluster), made)
