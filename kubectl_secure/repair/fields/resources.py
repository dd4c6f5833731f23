"""Requests and limits: present, absent, within bounds, equal, or in a ratio."""

import re
from collections.abc import Iterator
from decimal import Decimal

from kubectl_secure.objects.fields import dig
from kubectl_secure.objects.quantity import format_quantity, parse_quantity
from kubectl_secure.podspec.draft import Draft
from kubectl_secure.refusals.prose import MAX_READ, resource_fields
from kubectl_secure.refusals.violation import Bound
from kubectl_secure.repair.fields.situation import Move, Situation

# A small request, so that the pod fits anywhere, and a limit that leaves room to work.
USUAL = {
    "requests.cpu": "100m",
    "requests.memory": "128Mi",
    "requests.ephemeral-storage": "128Mi",
    "limits.cpu": "500m",
    "limits.memory": "512Mi",
    "limits.ephemeral-storage": "1024Mi",
}
# For a rule that has a range and does not give it: outwards from the usual, each as both request and limit.
_LADDER = {
    "cpu": ("250m", "500m", "100m", "1000m", "50m", "10m", "2000m"),
    "memory": ("256Mi", "512Mi", "128Mi", "1024Mi", "64Mi", "32Mi", "2048Mi"),
    "ephemeral-storage": ("512Mi", "256Mi", "100Mi", "2048Mi", "50Mi"),
}
# Below these a container does not start, or not in good time.
_SMALLEST: dict[str, dict[str, Decimal]] = {
    "requests": {},
    "limits": {"cpu": Decimal("0.01"), "memory": Decimal(12 * 2**20)},
}
_QUANTITY = re.compile(r"(?<![\w./-])\d{1,12}(?:\.\d{1,6})? ?(?:[KMGT]i|[mkMGT])?(?:B\b)?(?![\w/-])")
_BANNED = re.compile(
    r"\b(?:not|never) (?:be |allowed to )?(?:define|set|specify|have|use|declare)\b"
    r"(?! (?:or|to|more|a (?:cpu|memory) \w+ (?:above|over)))"
    r"|limits? (?:are|is) (?:not allowed|forbidden|banned|disallowed|prohibited)"
    r"|remove|!has\(|must be (?:unset|omitted)",
    re.IGNORECASE,
)
_EQUAL = re.compile(r"\bequal|\bsame\b|\bmatch|guaranteed|==", re.IGNORECASE)
_RATIO = re.compile(
    r"ratio\D{0,40}(\d{1,6}(?:\.\d{1,6})?(?-i:m\b)?)|(\d{1,6}(?:\.\d{1,6})?) ?(?:x|times)\b", re.IGNORECASE
)


def amount(draft: Draft, field: str) -> Decimal | None:
    return parse_quantity(dig(draft.main, "resources", *field.split(".", 1)))


def repair_resources(situation: Situation) -> Iterator[Move]:
    violation, draft = situation.violation, situation.draft
    fields = [field for field in resource_fields(violation) if field in USUAL]
    resources = list(dict.fromkeys(field.partition(".")[2] for field in fields))
    text = violation.evidence + " " + violation.message[:MAX_READ]
    if violation.bounds:
        # What is free in a quota today says nothing about what a lasting pod needs.
        if violation.engine != "quota" or draft.purpose != "run":
            yield _merged(_within(situation, bound) for bound in violation.bounds if bound.field in USUAL)
        return
    missing = [field for field in fields if amount(draft, field) is None]
    if ratio := _RATIO.search(text):
        for lower_the_limit in (False, True):
            factor = max(parse_quantity(ratio[1] or ratio[2]) or Decimal(), Decimal(1))
            yield _merged(_in_ratio(draft, resource, factor, lower_the_limit) for resource in resources)
    elif not missing and _BANNED.search(text):
        yield Move(dict.fromkeys(fields))
    else:
        yield from _stated(draft, fields, text)
    if missing:
        yield _merged(_sized(draft, field, _usual(draft, field)) for field in missing)
    if violation.engine in ("quota", "limitrange"):
        return
    equal = [_merged(_equal(draft, resource, side) for resource in resources) for side in ("limits", "requests")]
    if _EQUAL.search(text) or ratio:
        yield from equal
    for step in range(len(_LADDER["cpu"])):
        sizes = {resource: _LADDER[resource][step] for resource in resources if step < len(_LADDER[resource])}
        yield _merged(_at(draft, field, sizes) for field in fields)
    yield from equal
    yield Move(dict.fromkeys(field for field in fields if field.startswith("limits")))
    yield Move(dict.fromkeys(f"{side}.{resource}" for side in ("limits", "requests") for resource in resources))


def _merged(moves: Iterator[Move]) -> Move:
    """A field that one move sets on purpose is not undone by another that only keeps it in step."""
    merged = Move()
    for move in moves:
        for position, (field, value) in enumerate(move.items()):
            if position == 0 or field not in merged:
                merged[field] = value
    for field, value in merged.items():
        limit = merged.get(field.replace("requests", "limits"))
        if (parse_quantity(value) or 0) > (parse_quantity(limit) or Decimal("inf")):
            merged[field] = limit
    return merged


def _usual(draft: Draft, field: str) -> Decimal:
    side, _, resource = field.partition(".")
    usual = parse_quantity(USUAL[field]) or Decimal()
    other = amount(draft, f"{'requests' if side == 'limits' else 'limits'}.{resource}")
    return usual if other is None else max(usual, other) if side == "limits" else min(usual, other)


def _sized(draft: Draft, field: str, size: Decimal, *, round_up: bool = False) -> Move:
    """Set one field, and keep the request at or below the limit. A limit alone would become the request too."""
    side, _, resource = field.partition(".")
    move = Move({field: format_quantity(resource, size, round_up=round_up)})
    request, limit = amount(draft, f"requests.{resource}"), amount(draft, f"limits.{resource}")
    if side == "limits" and (request is None or request > size):
        usual = parse_quantity(USUAL[f"requests.{resource}"]) or size
        move[f"requests.{resource}"] = format_quantity(resource, min(size, usual) if request is None else size)
    if side == "requests" and limit is not None and limit < size:
        move[f"limits.{resource}"] = move[field]
    return move


def _within(situation: Situation, bound: Bound) -> Move:
    side, _, resource = bound.field.partition(".")
    sent = amount(situation.refused, bound.field)
    others = max(bound.observed - sent, Decimal()) if bound.observed is not None and sent is not None else 0
    wanted = amount(situation.draft, bound.field) or _usual(situation.draft, bound.field)
    size = (min if bound.is_ceiling else max)(wanted, bound.value - others)
    if size <= 0 or size < _SMALLEST[side].get(resource, 0):
        return Move()
    return _sized(situation.draft, bound.field, size, round_up=not bound.is_ceiling)


def _stated(draft: Draft, fields: list[str], text: str) -> Iterator[Move]:
    """Each amount that the text gives is a floor, a ceiling or our own value said back, so each is worth a try."""
    text = re.sub(r"https?://\S+|\[\d+\]", " ", text)
    amounts: dict[str, list[Decimal]] = {"cpu": [], "bytes": []}
    for word in _QUANTITY.findall(text):
        value = parse_quantity(word.replace(" ", "").removesuffix("B"))
        if value and (value <= 512 or value >= 10**6):
            amounts["cpu" if value <= 512 else "bytes"].append(value)
    options = {
        field: [
            size
            for size in dict.fromkeys(amounts["cpu" if field.endswith("cpu") else "bytes"])
            if size != amount(draft, field)
        ][:3]
        for field in fields
    }
    # What is merely missing gets the usual size first, since a ceiling is no advice to take that much.
    if any(options.values()) and any(amount(draft, field) is None for field in fields):
        yield _merged(_sized(draft, field, _usual(draft, field)) for field in fields if amount(draft, field) is None)
    singles = [(field, size) for field, sizes in options.items() for size in sizes]
    singles.sort(key=lambda pair: abs((pair[1] / (amount(draft, pair[0]) or _usual(draft, pair[0]))).ln()))
    for field, size in singles:
        yield _sized(draft, field, size)


def _at(draft: Draft, field: str, sizes: dict[str, str]) -> Move:
    size = parse_quantity(sizes.get(field.partition(".")[2]))
    return _sized(draft, field, size) if size else Move()


def _equal(draft: Draft, resource: str, leader: str) -> Move:
    size = format_quantity(resource, amount(draft, f"{leader}.{resource}") or _usual(draft, f"{leader}.{resource}"))
    return Move({f"limits.{resource}": size, f"requests.{resource}": size})


def _in_ratio(draft: Draft, resource: str, ratio: Decimal, lower_the_limit: bool) -> Move:
    limit = amount(draft, f"limits.{resource}") or _usual(draft, f"limits.{resource}")
    request = amount(draft, f"requests.{resource}") or _usual(draft, f"requests.{resource}")
    if lower_the_limit:
        limit = min(limit, request * ratio)
    request = max(request, limit / ratio)
    sizes = format_quantity(resource, limit), format_quantity(resource, request, round_up=True)
    return Move(zip((f"limits.{resource}", f"requests.{resource}"), sizes, strict=True))
