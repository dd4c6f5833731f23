"""What the engines' formats share: the webhook prefix and Kubernetes field errors."""

import re

_WEBHOOK = re.compile(r'admission\s+webhook\s+"([^"\s]{1,300})"\s+denied\s+the\s+request:?')
_PATH = r"(?:pod\.|\.)?(?:spec|metadata|containers|initContainers|ephemeralContainers|capabilities)[\w./\[\]-]{0,300}"
_FIELD_ERROR = re.compile(
    rf"(?<![\w.])(?:provider \"?([\w.-]{{1,100}})\"?: )?(?:({_PATH}): )?"
    r"(?:Invalid value|Forbidden|Required value|Unsupported value|Not found)\b"
)
_TEMPLATE = re.compile(r"^(?:/spec/jobTemplate)?/spec/template(?=/)")


def flat(text: str) -> str:
    return " ".join(text.split())


def webhook(text: str) -> tuple[str, str]:
    """The webhook's name and its own words. Text with no such prefix has no name, and is returned whole."""
    match = _WEBHOOK.search(text)
    return (match[1], text[match.end() :]) if match else ("", text)


def within_pod(pointer: str) -> str:
    return _TEMPLATE.sub("", pointer).rstrip("/")


def pointer(path: str) -> str:
    """`spec.containers[0].x` as a JSON pointer. SCC leaves out `spec` and `securityContext`, or doubles the latter."""
    parts = [key or word for key, word in re.findall(r"\[([^\[\]]*)\]|([^.\[\]]+)", path.removeprefix("pod."))]
    if parts[0].endswith("ontainers"):
        parts = ["spec", *parts[:2], "securityContext", *parts[2:]]
    joined = "".join("/" + part.replace("~", "~0").replace("/", "~1") for part in parts)
    return within_pod(joined.replace("/securityContext/securityContext", "/securityContext"))


def field_errors(text: str) -> list[tuple[str, str, str]]:
    """The provider, pointer and words of each distinct item in a list whose only separators may be spaces."""
    matches = [match for match in _FIELD_ERROR.finditer(text) if match[1] or match[2]]
    items, container = [], "/spec/containers/0"
    for match, end in zip(matches, [*(match.start() for match in matches[1:]), len(text)], strict=False):
        words = text[match.start() : end].rstrip(", ")
        if words.count("]") > words.count("["):
            words = words[: words.rindex("]")]
        path = pointer(match[2]) if match[2] else ""
        if path.startswith("/capabilities"):  # It belongs to the container of the item before it.
            path = f"{container}/securityContext{path}"
        if path.endswith("/securityContext") and re.search(r"\bgroup\b", words):  # PodSecurityPolicy stops short here.
            path += "/runAsGroup"
        if named := re.match(r"/spec/\w*ontainers/\d+", path):
            container = named[0]
        items.append((match[1] or "", path, words))
    return list(dict.fromkeys(items))
