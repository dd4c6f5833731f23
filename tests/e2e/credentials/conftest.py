from tests.harness.credentials.cache_fixtures import ask, plugin  # noqa: F401
from tests.harness.credentials.login_fixtures import dex, oidc_user, ssh  # noqa: F401
from tests.harness.credentials.oidc_fixtures import client, stand_in  # noqa: F401
from tests.harness.services.oidc import oidc_provider  # noqa: F401
