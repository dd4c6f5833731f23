"""Namespaces that a test can put under policy."""

import contextlib
from collections.abc import Callable, Iterator

import pytest

pytest.register_assert_rewrite("tests.negotiation.site")

from tests.negotiation.site import Site  # noqa: E402


@pytest.fixture
def make_site(make_space) -> Iterator[Callable[..., Site]]:
    """Takes the arguments of `make_space`."""
    with contextlib.ExitStack() as made:
        yield lambda *args, **options: Site(make_space(*args, **options), made)


@pytest.fixture
def site(make_site) -> Site:
    """It enforces `restricted`, so no repair that loosens the pod can pass."""
    return make_site()
