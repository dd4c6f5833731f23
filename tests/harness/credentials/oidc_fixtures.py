import copy
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from kubectl_secure.credentials.call import parse_call
from kubectl_secure.credentials.sources.base import Caller, IssuedCredential, SourceState
from kubectl_secure.credentials.sources.oidc.browser import Browser
from kubectl_secure.terminal.console import console
from tests.harness.cluster import isolation
from tests.harness.connection.servers import serving
from tests.harness.credentials.oidc_stand_in import StandIn
from tests.harness.services.oidc_person import log_in


class Client:
    """The source in this process, with one session, and a thread for a browser."""

    def __init__(self, provider: StandIn, threads: ThreadPoolExecutor) -> None:
        self._provider, self._threads = provider, threads
        self.state, self.saves, self.logins, self.pages = {}, [], 0, []

    def source(self, *flags: str):
        issuer, ca_file = self._provider.issuer, self._provider.ca_file
        usual = [f"--oidc-issuer-url={issuer}", "--oidc-client-id=kubernetes", f"--certificate-authority={ca_file}"]
        if not any(flag.startswith("--listen-address") for flag in flags):
            usual.append("--listen-address=127.0.0.1:0")
        return parse_call(["oidc", *usual, *flags]).source

    def obtain(self, *flags: str, **caller) -> IssuedCredential:
        session = SourceState(self.state, lambda: self.saves.append(copy.deepcopy(self.state)))
        return self.source(*flags).obtain(
            session, Caller({}, begin_login=self._count, **{"interactive": False} | caller)
        )

    def browse(self, url: str) -> None:
        self.pages.append(self._threads.submit(log_in, str(self._provider.ca_file), "ada", url))

    def _count(self) -> None:
        self.logins += 1


@pytest.fixture
def stand_in(tmp_path):
    with serving(StandIn(tmp_path)) as provider:
        yield provider


@pytest.fixture
def client(stand_in, tmp_path, monkeypatch):
    for name in set(os.environ) - {"PYTEST_CURRENT_TEST"}:
        monkeypatch.delenv(name)
    for name, value in (isolation.environment(tmp_path) | {"DISPLAY": ":0"}).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(console, "_said", set())
    with ThreadPoolExecutor() as threads:
        made = Client(stand_in, threads)
        monkeypatch.setattr(Browser, "open", lambda _, url: made.browse(url))
        yield made
