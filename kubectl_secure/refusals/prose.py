"""Work out what is wrong with the pod from a violation's paths and words. No policy's name is used."""

import re
from functools import lru_cache

from kubectl_secure.objects.quantity import RESOURCES
from kubectl_secure.refusals.topics import BY_NAME, CONTAINER, TOPICS, Topic
from kubectl_secure.refusals.violation import Violation

MAX_READ = 4000  # Only this many characters of a message are read. A rule names its fields well before that.
_NAME = r"[a-z0-9][a-z0-9-]{0,62}"
_QUOTED = rf"[<\"'`]{_NAME}[>\"'`]"
_CONTAINERS = re.compile(
    rf"(?:([Ii]nit|[Ee]phemeral)[ -]?)?[Cc]ontainers?:? "
    rf"((?:{_QUOTED}(?:, )?){{1,20}}|\[{_NAME}(?:[ ,]+{_NAME}){{0,20}}\])"
    rf"|\bfor: ({_NAME}(?:,{_NAME}){{0,20}})|(?:[Cc]ontainer|is (?:not )?allowed): ({_NAME})(?=[.,]|$)"
    rf"|[Cc]ontainer ([a-z0-9]+-{_NAME}|{_NAME}(?= (?:is attempting|has probe)))"
)
# Names of objects, URLs and lists of allowed values contain words that would be mistaken for topics.
_NOISE = re.compile(
    r"https?://\S+|\b[Pp]od(?::? <|: |/| \")[\w.-]+|(?:(?<=image)|(?<=repo)|(?<=tag)|(?<=digest)) <[^<>]*>"
    r"|running image: \S+"
    r"|(?:[Rr]ule|[Pp]olicy) '?[\w.]+-[\w.-]+'?|failed at path \S*|Found (?:at|labels):[^.]*|\(policy [^()]*\)"
    r"|[Aa]llowed volume types|\bprovider [\w\"-]+:"
)
_ALLOWED = re.compile(r"((?<!not )(?:[Aa]llowed|Forbidden) [\w ]{1,30}?(?::| are)) [\[{].*?[\]}](?:\.\s|\.?$)")
_VAGUE = re.compile(r"(?:/spec|/metadata)?(?:/\w*ontainers(?:/\d+)?)?(?:/securityContext(?:/capabilities)?)?")
_KEY = r"(?:[a-z0-9.-]{1,253}/)?[A-Za-z0-9][\w.-]{0,62}(?<![.-])"
_NOT_KEYS = frozenset(
    [
        "a",
        "an",
        "the",
        "any",
        "all",
        "is",
        "are",
        "must",
        "should",
        "on",
        "of",
        "for",
        "from",
        "to",
        "with",
        "that",
        "this",
        "and",
        "or",
        "required",
        "missing",
        "following",
        "these",
        "key",
        "keys",
        "value",
        "values",
        "pod",
        "pods",
        "common",
        "standard",
        "recommended",
        "mandatory",
        "be",
        "in",
        "not",
        "no",
        "its",
        "have",
        "has",
        "set",
        "one",
        "valid",
    ]
)


def relevant_text(violation: Violation) -> str:
    """The message without names and lists of allowed values, followed by what the policy itself says."""
    text = _ALLOWED.sub(r"\1 ", violation.message[:MAX_READ])
    return _NOISE.sub(" ", _CONTAINERS.sub(" container ", text)) + " " + violation.evidence[:MAX_READ]


@lru_cache(maxsize=256)
def topics(violation: Violation) -> tuple[Topic, ...]:
    if violation.engine == "rbac" or violation.outage or (violation.engine in ("psp", "scc") and not violation.paths):
        return ()
    exact = [path for path in violation.paths if not _VAGUE.fullmatch(path)]
    found = [topic for path in exact if (topic := topic_at(path))]
    if violation.engine == "quota":
        return tuple(dict.fromkeys(found)) or tuple(t for t in _in_text(violation.message) if t.name in _QUOTA_SCOPES)
    if not found or len(exact) < len(violation.paths):
        text = relevant_text(violation)
        for key in keys(violation, "labels") + keys(violation, "annotations"):  # One may be called `env` or `image`.
            text = re.sub(rf"(?<![\w-]){re.escape(key)}(?![\w-])", " ", text)
        found += _in_text(text)
    return tuple(dict.fromkeys(found))


_QUOTA_SCOPES = ("priorityClass", "deadline")


def _in_text(text: str) -> list[Topic]:
    named = [topic for topic in TOPICS if topic.name_pattern.search(text)]
    settled = {topic.family for topic in named} - {""}
    found = [t for t in TOPICS if t in named or (t.family not in settled and t.prose_pattern.search(text))]
    names = {topic.name for topic in found}
    # The words for a specific topic can include those for a general one, as "image pull policy" includes "image".
    for specific, general in _SPECIFIC_AND_GENERAL:
        if specific in names:
            found = [topic for topic in found if topic.name != general]
    return found


_SPECIFIC_AND_GENERAL = (
    ("seccomp", "annotations"),
    ("apparmor", "annotations"),
    ("pullPolicy", "image"),
    ("pullSecret", "image"),
    ("token", "serviceAccount"),
    ("probeHost", "probes"),
    ("hostPath", "volumes"),
    ("selinux", "labels"),
)


def topic_at(path: str) -> Topic | None:
    parts = path.split("/")
    if parts[1:3] == ["metadata", "annotations"]:
        return BY_NAME["seccomp" if "seccomp" in path else "apparmor" if "apparmor" in path else "annotations"]
    if parts[1:3] == ["metadata", "labels"]:
        return BY_NAME["labels"]
    for part in reversed(parts):
        for topic in TOPICS:
            if any(part == field.removesuffix("/type").rpartition("/")[2] for field in topic.fields):
                return topic
    return None


def is_spelled_out(violation: Violation, topic: Topic) -> bool:
    if topic.name in ("labels", "annotations"):
        return bool(keys(violation, topic.name))
    return bool(topic.name_pattern.search(relevant_text(violation)))


def container_names(violation: Violation) -> list[str]:
    found = (" ".join(groups[1:]) for groups in _CONTAINERS.findall(violation.message[:MAX_READ]))
    return list(dict.fromkeys(name for listed in found for name in re.findall(_NAME, listed)))


def resource_fields(violation: Violation) -> list[str]:
    """Such as `limits.cpu`. Unless the text says which, both requests and limits, of CPU and memory."""
    exact = [match for path in violation.paths if (match := re.search(r"/resources/(\w+)/([\w-]+)$", path))]
    if exact:
        return list(dict.fromkeys(f"{match[1]}.{match[2]}" for match in exact))
    text = (
        (relevant_text(violation) + " " + " ".join(violation.paths)).lower().replace("ephemeral storage", RESOURCES[2])
    )
    if explicit := re.findall(rf"(requests|limits)\W{{1,3}}({'|'.join(RESOURCES)})", text):
        return list(dict.fromkeys(f"{side}.{resource}" for side, resource in explicit))
    # "CPU and memory requests and memory limits" is two phrases, and asks for no CPU limit.
    words = " ".join(re.findall(rf"\b(?:{'|'.join(RESOURCES)}|request|limit)", text)) + " "
    phrases = re.findall(rf"((?:(?:{'|'.join(RESOURCES)}) )+)((?:request |limit )+)", words)
    if len(phrases) > 1 and "".join(map("".join, phrases)) == words:
        pairs = (f"{side}s.{name}" for names, sides in phrases for side in sides.split() for name in names.split())
        return list(dict.fromkeys(pairs))
    sides = [side for side in ("limits", "requests") if re.search(rf"\b{side[:-1]}(?:s|ed)?\b", text)]
    if "defaulted" in text:
        sides = ["requests"]
    resources = [resource for resource in RESOURCES if re.search(rf"\b{resource}", text)]
    return [f"{side}.{resource}" for side in sides or ("limits", "requests") for resource in resources or RESOURCES[:2]]


def probe_fields(violation: Violation) -> list[str]:
    text = (violation.message[:MAX_READ] + violation.evidence + " ".join(violation.paths)).lower()
    named = [f"{kind}Probe" for kind in ("liveness", "readiness", "startup") if kind in text]
    return named or ["livenessProbe", "readinessProbe"]


def keys(violation: Violation, kind: str) -> list[str]:
    """The label or annotation keys that are asked about. `kind` is `labels` or `annotations`."""
    prefix = f"/metadata/{kind}/"
    if found := [path.removeprefix(prefix).replace("~1", "/") for path in violation.paths if path.startswith(prefix)]:
        return found
    text = re.sub(r"https?://\S+", "", violation.message[:MAX_READ]).partition("Found ")[0] + " " + violation.evidence
    word, quoted = rf"(?i:{kind[:-1]})(?:s|\(s\))?", rf"[`'\"<]{_KEY}[`'\">]"
    for pattern in (
        rf"{kind}\W?\[\??({quoted})|({quoted}) in [\w.?]*{kind}|metadata\.\??{kind}\.\??({_KEY})",
        rf"{word}(?: (?:of|with|the|key|named|called|required|missing|are|is)){{0,6}}:? ?"
        rf"[\[{{]?((?:{quoted}(?:,? (?:and )?|,)?){{1,20}})",
        rf"((?:{quoted},? (?:and )?){{1,10}}){word}",
        rf"{word}:? \[({_KEY}(?:,? {_KEY}){{0,10}})\]",
        rf"{word}(?: key)?: ?[\[{{]?({_KEY}(?:, ?{_KEY}){{0,10}})",
        rf"(?i:{kind[:-1]}) ({_KEY})|{word} ((?=[\w-]+[./]\w){_KEY})",
        rf"(?<![\w./=-])({_KEY}) {word}",
    ):
        listed = " ".join(group for match in re.finditer(pattern, text) for group in match.groups() if group)
        if found := [key for key in re.findall(_KEY, listed) if key.lower() not in _NOT_KEYS]:
            return list(dict.fromkeys(found))
    return []


def fields(violation: Violation) -> list[str]:
    """JSON pointers into the pod. A container's index is 0 unless the text gives it, or `*` if it names several."""
    exact = [path for path in violation.paths if not _VAGUE.fullmatch(path)]
    pointers = []
    for topic in topics(violation):
        given = [path for path in exact if topic_at(path) is topic]
        if given and not (
            topic.name in _REFINED and given[0].endswith(("resources", "labels", "annotations", "Profile"))
        ):
            pointers += given
        if not given or len(exact) < len(violation.paths) or given[-1] not in pointers:
            pointers += [field.replace(CONTAINER, _container(violation)) for field in _fields_of(topic, violation)]
    return list(dict.fromkeys(pointers or exact))


_REFINED = ("resources", "labels", "annotations", "seccomp")


def _fields_of(topic: Topic, violation: Violation) -> list[str]:
    if topic.name in ("labels", "annotations"):
        named = keys(violation, topic.name)
        return [f"{topic.fields[0]}/{key.replace('/', '~1')}" for key in named] or list(topic.fields)
    if topic.name == "probes":
        return [f"{CONTAINER}/{field}" for field in probe_fields(violation)]
    if topic.name == "resources":
        vague = not re.search("cpu|memory|ephemeral.storage", relevant_text(violation), re.IGNORECASE)
        chosen = (field.partition(".")[0] if vague else field.replace(".", "/") for field in resource_fields(violation))
        return [f"{topic.fields[0]}/{field}" for field in chosen]
    text = relevant_text(violation).lower().replace("host ", "host")
    return [field for field in topic.fields if field.rpartition("/")[2].lower() in text] or list(topic.fields)


def _container(violation: Violation) -> str:
    for path in violation.paths:
        if indexed := re.match(r"/spec/\w*ontainers/\d+", path):
            return indexed[0]
    names = container_names(violation)
    text = violation.message[:MAX_READ]
    if re.search(r"(?<![.\w])init[ -]?containers?\b", text, re.IGNORECASE):
        return "/spec/initContainers/*"
    # `debugger-` is how kubectl debug names its containers.
    debugging = any(name.startswith("debugger-") for name in names)
    if debugging or re.search(r"(?<![.\w])ephemeral ?containers?\b", text, re.IGNORECASE):
        return "/spec/ephemeralContainers/0"
    return "/spec/containers/*" if len(names) > 1 else CONTAINER
