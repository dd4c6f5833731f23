"""Find the numbers, quantities and durations in prose, and what the words beside each say of it."""

import re
from dataclasses import dataclass, replace
from decimal import Decimal
from enum import Enum, auto

from kubectl_secure.refusals.requirement import COMPARISONS, Relation

_MAX_NUMBERS = 24
_CUE_CHARACTERS = 60


class Unit(Enum):
    NONE = auto()
    SECONDS = auto()
    CORES = auto()
    BYTES = auto()
    TIMES = auto()


@dataclass(frozen=True)
class Number:
    value: Decimal
    unit: Unit
    start: int
    end: int
    # NAMED if the words beside it give no relation.
    relation: Relation = Relation.NAMED
    # It looks like part of a date, a version or a ticket's number, or it repeats the value that was refused.
    incidental: bool = False
    # Its sentence says what is refused, or gives an example, so the number may not be one to use.
    is_doubtful: bool = False


# Each unit's spellings in the languages that we know, and its size. `500m` is read as both cores and minutes.
_UNITS: tuple[tuple[str, Unit, Decimal | int], ...] = (
    (r"(?-i:m)|milli-?(?:core|cpu)s?|mcpu", Unit.CORES, Decimal("0.001")),
    (r"v?cpus?|(?:cpu )?cores?|kerne?|c(?:oe|œ)urs?|núcleos?", Unit.CORES, 1),
    (r"ki|kib|kb", Unit.BYTES, 2**10),
    (r"mi|mib|mio|mebibytes?", Unit.BYTES, 2**20),
    (r"gi|gib|gio|gibibytes?", Unit.BYTES, 2**30),
    (r"ti|tib", Unit.BYTES, 2**40),
    (r"(?-i:M)|mb|mo|megs?|megabytes?", Unit.BYTES, 10**6),
    (r"g|gb|go|gigs?|gigabytes?", Unit.BYTES, 10**9),
    (r"s|secs?|se[ckg][ou]nd\w{0,2}|сек\w*|秒|초", Unit.SECONDS, 1),
    (r"(?-i:m)|mins?|minut\w{0,3}|мин\w*|分|분", Unit.SECONDS, 60),
    (r"h|hrs?|hours?|heures?|horas?|or[ae]|uur|stunden?|std|godzin\w?|час\w*|時間|小时|시간", Unit.SECONDS, 3600),
    (r"d|days?|tag(?:en?)|jours?|d[ií]as?|giorni|дн\w+|日間?|天", Unit.SECONDS, 86400),
    (r"weeks?", Unit.SECONDS, 7 * 86400),
    (r"x|×|times|-?fach|fois|veces|倍", Unit.TIMES, 1),  # noqa: RUF001
)
_UNIT_PATTERNS = [
    (re.compile(rf"[ -]?(?:{spellings})(?![a-zà-ÿ0-9])", re.IGNORECASE), unit, size) for spellings, unit, size in _UNITS
]
_COUNTING = "one two three four five six seven eight nine ten eleven twelve"
_SPELT = {word: Decimal(value) for value, word in enumerate(_COUNTING.split(), 1)}
_SPELT |= {
    word: Decimal(value)
    for word, value in (
        *(("a", 1), ("an", 1), ("a single", 1), ("fifteen", 15), ("twenty", 20), ("thirty", 30), ("forty", 40)),
        *(("forty-five", 45), ("sixty", 60), ("ninety", 90), ("half a", "0.5"), ("half an", "0.5")),
        *(("quarter of a", "0.25"), ("quarter of an", "0.25"), ("tenth of a", "0.1")),
    )
}
_NUMBER = re.compile(
    r"(?<![\d,\[])(?P<grouped>\d{1,3}(?:(?:,\d{3}){1,3}|(?:[ _]000){1,3}))(?![\d\]]|,\d)"
    r"|(?<!\d)(?P<digits>\d{1,12}(?:\.\d{1,6})?)(?!\d)"
    rf"|\b(?P<spelt>{'|'.join(sorted(_SPELT, key=len, reverse=True))})(?= \w\w\w)"
    r"|\b(?P<twice>twice|double)\b",
    re.IGNORECASE,
)
_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}"
_REFERENCE_WORDS = (
    "control|standard|rule|policy|check|item|section|chapter|clause|article|rev|revision|req|ref|ticket|issue|incident"
    "|form|ext|extension|bulletin|notice|guide|page|step|tier|level|phase|port|code|error|version|release|kernel"
    "|kubernetes|since|until|rfc|iso|nist|cis|cfr|dss|soc|adr"
)
# Where a number is a name and not an amount.
_INCIDENTAL = re.compile(
    r"[A-Za-z][-_/#]?\d[\d./-]*|[#§]\s?\d[\d.-]*|\d+(?:\.\d+){2,}|\d\d?:\d\d|\d{4}[-/]\d\d(?:[-/]\d\d)?(?!\d)"
    rf"|(?:\d\d? )?\b{_MONTH}\.? \d\d?(?:, | )?(?:\d{{4}})?(?!\d)|\d\d? {_MONTH}(?: \d{{4}})?|{_MONTH} \d{{4}}"
    rf"|(?i:\b(?:{_REFERENCE_WORDS}))\.? ?#?\d[\d./()-]*|\w\[\d+\]|\d+ ?%|\d+-digit|(?<![\w.])-\d+|\bin (?:19|20)\d\d\b"
)
_ECHO_BEFORE = re.compile(
    r"\b(?:got|found|was|currently|actual|provided|(?:invalid|disallowed) \w+)\b\W{0,3}[\w.]{0,30}[=:{ ]*$", re.I
)
_ECHO_AFTER = re.compile(r"\W? is not |\W{0,2} is (?:too|higher|lower|outside|above|below)", re.I)
_RANGE_JOIN = re.compile(r" ?(?:-|–|\.\.|~|to|through|bis|à|a|até) ?", re.IGNORECASE)  # noqa: RUF001
_BETWEEN = re.compile(r"(?:between|zwischen|entre|tra|tussen|ranges?\W{0,3}[\[{])\W{0,3}$", re.IGNORECASE)
# The longest phrase at the end of the words before a number decides.
_BEFORE = (
    (
        r"at most|(?:no|not) (?:\w+ ){0,2}(?:more|larger|longer|greater|higher|bigger) than|up to|within",
        Relation.AT_MOST,
    ),
    (r"max\w*|ceiling|cap(?:ped)?|limited|höchstens|au plus|máximo|exceed\w*", Relation.AT_MOST),
    (r"at least|(?:no|not) (?:\w+ ){0,2}(?:less|smaller|shorter|lower|fewer) than|starting", Relation.AT_LEAST),
    (r"min(?:imum|imal)?|floor|mindestens|au moins|al menos|mínimo", Relation.AT_LEAST),
    (r"(?:greater|higher|larger|more) than or equal", Relation.AT_LEAST),
    (r"(?:less|lower|smaller) than or equal", Relation.AT_MOST),
    (r"(?:greater|higher|larger|more|longer|bigger) than|above|over", Relation.ABOVE),
    (r"(?:less|lower|smaller|shorter|fewer) than|below|under", Relation.BELOW),
    (r"be|equals?|exactly|wants?|expected|as|to|use|one of", Relation.EQUAL),
)
_BEFORE_PATTERNS = [
    (re.compile(rf"\b(?:{phrases})\b(?:\W{{1,3}}(?:allowed|of|at|is|to|the|a|an))*\W{{0,4}}$", re.IGNORECASE), relation)
    for phrases, relation in _BEFORE
]
_SYMBOL = re.compile(r"([<>]=?|==|[≤≥])\W{0,2}$")
_AT_MOST_AFTER = re.compile(
    r"\W{0,2}(?:or (?:less|lower|fewer|below|under|shorter)|at most|max\b(?!\W{0,3}\d)|以下|以内)", re.IGNORECASE
)
_AT_LEAST_AFTER = re.compile(
    r"\+|\W{0,2}(?:(?:or|and) (?:more|higher|greater|above|up|longer)|at least|以上)", re.IGNORECASE
)
# A sentence with one of these describes what is refused, and not what is wanted.
_COMPLAINT = re.compile(
    r"\b(?:not|no|never|cannot|too|outside|rejected|refused|denied|forbidden|banned|reserved|disallowed|prohibited"
    r"|(?:is|are) (?:above|below|over|under|\w+ than))\b|n't\b",
    re.IGNORECASE,
)
_EXAMPLE = re.compile(r"\b(?:example|instance|e\.g|such as|like)\b", re.IGNORECASE)
SENTENCE_END = re.compile(r"[.!?;](?:\s|$)|。")


def find_numbers(text: str) -> list[Number]:
    """In the order of the text. A number that may be in two units is given once for each."""
    incidental = [match.span() for match in _INCIDENTAL.finditer(text)]
    numbers: list[Number] = []
    for match in _NUMBER.finditer(text):
        if len(numbers) >= _MAX_NUMBERS:
            break
        for number in _with_units(match, text):
            is_name = any(start <= number.start < end for start, end in incidental) and not _follows(number, numbers)
            relation = _relation(number, text)
            is_echo = relation in (Relation.NAMED, Relation.EQUAL) and _is_echo(number, text)
            sentence = sentence_around(text, number.start)
            is_doubtful = bool(_COMPLAINT.search(sentence) or _EXAMPLE.search(sentence))
            numbers.append(replace(number, relation=relation, incidental=is_name or is_echo, is_doubtful=is_doubtful))
    return _with_ranges(numbers, text)


def sentence_around(text: str, position: int) -> str:
    start = max((end.end() for end in SENTENCE_END.finditer(text, 0, position)), default=0)
    end = SENTENCE_END.search(text, position)
    return text[start : end.start() if end else len(text)]


def _with_units(match: re.Match[str], text: str) -> list[Number]:
    if match["twice"]:
        return [Number(Decimal(2), Unit.TIMES, *match.span())]
    digits = match["digits"] or re.sub(r"\D", "", match["grouped"] or "")
    value = Decimal(digits) if digits else _SPELT[match["spelt"].lower()]
    found = []
    for pattern, unit, size in _UNIT_PATTERNS:
        spelling = pattern.match(text, match.end())
        # "A CPU limit" is no amount of CPU.
        is_article = match[0].lower() in ("a", "an") and unit is not Unit.SECONDS
        if spelling and not is_article:
            found.append(Number(value * size, unit, match.start(), spelling.end()))
    if not found and digits:
        found.append(Number(value, Unit.NONE, *match.span()))
    return found


def _follows(number: Number, earlier: list[Number]) -> bool:
    """Whether it is the second half of something like `1m-10m`, whose first half is an amount."""
    return bool(earlier) and not earlier[-1].incidental and number.start - earlier[-1].end <= 1


def _is_echo(number: Number, text: str) -> bool:
    before = text[max(0, number.start - _CUE_CHARACTERS) : number.start]
    return bool(_ECHO_BEFORE.search(before) or _ECHO_AFTER.match(text, number.end))


def _relation(number: Number, text: str) -> Relation:
    before = text[max(0, number.start - _CUE_CHARACTERS) : number.start]
    symbol = _SYMBOL.search(before)
    # Gatekeeper's library writes its values as <200m>.
    if symbol and not text.startswith(">", number.end):
        return COMPARISONS[symbol[1].replace("≤", "<=").replace("≥", ">=")]
    is_complaint = bool(_COMPLAINT.search(sentence_around(text, number.start)))
    if _AT_MOST_AFTER.match(text, number.end):
        return Relation.AT_MOST
    if _AT_LEAST_AFTER.match(text, number.end):
        return Relation.BELOW if is_complaint else Relation.AT_LEAST
    cues = [(cue.start(), relation) for pattern, relation in _BEFORE_PATTERNS if (cue := pattern.search(before))]
    if not cues:
        return Relation.NAMED
    _, relation = min(cues, key=lambda cue: cue[0])
    return relation.opposite if is_complaint and relation in (Relation.ABOVE, Relation.BELOW) else relation


def _with_ranges(numbers: list[Number], text: str) -> list[Number]:
    """`100-200` and `between 100 and 200` are a floor and a ceiling. In `1-4Gi` both have the unit."""
    numbers = list(numbers)
    for index, low in enumerate(numbers):
        following = [later for later in range(index + 1, len(numbers)) if numbers[later].start >= low.end][:2]
        for later in following:
            high = numbers[later]
            join = text[low.end : high.start]
            is_between = len(join) <= len(" and ") and _BETWEEN.search(text, max(0, low.start - 20), low.start)
            if low.incidental or low.unit not in (Unit.NONE, high.unit):
                continue
            if not (is_between or _RANGE_JOIN.fullmatch(join)):
                continue
            if low.unit is not high.unit:
                written = _NUMBER.match(text, high.start)
                scale = high.value / Decimal(written["digits"]) if written and written["digits"] and high.value else 1
                low = replace(low, value=low.value * scale, unit=high.unit)
            if low.value <= high.value:
                numbers[index] = replace(low, relation=Relation.AT_LEAST)
                numbers[later] = replace(high, relation=Relation.AT_MOST, incidental=False)
    return numbers
