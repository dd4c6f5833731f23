"""A set of changes, and the pod that they make of a draft."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from kubectl_secure.objects.fields import CONTAINER_LISTS, dig
from kubectl_secure.objects.findings import Edit, FieldPath
from kubectl_secure.podspec.draft import Draft
from kubectl_secure.refusals.reading import Refusal
from kubectl_secure.repair.editor import Editor, Level
from kubectl_secure.repair.fields.field import Basis, Field
from kubectl_secure.repair.fields.table import FIELDS

_ORDER = {field: index for index, field in enumerate(FIELDS)}
# A field, and for one with keys the key.
Slot = tuple[Field, str]


@dataclass(frozen=True)
class Change:
    field: Field
    # For a field with keys, a map with this one key.
    value: Any
    basis: Basis
    cause: Refusal
    key: str = ""
    level: Level = Level.BOTH
    # It is only advice: a pod that has it is never created.
    needs_user: bool = False
    # It writes over something that the user asked for, and so needs the user too.
    overrides: bool = False
    # The pod may pass without it, which a dry-run has to show.
    may_be_needless: bool = False
    # The change in this slot before it, which comes back if this one is taken back.
    replaced: "Change | None" = None

    @property
    def slot(self) -> Slot:
        return self.field, self.key

    @property
    def effect(self) -> tuple[Slot, str, Level, bool]:
        """Equal for two changes that write the same."""
        return self.slot, repr(self.value), self.level, self.overrides


Plan = dict[Slot, Change]


def without(plan: Plan, slots: Iterable[Slot]) -> Plan:
    result = dict(plan)
    for slot in slots:
        replaced = result.pop(slot).replaced
        if replaced:
            result[slot] = replaced
    return result


def is_advice(changes: Iterable[Change]) -> bool:
    """Whether any of them is one that only the user may make."""
    return any(change.needs_user for change in changes)


def in_order(changes: Iterable[Change]) -> list[Change]:
    return sorted(changes, key=lambda change: _ORDER.get(change.field, -1))


def apply_changes(base: Draft, changes: Iterable[Change]) -> Draft:
    draft = base.copy()
    for change in in_order(changes):
        editor = Editor(draft, change.level, change.overrides)
        change.field.write(editor, change.value)
        draft = editor.draft
    return draft


def fingerprint(draft: Draft) -> str:
    return json.dumps([draft.pod, draft.via_job, draft.job_spec], sort_keys=True, default=str)


def edits_between(before: object, after: object, path: FieldPath = ()) -> Iterator[Edit]:
    if isinstance(after, dict) and isinstance(before, dict | None):
        for key in (before or {}) | after:
            yield from edits_between(dig(before, key), after.get(key), (*path, key))
    elif isinstance(after, list) and path[-1] in CONTAINER_LISTS:
        for index, container in enumerate(after):
            yield from edits_between(dig(before, index), container, (*path, index))
    elif before != after:
        yield Edit(path, after)
