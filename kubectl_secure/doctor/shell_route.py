"""How a shell would reach its command: by exec, or where that is refused by an attach or the pod's log."""

from dataclasses import dataclass
from functools import partial
from typing import Literal

from kubectl_secure.api.client import Client
from kubectl_secure.api.parallel import Background
from kubectl_secure.api.stream_interface import StreamRequest
from kubectl_secure.errors import Failure, Refused
from kubectl_secure.podspec.draft import Draft
from kubectl_secure.podspec.own_command import Mode, refuse_if_changed, with_own_command
from kubectl_secure.rbac.permissions import allowed
from kubectl_secure.rbac.roles import Permission
from kubectl_secure.refusals.violation import Violation
from kubectl_secure.repair.admission import admit
from kubectl_secure.repair.admitted import Admission
from kubectl_secure.session.stream_refusals import StreamRefused, StreamVerdict, ask_about_stream
from kubectl_secure.session.without_exec import BY_ATTACH, BY_LOG
from kubectl_secure.session.wrapper import Wrapper


@dataclass(frozen=True)
class ShellRoute:
    # None if there is no way.
    through: Literal["exec", "attach", "log"] | None
    # The outcome of the dry-run of the pod that this way needs.
    pod: Admission | Failure
    exec: StreamVerdict
    # Asked only where exec is refused.
    attach: StreamVerdict | None = None

    @property
    def repairs(self) -> list[tuple[str, Violation]]:
        if isinstance(self.pod, Failure):
            return []
        if not (self.through and self.exec_rule):
            return self.pod.repairs
        return [*self.pod.repairs, (BY_ATTACH if self.through == "attach" else BY_LOG, self.exec_rule)]

    @property
    def exec_rule(self) -> Violation | None:
        return self.exec.refusal.violation if isinstance(self.exec.refusal, StreamRefused) else None


def find_route(client: Client, draft: Draft) -> ShellRoute:
    """Admission is asked about the shell's pod by name, though no such pod exists."""
    names = draft.namespace, draft.name, draft.container
    argv = Wrapper((), stdin=True, size=None).argv()
    plain_pod = Background(partial(_dry_run, client, draft))
    exec_verdict = ask_about_stream(client, StreamRequest(*names, argv, tty=True))
    if not exec_verdict.refusal:
        return ShellRoute("exec", plain_pod.result(), exec_verdict)

    def may_get(resource: str) -> bool:
        return allowed(client, Permission("get", resource), draft.namespace, draft.name) is not False

    def own_pod(mode: Mode) -> Admission | Failure:
        return _dry_run(client, with_own_command(draft, argv, mode, throwaway=True), holds_command=True)

    attach_verdict = ask_about_stream(client, StreamRequest(*names, tty=True))
    if may_get("pods"):
        if not attach_verdict.refusal:
            pod = own_pod(Mode.TERMINAL)
            if not isinstance(pod, Refused):
                return ShellRoute("attach", pod, exec_verdict, attach_verdict)
            attach_verdict = StreamVerdict(Refused(f"a pod with stdin and a terminal is {pod.message}"))
        if may_get("pods/log"):
            return ShellRoute("log", own_pod(Mode.LOG), exec_verdict, attach_verdict)
    return ShellRoute(None, plain_pod.result(), exec_verdict, attach_verdict)


def _dry_run(client: Client, draft: Draft, *, holds_command: bool = False) -> Admission | Failure:
    try:
        admission = admit(client, draft)
        if holds_command:
            refuse_if_changed(admission.draft, admission.returned)
    except Failure as error:
        return error
    return admission
