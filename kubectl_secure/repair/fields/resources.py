"""Requests and limits: present, absent, within bounds, equal, or in a ratio."""

import re
from collections.abc import Iterator
from decimal import Decimal

from kubectl_secure.objects.fields import dig
from kubectl_secure.objects.quantity import format_quantity, parse_quantity
from kubectl_secure.podspec.draft import Draft
from kubectl_secure.refusals.prose import MAX_READ, resource_fields
from kubectl_secure.refusals.violation import Bound
from kubectl_secure.repair.fields.candidates import Candidate, RepairContext

# A small request, so that the pod fits anywhere, and a limit that leaves room to work.
DEFAULT_SIZES = {
    "requests.cpu": "100m",
    "requests.memory": "128Mi",
    "requests.ephemeral-storage": "128Mi",
    "limits.cpu": "500m",
    "limits.memory": "512Mi",
    "limits.ephemeral-storage": "1024Mi",
}
# For a rule that has a range and does not give it: the nearest to the default first, each as request and limit.
_SIZES_TO_TRY = {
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


def repair_resources(context: RepairContext) -> Iterator[Candidate]:
    violation, draft = context.violation, context.draft
    fields = [field for field in resource_fields(violation) if field in DEFAULT_SIZES]
    resources = list(dict.fromkeys(field.partition(".")[2] for field in fields))
    text = violation.evidence + " " + violation.message[:MAX_READ]
    if violation.bounds:
        # What is free in a quota today says nothing about what a long-running pod needs.
        if violation.engine != "quota" or draft.purpose != "run":
            yield _merged(_within(context, bound) for bound in violation.bounds if bound.field in DEFAULT_SIZES)
        return
    missing = [field for field in fields if amount(draft, field) is None]
    if ratio := _RATIO.search(text):
        for lower_the_limit in (False, True):
            factor = max(parse_quantity(ratio[1] or ratio[2]) or Decimal(), Decimal(1))
            yield _merged(_in_ratio(draft, resource, factor, lower_the_limit) for resource in resources)
    elif not missing and _BANNED.search(text):
        yield Candidate(dict.fromkeys(fields))
    else:
        yield from _stated(draft, fields, text)
    if missing:
        yield _merged(_sized(draft, field, _default_size(draft, field)) for field in missing)
    if violation.engine in ("quota", "limitrange"):
        return
    equal = [_merged(_equal(draft, resource, side) for resource in resources) for side in ("limits", "requests")]
    if _EQUAL.search(text) or ratio:
        yield from equal
    for step in range(len(_SIZES_TO_TRY["cpu"])):
        sizes = {
            resource: _SIZES_TO_TRY[resource][step] for resource in resources if step < len(_SIZES_TO_TRY[resource])
        }
        yield _merged(_at(draft, field, sizes) for field in fields)
    yield from equal
    yield Candidate(dict.fromkeys(field for field in fields if field.startswith("limits")))
    yield Candidate(dict.fromkeys(f"{side}.{resource}" for side in ("limits", "requests") for resource in resources))


def _merged(candidates: Iterator[Candidate]) -> Candidate:
    """A candidate's first field overrides the others'. Its further fields only keep request and limit in order."""
    merged = Candidate()
    for candidate in candidates:
        for position, (field, value) in enumerate(candidate.items()):
            if position == 0 or field not in merged:
                merged[field] = value
    for field, value in merged.items():
        limit = merged.get(field.replace("requests", "limits"))
        if (parse_quantity(value) or 0) > (parse_quantity(limit) or Decimal("inf")):
            merged[field] = limit
    return merged


def _default_size(draft: Draft, field: str) -> Decimal:
    side, _, resource = field.partition(".")
    usual = parse_quantity(DEFAULT_SIZES[field]) or Decimal()
    other = amount(draft, f"{'requests' if side == 'limits' else 'limits'}.{resource}")
    return usual if other is None else max(usual, other) if side == "limits" else min(usual, other)


def _sized(draft: Draft, field: str, size: Decimal, *, round_up: bool = False) -> Candidate:
    """Set one field, and keep the request at or below the limit. A limit alone would become the request too."""
    side, _, resource = field.partition(".")
    candidate = Candidate({field: format_quantity(resource, size, round_up=round_up)})
    request, limit = amount(draft, f"requests.{resource}"), amount(draft, f"limits.{resource}")
    if side == "limits" and (request is None or request > size):
        usual = parse_quantity(DEFAULT_SIZES[f"requests.{resource}"]) or size
        candidate[f"requests.{resource}"] = format_quantity(resource, min(size, usual) if request is None else size)
    if side == "requests" and limit is not None and limit < size:
        candidate[f"limits.{resource}"] = candidate[field]
    return candidate


def _within(context: RepairContext, bound: Bound) -> Candidate:
    side, _, resource = bound.field.partition(".")
    sent = amount(context.refused, bound.field)
    others = max(bound.observed - sent, Decimal()) if bound.observed is not None and sent is not None else 0
    wanted = amount(context.draft, bound.field) or _default_size(context.draft, bound.field)
    size = (min if bound.is_maximum else max)(wanted, bound.value - others)
    if size <= 0 or size < _SMALLEST[side].get(resource, 0):
        return Candidate()
    return _sized(context.draft, bound.field, size, round_up=not bound.is_maximum)


def _stated(draft: Draft, fields: list[str], text: str) -> Iterator[Candidate]:
    """Each amount that the text gives may be a minimum, a maximum or the refused value, so each is tried."""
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
    # A missing field gets the default size first, since a stated maximum may be far more than is needed.
    if any(options.values()) and any(amount(draft, field) is None for field in fields):
        yield _merged(
            _sized(draft, field, _default_size(draft, field)) for field in fields if amount(draft, field) is None
        )
    singles = [(field, size) for field, sizes in options.items() for size in sizes]
    singles.sort(key=lambda pair: abs((pair[1] / (amount(draft, pair[0]) or _default_size(draft, pair[0]))).ln()))
    for field, size in singles:
        yield _sized(draft, field, size)


def _at(draft: Draft, field: str, sizes: dict[str, str]) -> Candidate:
    size = parse_quantity(sizes.get(field.partition(".")[2]))
    return _sized(draft, field, size) if size else Candidate()


def _equal(draft: Draft, resource: str, from_section: str) -> Candidate:
    size = format_quantity(
        resource, amount(draft, f"{from_section}.{resource}") or _default_size(draft, f"{from_section}.{resource}")
    )
    return Candidate({f"limits.{resource}": size, f"requests.{resource}": size})


def _in_ratio(draft: Draft, resource: str, ratio: Decimal, lower_the_limit: bool) -> Candidate:
    limit = amount(draft, f"limits.{resource}") or _default_size(draft, f"limits.{resource}")
    request = amount(draft, f"requests.{resource}") or _default_size(draft, f"requests.{resource}")
    if lower_the_limit:
        limit = min(limit, request * ratio)
    request = max(request, limit / ratio)
    sizes = format_quantity(resource, limit), format_quantity(resource, request, round_up=True)
    return Candidate(zip((f"limits.{resource}", f"requests.{resource}"), sizes, strict=True))
