import email.utils
import json
import time

import yaml

from tests.cluster.proxy import Reply
from tests.cluster.waiting import wait_until
from tests.negotiation.site import each


def doctor(space, code):
    done = space.secure("doctor", "-o", "json")
    assert done.returncode == code, (done.stdout, done.stderr)
    return json.loads(done.stdout)


def test_it_reports_on_one_screen_and_creates_nothing(site, proxy):
    site.vap(each("c.securityContext.?readOnlyRootFilesystem.orValue(false)"), "Root filesystem must be read-only.")
    site.quota({"pods": "3"})
    space = site.space.through(proxy)
    found = doctor(space, 0)
    assert (found["user"], found["podSecurity"]) == (space.user, {"enforce": "restricted:latest"})
    assert (found["quotaHeadroom"]["budget"]["pods"], found["grant"], found["shell"]["works"]) == ("3", [], True)
    assert "read-only" in found["shell"]["repairs"][0]["change"]
    assert found["credentialExpires"] > time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    assert all("RBAC: allowed by" in each["reason"] for each in found["permissions"] if each["allowed"])
    assert "ValidatingAdmissionPolicy" in found["engines"]
    assert "validating webhook" in found["unseenEngines"]
    lines = space.secure("doctor").stdout.decode().splitlines()
    assert len(lines) <= 24 and max(map(len, lines)) <= 80
    assert all(line.startswith("GET") or "dryRun=All" in line or "selfsubject" in line for line in proxy.lines)


def test_a_user_with_no_rights_gets_unknowns_and_a_role_that_is_enough(make_space):
    space = make_space(rules=[{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get"]}])
    found = doctor(space, 77)
    assert (found["podSecurity"], found["quotaHeadroom"], found["dns"]["reachable"]) == (None, None, None)
    text = space.secure("doctor").stdout.decode()
    assert yaml.safe_load(text[text.index("# For what") :])["items"] == found["grant"]
    space.apply(*found["grant"])
    assert wait_until(lambda: space.secure("doctor").returncode == 0)
    assert space.secure("shell", "--", "echo", "in").stdout == b"in\n"


def test_a_refused_session_gives_advice_that_cures_it(make_space):
    space = make_space(rules=[{"apiGroups": [""], "resources": ["pods"], "verbs": ["delete"]}])
    said = space.secure("shell").stderr.decode()
    space.apply(*yaml.safe_load(said.partition("apply this:\n")[2])["items"])
    assert wait_until(lambda: space.secure("shell", "--", "true").returncode == 0)
    assert b'"verbs": ["list"]' in space.secure("cleanup").stderr


def test_a_policy_that_stops_a_shell(site):
    site.vap("'team' in object.metadata.labels", "The label `team` is required.")
    assert doctor(site.space, 77)["shell"]["hints"] == ["pass --labels team=VALUE"]


def test_a_wrong_clock(space, proxy):
    date = {"Date": email.utils.formatdate(time.time() - 3600, usegmt=True)}
    body = json.dumps({"kind": "Status", "message": "forbidden"}).encode()
    proxy.hooks.append(lambda request: Reply(403, body, date))
    found = doctor(space.through(proxy), 77)
    assert 3595 < found["clockSkewSeconds"] < 3660
    assert {each["allowed"] for each in found["permissions"]} == {None}


def test_permissions_that_cannot_be_found_out_are_no_verdict(space, proxy):
    proxy.answer("selfsubjectaccessreviews", 403)
    assert doctor(space.through(proxy), 69)["shell"]["works"] is None


def test_an_old_server(old_space):
    found = doctor(old_space, 0)
    assert (found["user"], "PodSecurityPolicy" in found["engines"]) == (None, True)
