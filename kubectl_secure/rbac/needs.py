"""What each command needs of RBAC."""

from dataclasses import dataclass

from kubectl_secure.objects.workload import KINDS
from kubectl_secure.rbac.roles import Permission


@dataclass(frozen=True)
class Need:
    permission: Permission
    commands: tuple[str, ...]
    # Without it the commands fail. Without the others they lose what `purpose` says.
    required: bool
    purpose: str


_CHECKED = ("Deployment", "StatefulSet", "DaemonSet", "Job", "CronJob")
NEEDS = (
    Need(Permission("create", "pods"), ("shell", "run", "check"), True, "make the pod"),
    Need(Permission("delete", "pods"), ("shell", "run"), True, "remove the pod"),
    Need(Permission("create", "pods/exec"), ("shell", "exec"), True, "enter the pod"),
    Need(Permission("get", "pods"), ("run", "exec"), True, "read the pod"),
    Need(Permission("get", "pods/log"), ("run",), True, "show the output"),
    Need(Permission("create", "pods/attach"), ("run",), True, "send stdin, and end a killed shell"),
    Need(Permission("get", "pods/exec"), ("shell", "exec"), False, "stream without kubectl"),
    Need(Permission("get", "pods/attach"), ("shell", "run"), False, "stream without kubectl"),
    Need(Permission("watch", "pods"), ("shell", "run"), False, "start sooner"),
    Need(Permission("watch", "events"), ("shell", "run"), False, "start sooner, and diagnose"),
    Need(Permission("list", "pods"), ("exec", "check"), False, "find a workload's pods"),
    Need(Permission("patch", "pods/ephemeralcontainers"), ("exec",), False, "use --image"),
    *(
        Need(Permission(verb, KINDS[kind][1], KINDS[kind][0].partition("/")[0]), ("check",), False, purpose)
        for verb, purpose in (("create", "check it"), ("list", "check it live"))
        for kind in _CHECKED
    ),
)
