"""Small workloads for the tests of `check` and `fix`."""

import copy

CONTAINER = {"name": "app", "image": "lab.invalid/distroless:1"}
HARDENED = {
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "runAsNonRoot": True,
    "seccompProfile": {"type": "RuntimeDefault"},
}
# It has no securityContext, and a comment that is not ASCII.
POD_YAML = """\
apiVersion: v1
kind: Pod
metadata:
  name: web # é
spec:
  containers:
  - name: web
    image: nginx
"""


def workload(kind="Deployment", *, hardened=True, name="web", **pod_spec):
    """It meets `restricted` if `hardened`. Only a Pod or a DaemonSet starts a pod as it is."""
    container = dict(CONTAINER)
    if hardened:
        container["securityContext"] = copy.deepcopy(HARDENED)
    template = {"metadata": {"labels": {"app": name}}, "spec": {"containers": [container], **pod_spec}}
    if kind == "Pod":
        api_version = "v1"
        spec = template["spec"]
    elif kind in ("Job", "CronJob"):
        api_version = "batch/v1"
        template["spec"]["restartPolicy"] = "Never"
        spec = {"template": template, "suspend": True}
        if kind == "CronJob":
            spec = {"schedule": "0 0 1 1 *", "jobTemplate": {"spec": spec}}
    else:
        api_version = "apps/v1"
        spec = {"template": template, "selector": {"matchLabels": {"app": name}}}
        if kind != "DaemonSet":
            spec["replicas"] = 0
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec}
