"""Labels, annotations, variables, node selectors and tolerations.

A repair may only remove our own, and select an OS or an architecture. Any other entry claims something, so it is sent
with a placeholder in a dry-run, to learn which keys to advise.
"""

import contextlib
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial

from kubectl_secure.objects.fields import Object, dig
from kubectl_secure.podspec.draft import Draft
from kubectl_secure.podspec.options import TAINT_EFFECTS, parse_annotation, parse_toleration
from kubectl_secure.refusals.examples import example_matching
from kubectl_secure.refusals.requirement import Certainty, Relation
from kubectl_secure.refusals.vocabulary import CONTAINER
from kubectl_secure.refusals.words import offers_exemption
from kubectl_secure.repair.editor import Editor
from kubectl_secure.repair.fields.field import EVERYWHERE, KEEP, NEW_PODS, Basis, Candidate, Field, Guessing, Question

# By key. None removes the entry.
Entries = dict[str, str | None]


class MadeUp(str):
    """A value that only serves a dry-run. The advice shows VALUE in its place."""


PLACEHOLDER = MadeUp("placeholder")
# For a rule that wants a value of some shape and does not say so in a way that we can read.
_OTHER_PLACEHOLDERS = (MadeUp("123456"), MadeUp("name@example.com"))
# It is sent after the guessed keys. If it alone is enough, so is any key, and the advice names none.
ANY_KEY = MadeUp("any-key")
_COMMON_KEYS = ("team", "owner", "app", "env", "environment", "project", "cost-center")
_MAX_WORDS = 12
_MAX_VALUES = 3
_OS, _ARCH = "kubernetes.io/os", "kubernetes.io/arch"
_ARCHITECTURES = ("amd64", "arm64", "ppc64le", "s390x")


def _candidates(
    read: Callable[[Draft, Object], Entries], question: Question, common_keys: Sequence[str] = ()
) -> Iterator[Candidate]:
    present = read(question.draft, question.draft.pod)
    asked = read(question.draft, question.draft.asked)
    ours = [key for key in present if key not in asked]
    spoken = {word.text for word in question.refusal.words}
    banned = [each.key for each in question.own if each.key in present and each.relation is not Relation.EQUAL]
    wanted = _wanted(question, present)

    named = [key for key in ours if key in banned or key in spoken]
    if not named and not question.asks(Relation.ABSENT):
        yield KEEP
    if banned or not wanted:
        yield from _removals(named or ours, needs_user=False)
    if wanted:
        is_stated = any(each.key and each.certainty is Certainty.STATED for each in question.own)
        yield Candidate(wanted, Basis.STATED if is_stated else Basis.DEFAULT, needs_user=True)
    if question.own:
        yield from _removals([key for key in asked if key in banned or key in spoken], needs_user=True)
    # The key may be any word of the text, in any language. The dry-runs that take changes back find which.
    words = [word for word in question.refusal.words if _is_key(word.text) and not word.exempts]
    words.sort(key=lambda word: (not word.is_marked, word.is_plain))
    keys = [word.text for word in words if word.text not in present and (question.own or not word.is_plain)]
    keys = [*keys[:_MAX_WORDS], *(key for key in common_keys if key not in present and not wanted), ANY_KEY]
    yield Candidate(dict.fromkeys(keys, PLACEHOLDER) | wanted, needs_user=True)

    likely = (
        wanted
        or dict.fromkeys([key for key in asked if key in spoken], PLACEHOLDER)
        or {word.text: PLACEHOLDER for word in words if word.is_marked and not word.is_value}
    )
    for value in _values(question, likely) if likely else ():
        entries = {key: value if old == PLACEHOLDER else old for key, old in likely.items()}
        yield Candidate(entries, needs_user=True)


def _values(question: Question, keys: Collection[str]) -> list[str]:
    """For a rule that wants a certain value: those that the text sets apart, and then the words nearest the key."""
    words = [word for word in question.refusal.words if word.text not in keys and not word.exempts]
    place = next((word.start for word in question.refusal.words if word.text in keys), 0)
    set_apart = [
        _example(word.text) if word.is_pattern else word.text for word in words if word.is_value or word.quoted
    ]
    nearest = [word.text for word in sorted(words, key=lambda word: (word.is_plain, abs(word.start - place)))]
    return list(dict.fromkeys([*set_apart[:_MAX_VALUES], *nearest[:_MAX_VALUES], *_OTHER_PLACEHOLDERS]))


def _removals(keys: list[str], *, needs_user: bool) -> Iterator[Candidate]:
    if keys:
        yield Candidate(dict.fromkeys(keys), Basis.DEFAULT, needs_user)


def _wanted(question: Question, present: Entries) -> dict[str, str]:
    """The keys that the rule asks for, each with the value that it gives or a placeholder."""
    wanted: dict[str, str] = {}
    for each in sorted(question.own, key=lambda each: each.value is not None):
        is_met = each.key in present and each.value in (None, present[each.key])
        if (
            not _is_key(each.key)
            or offers_exemption(each.key)
            or each.relation is Relation.ABSENT
            or each.if_present
            or is_met
        ):
            continue
        text = str(each.value).lower() if isinstance(each.value, bool) else str(each.value)
        value = {
            Relation.EQUAL: text,
            Relation.MATCHES: _example(text),
            Relation.STARTS_WITH: MadeUp(text + PLACEHOLDER),
            Relation.ENDS_WITH: MadeUp(PLACEHOLDER + text),
        }.get(each.relation, PLACEHOLDER)
        if wanted.get(each.key, PLACEHOLDER) == PLACEHOLDER:
            wanted[each.key] = value
    return wanted


def _example(pattern: str) -> str:
    return MadeUp(example_matching(pattern, "1234abcd"))


def _is_key(text: str) -> bool:
    try:
        parse_annotation(text, "")
    except ValueError:
        return False
    return True


def _read_map(path: tuple[str, ...], _: Draft, pod: Object) -> Entries:
    return dict(dig(pod, *path) or {})


def _write_map(path: tuple[str, ...], editor: Editor, entries: Entries) -> None:
    for key, value in entries.items():
        editor.set_on_pod((*path, key), value)
    if dig(editor.draft.pod, *path) == {}:
        editor.set_on_pod(path, None)


def _read_variables(draft: Draft, pod: Object) -> Entries:
    container = draft.main if pod is draft.pod else draft.asked_main
    return {variable["name"]: variable.get("value") for variable in container.get("env") or []}


def _write_variables(editor: Editor, entries: Entries) -> None:
    main = editor.draft.main
    fixed = {} if editor.overrides else _read_variables(editor.draft, editor.draft.asked)
    changed = {name: value for name, value in entries.items() if name not in fixed}
    variables = [variable for variable in main.pop("env", None) or [] if variable["name"] not in changed]
    variables += [{"name": name, "value": value} for name, value in changed.items() if value is not None]
    if variables:
        main["env"] = variables


def _node_selector_candidates(question: Question) -> Iterator[Candidate]:
    """Every pod of ours runs on Linux. An architecture is selected only where the rule speaks of one."""
    keys = {each.key for each in question.own}
    architectures = _architectures(question) if _ARCH in keys or question.choices(_ARCHITECTURES) else []
    wants_os = _OS in keys or bool(question.choices(["linux"])) or not (any(keys) or architectures)
    os_entry: Entries = {_OS: "linux"} if wants_os else {}
    for architecture in architectures:
        yield Candidate(
            os_entry | {_ARCH: architecture}, Basis.STATED if question.is_exact(architecture) else Basis.GUESS
        )
    if os_entry and not architectures:
        yield Candidate(os_entry, Basis.STATED if _OS in keys else Basis.GUESS)
    for candidate in _candidates(partial(_read_map, ("spec", "nodeSelector")), question):
        claimed = {key: value for key, value in _entries_of(candidate).items() if key not in (_OS, _ARCH)}
        if claimed:
            yield Candidate(claimed, candidate.basis, needs_user=True)


def _architectures(question: Question) -> list[str]:
    """The server may admit any, and the pod then waits for a node that has it. So prose comes after the commonest."""
    exact = [each for each in _ARCHITECTURES if question.is_exact(each)]
    return list(dict.fromkeys([*exact, _ARCHITECTURES[0], *question.choices(_ARCHITECTURES)]))


def _entries_of(candidate: Candidate) -> Entries:
    return {} if candidate is KEEP else dict(candidate.value)


def _read_tolerations(_: Draft, pod: Object) -> Entries:
    return {each.get("key", ""): each.get("value") for each in dig(pod, "spec", "tolerations") or []}


def _toleration_candidates(question: Question) -> Iterator[Candidate]:
    """A value here is all that follows the key in --toleration."""
    effects = [f":{effect}" for effect in question.choices(TAINT_EFFECTS)]
    for candidate in _candidates(_read_tolerations, question):
        for ending in dict.fromkeys(["", *effects[:1]]):
            entries = {
                key: None if value is None else _after_key(value) + ending
                for key, value in _entries_of(candidate).items()
            }
            if entries:
                yield Candidate(entries, candidate.basis, needs_user=True)


def _after_key(value: str) -> str:
    return "" if value == PLACEHOLDER else f"={value}"


def _write_tolerations(editor: Editor, entries: Entries) -> None:
    spec = editor.draft.pod["spec"]
    tolerations = [each for each in spec.pop("tolerations", None) or [] if each.get("key") not in entries]
    for key, rest in entries.items():
        # A word of the message may be no value of a taint.
        with contextlib.suppress(ValueError):
            tolerations += [] if rest is None else [parse_toleration(key + rest).as_object()]
    if tolerations:
        spec["tolerations"] = tolerations


def _pair(entry: Entries) -> str | None:
    [(key, value)] = entry.items()
    return value and f"{'KEY' if key == ANY_KEY else key}={'VALUE' if isinstance(value, MadeUp) else value}"


def _toleration_flag(entry: Entries) -> str | None:
    [(key, rest)] = entry.items()
    return None if rest is None else ("KEY" if key == ANY_KEY else key) + rest


def _describe_removal(noun: str, consequence: str, entry: Entries, _: Draft) -> str:
    return f"leave out our {noun}{'s' if len(entry) > 1 else ''} {', '.join(entry)}{consequence}"


LABELS = Field(
    paths=("/metadata/labels",),
    words=r"label(?:l?ed|\(s\))?|etiqueta|étiquette|ラベル|标签|метк\w",
    has_keys=True,
    remedy="add the label",
    removal="remove the label",
    candidates=partial(_candidates, partial(_read_map, ("metadata", "labels")), common_keys=_COMMON_KEYS),
    write=partial(_write_map, ("metadata", "labels")),
    describe=partial(_describe_removal, "label", ""),
    repairs=NEW_PODS,
    guessing=Guessing.WITHOUT_CONVENIENCES,
    option="labels",
    flag_value=_pair,
)
ANNOTATIONS = Field(
    paths=("/metadata/annotations",),
    words=r"annotat\w*(?:\(s\))?|anotaci\w+|アノテーション|注解",
    has_keys=True,
    remedy="add the annotation",
    removal="remove the annotation",
    candidates=partial(_candidates, partial(_read_map, ("metadata", "annotations"))),
    write=partial(_write_map, ("metadata", "annotations")),
    describe=partial(_describe_removal, "annotation", ", without which cleanup may not find this pod"),
    repairs=NEW_PODS,
    guessing=Guessing.WITHOUT_CONVENIENCES,
    option="annotations",
    flag_value=_pair,
)
VARIABLES = Field(
    paths=(f"{CONTAINER}/env",),
    words=r"env(?:ironment)? var(?:iable)?",
    has_keys=True,
    key_field="name",
    remedy="set the variable",
    removal="remove the variable",
    candidates=partial(_candidates, _read_variables),
    write=_write_variables,
    describe=partial(_describe_removal, "variable", ""),
    repairs=EVERYWHERE,
    guessing=Guessing.WITHOUT_CONVENIENCES,
    in_ephemeral=True,
    option="env",
    flag_value=_pair,
)
NODE_SELECTOR = Field(
    paths=("/spec/nodeSelector",),
    words=r"node[ -](?:selector|label|pool)|select (?:\w+ ){0,2}node",
    has_keys=True,
    remedy="add the node selector",
    removal="remove the node selector",
    candidates=_node_selector_candidates,
    write=partial(_write_map, ("spec", "nodeSelector")),
    describe=lambda entry, _: "select nodes with " + ",".join(f"{key}={value}" for key, value in entry.items()),
    repairs=NEW_PODS,
    guessing=Guessing.ALWAYS,
    option="node_selector",
    flag_value=_pair,
)
TOLERATIONS = Field(
    paths=("/spec/tolerations",),
    words=r"tolerat\w+|taint(?:ed)?",
    has_keys=True,
    key_field="key",
    remedy="add the toleration",
    removal="remove the toleration",
    candidates=_toleration_candidates,
    write=_write_tolerations,
    guessing=Guessing.AS_ADVICE,
    option="tolerations",
    flag_value=_toleration_flag,
)
