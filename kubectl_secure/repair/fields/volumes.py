"""The emptyDir that keeps /tmp writable under a read-only root, and the rules that are about volumes in general."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from decimal import Decimal

from kubectl_secure.objects.fields import Object, dig
from kubectl_secure.objects.quantity import format_quantity
from kubectl_secure.podspec.draft import HOME, SCRATCH_VOLUME, Draft, has_scratch_mount
from kubectl_secure.refusals.numbers import Unit
from kubectl_secure.refusals.requirement import Relation
from kubectl_secure.repair.editor import Editor, put
from kubectl_secure.repair.fields.field import NEW_PODS, Basis, Candidate, Field, Guessing, Question
from kubectl_secure.repair.fields.ranking import bounds, from_text, most_certain, values_with

_MI = 2**20
_USUAL_SIZES = [size * _MI for size in (1024, 512, 256, 128, 100, 64, 32, 10)]


@dataclass(frozen=True)
class EmptyDir:
    size: int | None = None
    in_memory: bool = False


def _candidates(question: Question) -> Iterator[Candidate]:
    """None removes the volume. For a pod that has none, any other value adds one, since a rule may read the list."""
    volumes = dig(question.draft.pod, "spec", "volumes") or []
    if not volumes:
        yield Candidate(EmptyDir(), Basis.STATED if question.asks(Relation.PRESENT) else Basis.GUESS)
        if question.own:
            return
    known = [*most_certain(question.own), *question.others]
    in_memory = bool(question.choices(["Memory"])) or any(each.value == "Memory" for each in question.others)
    _, largest = bounds(known, Decimal(_MI))
    largest = min([largest, *values_with(Relation.EQUAL, known)])
    size = int(largest) if largest.is_finite() else _USUAL_SIZES[0]
    if question.asks(Relation.ABSENT) and not any(each.key for each in question.own):
        yield Candidate(None, Basis.DEFAULT)
    yield Candidate(EmptyDir(size, in_memory), Basis.STATED if largest.is_finite() else Basis.DEFAULT)
    for size in sorted(from_text(question, Unit.BYTES), reverse=True):
        yield Candidate(EmptyDir(size, in_memory))
    yield Candidate(EmptyDir(64 * _MI, in_memory=True))
    yield Candidate(EmptyDir(_USUAL_SIZES[-1], in_memory))
    yield Candidate(None)


def _roomier(question: Question, empty_dir: EmptyDir | None) -> list[EmptyDir]:
    if empty_dir is None or empty_dir.size is None:
        return []
    sizes = sorted({*_USUAL_SIZES, *from_text(question, Unit.BYTES)}, reverse=True)
    larger = [replace(empty_dir, size=size) for size in sizes if size > empty_dir.size]
    if empty_dir.in_memory:
        return [EmptyDir(), EmptyDir(empty_dir.size), *larger[-2:]]
    return [EmptyDir(), *larger]


def _write(editor: Editor, empty_dir: EmptyDir | None) -> None:
    spec = editor.draft.pod["spec"]
    if empty_dir is None:
        _remove_volumes(editor)
        return
    if not spec.get("volumes"):
        spec["volumes"] = [{"name": SCRATCH_VOLUME, "emptyDir": {}}]
    asked = {volume["name"]: volume for volume in dig(editor.asked_pod, "spec", "volumes") or []}
    for volume in spec["volumes"]:
        # A size limit on the user's own emptyDir could end their work, so that too is their choice.
        if "emptyDir" in volume and volume["name"] not in asked:
            put(volume, {}, ("emptyDir", "sizeLimit"), empty_dir.size and _size_text(empty_dir.size))
            put(volume, {}, ("emptyDir", "medium"), "Memory" if empty_dir.in_memory else None)


def _remove_volumes(editor: Editor) -> None:
    asked = {volume["name"] for volume in dig(editor.asked_pod, "spec", "volumes") or []}
    _keep_only(editor.draft.pod["spec"], "volumes", asked)
    for container, _ in editor.containers():
        _keep_only(container, "volumeMounts", asked)


def _keep_only(parent: Object, key: str, names: set[str]) -> None:
    kept = [entry for entry in parent.pop(key, None) or [] if entry["name"] in names]
    if kept:
        parent[key] = kept


def _size_text(size: int) -> str:
    return format_quantity("memory", Decimal(size))


def _describe(empty_dir: EmptyDir | None, draft: Draft) -> str:
    if empty_dir is None:
        return f"leave {HOME} read-only too"
    if not has_scratch_mount(draft):
        return "add an emptyDir that nothing mounts"
    parts = [f"keep {HOME} in memory"] if empty_dir.in_memory else []
    if empty_dir.size:
        consequence = "writes fail" if empty_dir.in_memory else "the pod is evicted"
        parts.append(f"limit {HOME} to {_size_text(empty_dir.size)} (above which {consequence})")
    return ", ".join(parts)


VOLUMES = Field(
    paths=("/spec/volumes",),
    words=r"(?:flex)?volume|memory[ -]backed|medium\W{1,3}memory|tmpfs",
    spelt=r"empty ?dir|size ?limit",
    path_pattern=r"/volumes(?:/(.*))?|/(volumeMounts)(?:/.*)?|^/spec/(emptyDir|sizeLimit|medium)",
    units=(Unit.BYTES,),
    family="volumes",
    remedy="use only the volumes that the rule allows",
    candidates=_candidates,
    better_values=_roomier,
    write=_write,
    describe=_describe,
    repairs=NEW_PODS,
    guessing=Guessing.ALWAYS,
    option="mount_words",
    flag_value=lambda empty_dir: empty_dir and empty_dir.size and f"emptydir:{_size_text(empty_dir.size)}:PATH",
)
