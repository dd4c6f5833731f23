from tests.harness.credentials.oidc_fixtures import client, stand_in  # noqa: F401
from tests.harness.services.oidc import oidc_provider  # noqa: F401
