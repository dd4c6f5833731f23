"""Our verdict against what `nomad job run` then does, on a real server."""

import json
import os
import ssl
import subprocess
import sys
import threading
import uuid
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from click.testing import CliRunner
from kubectl_secure_nomad.cli import nomad as command

from tests.harness.cluster.programs import NoCluster
from tests.harness.services import nomad

BIN = Path(sys.executable).parent


def job(group="", task="", top='namespace = "team-a"'):
    task = f'task "t" {{\ndriver = "docker"\n{task}\n}}'
    return f'job "j" {{\n{top}\ngroup "g" {{\n{group}\n{task}\n}}\n}}\n'


def host(source, read_only="false"):
    return f'volume "v" {{\ntype = "host"\nsource = "{source}"\nread_only = {read_only}\n}}'


def grant(name, *capabilities, kind="namespace"):
    return f'{kind} "{name}" {{ capabilities = {json.dumps(capabilities)} }}'


CSI = (
    'volume "v" {\ntype = "csi"\nsource = "db"\naccess_mode = "single-node-writer"\nattachment_mode = "file-system"\n}'
)
JOBS = {
    "plain": job(),
    "csi": job(CSI),
    "read-only": job(host("data", "true")),
    "underscore": job(host("my_data")),
    "shared": job(
        host("data", "true"), 'volume_mount {\nvolume="v"\ndestination="/v"\npropagation_mode="bidirectional"\n}'
    ),
    "plugin": job(task='csi_plugin {\nid = "p"\ntype = "node"\nmount_dir = "/csi"\n}'),
}
WRITE = 'namespace "*" { policy = "write" }'
POLICIES = {
    "write": [WRITE, grant("d*", "mount-readonly", kind="host_volume")],
    "volumes": [WRITE, 'plugin { policy = "read" }', 'host_volume "*" { policy = "write" }'],
    "hidden": [WRITE, grant("team-*", "read-job"), 'plugin { policy = "list" }'],
    "plugin-write": [WRITE, 'plugin { policy = "write" }', 'plugin { policy = "read" }'],
    "register": [grant("team-a", "register-job", "parse-job")],
    "tie": [grant("te*", "submit-job"), grant("*-a", "read-job")],
    "glob-deny": [WRITE, grant("team*", "deny"), grant("*", "deny", kind="host_volume")],
    "deny": [WRITE, grant("team-a", "deny"), 'plugin { policy = "deny" }', grant("data", "deny", kind="host_volume")],
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    try:
        nomad.program()
    except NoCluster as reason:
        (pytest.fail if os.environ.get("CI", "").lower() in ("true", "1") else pytest.skip)(str(reason))
    with nomad.running(tmp_path_factory.mktemp("nomad")) as server:
        server.api("PUT", "namespace/team-a", {"Name": "team-a"})
        yield server


def run(server, token, source, *command, **variables):
    environment = {"NOMAD_ADDR": server.address, "NOMAD_TOKEN": token, **variables}
    return subprocess.run(command, input=source, env=environment, capture_output=True, text=True, timeout=60)


def runs(server, token, source, *flags, **variables):
    done = run(server, token, source, nomad.program(), "job", "run", "-detach", *flags, "-", **variables)
    assert done.returncode == 0 or "403" in done.stderr, done.stderr
    return done.returncode == 0


def check(server, token, source, *flags, **variables):
    """In this process, since the matrix would spend its time starting Python."""
    environment = dict.fromkeys(name for name in os.environ if name.startswith("NOMAD_"))
    environment |= {"NOMAD_ADDR": server.address, "NOMAD_TOKEN": token, "PATH": "", **variables}
    result = CliRunner().invoke(command, ["check", "-", "-o", "json", *flags], input=source, env=environment)
    assert result.stdout, result.exception
    assert not token or token not in result.output
    return json.loads(result.stdout)


@pytest.mark.parametrize("rules", POLICIES.values(), ids=POLICIES)
@pytest.mark.parametrize("source", JOBS.values(), ids=JOBS)
def test_the_verdict_is_nomads_and_the_advice_cures(server, source, rules):
    names = [server.policy(text) for text in rules]
    token = server.token(Policies=names)
    verdict = check(server, token, source)
    assert verdict["outcome"] == ("allowed" if runs(server, token, source) else "refused")
    if verdict["missing"]:
        kept = set(names) - {block["policy"] for block in verdict["remove"]}
        added = [server.policy(verdict["policy"])] if verdict["policy"] else []
        assert runs(server, server.token(Policies=[*kept, *added]), source)


def test_roles_count_and_the_core_hands_over(server):
    role = server.api("PUT", "acl/role", {"Name": "r", "Policies": [{"Name": server.policy(WRITE)}]})
    token = server.token(Roles=[{"ID": role["ID"]}])
    done = run(server, token, JOBS["csi"], BIN / "kubectl-secure", "nomad", "check", "-")
    assert done.returncode == 77
    assert done.stdout.endswith('your token:\n\nplugin {\n  policy = "read"\n}\n')


def test_an_allowed_job_comes_with_what_was_not_checked(server):
    done = run(server, server.token(WRITE), job(), BIN / "kubectl-secure-nomad", "check", "-")
    assert (done.returncode, "not checked: whether the scheduler rejects" in done.stdout) == (0, True)
    operator = server.token(WRITE + '\noperator { policy = "read" }')
    assert "scheduler" not in " ".join(check(server, operator, job())["notChecked"])


def test_management_and_bad_tokens(server):
    assert check(server, server.root_token, JOBS["csi"])["outcome"] == "allowed"
    assert "expired" in check(server, server.token(WRITE, ExpirationTTL="1ms"), job())["message"]
    for token in (str(uuid.uuid4()), "junk"):
        assert "does not know" in check(server, token, job())["message"]


def test_a_grant_to_anyone_is_warned_of(server):
    assert check(server, "", job())["outcome"] == "refused"
    server.policy(WRITE, "anonymous")
    try:
        assert "anonymous policy" in check(server, "", job())["warnings"][0]
        assert runs(server, "", job())
    finally:
        server.api("DELETE", "acl/policy/anonymous")


def test_a_token_that_may_not_parse(server):
    token = server.token(grant("team-a", "list-jobs"))
    verdict = check(server, token, JOBS["csi"])
    assert (verdict["outcome"], verdict["namespace"], verdict["complete"]) == ("refused", "team-a", False)
    assert len(check(server, token, JOBS["csi"], PATH=str(nomad.program().parent))["missing"]) == 3
    assert check(server, server.token(grant("team-a", "register-job")), job())["outcome"] == "unavailable"


def test_variables_and_namespaces_rank_as_in_nomad(server, tmp_path):
    source = 'variable "ns" {}\nvariable "dc" { type = list(string) }\n' + job(
        top="namespace=var.ns\ndatacenters=var.dc"
    )
    (tmp_path / "vars.hcl").write_text('ns = "default" # {\ndc = [\n"a",\n]\n')
    token, file = server.token(grant("team-a", "submit-job")), f"-var-file={tmp_path}/vars.hcl"
    for flags, variables, allowed in [
        (['-var=dc=["a"]'], {"NOMAD_VAR_ns": "team-a", "NOMAD_NAMESPACE": "default"}, True),
        ([file], {"NOMAD_VAR_ns": "team-a"}, False),
        (["-var=ns=team-a", file], {}, True),
    ]:
        assert runs(server, token, source, *flags, **variables) == allowed
        assert check(server, token, source, *flags, **variables)["outcome"] == ("allowed" if allowed else "refused")
    assert check(server, token, job(top=""), NOMAD_NAMESPACE="team-a")["outcome"] == "allowed"


@pytest.mark.parametrize(
    ("source", "variables", "code"),
    [
        ('{"Job": {"ID": "j"}}', {}, 0),
        ('job "j" {', {}, 65),
        ('{"ID": "j", "TaskGroups": [1]}', {}, 65),
        (job(top='namespace = "absent"'), {}, 65),
        (job(), {"NOMAD_REGION": "absent"}, 69),
        (job(), {"NOMAD_CLIENT_KEY": "key.pem"}, 64),
    ],
)
def test_exit_codes(server, source, variables, code):
    done = run(server, server.root_token, source, BIN / "kubectl-secure-nomad", "check", "-", **variables)
    assert done.returncode == code, done.stderr


def test_without_acls_everything_is_allowed(server, tmp_path):
    with nomad.running(tmp_path, acl=False) as open_server:
        verdict = check(open_server, "junk", job(CSI, top=""))
    assert (verdict["outcome"], verdict["identity"]) == ("allowed", "acls-disabled")


def test_mutual_tls_and_basic_authentication(server, tmp_path):
    for words in ("ca create", "cert create -server", "cert create -cli"):
        subprocess.run([nomad.program(), "tls", *words.split()], cwd=tmp_path, env={}, check=True, capture_output=True)
    logins = set()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            logins.add(self.headers["Authorization"])
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b'{"Type": "management"}')

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "global-server-nomad.pem", tmp_path / "global-server-nomad-key.pem")
    context.load_verify_locations(tmp_path / "nomad-agent-ca.pem")
    context.verify_mode = ssl.CERT_REQUIRED
    with HTTPServer(("127.0.0.1", 0), Handler) as front:
        front.socket = context.wrap_socket(front.socket, server_side=True)
        threading.Thread(target=front.serve_forever, daemon=True).start()
        variables = {
            "NOMAD_ADDR": f"https://127.0.0.1:{front.server_port}",
            "NOMAD_CACERT": str(tmp_path / "nomad-agent-ca.pem"),
            "NOMAD_CLIENT_CERT": str(tmp_path / "global-cli-nomad.pem"),
            "NOMAD_CLIENT_KEY": str(tmp_path / "global-cli-nomad-key.pem"),
            "NOMAD_HTTP_AUTH": "a:b",
        }
        try:
            for changes, outcome in [
                ({"NOMAD_TLS_SERVER_NAME": "server.global.nomad"}, "allowed"),
                ({"NOMAD_TLS_SERVER_NAME": "other.invalid"}, "unavailable"),
                ({"NOMAD_CACERT": ""}, "unavailable"),
                ({"NOMAD_CACERT": "", "NOMAD_SKIP_VERIFY": "true"}, "allowed"),
                ({"NOMAD_CLIENT_CERT": "", "NOMAD_CLIENT_KEY": ""}, "unavailable"),
            ]:
                assert check(server, "", '{"ID": "j"}', **variables | changes)["outcome"] == outcome, changes
        finally:
            front.shutdown()
    assert logins == {"Basic YTpi"}
