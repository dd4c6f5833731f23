"""Rules as platform teams word them, and the pod or the advice that each must end in. They are model-written."""

from decimal import Decimal
from itertools import permutations

import pytest

from kubectl_secure.objects.quantity import parse_quantity
from kubectl_secure.podspec.options import Amount, Mount
from tests.harness.admission.policy_namespace import container, effective, pod_level, probes
from tests.harness.admission.simulated import Facts, as_sent, search, shell_draft, simulate

CLAIM = (Mount("pvc", "data", "/data", read_only=False),)
SETTINGS = (Mount("configMap", "settings", "/etc/app", read_only=True),)


def user(pod):
    return effective(pod, "runAsUser") or 0


def group(pod):
    return effective(pod, "runAsGroup") or 0


def read_only(pod):
    return effective(pod, "readOnlyRootFilesystem")


def size(pod, side, resource):
    return parse_quantity(container(pod).get("resources", {}).get(side, {}).get(resource)) or Decimal(0)


def q(text):
    return parse_quantity(text)


def spec(name, default=None):
    return lambda pod: pod["spec"].get(name, default)


def entries(kind):
    return lambda pod: pod["metadata"].get(kind, {})


deadline, grace = spec("activeDeadlineSeconds", 10**9), spec("terminationGracePeriodSeconds")
labels, annotations = entries("labels"), entries("annotations")


def changes(pod, base=None):
    """The dotted paths at which it differs from the pod with no repair."""

    def leaves(value, path):
        if isinstance(value, dict):
            return {leaf for key, item in value.items() for leaf in leaves(item, f"{path}.{key}")}
        return leaves(value[0], "") if path == ".spec.containers" else {(path, repr(value))}

    differing = leaves(pod, "") ^ leaves(as_sent(base or shell_draft()), "")
    return {path.removeprefix(".spec").removeprefix(".securityContext").strip(".") for path, _ in differing}


# The rule, its message, what is read from the pod, and the value that it must have.
REPAIRED = {
    "both ids": (lambda p: user(p) == group(p) == 1000, "user and group must both be 1000", group, 1000),
    "ids in order": (lambda p: (user(p), group(p)) == (1200, 1300), "Identität: 1200 und 1300", group, 1300),
    "negative range": (lambda p: 2000 <= user(p) <= 2999, "UIDs under 2000 or over 2999 are refused", user, 2000),
    "control number": (lambda p: user(p) < 60000, "Control 1042: the UID is too high for the filer", user, 1000),
    "bare number": (lambda p: user(p) == 8123, "This namespace runs as 8123.", user, 8123),
    "group as user": (lambda p: user(p) == group(p) == 7000, "runAsUser is 7000, and the gid likewise", group, 7000),
    "date": (lambda p: deadline(p) <= 6 * 3600, "Since 2025-03-01 every pod needs a deadline", deadline, 6 * 3600),
    "spelt duration": (lambda p: deadline(p) <= 1800, "activeDeadlineSeconds: half an hour at most", deadline, 1800),
    "foreign duration": (lambda p: deadline(p) <= 2700, "Laufzeit höchstens 45 Minuten", deadline, 2700),
    "opaque deadline": (lambda p: deadline(p) <= 900, "Denied (OPS-12)", deadline, 900),
    "arithmetic": (
        lambda p: deadline(p) <= 1200,
        "failed expression: object.spec.?activeDeadlineSeconds.orValue(99999) <= 20 * 60",
        deadline,
        1200,
    ),
    "longest grace": (lambda p: 3 <= grace(p) <= 10, "the grace period is 30 (min 3, max 10)", grace, 10),
    "opaque grace": (lambda p: grace(p) <= 15, "Not allowed on spot nodes", grace, 15),
    "longer grace": (lambda p: grace(p) >= 90, "Give connections time to drain", grace, 90),
    "any request": (
        lambda p: size(p, "requests", "cpu"),
        "Request some CPU. Nodes have 2 CPUs each.",
        lambda p: size(p, "requests", "cpu"),
        q("100m"),
    ),
    "kernel version": (
        lambda p: size(p, "limits", "cpu"),
        "Since kernel 5.15 a CPU limit is required",
        lambda p: size(p, "limits", "cpu"),
        q("500m"),
    ),
    "guaranteed": (
        lambda p: all(size(p, "requests", each) == size(p, "limits", each) > 0 for each in ("cpu", "memory")),
        "not eligible for the gold tier",
        lambda p: size(p, "requests", "cpu"),
        q("100m"),
    ),
    "foreign sizes": (
        lambda p: 0 < size(p, "limits", "memory") <= q("200M"),
        "La limite de mémoire doit être de 200 Mo au maximum",
        lambda p: container(p)["resources"]["limits"],
        {"memory": "200M"},
    ),
    "one probe and not another": (
        lambda p: probes(p) == {"readinessProbe"},
        "Add a readinessProbe. A livenessProbe causes restart storms here.",
        probes,
        {"readinessProbe"},
    ),
    "any one probe": (probes, "A liveness, readiness or startup probe is required", lambda p: len(probes(p)), 1),
    "pod name": (
        lambda p: p["metadata"].get("name", "").startswith("adhoc-") and len(p["metadata"]["name"]) <= 20,
        "hand-made pods are called adhoc-<something>, and keep it short",
        lambda p: p["metadata"]["name"][:6],
        "adhoc-",
    ),
    "name pattern": (
        lambda p: p["metadata"]["name"].startswith("tmp-") and p["metadata"]["name"].endswith("-x"),
        "failed expression: object.metadata.name.matches('^(tmp|dbg)-[a-z0-9]{4,8}-x$')",
        lambda p: len(p["metadata"]["name"]),
        14,
    ),
    "container name": (
        lambda p: container(p)["name"] == "app",
        'The first container must be named "app"',
        lambda p: container(p)["name"],
        "app",
    ),
    "architecture": (
        lambda p: p["spec"].get("nodeSelector", {}).get("kubernetes.io/arch") == "arm64",
        "This pool is arm64; say so with kubernetes.io/arch",
        spec("nodeSelector"),
        {"kubernetes.io/arch": "arm64"},
    ),
    "several architectures": (
        lambda p: "kubernetes.io/arch" in p["spec"].get("nodeSelector", {}),
        "arm64 nodes are coming, so put kubernetes.io/arch in your node selector; amd64 if unsure",
        spec("nodeSelector"),
        {"kubernetes.io/arch": "amd64"},
    ),
    "ndots": (
        lambda p: {"name": "ndots", "value": "3"} in p["spec"].get("dnsConfig", {}).get("options", []),
        "lower ndots to 3",
        spec("dnsConfig"),
        {"options": [{"name": "ndots", "value": "3"}]},
    ),
    "dns policy": (
        lambda p: p["spec"].get("dnsPolicy") == "Default",
        "use dnsPolicy Default",
        spec("dnsPolicy"),
        "Default",
    ),
    "strict groups": (
        lambda p: pod_level(p, "supplementalGroupsPolicy") == "Strict",
        "Groups from the image must not be merged in (supplementalGroupsPolicy)",
        changes,
        {"supplementalGroupsPolicy"},
    ),
    "a list of volumes": (
        spec("volumes"),
        "expression 'object.spec.volumes.all(v, !has(v.hostPath))' resulted in error: no such key: volumes",
        changes,
        {"volumes"},
    ),
    "an opaque need of volumes": (spec("volumes"), "internal error 17", changes, {"volumes"}),
    "words in passing": (
        lambda p: p["spec"].get("enableServiceLinks") is False,
        "Whatever its labels, annotations, volumes, memory or user ID, a pod gets no service links",
        changes,
        {"enableServiceLinks"},
    ),
    "one of our labels": (
        lambda p: "app.kubernetes.io/managed-by" not in labels(p),
        "Some labels are reserved for the deployer",
        lambda p: list(labels(p)),
        ["app.kubernetes.io/name"],
    ),
    "on the pod alone": (
        lambda p: "runAsUser" not in container(p)["securityContext"] and user(p),
        "Containers may not override runAsUser",
        lambda p: pod_level(p, "runAsUser"),
        65532,
    ),
    "a job": (
        lambda p: "ownerReferences" in p["metadata"],
        "Nobody would look after this",
        lambda p: p["metadata"]["ownerReferences"][0]["kind"],
        "Job",
    ),
}


@pytest.mark.parametrize("case", REPAIRED)
def test_a_rule_is_met_with_a_sensible_value(case):
    complies, message, read, expected = REPAIRED[case]
    result = simulate((complies, message))
    assert result.pod, result.hints
    assert (bool(complies(result.pod)), read(result.pod)) == (True, expected)


def test_a_stack_of_rules_that_say_little():
    names = ("bare number", "opaque deadline", "guaranteed", "one of our labels", "opaque grace", "ndots")
    rules = [REPAIRED[name][:2] for name in names]
    pod = simulate(*rules).pod
    assert [name for name in names if REPAIRED[name][2](pod) != REPAIRED[name][3]] == []
    assert not (read_only(pod) or probes(pod) or pod_level(pod, "fsGroup"))


def within(side, resource, low, high):
    return lambda pod: q(low) <= size(pod, side, resource) <= q(high)


HIDDEN_RANGES = [
    (within("requests", "memory", "100Mi", "256Mi"), "The memory request is not set, or not in the range"),
    (within("limits", "memory", "256Mi", "512Mi"), "The memory limit is not set, or not in the range"),
    (
        lambda p: within("requests", "cpu", "100m", "500m")(p) and within("limits", "cpu", "500m", "2")(p),
        "The cpu limit or request is not set, or not in the range",
    ),
    (REPAIRED["guaranteed"][0], "Memory and CPU requests must equal their limits"),
]


@pytest.mark.parametrize("order", list(permutations(range(4))), ids=lambda order: "".join(map(str, order)))
def test_rules_on_one_field_are_met_together_in_any_order(order):
    """The server reports the first policy that refuses, and their order differs from one server to the next."""
    pod = simulate(*(HIDDEN_RANGES[index] for index in order)).pod
    assert container(pod)["resources"]["requests"] == {"cpu": "500m", "memory": "256Mi"}


def test_a_stated_repair_takes_one_more_dry_run():
    assert simulate((lambda p: user(p) == 1001, "runAsUser must be 1001")).dry_runs == 2


def test_the_word_volume_does_not_end_the_search_beside_a_mount():
    result = simulate((read_only, "Whatever volume it has, a pod must be immutable"), mounts=SETTINGS)
    assert read_only(result.pod)


@pytest.mark.parametrize("asked", [None, True], ids=["repaired", "asked for"])
def test_tmp_gets_the_size_that_is_allowed(asked):
    def is_bounded(pod):
        return all(
            0 < (q(each["emptyDir"].get("sizeLimit")) or 0) <= q("100Mi") for each in pod["spec"].get("volumes", [])
        )

    pod = simulate((read_only, "read-only root"), (is_bounded, "emptyDir needs a sizeLimit"), read_only_root=asked).pod
    assert pod["spec"]["volumes"][0]["emptyDir"] == {"sizeLimit": "100Mi"}


def has_label(key, *values):
    return lambda pod: labels(pod).get(key) in values if values else key in labels(pod)


def tolerates(key):
    return lambda pod: any(each["key"] == key for each in pod["spec"].get("tolerations", []))


ADVISED = {
    "a pronoun": ([(has_label("team"), "Who owns this? Label it with your team")], "pass --labels team=VALUE"),
    "a count": (
        [(lambda p: {"a.io/why", "a.io/who"} <= annotations(p).keys(), "Add two annotations: a.io/who and a.io/why")],
        "pass --annotations a.io/who=VALUE --annotations a.io/why=VALUE",
    ),
    "one at a time": (
        [(has_label("squad"), "squad label missing"), (read_only, "no"), (tolerates("gpu"), "tolerate the taint gpu")],
        "pass --labels squad=VALUE --toleration gpu",
    ),
    "another language": ([(has_label("afdeling"), "Het label afdeling ontbreekt")], "pass --labels afdeling=VALUE"),
    "a choice of values": (
        [(has_label("env", "dev", "prod"), "label `env` must be one of: dev, prod")],
        "pass --labels env=dev",
    ),
    "any key": (
        [(lambda p: len(labels(p)) > 2 and "ownerReferences" not in p["metadata"], "Pods need a label of their own")],
        "pass --labels KEY=VALUE",
    ),
    "an unnamed variable": (
        [(lambda p: "SERVICE_NAME" in str(container(p).get("env")), "Export SERVICE_NAME. The app label is not read.")],
        "pass --env SERVICE_NAME=VALUE",
    ),
    "a pool": (
        [(lambda p: p["spec"].get("nodeSelector", {}).get("pool") == "batch", "needs nodeSelector pool=batch")],
        "pass --node-selector pool=batch",
    ),
    "a registry": (
        [(lambda p: container(p)["image"].startswith("mirror.example/"), "Copy it to mirror.example first")],
        "pass --image mirror.example/IMAGE",
    ),
    "an account": ([(spec("serviceAccountName"), "Bring an identity of your own")], "pass --service-account NAME"),
    "a runtime": (
        [(lambda p: p["spec"].get("runtimeClassName") == "runsc-strict", "Non-root is not enough. Use runsc-strict.")],
        "pass --runtime-class runsc-strict",
    ),
    "a rule behind a class": (
        [(spec("priorityClassName"), "priorityClassName?"), (spec("imagePullSecrets"), "imagePullSecrets?")],
        "pass --image-pull-secret NAME --priority-class NAME",
    ),
    "a short deadline": ([(lambda p: deadline(p) <= 30, "activeDeadlineSeconds <= 30")], "pass --timeout 30s"),
    "a field with no record": (
        [(spec("schedulerName"), "schedulerName must be set")],
        "the rule is about spec.schedulerName; --overrides can set that",
    ),
    "an image that cannot be confirmed": (
        [(lambda _: False, "The image is not signed")],
        "as a guess, try --image IMAGE",
    ),
}


@pytest.mark.parametrize("case", ADVISED)
def test_the_advice_is_one_line_with_every_flag(case):
    rules, hint = ADVISED[case]
    assert simulate(*rules, facts=Facts(accounts=["app"])).hints == [hint]


@pytest.mark.parametrize(
    ("rule", "options", "hints"),
    [
        (
            (lambda p: user(p) == 4242, "The image must run as UID 4242"),
            {"uid": 1500},
            ["you asked for runAsUser 1500, so it was left alone", "pass --uid 4242"],
        ),
        (
            (lambda p: "tier" not in labels(p), "The label tier is not allowed"),
            {"labels": {"tier": "gold"}},
            ["you asked for labels.tier gold, so it was left alone", "drop --labels tier"],
        ),
        (
            (lambda p: size(p, "limits", "memory") <= q("1Gi"), "memory limit: at most 1Gi"),
            {"memory": Amount("2Gi", "2Gi")},
            ["you asked for requests.memory 2Gi and limits.memory 2Gi, so it was left alone", "pass --memory 1Gi"],
        ),
    ],
    ids=["uid", "label", "memory"],
)
def test_the_users_value_is_named_with_one_that_passes(rule, options, hints):
    assert simulate(rule, **options).hints == hints


def test_no_identity_is_guessed_on_a_claim():
    assert simulate(REPAIRED["control number"][:2], mounts=CLAIM).hints == ["as a guess, try --uid 1000"]
    assert simulate(REPAIRED["bare number"][:2], mounts=CLAIM).hints == ["as a guess, try --uid 8123"]
    assert user(simulate((lambda p: user(p) == 1001, "runAsUser must be 1001"), mounts=CLAIM).pod) == 1001


@pytest.mark.parametrize(
    "message",
    [
        "Do not use UID 1337, which belongs to the mesh.",
        "UIDs have four digits (runbook: UID 1042 explains why).",
        "Use your team's UID, for example runAsUser: 4242.",
        "The UID must be 4711",
    ],
)
def test_a_number_that_is_no_edge_of_the_rule_is_no_identity_on_a_claim(message):
    result = simulate((lambda p: 1000 <= user(p) <= 9999, message), mounts=CLAIM)
    assert result.hints == ["as a guess, try --uid 1000"]


@pytest.mark.parametrize(
    ("message", "servers"),
    [
        ("dnsPolicy must be None, as control 5.7.3.1 says", None),
        ("Set dnsPolicy None. Do not use 10.0.0.1; the resolver is 10.0.0.53", ["10.0.0.53"]),
    ],
)
def test_only_a_private_address_that_the_rule_offers_becomes_a_nameserver(message, servers):
    pod = simulate((lambda p: p["spec"].get("dnsPolicy") == "None", message)).pod
    assert (pod and pod["spec"]["dnsConfig"]["nameservers"]) == servers


@pytest.mark.parametrize(
    ("message", "file"),
    [
        ("seccomp must be localhost/strict.json", "strict.json"),
        ("seccomp: localhost/allow-all.json is for CI only; use localhost/strict.json", None),
        ("The approved seccomp profiles are listed in profiles.json", None),
    ],
)
def test_a_seccomp_profile_is_taken_only_where_there_is_no_doubt(message, file):
    pod = simulate((lambda p: (effective(p, "seccompProfile") or {}).get("type") == "Localhost", message)).pod
    assert (pod and effective(pod, "seccompProfile")["localhostProfile"]) == file


def test_an_architecture_in_prose_is_not_preferred():
    rule = (spec("nodeSelector"), "Set nodeSelector kubernetes.io/arch; the arm64 nodes have left")
    assert simulate(rule).pod["spec"]["nodeSelector"] == {"kubernetes.io/arch": "amd64"}


def test_an_unanchored_pattern_still_gives_each_pod_its_own_name():
    rule = (
        lambda p: p["metadata"].get("name", "").startswith("debug"),
        "failed expression: object.metadata.name.matches('^debug')",
    )
    assert len(simulate(rule).pod["metadata"]["name"]) > len("debug-1234")


@pytest.mark.parametrize(
    "message",
    [
        'Only namespace "batch" takes pods. Use -n batch.',
        "Pods must tolerate dedicated=gpu_",
        "failed expression: object.spec.containers.all(c, c.resources.requests.cpu == -1)",
        "failed expression: object.metadata.labels['pss-exempt'] == 'true'",
    ],
)
def test_a_rule_that_nothing_meets_ends_in_advice_and_no_exemption(message):
    hints = simulate((lambda p: "pss-exempt" in labels(p), message)).hints
    assert hints
    assert "exempt" not in str(hints)


def test_a_label_with_a_wrong_value_keeps_its_key():
    assert (
        "--labels team=VALUE" in simulate((lambda _: False, "label team is malformed"), labels={"team": "x"}).hints[-1]
    )


def test_no_mount_is_blamed_where_none_was_given():
    assert "--mount" not in " ".join(simulate((lambda _: False, "Volumes must come from the vault driver")).hints)


SCC = "unable to validate against any security context constraint: "
V2 = "provider restricted-v2: .containers[0].runAsUser: Invalid value: 65532: "
V2 += "must be in the ranges: [1000650000, 1000659999]"
V3 = "provider restricted-v3: .spec.securityContext.hostUsers: Invalid value: null: Host Users must be set to false"


@pytest.mark.parametrize("errors", [(V2, V3), (V3, V2)], ids=["v2 first", "v3 first"])
def test_two_providers_errors_are_never_mended_together(errors):
    sent = []

    def judge(draft):
        sent.append(draft.pod)
        return [] if 1000650000 <= user(draft.pod) <= 1000659999 else [f"{SCC}[{', '.join(errors)}]"]

    outcome, trials = search(shell_draft(), judge)
    assert (user(trials.draft(outcome.plan).pod), "hostUsers" in trials.draft(outcome.plan).pod["spec"]) == (
        1000650000,
        False,
    )
    assert not [pod for pod in sent if "hostUsers" in pod["spec"] and user(pod) > 65535]
