"""The version of Pod Security that `latest` means on a server: its own."""

import functools
import re

from kubectl_secure.api.client import Client
from kubectl_secure.errors import Unavailable
from kubectl_secure.pod_security.levels import Level


class ServerVersion:
    """The server is asked on first use."""

    def __init__(self, client: Client) -> None:
        self._client = client

    @functools.cached_property
    def minor(self) -> int:
        version = self._client.find("/version") or {}
        # Managed clusters give a minor such as "34+".
        match = re.match(r"\d+", str(version.get("minor", "")))
        if not match:
            raise Unavailable("the server does not give its version, on which Pod Security's rules depend")
        emulated = str(version.get("emulationMinor", ""))
        # From 1.35, Pod Security follows --emulated-version.
        return int(emulated) if emulated.isdecimal() and int(match[0]) >= 35 else int(match[0])

    def resolve(self, level: Level) -> Level:
        """For --level. A version that the user gives stays, since they may be planning an upgrade."""
        return Level(level.name, self.minor) if level.minor is None else level

    def enforced(self, level: Level) -> Level:
        """For a namespace's label. The server takes a version later than its own for its own."""
        return Level(level.name, self.minor if level.minor is None else min(level.minor, self.minor))
