"""Find the words in prose that may be a label's key, a name or a value, and which keys a text asks for."""

import re
from dataclasses import dataclass
from itertools import pairwise
from typing import TypeVar

from kubectl_secure.refusals.numbers import SENTENCE_END, sentence_around

Kind = TypeVar("Kind")
Span = tuple[int, int]

_MAX_WORDS = 200
_QUOTES = "'\"`<>«»「」„“”"
_WORD = re.compile(r"(?<![\w./^-])(?:\^[^\s'\"`<>]{1,300}|-?[A-Za-z0-9][A-Za-z0-9_./@-]{0,300})", re.ASCII)
_ASSIGNMENT = re.compile(rf"[{_QUOTES}]?(?:==?|(?P<colon>: ))['\"`]?(?P<value>[A-Za-z0-9][\w.-]{{0,62}})?", re.ASCII)
_INTRODUCES_VALUE = re.compile(
    r"\b(?:one of|be|values?|set to|equal(?:s| to)?|e\.g\.?|such as|example|like)\W{0,4}$", re.I
)
_SEPARATOR = re.compile(rf"[{_QUOTES}]?(?:,? (?:and|or|und|et|y|&) (?:an? |the )?|, ?| )[{_QUOTES}]?")
_OPENS_LIST = re.compile(rf"(?::|[\[{{(]) ?[\[{{]?[{_QUOTES}]?$")
# A sentence with one of these offers a way around the rule. We neither take it nor advise it.
_EXEMPTION = re.compile(r"exempt|bypass|skip|waive|opt.?out|break.?glass|ignore|no longer|deprecated", re.IGNORECASE)
_WARNING = re.compile(r"\b(?:not|no|never|avoid|forbidden|banned|removed|unsupported)\b|n't\b", re.IGNORECASE)
# Words that English needs around a key, and that are never one.
_GRAMMAR = frozenset(
    """a an the any all some each every no not its it this that these those their your our my one two three four five
    both either several more other same own is are be been was were has have had does do must should shall may can
    cannot will need needs needed require requires required missing mandatory following valid invalid common standard
    recommended proper correct appropriate on of for from to with without in into by at as so if when before after
    and or but nor plus than then which who what key keys value values pod pods set add provide specify define
    declare carry carries include includes use named called please you we label labels annotation annotations
    found allowed present there here also only e.g i.e and/or non-empty""".split()  # noqa: SIM905
)


@dataclass(frozen=True)
class Word:
    text: str
    start: int = 0
    quoted: bool = False
    # It follows `key=` or words such as "one of".
    is_value: bool = False
    # What follows it, as in `key=value`.
    value: str | None = None
    # The offer of an exemption is in its sentence.
    exempts: bool = False
    # Its sentence forbids or refuses something, which may be this.
    is_warned_against: bool = False

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @property
    def is_pattern(self) -> bool:
        return self.text.startswith("^")

    @property
    def is_marked(self) -> bool:
        """Whether it stands out from the sentence as something to be typed."""
        has_domain = bool(re.fullmatch(r"[a-z0-9-]+(?:\.[a-z0-9-]+)+/[\w.-]+", self.text))
        return self.quoted or has_domain or self.value is not None

    @property
    def is_plain(self) -> bool:
        return not self.is_marked and self.text.replace(".", "").isalpha()


def offers_exemption(text: str) -> bool:
    return bool(_EXEMPTION.search(text))


def find_words(text: str) -> list[Word]:
    """Those that could be typed into a pod. Quoted words always count."""
    has_exemption = offers_exemption(text)
    words: list[Word] = []
    value_start = -1
    for match in _WORD.finditer(text):
        if len(words) >= _MAX_WORDS:
            break
        spelling = match[0].rstrip(".,;")
        start, end = match.start(), match.start() + len(spelling)
        quoted = start > 0 and text[start - 1] in _QUOTES and text[end : end + 1] in (*_QUOTES, "*", "=")
        if not quoted and spelling != "ALL" and spelling.lower() in _GRAMMAR:
            continue
        continues_values = bool(words) and words[-1].is_value and _is_listed(text, words[-1], start)
        is_value = (
            spelling[0] == "^"
            or start == value_start
            or continues_values
            or bool(_INTRODUCES_VALUE.search(text, max(0, start - 16), start))
        )
        value = None
        assignment = _ASSIGNMENT.match(text, end)
        # After a plain word, a colon is only punctuation.
        if assignment and (not assignment["colon"] or "/" in spelling or (quoted and assignment["value"])):
            value = assignment["value"] or ""
            value = value.rstrip(".")
            value_start = assignment.start("value")
        exempts = has_exemption and offers_exemption(sentence_around(text, start))
        is_warned_against = bool(_WARNING.search(sentence_around(text, start)))
        words.append(Word(spelling, start, quoted, is_value, value, exempts, is_warned_against))
    return words


def keys_beside(text: str, words: list[Word], mentions: dict[Span, Kind]) -> dict[Word, Kind]:
    """The keys that a text asks for, each with the kind of entry that it belongs to.

    `mentions` gives the kind, such as labels or annotations, for the span of each word that names one.
    """
    candidates = [word for word in words if not word.is_value and not _overlaps(word, mentions)]
    keys: dict[Word, Kind] = {}
    for word in candidates:
        if word.is_marked or _starts_list(text, word, mentions):
            keys[word] = _nearest_kind(text, word, mentions)
    for span, kind in mentions.items():
        neighbour = _neighbour(text, candidates, span)
        if neighbour and kind not in keys.values():
            keys[neighbour] = kind
    # A list runs on in both directions, as in "team and owner labels".
    for ordered in (candidates, candidates[::-1]):
        for known, word in pairwise(ordered):
            first, second = sorted((known, word), key=lambda each: each.start)
            if (
                known in keys
                and word not in keys
                and known.is_marked == word.is_marked
                and _is_listed(text, first, second.start)
            ):
                keys[word] = keys[known]
    return {word: keys[word] for word in candidates if word in keys}


def _is_listed(text: str, word: Word, next_start: int) -> bool:
    """Whether only a comma or an "and" parts the two. A space alone does so only inside brackets."""
    between = text[word.end : next_start]
    if between == " ":
        return text.rfind("[", 0, next_start) > text.rfind("]", 0, next_start)
    return bool(_SEPARATOR.fullmatch(between))


def _overlaps(word: Word, mentions: dict[Span, Kind]) -> bool:
    return any(start < word.end and word.start < end for start, end in mentions)


def _starts_list(text: str, word: Word, mentions: dict[Span, Kind]) -> bool:
    """As in "missing labels: team, owner". After a colon, a sentence may start just as well."""
    opening = _OPENS_LIST.search(text, max(0, word.start - 4), word.start)
    in_sentence = any(end <= word.start and not SENTENCE_END.search(text, end, word.start) for _, end in mentions)
    if not opening or not in_sentence:
        return False
    return "[" in opening[0] or bool(re.match(r"[,.;)\]}]| and | \(|\s*$", text[word.end : word.end + 5]))


def _nearest_kind(text: str, word: Word, mentions: dict[Span, Kind]) -> Kind:
    def distance(span: Span) -> tuple[bool, int]:
        start, end = span
        between = text[end : word.start] if end <= word.start else text[word.end : start]
        # In "the label a and the annotation b", a is as near to either, but belongs to the one before it.
        follows_at_once = end <= word.start or between.strip(_QUOTES) == " "
        return bool(SENTENCE_END.search(between)), len(between) + (0 if follows_at_once else 100)

    return mentions[min(mentions, key=distance)]


def _neighbour(text: str, words: list[Word], span: Span) -> Word | None:
    """The word in "a team label", "the label team" or "a toleration for gpu"."""
    start, end = span
    before = next((word for word in words if text[word.end : start] == " "), None)
    link = re.compile(r" (?:(?:for|of|on|with|the|key|named|called|taint) ){0,4}").match(text, end)
    after = next((word for word in words if link and word.start == link.end()), None)
    has_article = before and re.search(r"\b(?:an?|the|and|no) $", text[max(0, before.start - 5) : before.start], re.I)
    if after and not after.is_plain:
        return after
    return before if has_article else after or before
