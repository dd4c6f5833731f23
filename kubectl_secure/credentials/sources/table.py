"""The sources of credentials. To add one, write a subclass of `Source` in a new file and list it here.

Every call that misses the fast path imports them all, so a source imports its HTTP client only when it uses it.
"""

from typing import Any

from kubectl_secure.credentials.sources.base import Source
from kubectl_secure.credentials.sources.cache import CacheSource
from kubectl_secure.credentials.sources.certificate import CertificateSource
from kubectl_secure.credentials.sources.oidc.source import OidcSource
from kubectl_secure.credentials.sources.service_account import ServiceAccountSource
from kubectl_secure.credentials.sources.vault import VaultSource

# In the order in which help lists them.
_SOURCE_TYPES: tuple[type[Source[Any]], ...] = (
    OidcSource,
    ServiceAccountSource,
    CertificateSource,
    VaultSource,
    CacheSource,
)
SOURCES = {source_type.kind: source_type for source_type in _SOURCE_TYPES}
