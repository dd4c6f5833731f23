"""Pods that are someone else's, for `exec` to enter."""

from tests.harness.cluster.waiting import wait_until

BUSYBOX, DISTROLESS = "lab.invalid/numeric:1", "lab.invalid/distroless:1"
RESTRICTED = {
    "runAsNonRoot": True,
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "seccompProfile": {"type": "RuntimeDefault"},
}


def rule(resource, *verbs):
    return {"apiGroups": [""], "resources": [resource], "verbs": list(verbs)}


def container(name="app", image=BUSYBOX, **fields):
    """Its process 1 reaps nothing, so an orphan of ours would show as a zombie."""
    command = {} if image == DISTROLESS else {"command": ["sleep", "9999"]}
    return {"name": name, "image": image, "securityContext": RESTRICTED, **command, **fields}


def pod_spec(*containers, **spec):
    quick = {"automountServiceAccountToken": False, "terminationGracePeriodSeconds": 0}
    return {"containers": list(containers) or [container()], **quick, **spec}


def get(namespace, name="web"):
    return namespace.cluster.api("GET", f"{namespace.path}/pods/{name}")


def start(namespace, *containers, name="web", metadata=None, until="running", **spec):
    """Returns once the first container is in that state."""
    spec = pod_spec(*containers, **spec)
    namespace.cluster.api(
        "POST", f"{namespace.path}/pods", {"metadata": {"name": name, **(metadata or {})}, "spec": spec}
    )
    first = spec["containers"][0]["name"]

    def there():
        statuses = get(namespace, name)["status"].get("containerStatuses", [])
        return any(status["name"] == first and until in status["state"] for status in statuses)

    wait_until(there, 60)
    return namespace


def processes(namespace, *, zombies=True):
    """The command lines in the container `app`, as kubectl finds them."""
    lines = namespace.cluster.kubectl(
        "exec", "-n", namespace.name, "web", "-c", "app", "--", "ps", "-o", "stat,args"
    ).stdout
    rows = [line.split(None, 1) for line in lines.splitlines()[1:]]
    return [args for state, args in rows if "ps -o" not in args and (zombies or state[0] != "Z")]


def assert_untouched(namespace, **options):
    try:
        wait_until(lambda: processes(namespace, **options) == ["sleep 9999"], 5)
    except TimeoutError:
        raise AssertionError(f"left behind: {processes(namespace, **options)}") from None
