"""The names of the pod and of our container, where the user chose none."""

import hashlib
import re
from collections.abc import Iterator
from dataclasses import replace

from kubectl_secure.objects.fields import containers, dig, find_container
from kubectl_secure.podspec import lifetime
from kubectl_secure.refusals.examples import example_matching
from kubectl_secure.refusals.numbers import Unit
from kubectl_secure.refusals.requirement import Relation
from kubectl_secure.refusals.vocabulary import CONTAINER
from kubectl_secure.repair.editor import Editor
from kubectl_secure.repair.fields.field import (
    EVERYWHERE,
    THROWAWAY_PODS,
    Basis,
    Candidate,
    Field,
    Guessing,
    Question,
    says,
)
from kubectl_secure.repair.fields.ranking import from_text, values_with

_DNS_LABEL = re.compile(r"[a-z0-9](?:[-a-z0-9]{0,61}[a-z0-9])?")
_MAX_LENGTH = 63
# With fewer characters, two sessions could get the same name.
_UNIQUE_LENGTH = 5
_MAX_FROM_TEXT = 4


def _names(question: Question, current: str, *, must_be_unique: bool) -> Iterator[Candidate]:
    unique = hashlib.sha256(question.draft.asked["metadata"]["name"].encode()).hexdigest()[:8]
    stated = list(_stated(question, current, unique, must_be_unique))
    guessed = list(_from_words(question, current, unique, must_be_unique))[:_MAX_FROM_TEXT]
    for name in dict.fromkeys(stated + guessed):
        if _DNS_LABEL.fullmatch(name):
            yield Candidate(name, Basis.STATED if name in stated else Basis.GUESS)


def _stated(question: Question, current: str, unique: str, must_be_unique: bool) -> Iterator[str]:
    yield from question.strings(Relation.EQUAL)
    known = replace(question, own=[*question.own, *question.others])
    longest = int(min(values_with(Relation.MAX_LENGTH, known.own), default=_MAX_LENGTH))
    for pattern in question.strings(Relation.MATCHES):
        yield _from_pattern(pattern, unique)
    prefixes, suffixes = known.strings(Relation.STARTS_WITH), known.strings(Relation.ENDS_WITH)
    if prefixes or suffixes or longest < _MAX_LENGTH:
        prefix, suffix = "".join(prefixes[:1]), "".join(suffixes[:1])
        yield _fit(prefix, current.removeprefix(prefix).removesuffix(suffix), suffix, longest, unique)
    if question.strings(Relation.NOT_EQUAL) and not must_be_unique:
        yield "main"


def _from_words(question: Question, current: str, unique: str, must_be_unique: bool) -> Iterator[str]:
    words = [word for word in question.refusal.words if not word.exempts and word.text != current]
    for word in words:
        if word.is_pattern:
            yield _from_pattern(word.text, unique)
        elif word.text.endswith("-"):
            yield from (_fit(word.text, middle, "", _MAX_LENGTH, unique) for middle in (current, unique))
        elif word.text.startswith("-"):
            yield from (_fit("", middle, word.text, _MAX_LENGTH, unique) for middle in (current, unique))
    # Without a word about names, any other word of the text would be too wild a guess.
    whole = [word.text for word in words if word.quoted or (question.own and word.is_value)]
    if not must_be_unique:
        yield from whole + [name for name in question.refusal.containers if question.own]
    if question.own:
        yield from (_fit(f"{text}-", current, "", _MAX_LENGTH, unique) for text in whole)
        lengths = [length for length in from_text(question, Unit.NONE) if _UNIQUE_LENGTH <= length < len(current)]
        yield from (_fit("", current, "", length, unique) for length in lengths)


def _from_pattern(pattern: str, unique: str) -> str:
    example = example_matching(pattern, unique)
    if pattern.endswith("$"):
        return example if example[:1].isalnum() else unique + example
    return f"{example.removesuffix('-')}-{unique}"


def _fit(prefix: str, middle: str, suffix: str, longest: int, unique: str) -> str:
    room = longest - len(prefix) - len(suffix)
    if len(middle) > room:
        middle = f"sh-{unique}"[: max(room, _UNIQUE_LENGTH)]
    return prefix + middle + suffix


def _write_pod_name(editor: Editor, name: str) -> None:
    if editor.draft.purpose != "workload" and (editor.overrides or not editor.draft.has_users_name):
        editor.draft.pod["metadata"]["name"] = name


def _write_container_name(editor: Editor, name: str) -> None:
    draft, old = editor.draft, editor.draft.container
    if draft.purpose == "workload" or find_container(draft.pod, name):
        return
    # What the user asked of a container is found by its name.
    draft = replace(draft, asked=replace(draft, pod=draft.asked).copy().pod)
    for pod in (draft.pod, draft.asked):
        for container in containers(pod):
            if container["name"] == old:
                container["name"] = name
            for variable in container.get("env") or []:
                if dig(variable, "valueFrom", "resourceFieldRef", "containerName") == old:
                    variable["valueFrom"]["resourceFieldRef"]["containerName"] = name
    annotations = dig(draft.pod, "metadata", "annotations") or {}
    if annotations.get(lifetime.CONTAINER) == old and not editor.is_ephemeral:
        annotations[lifetime.CONTAINER] = name
    editor.draft = replace(draft, container=name)


POD_NAME = Field(
    paths=("/metadata/name",),
    spelt=r"metadata\.name|generateName",
    words=r"pod(?:'s)? name|names? of (?:\w+ ){0,2}pod|pods? (?:\w+ ){1,3}(?:named|called)|naming \w+",
    path_pattern="^/metadata/(?:name|generateName)",
    remedy="name the pod as the rule wants",
    candidates=lambda question: _names(question, question.draft.name, must_be_unique=True),
    write=_write_pod_name,
    describe=says("name the pod {}"),
    repairs=THROWAWAY_PODS,
    guessing=Guessing.ALWAYS,
    other_flag="--name NAME",
    flag_value=str,
)
CONTAINER_NAME = Field(
    paths=(f"{CONTAINER}/name",),
    spelt=r"containers?\[\S{1,3}\]\.name",
    words=r"container(?:'s)? name|names? of (?:\w+ ){0,2}container|containers? (?:\w+ ){1,3}(?:named|called)",
    path_pattern=r"ontainers/name",
    remedy="name the container as the rule wants",
    candidates=lambda question: _names(question, question.draft.container, must_be_unique=False),
    write=_write_container_name,
    describe=says("name the container {}"),
    repairs=EVERYWHERE,
    guessing=Guessing.ALWAYS,
    in_ephemeral=True,
)
