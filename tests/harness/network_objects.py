"""Small manifests, and the result that `reach` gives for them."""

import json

import yaml

from kubectl_secure.reach.files import FileInventory
from kubectl_secure.reach.ports import parse_port_flag
from kubectl_secure.reach.query import Query, check_target


def manifest(api, kind, spec, name="rule", namespace=None, **rest):
    """`spec` may be YAML text."""
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    spec = yaml.safe_load(spec) if isinstance(spec, str) else spec
    return {"apiVersion": api, "kind": kind, "metadata": metadata, "spec": spec, **rest}


def pod(name, namespace=None, status=None, **spec):
    containers = [{"name": "c", "image": "lab.invalid/distroless:1"}]
    made = manifest("v1", "Pod", {"containers": containers, **spec}, name, namespace, status=status or {})
    made["metadata"]["labels"] = {"app": name}
    return made


def namespace(name, **labels):
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}}


def network_policy(spec, name="guard", namespace=None):
    return manifest("networking.k8s.io/v1", "NetworkPolicy", spec, name, namespace)


NO_INGRESS = network_policy("{podSelector: {}, policyTypes: [Ingress]}")
NO_EGRESS = network_policy("{podSelector: {}, policyTypes: [Egress]}", "no-egress")
ALL_INGRESS = network_policy("{podSelector: {}, ingress: [{}]}")


def as_input(*objects):
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}).encode()


def reach_result(objects, source="web", target="db", port="80"):
    """As `reach SOURCE --to TARGET --port PORT -n app` finds it."""
    query = Query(source, "app", port=port and parse_port_flag(port))
    return check_target(FileInventory(objects, "app"), query, target)
