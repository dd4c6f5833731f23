"""What the engines' formats share: the webhook prefix and Kubernetes field errors."""

import re
from typing import NamedTuple

from kubectl_secure.objects.kinds import RUNNING_KINDS
from kubectl_secure.refusals.requirement import Relation, Requirement

_WEBHOOK = re.compile(r'admission\s+webhook\s+"([^"\s]{1,300})"\s+denied\s+the\s+request:?')
_PATH = r"(?:pod\.|\.)?(?:spec|metadata|containers|initContainers|ephemeralContainers|capabilities)[\w./\[\]-]{0,300}"
_FIELD_ERROR = re.compile(
    rf"(?<![\w.])(?:provider \"?(?P<provider>[\w.-]{{1,100}})\"?: )?(?:(?P<path>{_PATH}): )?"
    r"(?:Invalid value|Forbidden|Required value|Unsupported value|Not found)\b"
)
# An index or key in brackets, or a field's name.
_PATH_PART = re.compile(r"\[([^\[\]]*)\]|([^.\[\]]+)")
# As CEL and JMESPath say it.
_MISSING_KEY = re.compile(r'(?:no such key: |Unknown key ")([\w-]{1,63})')
_TEMPLATE_POINTERS = ["/" + "/".join(kind.template_path) for kind in RUNNING_KINDS if kind.template_path]


class FieldError(NamedTuple):
    # The SecurityContextConstraints that gave it, if it names one.
    provider: str
    # A JSON pointer into the pod. Empty if it names no field.
    path: str
    message: str


def one_line(text: str) -> str:
    return " ".join(text.split())


def split_webhook_prefix(text: str) -> tuple[str, str]:
    """The webhook's name and its own message. Text with no such prefix has no name, and is returned whole."""
    match = _WEBHOOK.search(text)
    if not match:
        return "", text
    return match[1], text[match.end() :]


def split_at_names(pattern: re.Pattern[str], text: str) -> list[tuple[str, str]]:
    """For each match, the name that its one group holds and the text up to the next match."""
    parts = pattern.split(text)
    return list(zip(parts[1::2], parts[2::2], strict=True))


def missing_fields(error: str) -> list[Requirement]:
    """The field that an expression read and the pod lacks. Only its own name is known, and not its parents'."""
    names = _MISSING_KEY.findall(error)
    paths = (f"/spec/resources/{name}" if name in ("limits", "requests") else f"/spec/{name}" for name in names)
    return [Requirement(path, Relation.PRESENT) for path in paths]


def relative_to_pod(pointer: str) -> str:
    """A pointer into a workload becomes one into its pod template."""
    for prefix in _TEMPLATE_POINTERS:
        if pointer.startswith(f"{prefix}/"):
            return pointer.removeprefix(prefix).rstrip("/")
    return pointer.rstrip("/")


def field_path_to_pointer(path: str) -> str:
    """`spec.containers[0].x` as a JSON pointer into the pod."""
    parts = [index or name for index, name in _PATH_PART.findall(path.removeprefix("pod."))]
    # SCC leaves out `spec` and `securityContext`, or doubles the latter.
    if parts[0].endswith("ontainers"):
        parts.insert(2, "securityContext")
        parts.insert(0, "spec")
    pointer = "".join("/" + part.replace("~", "~0").replace("/", "~1") for part in parts)
    pointer = pointer.replace("/securityContext/securityContext", "/securityContext")
    # The server's internal type has these in the securityContext, and the API has them beside it.
    return relative_to_pod(re.sub(r"/securityContext(?=/host(?:Users|Network|PID|IPC)$)", "", pointer))


def field_errors(text: str) -> list[FieldError]:
    """The distinct items of a list of field errors, whose only separators may be spaces."""
    matches = [match for match in _FIELD_ERROR.finditer(text) if match["provider"] or match["path"]]
    ends = [match.start() for match in matches[1:]] + [len(text)]
    errors = []
    container = "/spec/containers/0"
    for match, end in zip(matches, ends, strict=False):
        message = text[match.start() : end].rstrip(", ")
        # The last item is followed by the bracket that closes the list.
        if message.count("]") > message.count("["):
            message = message[: message.rindex("]")]
        path = field_path_to_pointer(match["path"]) if match["path"] else ""
        # An item about capabilities names no container. It belongs to that of the item before it.
        if path.startswith("/capabilities"):
            path = f"{container}/securityContext{path}"
        # PodSecurityPolicy reports runAsGroup at its parent.
        if path.endswith("/securityContext") and re.search(r"\bgroup\b", message):
            path += "/runAsGroup"
        named_container = re.match(r"/spec/\w*ontainers/\d+", path)
        if named_container:
            container = named_container[0]
        errors.append(FieldError(match["provider"] or "", path, message))
    return list(dict.fromkeys(errors))
