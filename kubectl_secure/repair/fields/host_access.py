"""What opens the node to a pod. Ours has none of it unless the user asked, so taking it away is always their choice."""

from collections.abc import Iterator
from functools import partial

from kubectl_secure.objects.fields import HOST_NAMESPACES
from kubectl_secure.objects.findings import Edit
from kubectl_secure.objects.workload import apply_edits
from kubectl_secure.pod_security.levels import Level, check_pod
from kubectl_secure.refusals.vocabulary import CONTAINER, CONTAINER_CONTEXT, POD_CONTEXT
from kubectl_secure.repair.editor import Editor
from kubectl_secure.repair.fields.field import Basis, Candidate, Field, Question, always


def _restricted(names: tuple[str, ...], question: Question) -> Iterator[Candidate]:
    """What the `restricted` level would change in the fields with these names."""
    edits: list[Edit] = []
    for finding in check_pod(question.draft.pod, Level("restricted")):
        if any(name in field.split("/") for field in finding.fields for name in names):
            edits += finding.edits
    if edits:
        yield Candidate(tuple(edits), Basis.DEFAULT)


def _write_edits(editor: Editor, edits: tuple[Edit, ...]) -> None:
    apply_edits(editor.draft.pod, edits)


def _forbidden(
    *paths: str, remedy: str, words: str = "", spelt: str = "", hides: tuple[str, ...] = (), option: str = ""
) -> Field:
    names = tuple(path.rpartition("/")[2] for path in paths)
    return Field(
        paths=paths,
        words=words,
        spelt=spelt,
        hides=hides,
        remedy=remedy,
        candidates=partial(_restricted, names),
        write=_write_edits,
        option=option,
        flag_value=(lambda _: None) if option else None,
        advice=remedy,
    )


HOST_ACCESS_FIELDS = (
    Field(
        paths=(f"{CONTAINER_CONTEXT}/capabilities/add",),
        words=r"(?:disallowed|non-default|insecure|dangerous|linux|added|adding|additional) capabilit\w+"
        r"|capabilit\w+ (?:\S+ ){0,3}(?:added|not allowed)|add (?:any )?capabilit\w+",
        spelt=r"capabilities\.\??add",
        remedy="remove the capability from capabilities.add",
        candidates=always(None),
        write=lambda editor, _: editor.set_on_containers(("securityContext", "capabilities", "add"), None),
        in_ephemeral=True,
        option="cap_add",
        advice="the rule allows no such capability",
        flag_value=lambda _: None,
    ),
    _forbidden(
        *(f"/spec/{name}" for name in HOST_NAMESPACES),
        words=r"host(?:'s)?[ -](?:namespace|network|pid|ipc)",
        remedy="remove hostNetwork, hostPID and hostIPC",
    ),
    _forbidden(f"{CONTAINER}/ports/*/hostPort", words="host[ -]port", remedy="remove hostPort, and use a Service"),
    _forbidden(
        "/spec/volumes/*/hostPath",
        words=r"host[ -](?:path|mount|director\w+|file ?system)"
        r"|(?:docker|containerd|cri-o|cri|runtime|unix)[ .]sock\w*",
        hides=("/spec/volumes",),
        remedy="use a claim instead of the hostPath volume",
        option="mount_words",
    ),
    _forbidden(
        f"{CONTAINER_CONTEXT}/seLinuxOptions",
        spelt=r"selinux\w*",
        hides=("/metadata/labels",),
        remedy="use allowed seLinuxOptions, or none",
    ),
    _forbidden(f"{CONTAINER_CONTEXT}/procMount", words="proc mount", remedy="remove procMount"),
    _forbidden(f"{POD_CONTEXT}/sysctls", spelt="sysctl", remedy="remove the sysctl"),
    _forbidden(f"{CONTAINER_CONTEXT}/windowsOptions/hostProcess", remedy="remove windowsOptions.hostProcess"),
    _forbidden(
        f"{CONTAINER}/livenessProbe/httpGet/host",
        words=r"(?:probes?|lifecycle|hooks?) (?:with )?host",
        spelt=r"httpGet\.host",
        hides=tuple(f"{CONTAINER}/{name}" for name in ("livenessProbe", "readinessProbe", "lifecycle/preStop")),
        remedy="remove `host` from probes and lifecycle hooks",
    ),
)
