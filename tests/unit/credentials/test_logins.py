"""Which callers may start a login, and what a logout reaches, with a stand-in for Dex."""

import shutil
import subprocess
from pathlib import Path

import pytest

from kubectl_secure.credentials.sources.base import IssuedCredential
from kubectl_secure.credentials.store.stores import open_store
from tests.harness.cluster.workstation import MEMORY
from tests.harness.credentials.auth_commands import auth, entries, status
from tests.harness.credentials.oidc_stand_in import AUDIENCE


@pytest.mark.parametrize("grant", ["device-code", "authcode"])
def test_a_cron_jobs_login_gives_way_to_the_desktop(oidc_user, workstation, ssh, grant):
    oidc_user.dex.script["/token"] = (
        [(400, {"error": "authorization_pending"})] * 9999 if grant == "device-code" else []
    )
    words = [*entries(oidc_user.file)["test"]["exec"]["args"], f"--grant-type={grant}"]
    cron = workstation.spawn(*words, env=ssh | {"DISPLAY": None, "BROWSER": None})
    assert b"to log in" in cron.stderr.readline()
    desktop = workstation.spawn(*entries(oidc_user.file)["test"]["exec"]["args"], "--skip-open-browser")
    assert b"taken over this login" in cron.communicate(timeout=30)[1]
    assert cron.returncode == 77
    oidc_user.dex.script.clear()
    subprocess.run([oidc_user.browser, desktop.stderr.readline().split()[-1]], capture_output=True, check=True)
    assert desktop.wait(30) == 0
    assert oidc_user.claims(env=ssh)["sub"] == "ada"


def test_a_cron_jobs_unanswered_login_stops_only_other_such_jobs(oidc_user):
    cron = {"DISPLAY": None, "BROWSER": None}
    assert oidc_user.call("--grant-type=authcode", "--authentication-timeout-sec=1", env=cron).returncode == 77
    assert b"no other is started" in oidc_user.call(env=cron).stderr
    assert oidc_user.claims()["sub"] == "ada"


def test_a_first_release_token_with_another_stanzas_audience_is_not_served(oidc_user, workstation):
    dev, prod = (f"--oidc-extra-scope={AUDIENCE}{name}" for name in ("dev", "prod"))
    oidc_user.claims(dev, prod)
    file = next(workstation.runtime.rglob("*.record"))
    store = open_store("memory", file.parent, create=False, interactive=False)
    record = store.load(file.stem)
    [(variant, wide)] = record.issued.items()
    record.issued = {variant.replace(f" {AUDIENCE}prod", ""): IssuedCredential(wide.expires, wide.token)}
    store.save(record)
    assert (oidc_user.claims(dev)["aud"], len(oidc_user.dex.logins())) == (["dev", "kubernetes"], 1)


def test_logout_says_when_the_provider_has_no_revocation(oidc_user, workstation):
    oidc_user.dex.metadata["revocation_endpoint"] = None
    oidc_user.claims()
    out, err = auth(workstation, "logout")
    assert out.endswith(": removed\n") and "no way to revoke" in err


@pytest.mark.parametrize("words", [["--all"], []])
def test_logout_reaches_the_login_of_a_caller_with_no_runtime_folder(oidc_user, workstation, words):
    oidc_user.claims(env={"XDG_RUNTIME_DIR": None})
    folder = Path(status(workstation, env={"XDG_RUNTIME_DIR": None})[0]["store"]["file"]).parent.parent
    try:
        assert folder.parent == MEMORY
        for each in (folder, folder / "records"):
            (each / ".new-killed").write_text("a token")
        oidc_user.claims("--account=other" if words else "--oidc-use-access-token")
        assert "revoked and removed" in auth(workstation, "logout", *words)[0]
        left = [path.name for each in (folder, workstation.runtime) for path in each.rglob("*") if path.is_file()]
        assert (set(left), oidc_user.people()) == ({"key"}, [])
    finally:
        shutil.rmtree(folder)
