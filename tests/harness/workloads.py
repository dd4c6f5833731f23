"""A small workload of each kind."""

LABELS = {"app": "web"}


KINDS = {
    "pod": ("v1", "Pod"),
    "deploy": ("apps/v1", "Deployment"),
    "sts": ("apps/v1", "StatefulSet"),
    "daemonsets.apps": ("apps/v1", "DaemonSet"),
    "ReplicaSet": ("apps/v1", "ReplicaSet"),
    "rc": ("v1", "ReplicationController"),
    "job": ("batch/v1", "Job"),
    "cj": ("batch/v1", "CronJob"),
}


def template(image="numeric", *, mounts=(), **spec) -> dict:
    app = {
        "name": "app",
        "image": f"lab.invalid/{image}:1",
        "command": ["sleep", "600"],
        "env": [{"name": "A", "value": "1"}],
        "ports": [{"containerPort": 80}],
        "readinessProbe": {"exec": {"command": ["true"]}},
        "volumeMounts": [{"name": name, "mountPath": f"/{name}"} for name in mounts],
    }
    return {"metadata": {"labels": LABELS}, "spec": {"containers": [app], **spec}}


def workload(word: str, pod: dict, **more) -> dict:
    api, kind = KINDS[word]
    spec = {"template": pod, "selector": LABELS if word == "rc" else {"matchLabels": LABELS}}
    if word in ("job", "cj"):
        job = {"template": pod | {"spec": pod["spec"] | {"restartPolicy": "Never"}}}
        spec = job if word == "job" else {"schedule": "0 0 1 1 *", "jobTemplate": {"spec": job}}
    spec = pod["spec"] if word == "pod" else spec | more
    return {"apiVersion": api, "kind": kind, "metadata": {"name": "web", "labels": LABELS}, "spec": spec}
