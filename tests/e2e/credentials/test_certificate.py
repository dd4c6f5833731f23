"""`credential certificate`, against the real signer. Its user may create and get requests, and no more."""

import json
import re
from base64 import b64encode

import pytest

from tests.harness.cluster.waiting import wait_until
from tests.harness.credentials.stanza import Stanza, seconds_left

REQUESTS = "/apis/certificates.k8s.io/v1/certificatesigningrequests"
RULE = {"apiGroups": ["certificates.k8s.io"], "resources": ["certificatesigningrequests"], "verbs": ["create", "get"]}
NO_SIGNER = "--signer-name=lab.invalid/nobody"


class CertificateStanza(Stanza):
    def __init__(self, namespace, *flags):
        subject = (f"--common-name={namespace.name}", "--group=developers")
        super().__init__(namespace, "certificate", "--context=test", *subject, "--duration=10m", "--wait=0", *flags)
        self._calls = 0

    def failure(self, code, *more, env=None):
        # A failure is replayed for some seconds to a call that is just the same.
        self._calls += 1
        return super().failure(code, *more, env={"CALL": self._calls} | (env or {}))

    def requests(self) -> list[str]:
        names = (item["metadata"]["name"] for item in self.namespace.cluster.api("GET", REQUESTS)["items"])
        return [name for name in names if self.namespace.name in name]

    def apply(self, *more) -> str:
        return re.search(r"kubectl certificate approve (\S+)", self.failure(77, *more))[1]

    def approve(self, name) -> None:
        self.namespace.cluster.kubectl("certificate", "approve", name)
        wait_until(lambda: self.namespace.cluster.api("GET", f"{REQUESTS}/{name}")["status"].get("certificate"))

    def amend(self, name, **status) -> None:
        """As a signer would."""
        request = self.namespace.cluster.api("GET", f"{REQUESTS}/{name}")
        request["status"] |= status
        self.namespace.cluster.api("PUT", f"{REQUESTS}/{name}/status", request)


@pytest.fixture
def permitted(make_namespace):
    return make_namespace(cluster_rules=[RULE])


@pytest.fixture
def stanza(permitted):
    return CertificateStanza(permitted, "--token-cache-storage=disk")


def test_a_request_is_resumed_and_its_certificate_is_accepted(permitted, keyring):
    permitted.env |= keyring.env
    stanza = CertificateStanza(permitted)
    name = stanza.apply()
    assert stanza.apply() == name
    assert not permitted.cluster.api("GET", f"{REQUESTS}/{name}")["status"]
    stanza.approve(name)

    user = stanza.kubectl_user()
    assert (user["username"], user["groups"]) == (permitted.name, ["developers", "system:authenticated"])
    key = stanza.status()["clientKeyData"].splitlines()[1].encode()
    files = [path for folder in (permitted.home, permitted.runtime) for path in folder.rglob("*")]
    assert not [path for path in files if path.is_file() and not path.is_symlink() and key in path.read_bytes()]
    assert stanza.python_user() == permitted.name
    assert stanza.requests() == [name]


def test_a_person_is_told_what_to_ask_for_and_the_call_waits(stanza, permitted):
    terminal = permitted.terminal(*stanza.arguments, "--wait=30s", columns=200)
    stanza.approve(terminal.expect(r"kubectl certificate approve (\S+)\s")[1])
    assert terminal.wait() == 0
    assert "BEGIN CERTIFICATE" in terminal.output


def test_renewal_is_early_silent_and_does_not_wait(stanza):
    first = stanza.apply()
    stanza.approve(first)
    old = stanza.status()
    assert stanza.status(env=stanza.clock(300)) == old
    assert stanza.requests() == [first]

    assert stanza.status("--wait=1h", env=stanza.clock(420)) == old
    (second,) = set(stanza.requests()) - {first}
    stanza.approve(second)
    new = stanza.status(env=stanza.clock(490))
    assert new["clientKeyData"] != old["clientKeyData"]
    assert 580 < seconds_left(new) - 490 <= 600  # The server's clock did not move with ours.


def test_a_denial_is_reported_until_it_is_cleaned_up(stanza, cluster):
    name = stanza.apply()
    cluster.kubectl("certificate", "deny", name)
    for _ in range(2):
        assert f"{name} was denied" in stanza.failure(77)
    assert stanza.requests() == [name]
    cluster.api("DELETE", f"{REQUESTS}/{name}")
    assert stanza.apply() != name


def test_a_signer_that_is_silent_and_then_fails(stanza, cluster):
    name = stanza.apply(NO_SIGNER)
    cluster.kubectl("certificate", "approve", name)
    assert "is approved, but lab.invalid/nobody has issued no certificate" in stanza.failure(69, NO_SIGNER)
    conditions = cluster.api("GET", f"{REQUESTS}/{name}")["status"]["conditions"]
    stanza.amend(name, conditions=[*conditions, {"type": "Failed", "status": "True", "message": "out of ink"}])
    assert "could not be signed: out of ink" in stanza.failure(77, NO_SIGNER)


def test_a_certificate_for_another_key_is_refused(stanza, cluster):
    stanza.amend(stanza.apply(NO_SIGNER), certificate=b64encode(cluster.ca_file.read_bytes()).decode())
    assert "is not for the key that was made here" in stanza.failure(77, NO_SIGNER)


def test_the_key_outlives_a_call_that_is_killed_in_mid_request(permitted, proxy):
    stanza = CertificateStanza(permitted.through(proxy), "--token-cache-storage=disk")

    def kill_once_it_is_stored(request):
        if request.method == "POST" and process.poll() is None:
            permitted.cluster.api("POST", REQUESTS, json.loads(request.body), token=permitted.token)
            process.kill()

    proxy.hooks.append(kill_once_it_is_stored)
    process = stanza.namespace.spawn(*stanza.arguments)
    assert process.wait(30) == -9
    assert wait_until(stanza.requests) == [stanza.apply()]


def test_nothing_is_requested_without_a_store_that_lasts(permitted):
    stanza = CertificateStanza(permitted)
    assert "needs a store that lasts" in stanza.failure(64)
    assert stanza.requests() == []


def test_the_missing_right_is_named(namespace):
    assert "needs `create` and `get`" in CertificateStanza(namespace, "--token-cache-storage=disk").failure(77)
