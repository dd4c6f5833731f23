import email.utils
import json
import time

import yaml

from tests.harness.admission.policy_namespace import each
from tests.harness.cluster.proxy import Reply
from tests.harness.cluster.waiting import wait_until


def doctor(namespace, code):
    done = namespace.secure("doctor", "-o", "json")
    assert done.returncode == code, (done.stdout, done.stderr)
    return json.loads(done.stdout)


def test_it_reports_on_one_screen_and_creates_nothing(policy_namespace, proxy):
    policy_namespace.vap(
        each("c.securityContext.?readOnlyRootFilesystem.orValue(false)"), "Root filesystem must be read-only."
    )
    policy_namespace.quota({"pods": "3"})
    namespace = policy_namespace.namespace.through(proxy)
    found = doctor(namespace, 0)
    assert (found["user"], found["podSecurity"]) == (namespace.user, {"enforce": "restricted:latest"})
    assert (found["quotaHeadroom"]["budget"]["pods"], found["grant"], found["shell"]["works"]) == ("3", [], True)
    assert "read-only" in found["shell"]["repairs"][0]["change"]
    assert found["credentialExpires"] > time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    assert all("RBAC: allowed by" in each["reason"] for each in found["permissions"] if each["allowed"])
    assert "ValidatingAdmissionPolicy" in found["engines"]
    assert "validating webhook" in found["unseenEngines"]
    lines = namespace.secure("doctor").stdout.decode().splitlines()
    assert len(lines) <= 24 and max(map(len, lines)) <= 80
    assert all(line.startswith("GET") or "dryRun=All" in line or "selfsubject" in line for line in proxy.lines)


def test_a_user_with_no_rights_gets_unknowns_and_a_role_that_is_enough(make_namespace):
    namespace = make_namespace(rules=[{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get"]}])
    found = doctor(namespace, 77)
    assert (found["podSecurity"], found["quotaHeadroom"], found["dns"]["reachable"]) == (None, None, None)
    text = namespace.secure("doctor").stdout.decode()
    assert yaml.safe_load(text[text.index("# For what") :])["items"] == found["grant"]
    namespace.apply(*found["grant"])
    assert wait_until(lambda: namespace.secure("doctor").returncode == 0)
    assert namespace.secure("shell", "--", "echo", "in").stdout == b"in\n"


def test_a_refused_session_gives_advice_that_cures_it(make_namespace):
    namespace = make_namespace(rules=[{"apiGroups": [""], "resources": ["pods"], "verbs": ["delete"]}])
    said = namespace.secure("shell").stderr.decode()
    namespace.apply(*yaml.safe_load(said.partition("apply this:\n")[2])["items"])
    assert wait_until(lambda: namespace.secure("shell", "--", "true").returncode == 0)
    assert b'"verbs": ["list"]' in namespace.secure("cleanup").stderr


def test_a_policy_that_stops_a_shell(policy_namespace):
    policy_namespace.vap("'team' in object.metadata.labels", "The label `team` is required.")
    assert doctor(policy_namespace.namespace, 77)["shell"]["hints"] == ["pass --labels team=VALUE"]


def test_a_wrong_clock(namespace, proxy):
    date = {"Date": email.utils.formatdate(time.time() - 3600, usegmt=True)}
    body = json.dumps({"kind": "Status", "message": "forbidden"}).encode()
    proxy.hooks.append(lambda request: Reply(403, body, date))
    found = doctor(namespace.through(proxy), 77)
    assert 3595 < found["clockSkewSeconds"] < 3660
    assert {each["allowed"] for each in found["permissions"]} == {None}


def test_permissions_that_cannot_be_found_out_are_no_verdict(namespace, proxy):
    proxy.answer("selfsubjectaccessreviews", 403)
    assert doctor(namespace.through(proxy), 69)["shell"]["works"] is None


def test_an_old_server(psp_namespace):
    found = doctor(psp_namespace, 0)
    assert (found["user"], "PodSecurityPolicy" in found["engines"]) == (None, True)
