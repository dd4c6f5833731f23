"""Whose login each caller and each converted entry gets, with a stand-in for Dex and for the API server."""

import contextlib
import json
import shutil
import signal
import subprocess
import tempfile
import threading
from pathlib import Path

import pytest
import yaml

from kubectl_secure.api.expiry import jwt_claims
from kubectl_secure.credentials.source import Issued
from kubectl_secure.credentials.store import open_store
from tests.harness.cluster import kubeconfig
from tests.harness.cluster.waiting import wait_until
from tests.harness.cluster.workstation import MEMORY
from tests.harness.connection.servers import serving
from tests.harness.credentials.desk import V1BETA1, auth, entries, status
from tests.harness.credentials.oidc_stand_in import AUDIENCE, LikeDex
from tests.harness.services.oidc import Person

WHOAMI = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
NO_KEYRING = {"DBUS_SESSION_BUS_ADDRESS": None}


class Desk:
    def __init__(self, workstation, dex: LikeDex) -> None:
        self.workstation, self.dex, self.file = workstation, dex, workstation.home / "kubeconfig"
        self.browser = Person(workstation.home, dex.ca_file, "anyone").program
        workstation.env |= {"KUBECONFIG": str(self.file), "BROWSER": str(self.browser), "DISPLAY": ":0"}
        self.flags = [f"--oidc-issuer-url={dex.issuer}", "--oidc-client-id=kubernetes", "--listen-address=127.0.0.1:0"]
        self.flags += [f"--certificate-authority={dex.ca_file}", "--oidc-extra-scope=email"]

    def give(self, user: dict, **others: dict) -> None:
        kubeconfig.write(self.file, {"server": self.dex.issuer, "certificate-authority": str(self.dex.ca_file)}, user)
        document = yaml.safe_load(self.file.read_text())
        document["users"] += [{"name": name, "user": fields} for name, fields in others.items()]
        self.file.write_text(yaml.safe_dump(document))

    def entry(self, command: str, *more: str) -> dict:
        program, *words = command.split()
        return {"exec": {"apiVersion": V1BETA1, "command": program, "args": [*words, *self.flags, *more]}}

    def provider_entry(self, person: str, *scopes: str) -> dict:
        tokens = self.dex.grant(person, ["openid", *scopes])
        config = {"idp-issuer-url": self.dex.issuer, "client-id": "kubernetes"}
        config |= {"id-token": tokens["id_token"], "refresh-token": tokens["refresh_token"]}
        return {
            "auth-provider": {"name": "oidc", "config": config | {"idp-certificate-authority": str(self.dex.ca_file)}}
        }

    def call(self, *more: str, user: str = "test", env=None):
        return self.workstation(*entries(self.file)[user]["exec"]["args"], *more, env=env)

    def claims(self, *more: str, **options) -> dict:
        done = self.call(*more, **options)
        assert done.returncode == 0, done.stderr
        return jwt_claims(json.loads(done.stdout)["status"]["token"])

    def refresh_token(self) -> str:
        return entries(self.file)["test"]["auth-provider"]["config"]["refresh-token"]

    def people(self) -> list[str]:
        return sorted(person for person, _ in self.dex.sessions.values())


@pytest.fixture
def dex(tmp_path):
    with serving(LikeDex(tmp_path)) as provider:
        yield provider


@pytest.fixture
def desk(workstation, dex):
    desk = Desk(workstation, dex)
    desk.give(desk.entry("kubectl-secure credential oidc"))
    return desk


@pytest.fixture
def ssh():
    """The variables of a caller with no keyring, and with another folder in memory."""
    with tempfile.TemporaryDirectory(dir=MEMORY) as folder:
        yield NO_KEYRING | {"XDG_RUNTIME_DIR": folder}


@contextlib.contextmanager
def stalled(dex, path):
    """Requests for the path get no answer until the end. Gives an event that is set by the first."""
    asked, released, answer = threading.Event(), threading.Event(), dex.answer

    def stall(seen, form):
        if seen == path:
            asked.set()
            released.wait(60)
        return answer(seen, form)

    dex.answer = stall
    try:
        yield asked
    finally:
        released.set()
        dex.answer = answer


def test_a_login_over_ssh_and_one_on_the_desktop_are_one_login(desk, workstation, keyring, ssh):
    workstation.env |= keyring.env
    assert desk.claims(env=ssh)["sub"] == desk.claims()["sub"] == "ada"
    desk.dex.person = "bob"
    auth(workstation, "login")
    for more in ([], ["--force-refresh"], []):
        assert [desk.claims(*more, env=env)["sub"] for env in (ssh, None)] == ["bob", "bob"]
    assert (len(desk.dex.logins()), desk.people(), len(status(workstation))) == (2, ["bob"], 1)


def test_a_caller_without_the_keyring_logs_in_only_when_asked_and_holds_nobody_up(desk, workstation, keyring, ssh):
    workstation.env |= keyring.env
    desk.claims()
    done = desk.call(env=ssh)
    assert (done.returncode, len(desk.dex.logins())) == (69, 1)
    assert b"cannot be reached from here" in done.stderr and b"kubectl secure auth login" in done.stderr

    desk.dex.person = "bob"
    with stalled(desk.dex, "/authorize") as asked:
        login = workstation.spawn("auth", "login", env=ssh)
        assert asked.wait(30)
        assert desk.claims("--force-refresh")["sub"] == "ada"
    assert b"bob@example.com" in login.communicate(timeout=30)[0]
    assert [desk.claims(env=env)["sub"] for env in (None, ssh)] == ["bob", "bob"]
    assert (desk.people(), len(status(workstation))) == (["bob"], 1)


@pytest.mark.parametrize("grant", ["device-code", "authcode"])
def test_a_cron_jobs_login_gives_way_to_the_desktop(desk, workstation, ssh, grant):
    desk.dex.script["/token"] = [(400, {"error": "authorization_pending"})] * 9999 if grant == "device-code" else []
    words = [*entries(desk.file)["test"]["exec"]["args"], f"--grant-type={grant}"]
    cron = workstation.spawn(*words, env=ssh | {"DISPLAY": None, "BROWSER": None})
    assert b"to log in" in cron.stderr.readline()
    desktop = workstation.spawn(*entries(desk.file)["test"]["exec"]["args"], "--skip-open-browser")
    assert b"taken over this login" in cron.communicate(timeout=30)[1]
    assert cron.returncode == 77
    desk.dex.script.clear()
    subprocess.run([desk.browser, desktop.stderr.readline().split()[-1]], capture_output=True, check=True)
    assert desktop.wait(30) == 0
    assert desk.claims(env=ssh)["sub"] == "ada"


def test_a_cron_jobs_unanswered_login_stops_only_other_such_jobs(desk):
    cron = {"DISPLAY": None, "BROWSER": None}
    assert desk.call("--grant-type=authcode", "--authentication-timeout-sec=1", env=cron).returncode == 77
    assert b"no other is started" in desk.call(env=cron).stderr
    assert desk.claims()["sub"] == "ada"


def test_a_first_release_token_with_another_stanzas_audience_is_not_served(desk, workstation):
    dev, prod = (f"--oidc-extra-scope={AUDIENCE}{name}" for name in ("dev", "prod"))
    desk.claims(dev, prod)
    file = next(workstation.runtime.rglob("*.record"))
    store = open_store("memory", file.parent, create=False, interactive=False)
    record = store.load(file.stem)
    [(variant, wide)] = record.issued.items()
    record.issued = {variant.replace(f" {AUDIENCE}prod", ""): Issued(wide.expires, wide.token)}
    store.save(record)
    assert (desk.claims(dev)["aud"], len(desk.dex.logins())) == (["dev", "kubernetes"], 1)


def test_logout_says_when_the_provider_has_no_revocation(desk, workstation):
    desk.dex.metadata["revocation_endpoint"] = None
    desk.claims()
    out, err = auth(workstation, "logout")
    assert out.endswith(": removed\n") and "no way to revoke" in err


def test_what_a_killed_login_left_does_not_hide_the_login(desk, workstation, keyring):
    workstation.env |= keyring.env
    desk.claims()
    with stalled(desk.dex, "/authorize") as asked:
        killed = workstation.spawn(*entries(desk.file)["test"]["exec"]["args"], "--token-cache-storage=memory")
        assert asked.wait(30)
        killed.kill()
    assert list(workstation.runtime.rglob("*.record"))
    assert (desk.claims("--force-refresh")["sub"], len(desk.dex.logins())) == ("ada", 2)


def test_two_peoples_records_of_one_login_are_not_chosen_between(desk, workstation, keyring):
    workstation.env |= keyring.env
    desk.claims("--token-cache-storage=keyring")
    desk.dex.person = "bob"
    desk.claims("--token-cache-storage=memory")
    assert desk.claims("--token-cache-storage=keyring")["sub"] == "ada"
    desk.claims(env=NO_KEYRING)
    done = desk.call()
    assert (done.returncode, b"logins of two people" in done.stderr) == (77, True)
    auth(workstation, "login")
    assert (desk.claims()["sub"], desk.people(), len(status(workstation))) == ("bob", ["bob"], 1)


@pytest.mark.parametrize("words", [["--all"], []])
def test_logout_reaches_the_login_of_a_caller_with_no_runtime_folder(desk, workstation, words):
    desk.claims(env={"XDG_RUNTIME_DIR": None})
    folder = Path(status(workstation, env={"XDG_RUNTIME_DIR": None})[0]["store"]["file"]).parent.parent
    try:
        assert folder.parent == MEMORY
        for each in (folder, folder / "records"):
            (each / ".new-killed").write_text("a token")
        desk.claims("--account=other" if words else "--oidc-use-access-token")
        assert "revoked and removed" in auth(workstation, "logout", *words)[0]
        left = [path.name for each in (folder, workstation.runtime) for path in each.rglob("*") if path.is_file()]
        assert (set(left), desk.people()) == ({"key"}, [])
    finally:
        shutil.rmtree(folder)


@pytest.mark.parametrize("second", ["bob", "ada"])
def test_kubelogin_users_that_differ_by_scope_share_a_login_only_as_the_same_person(desk, workstation, second):
    wide = desk.entry("kubelogin get-token", f"--oidc-extra-scope={AUDIENCE}prod")
    desk.give(wide, narrow=desk.entry("kubelogin get-token"))
    auth(workstation, "setup")
    desk.dex.person = second
    assert f"{second}@example.com" in auth(workstation, "setup", "--user=narrow")[0]
    for more in ([], ["--force-refresh"]):
        tokens = [desk.claims(*more, user=user) for user in ("test", "narrow")]
        assert [(each["sub"], each["aud"][:-1]) for each in tokens] == [("ada", ["prod"]), (second, [])]
    assert len(desk.dex.logins()) == 2
    assert ("--account=narrow" in entries(desk.file)["narrow"]["exec"]["args"]) == (second == "bob")


def test_an_imported_token_is_sent_no_scope_and_a_later_login_asks_for_what_it_had(desk, workstation):
    desk.give(desk.provider_entry("ada", "email", f"{AUDIENCE}dev"))
    assert "ada@example.com" in auth(workstation, "setup")[0]
    desk.claims("--force-refresh")
    assert [form.get("scope") for form in desk.dex.forms()] == [None, None]
    auth(workstation, "logout")
    claims = desk.claims("--listen-address=127.0.0.1:0")
    assert (claims["email"], claims["aud"][:-1]) == ("ada@example.com", ["dev"])


@pytest.mark.parametrize("code", [401, 403])
def test_a_failed_setup_leaves_the_entry_with_a_refresh_token_that_works(desk, workstation, code):
    desk.give(desk.provider_entry("ada", "email"))
    desk.file.write_text(desk.file.read_text().replace("name: oidc", "name: oidc  # from the wiki"))
    before, first = desk.file.read_text(), desk.refresh_token()
    desk.dex.script[WHOAMI] = [(code, {"kind": "Status", "code": code})] * 2
    desk.dex.script["/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"] = desk.dex.script[WHOAMI][:]
    err = auth(workstation, "setup", code=77)[1]
    assert "only its refresh token has been renewed" in err and "unchanged" not in err
    assert list(desk.dex.sessions) == [desk.refresh_token()]
    assert desk.file.read_text() == before.replace(first, desk.refresh_token())
    assert not list(workstation.runtime.rglob("*.record"))
    desk.dex.script.clear()
    assert "ada@example.com" in auth(workstation, "setup")[0]
    assert (desk.dex.logins(), list(entries(desk.file))) == ([], ["test"])


def test_a_successor_that_needs_quotes_is_written_back_too(desk, workstation):
    desk.give(desk.provider_entry("ada"))
    desk.dex.tokens = {"refresh_token": "1e3 #: 'x"}
    auth(workstation, "setup", code=77)
    assert desk.refresh_token() == "1e3 #: 'x"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_killed_setup_leaves_a_working_entry_and_no_copy(desk, workstation, number):
    desk.give(desk.provider_entry("ada", "email"))
    with stalled(desk.dex, WHOAMI) as asked:
        setup = workstation.spawn("auth", "setup")
        assert asked.wait(30)
        setup.send_signal(number)
        setup.wait(30)
    assert list(desk.dex.sessions) == [desk.refresh_token()]
    assert not list(workstation.home.glob(".kubectl-secure-*"))
    assert "ada@example.com" in auth(workstation, "setup")[0]
    assert (desk.dex.logins(), len(status(workstation))) == ([], 1)


def test_the_copy_that_a_source_reads_goes_when_setup_is_killed(desk, workstation):
    desk.give({"token": "secret"})
    with stalled(desk.dex, "/api/v1/namespaces/ci/serviceaccounts/robot/token") as asked:
        setup = workstation.spawn("auth", "setup", "service-account", "--name=robot", "-n", "ci")
        assert asked.wait(30) and list(workstation.home.glob(".kubectl-secure-*"))
        setup.kill()
        assert wait_until(lambda: not list(workstation.home.glob(".kubectl-secure-*")))


def test_an_entry_whose_token_a_later_login_ended_shares_that_login(desk, workstation):
    ended = desk.provider_entry("ada", "email")
    desk.give(desk.provider_entry("ada", "email"), ended=ended)
    auth(workstation, "setup")
    assert "ada@example.com" in auth(workstation, "setup", "--user=ended")[0]
    assert (desk.dex.logins(), [row["users"] for row in status(workstation)]) == ([], [["test", "ended"]])
