"""`check` for an `edit` user, under policies that admit a pod on its creator's rights too.

PodSecurityPolicy is real. OpenShift's SCC admission is a stand-in, which only writes the annotations.
"""

import json

from tests.harness.cluster import rbac
from tests.harness.sample_workloads import workload

SUBJECT = "security.openshift.io/validated-scc-subject-type"
USE_SCC = {"apiGroups": ["security.openshift.io"], "resources": ["securitycontextconstraints"], "verbs": ["use"]}


def check(namespace, *manifests, flags=()):
    text = json.dumps({"apiVersion": "v1", "kind": "List", "items": manifests})
    done = namespace.secure("check", "-f-", "-ojson", *flags, input=text.encode())
    return [result["status"] for result in json.loads(done.stdout)["results"]]


def under_scc(policy_namespace, subjects=None):
    """`subjects` gives the subject's type by service account. Without it, this is a version that writes none."""

    def annotate(pod):
        annotations = pod["metadata"].setdefault("annotations", {})
        annotations["openshift.io/scc"] = "restricted-v2"
        if subjects:
            annotations[SUBJECT] = subjects[pod["spec"]["serviceAccountName"]]

    policy_namespace.webhook(annotate, mutating=True)
    return policy_namespace.namespace


def allow(namespace, account):
    cluster = namespace.cluster
    rbac.grant(cluster, "scc", namespace.name, {"kind": "ServiceAccount", "name": account}, [USE_SCC])
    issued = cluster.api("POST", f"{namespace.path}/serviceaccounts/{account}/token", {"spec": {}})
    rbac.wait_for(cluster, issued["status"]["token"], namespace.name, [USE_SCC])


def account(name):
    return {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}}


def test_the_annotation_says_whose_right_admitted_the_pod(policy_namespace):
    namespace = under_scc(policy_namespace, {"default": "serviceaccount", "other": "user"})
    namespace.apply(account("other"))
    others = [workload(name=name, serviceAccountName=name) for name in ("other", "new")]
    # The account `new` is left out of the dry-run, so the annotation is about `default`.
    assert check(namespace, workload(), *others, account("new")) == ["pass", "unverified", "unverified"]


def test_without_the_annotation_the_account_is_asked(policy_namespace):
    namespace = under_scc(policy_namespace)
    namespace.apply(account("other"))
    namespace.grant([USE_SCC])
    allow(namespace, "default")
    copied = workload(name="copied", serviceAccountName="other")
    copied["spec"]["template"]["metadata"]["annotations"] = {SUBJECT: "serviceaccount"}
    other = workload(name="other", serviceAccountName="other")
    assert check(namespace, workload(), other, copied) == ["pass", "unverified", "unverified"]
    as_user = ("--kubeconfig", namespace.cluster.admin_kubeconfig, "-n", namespace.name, "--as", namespace.user)
    assert check(namespace, workload(), flags=as_user) == ["unverified"]


def test_a_proxy_that_drops_impersonation_gives_no_pass(policy_namespace, proxy):
    namespace = under_scc(policy_namespace)
    namespace.grant([USE_SCC])
    dropped = []

    def drop_impersonation(request):
        dropped.extend(pair for pair in request.headers if pair[0] == "Impersonate-User")
        request.headers = [pair for pair in request.headers if pair not in dropped]

    proxy.hooks.append(drop_impersonation)
    assert (check(namespace.through(proxy), workload()), len(dropped)) == (["unverified"], 1)


def test_under_pod_security_policy(psp_namespace):
    assert check(psp_namespace, workload()) == ["pass"]
