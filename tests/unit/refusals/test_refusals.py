"""Reading refusals: recorded ones, and the same as people paste them."""

import contextlib
import json
import re
import sys
import textwrap

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kubectl_secure.refusals.parse import parse_refusal
from kubectl_secure.refusals.pasted import find_refusals
from kubectl_secure.refusals.violation import Violation
from kubectl_secure.repair.fields.field import Question
from kubectl_secure.repair.fields.identity import FS_GROUP, GROUP, SUPPLEMENTAL_GROUPS, USER
from kubectl_secure.repair.remedies import pointers, read, remedy
from tests.harness.admission.refusal_fragments import HOOK, PIECES, read_fully
from tests.harness.admission.simulated import Facts, shell_draft
from tests.harness.shared_data import rows

# The data tells apart some kinds that share an engine.
ENGINES = {"aks": "gatekeeper", "kyverno-vpol": "kyverno"}
ENGINES |= dict.fromkeys(("dry-run-unsupported", "webhook-failure"), "webhook")


def summary(violations):
    return {v.engine for v in violations}, {field for v in violations for field in pointers(read(v))}


def refusal_with(message):
    [violation] = parse_refusal(f"ValidatingAdmissionPolicy 'p' denied request: {message}")
    return read(violation)


def anonymous(pointer):
    """A refusal names containers, and says neither their index nor, mostly, their kind."""
    return re.sub(r"/(\d+|\*)(?=/|$)", "/*", pointer).replace("initContainers", "containers")


def test_every_recorded_refusal_has_its_engine_and_fields():
    unnamed = []
    for row in rows("data/denials.jsonl"):
        engines, fields = summary(parse_refusal(row["message"], row.get("causes", ())))
        assert engines == {ENGINES.get(row["engine"], row["engine"])}, row
        found, wanted = set(map(anonymous, fields)), set(map(anonymous, row["fields"]))
        if not fields and wanted:
            unnamed.append(row["message"])
            continue
        assert all(any(field.startswith(want) for field in found) for want in wanted), (row, found)
        leaves = {want.rpartition("/")[2] for want in wanted}
        # The labels leave out OpenShift's ban on seccomp, which is another provider's and so another way in.
        leaves |= {"seccompProfile"} if "seccomp may not be set" in row["message"] else set()
        assert all(leaves & set(field.split("/")) for field in found), (row, found)
    # One text gives no sign that it is about a variable.
    assert len(unnamed) <= 1, unnamed


GATEKEEPER_FIELDS = {
    "allow-privilege-escalation": "allowPrivilegeEscalation",
    "apparmor": "appArmorProfile",
    "automount": "automountServiceAccountToken",
    "capabilities": "capabilities/(add|drop)",
    "container(limits|requests|resource)|ephemeralstorage": "resources/(limits|requests)/",
    "disallowinteractive": "stdin|tty",
    "(dis)?allowed(repos|tags)|imagedigests": "/image$",
    "flexvolume|volumes|host-filesystem": "/volumes",
    "forbidden-sysctls": "sysctls",
    "fsgroup": "fsGroup",
    "host-n": "hostNetwork|hostPID|hostIPC|hostPort",
    "host-probes": "/host$",
    "host-process": "hostProcess",
    "privileged": "privileged",
    "proc-mount": "procMount",
    "read-only": "readOnlyRootFilesystem",
    "requiredannotations": "annotations/a8r.io~1",
    "requiredlabels": "labels/(owner|pizza)",
    "requiredprobes": "Probe$",
    "seccomp": "seccompProfile",
    "selinux": "seLinuxOptions",
    "users": "runAsUser",
}


@pytest.mark.parametrize("prefix", ["", HOOK])
def test_every_gatekeeper_library_message(prefix):
    for row in rows("data/gatekeeper-messages.jsonl"):
        engines, fields = summary(find_refusals(prefix + row["message"]))
        assert engines == {"gatekeeper"}, row
        for template, expected in GATEKEEPER_FIELDS.items():
            if re.match(template, row["template"]):
                assert fields and all(re.search(expected, field) for field in fields), (row, fields)


def hard_wrap(text):
    return "\n".join(line[start : start + 80] for line in text.split("\n") for start in range(0, len(line) or 1, 80))


KUBECTL = (
    'deployment.apps/a created\nError from server (Forbidden): error when creating "app.yaml": {}\nservice/b created\n'
)
PASTES = {
    "kubectl": KUBECTL.format,
    "helm": "Error: INSTALLATION FAILED: 1 error occurred:\n\t* {}\n\n".format,
    "event": lambda text: f"3s  Warning  FailedCreate  replicaset/web-7d  Error creating: {' '.join(text.split())}\n",
    "crlf": lambda text: KUBECTL.format(text).replace("\n", "\r\n"),
    "json": lambda text: json.dumps({"level": "error", "message": text, "reason": "FailedCreate"}),
    "folded": lambda text: "\n".join(
        textwrap.fill(line, 72, break_on_hyphens=False, break_long_words=False) for line in text.split("\n")
    ),
    "terminal": lambda text: hard_wrap(f"Error from server: {text}"),
    "quoted": lambda text: textwrap.indent(text, "> "),
    "coloured": "\x1b[31m{}\x1b[0m".format,
}


@pytest.mark.parametrize("paste", PASTES)
def test_a_paste_reads_as_the_clean_text(paste):
    whole = [row["message"] for row in rows("data/denials.jsonl") if re.match('admission |pods "|The ', row["message"])]
    different = [text for text in whole if summary(find_refusals(PASTES[paste](text))) != summary(find_refusals(text))]
    assert different == []


@pytest.mark.parametrize(
    "text", ["", "pod/web created", "[info] no workers are running", "[main] must restart", 'pods "x" not found']
)
def test_other_text_holds_no_refusal(text):
    assert find_refusals(text) == []


def test_warden_does_not_repeat_who_asked():
    text = (
        'admission webhook "warden-validating.common-webhooks.networking.gke.io" denied the request: '
        'GKE Warden rejected it.\nViolations details: {"[denied by a]":["hostPath is disallowed"]}\n'
        "Requested by user: 'me@example.com'"
    )
    assert [(v.policy, v.message) for v in parse_refusal(text)] == [("a", "hostPath is disallowed")]


@pytest.mark.parametrize(
    ("message", "key"),
    [
        ("The label `team` is required.", "team"),
        ('you must provide labels: {"cost-center"}', "cost-center"),
        ("Pods need a 'example.com/owner' label", "example.com/owner"),
        ("missing required label example.com/tier.", "example.com/tier"),
        ("Pod must have labels [team owner]", "owner"),
        ("Missing required labels: team, env", "env"),
        ("every pod must carry the team label", "team"),
        ("failed expression: 'env' in object.metadata.labels", "env"),
        ("failed expression: has(object.metadata.labels.team)", "team"),
        ("failed expression: object.metadata.labels['a.io/b'] != ''", "a.io/b"),
    ],
)
def test_the_key_of_a_missing_label_is_filled_in(message, key):
    assert f"--labels {key}=VALUE" in remedy(refusal_with(message))


@pytest.mark.parametrize(
    ("message", "setting", "first"),
    [
        ("runAsUser must be 1000 and runAsGroup must be 3000", "gid", 3000),
        ("runAsUser, runAsGroup and fsGroup must all be 54005", "uid", 54005),
        ("SEC-12: the UID must be greater than 70000", "uid", 70001),
        ('run as disallowed user 65532. Allowed runAsUser: {"ranges": [{"max": 200, "min": 100}]}', "uid", 100),
        ('Allowed fsGroup: {"ranges": [{"max": -1, "min": 0}]}', "fsGroup", 65532),
        ("spec.containers[0].runAsUser: Invalid value: 65532: must be in the ranges: [{5 9}]", "uid", 5),
        ("failed expression: object.spec.?securityContext.?runAsUser.orValue(1) == 4242", "uid", 4242),
        ("Any supplementalGroup ID must be within 100-200 or 500-600.", "groups", 100),
        ("UID must be between 200,000 and 265,535", "uid", 200000),
        ("runAsUser, runAsGroup and fsGroup must be 1500, 2000 and 3000 respectively", "fsGroup", 3000),
    ],
)
def test_a_stated_id_is_tried_first(message, setting, first):
    field = {"uid": USER, "gid": GROUP, "fsGroup": FS_GROUP, "groups": SUPPLEMENTAL_GROUPS}[setting]
    refusal = refusal_with(message)
    question = Question(shell_draft(), refusal, refusal.alternatives[0][field], [], Facts())
    assert next(iter(field.candidates(question))).value == first


@settings(derandomize=True, deadline=None, max_examples=400)
@given(st.lists(st.one_of(st.sampled_from(PIECES), st.text(max_size=6)), max_size=14).map("".join))
def test_no_text_makes_a_parser_raise(text):
    assert all(field.startswith("/") for fields, _ in read_fully(text) for field in fields)


@contextlib.contextmanager
def counting_calls():
    calls = [0]
    sys.setprofile(lambda *_: calls.__setitem__(0, calls[0] + 1))
    try:
        yield calls
    finally:
        sys.setprofile(None)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.sampled_from(PIECES[:12]), st.lists(st.sampled_from(PIECES), min_size=1, max_size=3).map("".join))
def test_work_grows_linearly(head, unit):
    """Counted in calls, which no load can disturb. The time spent inside patterns is measured by a benchmark."""
    counts = []
    for repeats in (200, 200, 800):
        with counting_calls() as calls:
            read_fully(head + unit * repeats)
        counts.append(calls[0])
    assert counts[2] < 5 * counts[1]


def test_a_key_is_not_taken_for_a_field():
    violation = Violation("gatekeeper", "c", 'you must provide labels: {"owner", "env"}')
    assert pointers(read(violation)) == ["/metadata/labels/owner", "/metadata/labels/env"]


def test_each_phrase_names_its_own_sizes():
    violation = Violation("vap", "p", "CPU and memory resource requests and memory limits are required.")
    sizes = [pointer.partition("/resources/")[2] for pointer in pointers(read(violation))]
    assert sizes == ["requests/cpu", "requests/memory", "limits/memory"]
