"""Repairs under webhooks. The rules' names say nothing, and only some of the sentences are a library's."""

import json

import pytest
from kubernetes.utils import parse_quantity

from tests.harness.admission import stand_ins
from tests.harness.admission.policy_namespace import DRY_RUN, SHELL, amount, container, effective, pod_level, probes
from tests.harness.admission.stand_ins import azure_policy, custom_webhook, gatekeeper, gke_warden, kubewarden
from tests.harness.cluster.webhook import deny


def within(value, low, high) -> bool:
    return value is not None and parse_quantity(low) <= value <= parse_quantity(high)


def read_only(pod):
    return effective(pod, "readOnlyRootFilesystem")


def annotated_for_apparmor(pod):
    key = f"container.apparmor.security.beta.kubernetes.io/{container(pod)['name']}"
    return pod["metadata"].get("annotations", {}).get(key) == "runtime/default"


def ratio_at_most_two(pod):
    return within(amount(pod, "limits", "memory"), "1", 2 * (amount(pod, "requests", "memory") or 0))


def ranges(low: int, high: int) -> str:
    return json.dumps({"ranges": [{"max": high, "min": low}], "rule": "MustRunAs"})


GATEKEEPER = {
    "user": (
        lambda pod: within(effective(pod, "runAsUser"), 100, 200),
        f"Container NAME is attempting to run as disallowed user 65532. Allowed runAsUser: {ranges(100, 200)}",
    ),
    "capabilities": (
        lambda pod: {"SYS_ADMIN", "MKNOD"} <= set(effective(pod, "capabilities")["drop"]),
        'container <NAME> is not dropping all required capabilities. Container must drop all of ["SYS_ADMIN", "MKNOD"]',
    ),
    "apparmor": (
        annotated_for_apparmor,
        'AppArmor profile is not allowed, pod: p, container: NAME. Allowed profiles: ["runtime/default"]',
    ),
    "seccomp annotation": (
        lambda pod: (
            pod["metadata"].get("annotations", {}).get("seccomp.security.alpha.kubernetes.io/pod") == "runtime/default"
        ),
        "Pod must carry the annotation seccomp.security.alpha.kubernetes.io/pod: runtime/default",
    ),
    "ratio": (
        ratio_at_most_two,
        "container <NAME> may burst to no more than 2x its memory request; set both request and limit",
    ),
    "stdin": (
        lambda pod: not container(pod).get("stdin"),
        "Containers using tty or stdin (NAME/busybox) are not allowed.",
    ),
}
AZURE = {
    "groups": (
        lambda pod: within((pod_level(pod, "supplementalGroups") or [None])[0], 1, 2**31 - 1),
        "Container NAME is attempting to run without a required securityContext/supplementalGroups. "
        f"Allowed supplementalGroups: {ranges(1, -1)}",
    ),
    "probe": (
        lambda pod: probes(pod) >= {"livenessProbe", "readinessProbe"},
        'Container <NAME> in your Pod <p> has no <livenessProbe>. Required probes: ["readinessProbe", "livenessProbe"]',
    ),
    "root": (read_only, "Readonly root filesystem is required for container. pod:'p', container:'NAME'"),
}
KUBEWARDEN = {
    "root": (read_only, "One of the containers does not have readOnlyRootFilesystem enabled"),
    "drop": (
        lambda pod: "KILL" in effective(pod, "capabilities")["drop"],
        'PSP capabilities policies requires these capabilities to be dropped: {"KILL"}',
    ),
    "limits": (
        lambda pod: amount(pod, "limits", "cpu") and amount(pod, "limits", "memory"),
        "container does not have any resource limits",
    ),
}
WARDEN = {
    "floor": (
        lambda pod: within(amount(pod, "requests", "cpu"), "750m", "4"),
        "Total cpu requested by containers for workload 'p' is lower than the Autopilot minimum of '750m'.",
    ),
    "storage": (
        lambda pod: within(amount(pod, "requests", "ephemeral-storage"), "10Mi", "10Gi"),
        "container 'NAME' must request ephemeral-storage in the range 10Mi to 10Gi.",
    ),
}
UNKNOWN = {
    "uid": (lambda pod: effective(pod, "runAsUser") == 7001, "E4031 uid mismatch: got 65532, want 7001"),
    "gid": (
        lambda pod: within(effective(pod, "runAsGroup"), 8000, 8999),
        '{"check": 12, "field": "spec.securityContext.runAsGroup", "min": 8000, "max": 8999}',
    ),
    "French": (read_only, "le champ readOnlyRootFilesystem doit être activé pour le conteneur NAME"),
    "startup": (lambda pod: "startupProbe" in probes(pod), "NAME: missing startup probe"),
    "no limits": (
        lambda pod: amount(pod, "requests", "memory") and not container(pod)["resources"].get("limits"),
        "we schedule on memory requests alone: give one, and remove all limits",
    ),
}
ENGINES = [
    ("gatekeeper", gatekeeper, GATEKEEPER),
    ("gatekeeper", azure_policy, AZURE),
    ("kubewarden", kubewarden, KUBEWARDEN),
    ("gke-warden", gke_warden, WARDEN),
    ("webhook", custom_webhook, UNKNOWN),
]


@pytest.mark.parametrize(
    ("engine", "install", "rule"),
    [
        pytest.param(engine, install, rule, id=f"{install.__name__}-{case}")
        for engine, install, rules in ENGINES
        for case, rule in rules.items()
    ],
)
def test_one_rule(policy_namespace, engine, install, rule):
    install(policy_namespace, {"rule-7": rule})
    outcome = policy_namespace.admitted()
    assert rule[0](outcome.pod)
    assert outcome.engines == {engine}
    assert engine == "webhook" or all("rule-7" in repair["policy"] for repair in outcome.repairs)


def test_limits_that_gatekeeper_first_asks_for_and_then_finds_too_high(policy_namespace):
    def rules(resource, ceiling):
        def limit(pod):
            return amount(pod, "limits", resource)

        high = f"container <NAME> {resource} limit is higher than the maximum allowed of <{ceiling}>"
        return {
            f"{resource}-1": (limit, f"container <NAME> has no {resource} limit"),
            f"{resource}-2": (lambda pod: (limit(pod) or 0) <= parse_quantity(ceiling), high),
        }

    gatekeeper(policy_namespace, rules("cpu", "25m") | rules("memory", "50Mi"))
    assert within(amount(policy_namespace.admitted().pod, "limits", "memory"), "8Mi", "50Mi")


def test_several_engines_at_once(policy_namespace):
    gatekeeper(policy_namespace, {"a": GATEKEEPER["user"], "b": GATEKEEPER["stdin"]})
    kubewarden(policy_namespace, {"c": KUBEWARDEN["root"], "d": KUBEWARDEN["drop"]})
    custom_webhook(policy_namespace, {"e": UNKNOWN["gid"]})
    policy_namespace.quota({"limits.memory": "1Gi"})
    outcome = policy_namespace.admitted("shell", "--", "sh", "-c", "touch ~/a && id -u && id -g")
    user, group = map(int, outcome.stdout.split())
    assert (100 <= user <= 200, 8000 <= group <= 8999) == (True, True)
    assert outcome.engines == {"gatekeeper", "kubewarden", "webhook", "quota"}


def test_kubewarden_may_put_the_only_useful_text_in_the_causes(policy_namespace):
    causes = [{"field": "spec.policies.rootfs", "message": KUBEWARDEN["root"][1]}]
    verdict = deny("the policy group rejected the request", details={"causes": causes})
    policy_namespace.webhook(
        lambda pod: None if read_only(pod) else verdict, name="clusterwide-group-baseline.kubewarden.admission"
    )
    assert policy_namespace.admitted().engines == {"kubewarden"}


def test_a_range_that_is_not_given_is_left_to_the_user(policy_namespace):
    kubewarden(
        policy_namespace, {"ids": (lambda pod: effective(pod, "runAsUser") == 31337, "User ID outside defined ranges")}
    )
    assert "--uid" in policy_namespace.refused().hints
    assert policy_namespace.admitted(*SHELL, "--uid=31337").repairs == []


def test_gke_wardens_line_about_the_caller_stays_out_of_the_report(policy_namespace):
    gke_warden(policy_namespace, {"autogke-closed": (lambda _: False, "This cluster takes no new workloads.")})
    report = json.dumps(policy_namespace.refused().report)
    assert "takes no new workloads" in report
    assert "maria@example.com" not in report


def test_openshift_runs_the_shell_in_the_namespaces_block(policy_namespace, proxy):
    stand_ins.openshift(policy_namespace, 1000680000, proxy)
    outcome = policy_namespace.admitted("shell", "--", "sh", "-c", "touch ~/a && id -u", through=proxy)
    assert 1000680000 <= int(outcome.stdout) <= 1000689999
    assert outcome.engines == {"scc"}


def test_openshifts_wording_from_a_webhook(policy_namespace):
    stand_ins.openshift(policy_namespace, 1000680000)
    assert 1000680000 <= effective(policy_namespace.admitted().pod, "runAsUser") <= 1000689999


def test_openshift_fills_in_the_user_for_run(policy_namespace):
    stand_ins.openshift(policy_namespace, 1000680000)
    outcome = policy_namespace.admitted(*DRY_RUN)
    assert (effective(outcome.pod, "runAsUser"), outcome.repairs) == (1000680000, [])


def test_ids_are_left_to_a_server_that_assigns_them(policy_namespace):
    def assign(pod):
        if effective(pod, "runAsUser") is not None:
            return deny("runAsUser is assigned by the platform and must not be specified")
        pod["spec"]["securityContext"] |= {"runAsUser": 91234, "runAsGroup": 91234}
        return None

    policy_namespace.webhook(assign, mutating=True)
    assert policy_namespace.admitted("shell", "--", "id", "-u").stdout == "91234\n"


def test_openshift_gets_no_group_beside_the_user_that_it_assigns(policy_namespace, proxy):
    stand_ins.openshift(policy_namespace, 1000680000, proxy)
    assert effective(policy_namespace.admitted(through=proxy).pod, "runAsGroup") is None
