"""Namespaces that a test can put under policy."""

import contextlib
from collections.abc import Callable, Iterator

import pytest

pytest.register_assert_rewrite("tests.harness.admission.policy_namespace")

from tests.harness.admission.policy_namespace import PolicyNamespace  # noqa: E402


@pytest.fixture
def make_policy_namespace(make_namespace) -> Iterator[Callable[..., PolicyNamespace]]:
    """Takes the arguments of `make_namespace`."""
    with contextlib.ExitStack() as made:
        yield lambda *args, **options: PolicyNamespace(make_namespace(*args, **options), made)


@pytest.fixture
def policy_namespace(make_policy_namespace) -> PolicyNamespace:
    """It enforces `restricted`, so no repair that loosens the pod can pass."""
    return make_policy_namespace()
