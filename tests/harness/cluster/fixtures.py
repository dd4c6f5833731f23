"""The pytest plugin that hands out clusters, namespaces and proxies."""

import contextlib
import os
import signal
from collections.abc import Callable, Iterator

import pytest

from tests.harness.cluster import external, pool, programs
from tests.harness.cluster.admin import Cluster, NeedsLocalNode
from tests.harness.cluster.local import LocalCluster
from tests.harness.cluster.namespace import Namespace
from tests.harness.cluster.programs import NoCluster
from tests.harness.cluster.proxy import Proxy, Relay
from tests.harness.cluster.workstation import Workstation

POOL = pytest.StashKey[pool.Address]()


def pytest_configure(config: pytest.Config) -> None:
    # Under nohup or `&` these are ignored, and the plugin would inherit that. A handler is not inherited.
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
        if signal.getsignal(number) is signal.SIG_IGN:
            signal.signal(number, lambda *_: None)
    if hasattr(config, "workerinput"):
        config.stash[POOL] = config.workerinput["cluster_pool"]
    else:
        clusters = pool.Pool()
        config.add_cleanup(clusters.close)
        config.stash[POOL] = clusters.address


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node) -> None:
    node.workerinput["cluster_pool"] = node.config.stash[POOL]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup() -> Iterator[None]:
    with _skipping():
        return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call() -> Iterator[None]:
    with _skipping():
        return (yield)


@contextlib.contextmanager
def _skipping() -> Iterator[None]:
    try:
        yield
    except NeedsLocalNode as reason:
        raise pytest.skip.Exception(str(reason), _use_item_location=True) from None
    except NoCluster as reason:
        if os.environ.get("CI", "").lower() in ("true", "1"):
            raise pytest.fail.Exception(f"CI must run the cluster tests, but {reason}", pytrace=False) from None
        raise pytest.skip.Exception(str(reason), _use_item_location=True) from None


def _require_local() -> None:
    if external.named():
        raise NeedsLocalNode(f"this test starts a cluster of its own, and {external.VARIABLE} is set")


@pytest.fixture(scope="session")
def cluster(pytestconfig: pytest.Config, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Cluster]:
    """Kubernetes 1.34.3, shared with every other test and worker."""
    if source := external.named():
        shared = external.connect(source, tmp_path_factory.mktemp("cluster"))
    else:
        shared = pool.borrow(pytestconfig.stash[POOL], programs.CURRENT)
    with contextlib.closing(shared):
        yield shared


@pytest.fixture(scope="session")
def old_cluster(pytestconfig: pytest.Config) -> Iterator[Cluster]:
    """Kubernetes 1.24.3 with PodSecurityPolicy, shared likewise."""
    _require_local()
    with contextlib.closing(pool.borrow(pytestconfig.stash[POOL], programs.OLD)) as shared:
        yield shared


@pytest.fixture(scope="module")
def make_cluster() -> Iterator[Callable[..., LocalCluster]]:
    """`make_cluster(version=, api_flags=)`: a private cluster, whose API server may be restarted."""
    _require_local()
    with contextlib.ExitStack() as made:
        yield lambda *args, **options: made.enter_context(LocalCluster(*args, **options))


@pytest.fixture
def make_namespace(request: pytest.FixtureRequest) -> Iterator[Callable[..., Namespace]]:
    """Takes the arguments of Space. The cluster defaults to the `cluster` fixture."""
    with contextlib.ExitStack() as made:

        def make(cluster: Cluster | None = None, **options) -> Namespace:
            namespace = Namespace(cluster or request.getfixturevalue("cluster"), **options)
            made.callback(namespace.close)
            return namespace

        yield make


@pytest.fixture
def namespace(cluster: Cluster, make_namespace: Callable[..., Namespace]) -> Namespace:
    return make_namespace(cluster)


@pytest.fixture
def psp_namespace(old_cluster: Cluster, make_namespace: Callable[..., Namespace]) -> Namespace:
    return make_namespace(old_cluster)


@pytest.fixture
def relay(cluster: Cluster) -> Iterator[Relay]:
    with Relay(cluster) as started:
        yield started


@pytest.fixture
def proxy(cluster: Cluster) -> Iterator[Proxy]:
    with Proxy(cluster) as started:
        yield started


@pytest.fixture
def workstation(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Workstation]:
    """The installed `kubectl-secure`, with an empty home and no kubeconfig."""
    with contextlib.closing(Workstation(tmp_path_factory.mktemp("home"))) as workstation:
        yield workstation
