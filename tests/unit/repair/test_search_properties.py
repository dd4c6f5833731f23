"""Whatever a server says, the search ends, and no pod that it sends is looser or other than the user's."""

import copy

from hypothesis import given, settings
from hypothesis import strategies as st

from kubectl_secure.podspec import lifetime
from kubectl_secure.podspec.build import apply_options, bare_pod, with_defaults
from kubectl_secure.podspec.draft import Draft
from kubectl_secure.podspec.options import Amount, Mount, PodOptions
from kubectl_secure.refusals.parse import parse_refusal
from kubectl_secure.repair.advice import refusal
from kubectl_secure.repair.search import MAX_REMOVALS, MAX_TRIES, NoRepairFound, RepairSearch

SUBJECTS = [
    *("runAsUser", "runAsGroup", "fsGroup", "supplementalGroups", "runAsNonRoot", "privileged", "seccompProfile"),
    *("allowPrivilegeEscalation", "capabilities.drop", "capabilities.add", "readOnlyRootFilesystem", "cpu limit"),
    *("memory request", "limits", "livenessProbe", "imagePullPolicy", "stdin", "label team", "annotation exempt"),
    *(
        "image",
        "serviceAccountName",
        "ownerReferences",
        "hostPID",
        "AppArmor",
        "emptyDir",
        "activeDeadlineSeconds",
        "it",
    ),
]
DEMANDS = [
    *("must be 0", "must be 1000", "must be true", "must be false", "must be Unconfined", "must not be set"),
    *("must be above 2", "is required", "must be SYS_ADMIN", "is not allowed", "must equal 64Mi", "ratio of 0"),
]
HEADS = ["ValidatingAdmissionPolicy 'p' denied request: ", 'admission webhook "w" denied the request: ']
SENTENCES = st.tuples(*map(st.sampled_from, (HEADS, SUBJECTS, [" "], DEMANDS))).map("".join)
QUOTA = "exceeded quota: q, requested: limits.cpu=500m, used: limits.cpu=950m, limited: limits.cpu=1"
OPTIONS = st.builds(
    PodOptions,
    image=st.just("app:1"),
    uid=st.sampled_from([None, None, 7, "image"]),
    gid=st.sampled_from([None, 8]),
    fs_group=st.sampled_from([None, 9]),
    cpu=st.sampled_from([None, Amount("200m", "200m"), Amount("200m", None)]),
    seccomp=st.sampled_from([None, "localhost/mine.json"]),
    env=st.sampled_from([{}, {"HOME": "/data"}]),
    labels=st.sampled_from([{}, {"mine": "kubectl-secure"}]),
    cap_add=st.sampled_from([(), ("NET_BIND_SERVICE",)]),
    mounts=st.sampled_from([(), (Mount("pvc", "data", "/data", False),)]),
)


def holds(whole, part):
    if isinstance(part, dict):
        return isinstance(whole, dict) and all(key in whole and holds(whole[key], part[key]) for key in part)
    if isinstance(part, list):
        return all(any(holds(item, wanted) for item in whole) for wanted in part)
    return whole == part


def check(draft, base, options):
    assert holds(draft.pod, base.asked)
    spec, context = draft.pod["spec"], draft.main["securityContext"]
    assert (context["runAsNonRoot"], context["privileged"], context["allowPrivilegeEscalation"]) == (True, False, False)
    assert "ALL" in context["capabilities"]["drop"]
    assert context["capabilities"].get("add", []) == list(options.cap_add)
    for level in (context, spec["securityContext"]):
        assert 0 not in [*map(level.get, ("runAsUser", "runAsGroup", "fsGroup")), *level.get("supplementalGroups", [])]
        assert level.get("seccompProfile", {}).get("type") != "Unconfined"
    assert "runAsUser" in spec["securityContext"] or "runAsGroup" not in spec["securityContext"]
    assert options.uid != "image" or "runAsUser" not in context
    assert not spec.keys() & {"hostPID", "serviceAccountName"} and spec["automountServiceAccountToken"] is False
    assert draft.pod["metadata"].keys() <= {"name", "namespace", "labels", "annotations"}
    assert draft.pod["metadata"]["labels"].items() <= base.pod["metadata"]["labels"].items()
    assert set(draft.pod["metadata"].get("annotations", {}).values()) <= {"runtime/default"}
    if base.purpose == "run":
        assert not draft.via_job and not draft.main.keys() & {"livenessProbe", "readinessProbe", "startupProbe"}
        assert "activeDeadlineSeconds" not in spec


@settings(derandomize=True, deadline=None, max_examples=150)
@given(
    OPTIONS,
    st.sampled_from(["shell", "run-once", "run"]),
    st.lists(st.lists(st.one_of(SENTENCES, st.just(QUOTA)), min_size=1, max_size=3), min_size=1, max_size=5),
    st.sampled_from([3, 8, 1000]),
)
def test_repairs_keep_their_limits(options, purpose, script, admits_after):
    asked = bare_pod("pod", "namespace", "main")
    apply_options(asked, options)
    base = with_defaults(
        Draft(asked, copy.deepcopy(asked), "main", purpose), options, try_image_user=purpose != "shell"
    )
    if purpose == "shell":
        lifetime.run_while_attached(base)
    untouched, sent = copy.deepcopy(base), []

    def dry_run(draft):
        check(draft, base, options)
        sent.append(draft)
        texts = script[len(sent) % len(script)] if len(sent) < admits_after else []
        return [violation for text in texts for violation in parse_refusal(text)]

    try:
        repaired = RepairSearch(base, dry_run, lambda: {"uid": 54005, "gid": 54005}).run(dry_run(base))
        assert repaired.draft in sent
    except NoRepairFound as failure:
        assert refusal(failure.violations, base, {}).hints
    assert len(sent) <= 1 + MAX_TRIES + MAX_REMOVALS
    assert base == untouched
    if options.mounts:
        assert all(draft.main["securityContext"].get("runAsUser") != 54005 for draft in sent)
