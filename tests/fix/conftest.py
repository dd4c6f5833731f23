from tests.negotiation.conftest import make_site, site  # noqa: F401
