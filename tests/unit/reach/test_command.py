"""The `reach` command on files, and the warnings of `check` about NetworkPolicies."""

import json

import pytest

from tests.harness.network_objects import as_input


def resource(kind, name, spec, namespace="app", labels=None):
    api = "networking.k8s.io/v1" if kind == "NetworkPolicy" else "v1"
    metadata = {"name": name, "labels": labels or {}} | ({"namespace": namespace} if namespace else {})
    return {"apiVersion": api, "kind": kind, "metadata": metadata, "spec": spec}


def pod(name, port=5432, namespace="app", app=None):
    container = {"name": "c", "image": "lab.invalid/distroless:1", "ports": [{"name": "sql", "containerPort": port}]}
    return resource("Pod", name, {"containers": [container]}, namespace, {"app": app or name})


def policy(app, namespace="app", **spec):
    return resource(
        "NetworkPolicy", "guard", {"podSelector": {"matchLabels": {"app": app}} if app else {}, **spec}, namespace
    )


WEB = {"podSelector": {"matchLabels": {"app": "web"}}}
ELSEWHERE = {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "other"}}}
BLOCK = policy("web", egress=[{"to": [{"ipBlock": {"cidr": "2001:db8::/32", "except": ["2001:db8:1::/48"]}}]}])
NAMED = policy("db", ingress=[{"ports": [{"port": "sql"}]}])
RANGE = policy("db", ingress=[{"ports": [{"port": 5000, "endPort": 5432}]}])
SERVICE = resource("Service", "db", {"selector": {"app": "db"}, "ports": [{"port": 80, "targetPort": "sql"}]})


@pytest.mark.parametrize(
    ("objects", "words", "code"),
    [
        ([policy("db", egress=[{}])], "db", 77),
        ([policy("web", egress=[])], "db", 0),
        ([policy("web", policyTypes=["Egress"])], "db", 77),
        ([policy("web", policyTypes=["Egress"])], "web", 0),
        ([policy("db", ingress=[{"from": [WEB | ELSEWHERE]}])], "db", 77),
        ([policy("db", ingress=[{"from": [WEB, ELSEWHERE]}])], "db", 0),
        ([BLOCK], "2001:db8::1", 0),
        ([BLOCK], "2001:db8:1::1", 77),
        ([NAMED], "db --port 5432", 0),
        ([NAMED], "db --port 5432/UDP", 77),
        ([RANGE], "db --port 5433", 77),
        ([RANGE, SERVICE], "svc/db --port 80", 0),
        ([RANGE, SERVICE, pod("db2", 6000, app="db")], "svc/db --port 80", 77),
        ([resource("Service", "db", {"type": "ExternalName", "externalName": "db.invalid"})], "svc/db", 69),
        ([policy("db", ingress={"from": 1})], "db", 65),
        ([policy("db", ingress=[{"from": [{"podSelector": {"app": "web"}}]}])], "db", 65),
        ([], "db --port 0", 64),
    ],
)
def test_verdicts(workstation, objects, words, code):
    manifests = as_input(pod("web"), pod("db"), *objects)
    done = workstation("reach", "web", "-n", "app", "-f", "-", "--to", *words.split(), input=manifests)
    assert done.returncode == code, done


def test_the_suggested_rule_opens_the_path_for_the_shell(workstation):
    words = ("reach", "-n", "app", "-f", "-", "--to", "db", "--port", "5432", "-o", "json")
    done = workstation(*words, input=as_input(pod("db"), policy("db", ingress=[{"from": [WEB]}])))
    label, rule = json.loads(done.stdout)["paths"][0]["toOpen"]
    assert "app=web" in label
    opened = policy("db", ingress=[json.loads(rule.partition(": ")[2])])
    assert workstation(*words, input=as_input(pod("db"), opened)).returncode == 0


def test_the_listing(workstation):
    done = workstation(
        "reach", "web", "-n", "app", "-f", "-", "-o", "json", input=as_input(pod("web"), pod("db"), NAMED)
    )
    first = json.loads(done.stdout)["reachable"][0]
    assert (first["target"], first["ports"]) == ("app/pod/db", ["5432/TCP"])


@pytest.mark.parametrize("form", [(), ("-o", "json"), ("-o", "sarif")])
def test_check_warns_and_still_passes(workstation, form):
    mistaken = policy("web", egress=[{"to": [WEB]}])
    done = workstation(
        "check", "--offline", "--level", "baseline", "-f", "-", *form, input=as_input(pod("web"), mistaken)
    )
    assert done.returncode == 0
    assert b"egress-also-denies-ingress" in done.stdout
    assert b"egress-without-dns" in done.stdout


def test_a_service_leads_to_the_pods_of_a_custom_workload_too(workstation):
    canary = pod("canary", app="db")
    canary["metadata"]["labels"]["track"] = "canary"
    rollout = resource("Rollout", "db", {"template": canary}) | {"apiVersion": "argoproj.io/v1alpha1"}
    closed = resource("NetworkPolicy", "closed", {"podSelector": {"matchLabels": {"track": "canary"}}})
    objects = as_input(pod("web"), pod("db"), SERVICE, rollout, closed)
    done = workstation.secure("reach", "web", "--to=svc/db", "--port=80", "-napp", "-f-", input=objects)
    assert (done.returncode, b"rollout/db" in done.stdout) == (77, True), done
