"""What release 9cfcd6e stored still opens, with no login.

Its `auth setup` wrote `kubeconfig.yaml` and the three stores, against the tests' cluster, OIDC provider, Vault and
keyring. Those servers are gone, so no token or key here is good for anything. `expected.json` holds that release's
`auth status`, and a digest of each credential that it served. Never write these files again with later code.
"""

import hashlib
import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
import yaml

from kubectl_secure.credentials.store.os_keyring import ACCOUNT, SERVICE
from tests.harness.connection.servers import serving
from tests.harness.credentials.auth_commands import auth, entries, status
from tests.harness.credentials.oidc_stand_in import StandIn

FILES = Path(__file__).parents[2] / "harness/credentials/release-9cfcd6e"
EXPECTED = json.loads((FILES / "expected.json").read_text())
STANZAS = {name: user["exec"]["args"] for name, user in entries(FILES / "kubeconfig.yaml").items() if "exec" in user}
# The clock of that day, and the stand-in in place of every server.
_SITE = """
import os, socket, time
time.time = lambda real=time.time: real() + {shift}
socket.getaddrinfo = lambda host, port, *more, real=socket.getaddrinfo: real("127.0.0.1", {port}, *more)
if "STAND_IN_CA" in os.environ:
    import ssl
    load = ssl.SSLContext.load_verify_locations
    ssl.SSLContext.load_verify_locations = lambda self, *_, **__: load(self, os.environ["STAND_IN_CA"])"""
_PREPARE = f"""
import sys, keyring
from kubectl_secure.credentials.store import folders
keyring.set_password({SERVICE!r}, {ACCOUNT!r}, sys.argv[1])
print(folders.memory_folder(create=True))"""


@pytest.fixture
def provider(tmp_path):
    with serving(StandIn(tmp_path)) as stand_in:
        stand_in.issuer = EXPECTED["issuer"]
        yield stand_in


@pytest.fixture
def upgraded(workstation, keyring, provider):
    workstation.env |= keyring.env | EXPECTED["environment"]
    prepare = [sys.executable, "-c", _PREPARE, EXPECTED["keyringSecret"]]
    memory = subprocess.check_output(prepare, env=workstation.env, text=True).strip()
    shutil.copytree(FILES / "memory", Path(memory, "records"))
    for kind in ("keyring", "disk"):
        shutil.copytree(FILES / kind, workstation.home / ".local/state/kubectl-secure/credentials" / kind)
    shutil.copy(FILES / "cloud", workstation.home / ".bin")
    kubeconfigs = [shutil.copy(FILES / name, workstation.home) for name in ("kubeconfig.yaml", "clusters.yaml")]
    site = _SITE.format(shift=EXPECTED["writtenAt"] - time.time(), port=provider.port)
    (workstation.home / "sitecustomize.py").write_text(site)
    workstation.env |= {"KUBECONFIG": ":".join(kubeconfigs), "PYTHONPATH": str(workstation.home)}
    return workstation


def test_every_record_opens_and_every_stanza_gets_the_credential_that_it_had(upgraded, provider):
    def comparable(rows):
        return sorted(rows, key=lambda row: row["users"])

    rows = [row | {"store": row["store"] and row["store"]["kind"]} for row in status(upgraded)]
    for row, old in zip(comparable(rows), comparable(EXPECTED["status"]), strict=True):
        assert row | {"expires": None} == old | {"expires": None}

    served = {}
    for name, arguments in STANZAS.items():
        done = upgraded(*arguments)
        assert (done.returncode, done.stderr) == (0, b""), name
        answer = json.loads(done.stdout)["status"]
        parts = [answer.get(key, "") for key in ("token", "clientCertificateData", "clientKeyData")]
        served[name] = hashlib.sha256("".join(parts).encode()).hexdigest()
    assert served == EXPECTED["answers"]
    assert provider.seen == []
    assert "unchanged" in auth(upgraded, "setup", "--user=oidc-keyring", "--dry-run")[0]


def test_every_login_is_refreshed_with_its_stanzas_own_scopes(upgraded, provider):
    scopes = {}
    for name in ("oidc-keyring", "oidc-groups", "oidc-memory", "oidc-disk", "oidc-imported"):
        provider.claims = {"sub": "bob" if name == "oidc-imported" else "ada"}
        done = upgraded(*STANZAS[name], "--force-refresh", f"--certificate-authority={provider.ca_file}")
        assert (done.returncode, done.stderr) == (0, b""), name
        scopes[name] = provider.forms()[-1].get("scope")
    own = dict.fromkeys(("oidc-keyring", "oidc-memory", "oidc-disk"), "openid email")
    assert scopes == own | {"oidc-groups": "openid groups", "oidc-imported": None}
    assert [form["grant_type"] for form in provider.forms()] == ["refresh_token"] * 5


@pytest.mark.parametrize("kubeconfig", ["the release's", "none"])
def test_logout_revokes_and_removes_every_record(upgraded, provider, kubeconfig):
    """With no kubeconfig, the way to each issuer comes from the record alone."""
    stored = [row for row in status(upgraded) if row["store"]]
    if kubeconfig == "none":
        upgraded.env["KUBECONFIG"] = str(upgraded.home / "absent")
    provider.metadata["revocation_endpoint"] = f"{provider.issuer}/revoke"
    out = auth(upgraded, "logout", "--all", env={"STAND_IN_CA": provider.ca_file})[0]
    revocable = [row for row in stored if row["kind"] in ("oidc", "vault")]
    assert (out.count("logged out of"), out.count("revoked and removed")) == (len(stored), len(revocable))
    hints = sorted(form["token_type_hint"] for form in provider.forms("/revoke"))
    assert hints == ["access_token"] + ["refresh_token"] * 4
    assert [row for row in status(upgraded) if row["store"]] == []


def test_every_key_of_the_config_keeps_its_meaning(workstation):
    kubeconfigs = f"{FILES / 'kubeconfig.yaml'}:{FILES / 'clusters.yaml'}"
    words = ("shell", "numeric", "--mount=keys", f"--config={FILES / 'config.yaml'}", "--dry-run=client", "-oyaml")
    done = workstation(*words, "-n", "test-a", env={"KUBECONFIG": kubeconfigs})
    assert done.returncode == 0, done.stderr
    pod = yaml.safe_load(done.stdout)
    spec, container = pod["spec"], pod["spec"]["containers"][0]
    security = spec["securityContext"] | container["securityContext"]
    assert (container["image"], container["workingDir"]) == ("lab.invalid/numeric:1", "/tmp")
    assert [security[key] for key in ("runAsUser", "runAsGroup", "fsGroup")] == [1234, 2345, 3456]
    assert security["seccompProfile"]["localhostProfile"] == "site.json"
    assert security["capabilities"]["add"] == ["NET_BIND_SERVICE"]
    assert container["resources"]["limits"].items() >= {"cpu": "200m", "memory": "128Mi"}.items()
    assert (spec["serviceAccountName"], spec["priorityClassName"]) == ("tools", "low")
    assert spec["imagePullSecrets"] == [{"name": "pull"}]
    variables = {item["name"]: item.get("value") for item in container["env"]}
    assert variables.items() >= {"SITE": "test-a", "VERSION": "1.10"}.items()
    assert pod["metadata"]["labels"].items() >= {"team": "web", "stage": "test"}.items()
    assert pod["metadata"]["annotations"]["owner"] == "web"
    assert {mount["mountPath"] for mount in container["volumeMounts"]} >= {"/settings", "/keys"}
