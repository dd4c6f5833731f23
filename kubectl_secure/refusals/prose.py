"""Read a rule's own words: which fields they are about, and which values go with which field.

Any of it may be wrong, so it only decides what is tried first.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from itertools import groupby

from kubectl_secure.refusals.numbers import SENTENCE_END, Number, Unit, find_numbers, sentence_around
from kubectl_secure.refusals.requirement import Certainty, Relation, Requirement, Value, pointer_to
from kubectl_secure.refusals.vocabulary import Term
from kubectl_secure.refusals.words import Word, find_words, keys_beside

MAX_READ = 4000  # Only this many characters of a message are read. A rule names its fields well before that.
_MAX_MENTIONS = 12
_NAME = r"[a-z0-9][a-z0-9-]{0,62}"
_QUOTED = rf"[<\"'`]{_NAME}[>\"'`]"
_CONTAINER_NAMES = re.compile(
    rf"[Cc]ontainers?:? ?((?:{_QUOTED}(?:, )?){{1,20}}|\[{_NAME}(?:[ ,]+{_NAME}){{0,20}}\])"
    rf"|\bfor: ({_NAME}(?:,{_NAME}){{0,20}})|(?:[Cc]ontainers?|allowed): ({_NAME})(?=[.,]|$)"
    rf"|\bcontainer ({_NAME})(?=: )|\bContainer ({_NAME})(?= (?:is \w+ing|has) )"
)
# Addresses, the names of objects, and lists of allowed values hold words that would be mistaken for fields.
_NOT_PROSE = re.compile(
    r"https?://\S+|\b[Pp]od(?::? <|: ?|/| \")[\w.'-]+|(?:[Rr]ule|[Pp]olicy) '?[\w.]+-[\w.-]+'?"
    r"|(?:failed )?at path /\S*|\bprovider [\w\"-]+:|\bFound (?:at|labels):[^.]*"
)
_LISTED_VALUES = re.compile(r"(?<!not )(?:[Aa]llowed|Forbidden) [\w ]{1,30}?(?::| are) (?P<values>[\[{].*)")
_ECHOED_NAME = re.compile(r"(?:(?<=image )|(?<=repo )|(?<=tag )|(?<=digest ))<[^<>]*>|running image: \S+")
_CLAUSE_END = re.compile(rf"{SENTENCE_END.pattern}|: |,? but |, and ")
_BAN = re.compile(
    r"\b(?:(?:do|must|may|should|shall|can) ?not|never|don't) (?:be )?(?:set|defin|specif|have|use|declar|carry|mount)"
    r"|\b(?:not (?:allowed|accepted|permitted)|(?:is|are) (?:\w+ )?(?:forbidden|banned|disallowed|prohibited|reserved))"
    r"|\b(?:remove|be unset|omit)",
    re.IGNORECASE,
)
_DEMAND = re.compile(r"\b(?:without|missing|required|unless|lack\w*|neither)\b", re.IGNORECASE)
_SIDE = re.compile(r"(?<![a-z])(?:(?P<requests>request(?:s|ed)?)|(?P<limits>limit(?:s|e|es|ed)?|caps?))(?![a-z])", re.I)
_EQUAL = re.compile(r"\b(?:(?P<plainly>equal|guaranteed)|same|match|identical)|==", re.IGNORECASE)
_RATIO = re.compile(r"ratio\D{0,60}$", re.IGNORECASE)
_MAX_BARE_CORES = 64


@dataclass(frozen=True)
class Mention:
    term: Term
    start: int
    end: int
    # By the field's own name, and not in everyday words.
    spelt: bool


@dataclass
class Prose:
    requirements: dict[Term, list[Requirement]] = field(default_factory=dict)
    numbers: list[Number] = field(default_factory=list)
    words: list[Word] = field(default_factory=list)
    containers: list[str] = field(default_factory=list)


def read_prose(message: str, vocabulary: Sequence[Term]) -> Prose:
    text = _blank(_NOT_PROSE, message[:MAX_READ])
    containers = _container_names(text)
    text = _blank(_CONTAINER_NAMES, text)
    prose = Prose(numbers=find_numbers(text), words=find_words(text), containers=containers)
    mentions = _find_mentions(_without_values(text), vocabulary)

    keys = _keys(text, prose.words, mentions)
    # A label may be called `env` or `image`.
    mentions = [each for each in mentions if not any(_covers(key, each) for key in keys)]
    reader = _Reader(text, mentions, prose.numbers)
    reader.add_mentions()
    reader.add_keys(keys)
    reader.add_sides()
    for sentence in _sentences(text):
        reader.add_numbers(sentence)
    prose.requirements = reader.requirements
    return prose


def _blank(pattern: re.Pattern[str], text: str) -> str:
    """Every other character stays where it is."""
    return pattern.sub(lambda match: " " * len(match[0]), text)


def _without_values(text: str) -> str:
    listed = _LISTED_VALUES.search(text)
    return _blank(_ECHOED_NAME, text[: listed.start("values")] if listed else text)


def _container_names(text: str) -> list[str]:
    listed = " ".join(" ".join(groups) for groups in _CONTAINER_NAMES.findall(text))
    return list(dict.fromkeys(re.findall(_NAME, listed)))


def _sentences(text: str) -> Iterator[range]:
    start = 0
    for end in SENTENCE_END.finditer(text):
        yield range(start, end.end())
        start = end.end()
    yield range(start, len(text))


def _find_mentions(text: str, vocabulary: Sequence[Term]) -> list[Mention]:
    """In the order of the text. Of two that overlap the longer counts: "image pull policy" is not about the image."""
    found = []
    for term in vocabulary:
        for pattern, spelt in ((term.name_pattern, True), (term.words_pattern, False)):
            matches = list(pattern.finditer(text))[:_MAX_MENTIONS]
            found += [Mention(term, *match.span(), spelt) for match in matches]
    longest = [mention for mention in found if not any(_is_inside(mention, other) for other in found)]
    return sorted(longest, key=lambda mention: mention.start)


def _is_inside(inner: Mention, outer: Mention) -> bool:
    return outer.start <= inner.start and inner.end <= outer.end and outer.end - outer.start > inner.end - inner.start


def _covers(word: Word, mention: Mention) -> bool:
    return word.start <= mention.start and mention.end <= word.end


def _keys(text: str, words: list[Word], mentions: list[Mention]) -> dict[Word, Term]:
    kinds: dict[tuple[int, int], Term] = {}
    for mention in mentions:
        is_denied = text.endswith("not ", 0, mention.start)
        is_key_itself = any(word.quoted and _covers(word, mention) for word in words)
        if mention.term.has_keys and not is_denied and not is_key_itself:
            kinds[mention.start, mention.end] = mention.term
    # `env` is a field too, but beside labels it is one of those.
    spelt_out = {span: term for span, term in kinds.items() if text[span[0] : span[1]] != "env"}
    # A name such as `enableServiceLinks` is the field, and no key.
    fields = {text[each.start : each.end] for each in mentions if each.spelt}
    words = [word for word in words if word.quoted or word.text.islower() or word.text not in fields]
    return keys_beside(text, words, spelt_out or kinds) if kinds else {}


class _Reader:
    def __init__(self, text: str, mentions: list[Mention], numbers: list[Number]) -> None:
        self._text = text
        self._numbers = [number for number in numbers if not number.incidental]
        self._mentions = mentions
        self._sides = list(_SIDE.finditer(text))[:_MAX_MENTIONS]
        self.requirements: dict[Term, list[Requirement]] = {}

    def add_mentions(self) -> None:
        for mention in self._mentions:
            relation = Relation.ABSENT if self._is_banned(mention.start) else Relation.NAMED
            written = self._text[mention.start : mention.end].lower().replace(" ", "")
            paths = [path for path in mention.term.paths if path.rpartition("/")[2].lower() in written]
            # Everyday words stand for all of a term's fields, unless the text also spells some out.
            is_spelt = any(other.spelt and other.term is mention.term for other in self._mentions)
            if not paths and not (is_spelt and len(mention.term.paths) > 1):
                paths = list(mention.term.paths)
            for path in paths:
                self._append(mention.term, Requirement(path, relation, certainty=self._certainty(mention.term)))

    def add_keys(self, keys: dict[Word, Term]) -> None:
        for word, term in keys.items():
            if word.exempts:
                continue
            relation = Relation.EQUAL if word.value else Relation.PRESENT
            if self._is_banned(word.start):
                relation = Relation.ABSENT
            self._add(term, relation, word.value or None, key=word.text, stated=not word.is_plain)

    def add_sides(self) -> None:
        """Pair resources with their sides. "CPU and memory requests and memory limits" asks for no CPU limit."""
        sized = [mention for mention in self._mentions if mention.term.is_resource]
        named = [mention for mention in sized if mention.spelt] or sized
        if not sized:
            return
        # A text that names one resource is not about the others, whatever general words it uses.
        units = {number.unit for number in self._numbers} - {unit for each in named for unit in each.term.units}
        named += [mention for mention in sized if units.intersection(mention.term.units)]
        for term in {mention.term for mention in sized} - {mention.term for mention in named}:
            del self.requirements[term]
            self._mentions = [mention for mention in self._mentions if mention.term is not term]
        for terms, sides in _phrases(named, self._sides):
            for term in terms:
                for side in sides:
                    relation = Relation.ABSENT if self._is_banned(side.start()) else Relation.PRESENT
                    self._add(term, relation, key=str(side.lastgroup))
        equal = _EQUAL.search(self._text)
        if equal and len({side.lastgroup for side in self._sides}) != 1:
            for term in dict.fromkeys(mention.term for mention in named):
                self._add(term, Relation.MAX_RATIO, Decimal(1), stated=bool(equal["plainly"]))

    def add_numbers(self, sentence: range) -> None:
        numbers = [number for number in self._numbers if number.start in sentence]
        mentions = [mention for mention in self._mentions if mention.start in sentence and mention.term.units]
        owners = {number: self._owners(number, numbers, mentions) for number in numbers}
        for number in numbers:
            fellows = [other for other in numbers if owners[other] == owners[number]]
            terms = owners[number]
            # "runAsUser and runAsGroup must be 1500 and 2000"
            if len(terms) == len(fellows) > 1 and all(self._is_listed_value(other) for other in fellows):
                terms = [terms[fellows.index(number)]]
                number = replace(number, relation=fellows[0].relation)
            for term in terms:
                self._add_number(term, number, mentions)
            # A number in a sentence of its own is for the one field of its type that the text is about.
            fitting = {mention.term for mention in self._mentions if number.unit in mention.term.units}
            if not terms and len(fitting) == 1 and number.relation is not Relation.NAMED:
                [term] = fitting
                self._add(term, number.relation, number.value, key=self._side_of(number) if term.is_resource else "")

    def _is_listed_value(self, number: Number) -> bool:
        is_choice = re.search(r"\b(?:or|one of)\b", sentence_around(self._text, number.start))
        return number.unit is Unit.NONE and number.relation in (Relation.EQUAL, Relation.NAMED) and not is_choice

    def _owners(self, number: Number, numbers: list[Number], mentions: list[Mention]) -> list[Term]:
        """The fields that a number is for: one that follows at once, or else the last run of them before it."""
        fitting = [mention for mention in mentions if self._fits(number, mention.term)]
        after = [mention for mention in fitting if mention.end > number.start]
        before = [mention for mention in fitting if mention.end <= number.start]
        if after and re.fullmatch(r" ?(?:of |de |for |as )?", self._text[number.end : max(number.end, after[0].start)]):
            chosen = after[:1]
        elif before:
            earlier = [other.end for other in numbers if other.end <= before[-1].start and other.unit is number.unit]
            chosen = [mention for mention in before if mention.start >= max(earlier, default=0)]
        else:
            chosen = after
        return list(dict.fromkeys(mention.term for mention in chosen))

    def _fits(self, number: Number, term: Term) -> bool:
        if term.is_resource and self._is_ratio(number):
            return True
        if number.unit is Unit.NONE and Unit.CORES in term.units:
            return number.value <= _MAX_BARE_CORES and number.relation is not Relation.NAMED
        return number.unit in term.units

    def _is_ratio(self, number: Number) -> bool:
        follows_word = _RATIO.search(self._text, max(0, number.start - 80), number.start)
        return number.unit is Unit.TIMES or (number.unit is Unit.NONE and bool(follows_word))

    def _add_number(self, term: Term, number: Number, mentions: list[Mention]) -> None:
        if term.is_resource and self._is_ratio(number):
            self._add(term, Relation.MAX_RATIO, number.value, stated=True)
            return
        gaps = [self._text[mention.end : number.start] for mention in mentions if mention.term is term]
        is_adjacent = any(re.fullmatch(r"\W{1,3}", gap) for gap in gaps)
        relation = Relation.EQUAL if number.relation is Relation.NAMED else number.relation
        key = self._side_of(number) if term.is_resource else ""
        is_stated = is_adjacent or number.relation is not Relation.NAMED
        # The words for a bound have been read with the sentence's sense. Those for one value cannot be.
        if relation is Relation.EQUAL and number.is_doubtful:
            is_stated = False
        self._add(term, relation, number.value, key=key, stated=is_stated)

    def _side_of(self, number: Number) -> str:
        """Empty where the number is for both, as in "requests and limits of at most 1Gi"."""
        before = [side for side in self._sides if side.end() <= number.start]
        after = [side for side in self._sides if side.start() >= number.end]
        if after and (not before or re.fullmatch(r" (?:\w+ )?", self._text[number.end : after[0].start()])):
            return str(after[0].lastgroup)
        if len(before) > 1 and re.fullmatch(
            r" (?:and|or|&) (?:an? )?|/", self._text[before[-2].end() : before[-1].start()]
        ):
            return ""
        return str(before[-1].lastgroup) if before else ""

    def _is_banned(self, position: int) -> bool:
        start = max((end.end() for end in _CLAUSE_END.finditer(self._text, 0, position)), default=0)
        end = _CLAUSE_END.search(self._text, position)
        clause = self._text[start : end.start() if end else len(self._text)]
        return bool(_BAN.search(clause)) and not _DEMAND.search(clause)

    def _certainty(self, term: Term) -> Certainty:
        others = [mention for mention in self._mentions if mention.term is not term]
        is_spelt = any(mention.spelt for mention in self._mentions if mention.term is term)
        has_spelt_relative = any(other.spelt and other.term.family == term.family for other in others)
        is_hidden = any(term.paths[0] in other.term.hides for other in others)
        if is_hidden or (term.family and has_spelt_relative and not is_spelt):
            return Certainty.POSSIBLE
        return Certainty.LIKELY

    def _add(self, term: Term, relation: Relation, value: Value = None, *, key: str = "", stated: bool = False) -> None:
        certainty = self._certainty(term)
        if stated and certainty is Certainty.LIKELY:
            certainty = Certainty.STATED
        path = term.paths[0] + (pointer_to(key) if key and term.has_keys else "")
        self._append(term, Requirement(path, relation, value, certainty, key=key))

    def _append(self, term: Term, requirement: Requirement) -> None:
        known = self.requirements.setdefault(term, [])
        if requirement not in known:
            known.append(requirement)


def _phrases(resources: list[Mention], sides: list[re.Match[str]]) -> Iterator[tuple[list[Term], list[re.Match[str]]]]:
    """Runs of resources and runs of sides alternate, and pair up in order. One left over joins the last pair."""
    everything = list(dict.fromkeys(mention.term for mention in resources))
    if not any(mention.spelt for mention in resources):
        yield everything, sides
        return
    events: list[Mention | re.Match[str]] = [*resources, *sides]
    events.sort(key=lambda event: event.start if isinstance(event, Mention) else event.start())
    terms: list[Term] = []
    matches: list[re.Match[str]] = []
    runs = [list(run) for _, run in groupby(events, key=type)]
    for index, run in enumerate(runs):
        terms = [event.term for event in run if isinstance(event, Mention)] or terms
        matches = [event for event in run if not isinstance(event, Mention)] or matches
        if index % 2 or index == len(runs) - 1:
            yield terms, matches
