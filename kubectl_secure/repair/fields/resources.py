"""Requests and limits: present, absent, within bounds, equal, or in a ratio."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import NamedTuple

from kubectl_secure.objects.fields import dig
from kubectl_secure.objects.quantity import format_quantity, parse_quantity
from kubectl_secure.podspec.draft import Draft
from kubectl_secure.refusals.numbers import Unit
from kubectl_secure.refusals.reading import by_field
from kubectl_secure.refusals.requirement import Certainty, Relation, Requirement
from kubectl_secure.refusals.vocabulary import CONTAINER
from kubectl_secure.repair.editor import Editor, put
from kubectl_secure.repair.fields.field import NEW_PODS, Basis, Candidate, Field, Guessing, Question
from kubectl_secure.repair.fields.ranking import bounds, most_certain, values_with

_MI = Decimal(2**20)
_MAX_FROM_TEXT = 3
_SIDES = ("requests", "limits")
# Words that are about both CPU and memory.
_GENERAL_WORDS = (
    r"resource (?:limit|request|requirement)|limits|requests and|qos|best-?effort|burstable|guaranteed|resources"
)


class Sizes(NamedTuple):
    request: Decimal | None
    limit: Decimal | None


@dataclass(frozen=True)
class _Resource:
    name: str
    unit: Unit
    # A small request, so that the pod fits anywhere, and a limit that leaves room to work.
    request: Decimal
    limit: Decimal
    # For a rule that has a range and does not give it.
    sizes_to_try: tuple[Decimal, ...]
    # Under a smaller limit a container does not start, or not in good time.
    smallest_limit: Decimal
    # The smallest difference that we write, and what a number with no unit most likely counts.
    step: Decimal
    bare_unit: Decimal
    # What happens to a container that goes over its limit, if it is more than being slowed.
    over_limit: str = ""

    def sizes_in(self, container: object) -> Sizes:
        return Sizes(*(parse_quantity(dig(container, "resources", side, self.name)) for side in _SIDES))

    def candidates(self, question: Question) -> Iterator[Candidate]:
        field = _FIELDS[self.name]
        own = most_certain(question.own) + [each for each in question.own if each.value is None]
        standing = by_field(question.facts.standing_requirements(), [field]).get(field, [])
        others = [*question.others, *standing]
        current = self.sizes_in(question.draft.main)
        asked = self.sizes_in(question.draft.asked_main)
        # What is free in a quota today says nothing about what a long-running pod needs.
        needs_user = question.draft.purpose == "run" and any(each.temporary for each in own)
        basis = Basis.DEFAULT
        if any(each.value is not None for each in own):
            basis = (
                Basis.STATED if all(each.certainty is Certainty.STATED for each in most_certain(own)) else Basis.GUESS
            )

        usual = Sizes(current.request or self.request, current.limit or self.limit)
        named = self._named_sides(own, current, usual)
        # A number in prose may be the size of a node. The server admits that as readily as a good one.
        if values_with(Relation.EQUAL, own) and not question.has_exact_value:
            default = self._nearest(named, [each for each in own if each.relation is not Relation.EQUAL] + others)
            yield Candidate(default or named, Basis.DEFAULT, needs_user)
        for start in (named, usual) if own else (usual,):
            # The user's own sizes stay if they can. Otherwise the nearest to them is advice.
            for requirements in (own + others + _pinned(asked), own + others, own):
                sizes = self._nearest(start, requirements)
                if sizes is not None:
                    yield Candidate(sizes, basis, needs_user)
                    break
        if question.refusal.violation.complete:
            return
        # A number or a ban may have been misread, and must not rule a size out.
        only_present = [each for each in own if each.relation is Relation.PRESENT]
        for guess in self._guesses(question):
            fits = (self._nearest(guess, known + _pinned(asked)) for known in (own + others, only_present + others))
            for sizes in dict.fromkeys(fits):
                if sizes is not None:
                    yield Candidate(sizes)
        if question.own:
            yield from map(Candidate, (Sizes(self.request, None), Sizes(None, None)))

    def _named_sides(self, own: Sequence[Requirement], current: Sizes, usual: Sizes) -> Sizes:
        """A limit is set only if the rule speaks of one. A request always is, or the limit would become the request."""
        sides = {each.key for each in own if each.key} or set(_SIDES)
        if any(each.relation is Relation.MAX_RATIO or (each.value is not None and not each.key) for each in own):
            sides = set(_SIDES)
        return Sizes(usual.request, usual.limit if "limits" in sides else current.limit)

    def _guesses(self, question: Question) -> Iterator[Sizes]:
        """A request and limit of one amount meet most rules about that amount. `better_values` then parts them."""
        in_text = self._amounts_in_text(question)
        yield from (Sizes(amount, amount) for amount in in_text)
        if len(in_text) > 1:
            yield Sizes(min(in_text), max(in_text))
        # The pod's limit may be one that another rule has accepted.
        limit = self.sizes_in(question.draft.main).limit
        if limit and question.own:
            yield Sizes(limit, limit)
        yield Sizes(self.request, self.request)
        yield Sizes(self.request, None)
        yield from (Sizes(amount, amount) for amount in self.sizes_to_try)

    def _amounts_in_text(self, question: Question) -> list[Decimal]:
        numbers = [number for number in question.refusal.numbers if not number.incidental]
        amounts = [number.value for number in numbers if number.unit is self.unit]
        if not amounts and question.own:
            amounts = [number.value * self.bare_unit for number in numbers if number.unit is Unit.NONE]
        usable = [amount for amount in dict.fromkeys(amounts) if self.smallest_limit <= amount <= self.limit * 128]
        return sorted(usable, key=lambda amount: abs((amount / self.request).ln()))[:_MAX_FROM_TEXT]

    def _nearest(self, start: Sizes, requirements: Sequence[Requirement]) -> Sizes | None:
        """The sizes that meet the requirements with the request nearest to the start, or None if none do."""
        has_request, has_limit = (
            _is_set(side, amount, requirements) for side, amount in zip(_SIDES, start, strict=True)
        )
        request_low, request_high = self._range("requests", requirements)
        limit_low, limit_high = self._range("limits", requirements)
        limit_low = max(limit_low, self.smallest_limit)
        ratio = max(min(values_with(Relation.MAX_RATIO, requirements), default=Decimal("Infinity")), Decimal(1))
        if has_limit:
            request_low, request_high = max(request_low, limit_low / ratio), min(request_high, limit_high)
        request_low = max(request_low, self.step)
        if request_low > request_high or (has_limit and limit_low > limit_high):
            return None if has_request or has_limit else Sizes(None, None)
        request = min(max(start.request or self.request, self._round(request_low, up=True)), request_high)
        limit = max(min(start.limit or self.limit, limit_high, request * ratio), limit_low, request)
        return Sizes(request if has_request else None, self._round(limit) if has_limit else None)

    def _range(self, side: str, requirements: Sequence[Requirement]) -> tuple[Decimal, Decimal]:
        on_side = [each for each in requirements if each.key in (side, "")]
        low, high = bounds(on_side, self.step)
        exact = [value for value in values_with(Relation.EQUAL, on_side) if low <= value <= high]
        if values_with(Relation.EQUAL, on_side):
            return (exact[0], exact[0]) if exact else (Decimal(1), Decimal(0))
        return low, high

    def _round(self, amount: Decimal, *, up: bool = False) -> Decimal:
        return parse_quantity(format_quantity(self.name, amount, round_up=up)) or amount

    def better_values(self, question: Question, sizes: Sizes) -> list[Sizes]:
        nearer = [
            Sizes(request, limit)
            for request in filter(None, (self.request, sizes.request))
            for limit in (None, self.limit, sizes.limit)
            if limit is None or request <= limit
        ]
        if sizes.request and sizes.request == sizes.limit:
            between = [size for size in (self.request, *self.sizes_to_try) if self.request <= size < sizes.request]
            nearer += [Sizes(size, size) for size in between]
        options = sorted(dict.fromkeys(nearer), key=lambda option: abs((option.request or 0) - self.request))
        options = options[: options.index(sizes)] if sizes in options else options
        known = [*most_certain(question.own), *question.others]
        return [option for option in options if self._nearest(option, known) == option]

    def write(self, editor: Editor, sizes: Sizes) -> None:
        for container, asked in editor.containers():
            for side, amount in zip(_SIDES, sizes, strict=True):
                is_same = amount is not None and amount == parse_quantity(dig(container, "resources", side, self.name))
                if not is_same:
                    put(container, asked, ("resources", side, self.name), amount and self.text(amount))
                if dig(container, "resources", side) == {}:
                    del container["resources"][side]
            if container.get("resources") == {}:
                del container["resources"]

    def text(self, amount: Decimal) -> str:
        return format_quantity(self.name, amount)

    def describe(self, _: Sizes, draft: Draft) -> str:
        sizes = self.sizes_in(draft.main)
        parts = [
            f"{side}.{self.name}={self.text(amount)}" for side, amount in zip(_SIDES, sizes, strict=True) if amount
        ]
        consequence = f" (above which {self.over_limit})" if sizes.limit and self.over_limit else ""
        return f"set {' and '.join(parts)}{consequence}" if parts else f"set no {self.name} request or limit"

    def flag_value(self, sizes: Sizes) -> str | None:
        if sizes == (None, None):
            return None
        request, limit = ("" if amount is None else self.text(amount) for amount in sizes)
        return request if request == limit else f"{request}:{limit}"


def _pinned(asked: Sizes) -> list[Requirement]:
    relations = (Relation.AT_LEAST, Relation.AT_MOST)
    sides = [(side, amount) for side, amount in zip(_SIDES, asked, strict=True) if amount]
    return [Requirement("", relation, amount, key=side) for side, amount in sides for relation in relations]


def _is_set(side: str, start: Decimal | None, requirements: Sequence[Requirement]) -> bool:
    on_side = [each for each in requirements if each.key == side] or [each for each in requirements if not each.key]
    if any(each.relation is Relation.ABSENT for each in on_side):
        return False
    is_required = any(
        each.key == side and each.relation is not Relation.NAMED and not each.if_present for each in on_side
    )
    has_ratio = any(each.relation is Relation.MAX_RATIO and not each.if_present for each in requirements)
    return start is not None or is_required or has_ratio


def for_own_container(requirement: Requirement, draft: Draft) -> Requirement:
    """A bound on the whole pod, less what the server counted for containers that are not ours."""
    *_, side, name = ["", *requirement.path.split("/")]
    sent = parse_quantity(dig(draft.main, "resources", side, name))
    if requirement.observed is None or sent is None or not isinstance(requirement.value, Decimal):
        return requirement
    return replace(requirement, value=requirement.value - max(requirement.observed - sent, Decimal()), observed=None)


def _field(resource: _Resource, spelt: str, *, is_general: bool) -> Field:
    # A path that stops at `resources` or at `limits` is taken to be about CPU and memory.
    ending = f"(?:/(limits|requests)(?:/{resource.name})?)?" if is_general else f"/(limits|requests)/{resource.name}"
    return Field(
        paths=(f"{CONTAINER}/resources/*/{resource.name}",),
        spelt=spelt,
        words=_GENERAL_WORDS if is_general else "",
        path_pattern=f"/resources{ending}|^/spec/{resource.name}",
        units=(resource.unit,),
        is_resource=True,
        remedy="set requests and limits within what the rule allows",
        removal="remove the request or limit that the rule bans",
        candidates=resource.candidates,
        better_values=resource.better_values,
        write=resource.write,
        describe=resource.describe,
        repairs=NEW_PODS,
        guessing=Guessing.ALWAYS,
        option=resource.name if is_general else "",
        flag_value=resource.flag_value if is_general else None,
    )


def _amounts(*texts: str) -> tuple[Decimal, ...]:
    return tuple(parse_quantity(text) or Decimal() for text in texts)


CPU = _field(
    _Resource(
        "cpu",
        Unit.CORES,
        request=Decimal("0.1"),
        limit=Decimal("0.5"),
        sizes_to_try=_amounts("250m", "500m", "50m", "1", "10m", "2"),
        smallest_limit=Decimal("0.01"),
        step=Decimal("0.001"),
        bare_unit=Decimal(1),
    ),
    spelt=r"v?cpu|(?<![./-])(?:milli)?core(?=s?\b(?![./-]\w))|prozessor|processeur",
    is_general=True,
)
MEMORY = _field(
    _Resource(
        "memory",
        Unit.BYTES,
        request=128 * _MI,
        limit=512 * _MI,
        sizes_to_try=_amounts("256Mi", "512Mi", "64Mi", "1Gi", "32Mi", "2Gi"),
        smallest_limit=12 * _MI,
        step=_MI,
        bare_unit=_MI,
        over_limit="the command is killed",
    ),
    spelt=r"memory|mem|ram|(?:arbeits)?speicher\w*|mémoire|mem[oó]ria|geheugen|メモリー?|内存|памят\w",
    is_general=True,
)
STORAGE = _field(
    _Resource(
        "ephemeral-storage",
        Unit.BYTES,
        request=128 * _MI,
        limit=1024 * _MI,
        sizes_to_try=_amounts("256Mi", "500Mi", "50Mi", "2Gi", "10Mi", "5Gi"),
        smallest_limit=_MI,
        step=_MI,
        bare_unit=_MI,
        over_limit="the pod is evicted",
    ),
    spelt=r"(?:ephemeral|local|scratch)[ _-]?(?:storage|disk)",
    is_general=False,
)
_FIELDS = {"cpu": CPU, "memory": MEMORY, "ephemeral-storage": STORAGE}
