"""Kyverno: a map of policy to rule to text from ClusterPolicy, and `Policy P failed: TEXT` from the CEL kinds."""

import re
from collections.abc import Iterator

from kubectl_secure.refusals.engines.wire import flat, pointer, webhook, within_pod
from kubectl_secure.refusals.violation import Violation

_HEADER = re.compile(r"was\s+blocked\s+due\s+to\s+the\s+following\s+policies:?|for\s+resource\s+(?:violation|error)s?:")
_CEL = re.compile(r"(?:^|; |Warning: )Policy (\S{1,300}) (?:failed|error): ")
_WARNING = re.compile(r"(?:^|Warning: )policy ([^\s.]{1,300})\.(\S{1,300}): ")
_FRAGMENT = re.compile(r"[Vv]alidation rule '([^']{1,300})' failed|[Rr]ule (\S{1,300}?)(?:\[\d+\])? failed at path ")
# An event or a chat message has lost the line ends, and with them all but this much of the map.
_RUN_TOGETHER = re.compile(r"(?<!\S)(?:([a-z0-9][\w./-]{0,300}): )?([\w.-]{1,300}): (?:['\"|] ?)?(?=[Vv]alidation )")
_SKIPPED = re.compile(r"preconditions not met|rule skipped")


def parse(text: str) -> list[Violation]:
    name, body = webhook(text)
    words = flat(body)
    if header := _HEADER.search(body):
        body = body[header.end() :]
        rules = list(_indented(body)) or list(_run_together(flat(body)))
    elif len(parts := _CEL.split(words)) > 1:
        rules = list(zip(parts[1::2], parts[2::2], strict=True))
    elif warning := _WARNING.search(words):
        rules = [(f"{warning[1]}/{warning[2]}", words[warning.end() :])]
    elif (fragment := _FRAGMENT.search(words)) or "kyverno" in name:
        rules = [((fragment[1] or fragment[2]) if fragment else name, words)]
    else:
        return []
    failed = [(policy, message) for policy, message in rules if not _SKIPPED.match(message)]
    return [Violation("kyverno", policy, message, _paths(message)) for policy, message in failed or rules]


def _indented(body: str) -> Iterator[tuple[str, str]]:
    """The map is YAML, folded near 80 columns. It is read by indentation, which also survives a careless paste."""
    lines = [(len(line) - len(line.lstrip()), line.strip()) for line in body.splitlines() if line.strip()]
    entries: list[tuple[str, list[str]]] = []
    policy, rule_indent = "", None
    for indent, line in lines:
        key, colon, rest = line.partition(":")
        if indent <= lines[0][0] and colon and not rest and " " not in key:
            policy, rule_indent = key, None
        elif policy and colon and indent > lines[0][0] and rule_indent in (None, indent):
            rule_indent = indent
            entries.append((f"{policy}/{key}", [rest]))
        elif entries:
            entries[-1][1].append(line)
    for name, pieces in entries:
        yield name, _unquote(" ".join(pieces))


def _run_together(words: str) -> Iterator[tuple[str, str]]:
    parts = _RUN_TOGETHER.split(words)
    if len(parts) == 1:
        names = re.match(r"([\w./-]+): ([\w.-]+): ", words)
        yield (f"{names[1]}/{names[2]}", _unquote(words[names.end() :])) if names else ("", words)
    policy = ""
    for named, rule, message in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
        policy = named or policy
        yield f"{policy}/{rule}", flat(message).removesuffix("'").replace("''", "'")


def _unquote(value: str) -> str:
    value = re.sub(r"^[|>][-+]?\d? ", "", flat(value))
    if value.startswith("'"):
        return value[1:].removesuffix("'").replace("''", "'")
    if value.startswith('"'):
        return flat(re.sub(r"\\ \\?|\\n", " ", value[1:].removesuffix('"')).replace('\\"', '"'))
    return value


def _paths(message: str) -> tuple[str, ...]:
    paths = []
    for path in re.findall(r"failed at path (/[^\s']*)", message):
        path = within_pod(path.rstrip("."))
        if key := re.fullmatch(r"(/metadata/(?:labels|annotations)/)(.+)", path):
            path = key[1] + key[2].replace("/", "~1")
        # Under `foreach`, the path starts at the element, which is nearly always a container.
        paths.append(path if path.startswith(("/spec", "/metadata")) or not path else f"/spec/containers/0{path}")
    paths += [pointer(path) for path in re.findall(r"[\[,] ?(spec\.[\w.\[\]]{1,300}?)(?::| is forbidden)", message)]
    return tuple(dict.fromkeys(filter(None, paths)))
