from tests.harness.credentials.oidc_fixtures import client, stand_in  # noqa: F401
