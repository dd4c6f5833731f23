"""Whatever a server says, the search ends, no pod that it sends is looser, and a repaired pod is the user's."""

import copy

from hypothesis import given, settings
from hypothesis import strategies as st

from kubectl_secure.objects.fields import effective
from kubectl_secure.podspec import lifetime
from kubectl_secure.podspec.build import apply_options, bare_pod, with_defaults
from kubectl_secure.podspec.draft import Draft
from kubectl_secure.podspec.hardening import confinement
from kubectl_secure.podspec.options import Amount, Mount, PodOptions
from kubectl_secure.repair.advice import refusal_failure
from kubectl_secure.repair.reduction import MAX_REDUCTION
from kubectl_secure.repair.search import MAX_SEARCH
from tests.harness.admission.simulated import Facts, search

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


def check_not_looser(draft, options):
    """Also of a pod that is only sent to confirm advice."""
    spec, context = draft.pod["spec"], draft.main["securityContext"]
    assert effective(draft.pod, draft.main, "runAsNonRoot") is True
    assert (context["privileged"], context["allowPrivilegeEscalation"]) == (False, False)
    assert "ALL" in context["capabilities"]["drop"]
    assert set(context["capabilities"].get("add", [])) <= set(options.cap_add)
    for level in (context, spec["securityContext"]):
        assert 0 not in [*map(level.get, ("runAsUser", "runAsGroup", "fsGroup")), *level.get("supplementalGroups", [])]
        assert level.get("seccompProfile", {}).get("type") != "Unconfined"
    assert "hostPID" not in spec and spec["automountServiceAccountToken"] is False


def check_repaired(draft, base, options):
    assert holds(draft.pod, base.asked)
    spec, context = draft.pod["spec"], draft.main["securityContext"]
    assert context["capabilities"].get("add", []) == list(options.cap_add)
    assert "runAsUser" in spec["securityContext"] or "runAsGroup" not in spec["securityContext"]
    assert options.uid != "image" or "runAsUser" not in context
    assert confinement(draft.pod, "main") >= confinement(base.pod, "main")
    assert not spec.keys() & {"serviceAccountName", "tolerations", "priorityClassName", "imagePullSecrets"}
    assert spec.get("nodeSelector", {}).keys() <= {"kubernetes.io/os"}
    assert draft.pod["metadata"].keys() <= {"name", "namespace", "labels", "annotations"}
    assert draft.pod["metadata"].get("labels", {}).items() <= base.pod["metadata"]["labels"].items()
    assert set(draft.pod["metadata"].get("annotations", {}).values()) <= {"runtime/default"}
    assert {variable["name"] for variable in draft.main.get("env", [])} <= {"HOME", "USER"}
    if base.purpose == "run":
        assert not draft.via_job and not draft.main.keys() & {"livenessProbe", "readinessProbe", "startupProbe"}
        assert "activeDeadlineSeconds" not in spec
    if options.mounts:
        # 1000 and 3 are the only IDs that a rule here states.
        assert effective(draft.pod, draft.main, "runAsUser") in (None, 7, 65532, 1000, 3)
        assert spec["securityContext"].get("fsGroup") == options.fs_group


@settings(derandomize=True, deadline=None, max_examples=120)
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

    def judge(draft):
        check_not_looser(draft, options)
        sent.append(draft)
        return script[len(sent) % len(script)] if len(sent) < admits_after else []

    outcome, trials = search(base, judge, Facts({"runAsUser": 54005, "runAsGroup": 54005}, ["app"]))
    if outcome.blockers or outcome.advice:
        assert refusal_failure(base, outcome.blockers, outcome.plan).hints
    else:
        assert trials.draft(outcome.plan).pod in [draft.pod for draft in sent]
        check_repaired(trials.draft(outcome.plan), base, options)
    assert len(sent) <= MAX_SEARCH + MAX_REDUCTION + 1
    assert base == untouched
