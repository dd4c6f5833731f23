"""Put together all that a violation says, once. The search works from this, and never from the message."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from kubectl_secure.refusals.numbers import Number
from kubectl_secure.refusals.policies import PolicyEvidence
from kubectl_secure.refusals.prose import MAX_READ, Prose, read_prose
from kubectl_secure.refusals.requirement import Certainty, Relation, Requirement, all_of, any_of
from kubectl_secure.refusals.violation import Violation
from kubectl_secure.refusals.vocabulary import CONTAINER, Term
from kubectl_secure.refusals.words import Word, offers_exemption

# One way to meet a rule.
ByField = dict[Term, list[Requirement]]

# A path that ends like this names only the parent of what is missing.
_PARENT = re.compile(
    r"(?:^|/spec|/metadata|/\w*ontainers(?:/\d+)?|/securityContext|/capabilities|/resources(?:/limits|/requests)?)$"
)
_CONTAINER_PATH = re.compile(r"/spec/\w*ontainers/\d+")


@dataclass(frozen=True, eq=False)
class Refusal:
    """A violation, as requirements on the fields of a vocabulary."""

    violation: Violation
    # Meeting any one is enough.
    alternatives: list[ByField]
    # What the refusal itself is about, without what the policy adds, and without words used in passing.
    reported: ByField
    # The paths that it gives and that the vocabulary does not know.
    other_paths: list[str]
    # Those of its text and of its policy. Any may be the value of a field of its type.
    numbers: list[Number]
    words: list[Word]
    # The containers that it names.
    containers: list[str]
    # It names the very fields that are at fault, so no other is worth trying.
    is_exact: bool

    @cached_property
    def container_path(self) -> str:
        """Most refusals name a container and not its place, so the index is 0 unless one is given."""
        for alternative in self.violation.requirements:
            for requirement in alternative:
                indexed = _CONTAINER_PATH.match(requirement.path)
                if indexed and self.violation.engine != "psa":
                    return indexed[0]
        text = self.violation.message[:MAX_READ]
        if re.search(r"(?<![.\w])init[ -]?containers?\b", text, re.IGNORECASE):
            return "/spec/initContainers/*"
        # `debugger-` is how kubectl debug names its containers.
        is_debugger = any(name.startswith("debugger-") for name in self.containers)
        if is_debugger or re.search(r"(?<![.\w])ephemeral ?containers?\b", text, re.IGNORECASE):
            return "/spec/ephemeralContainers/0"
        return "/spec/containers/*" if len(self.containers) > 1 else CONTAINER


def read_violation(violation: Violation, vocabulary: Sequence[Term], evidence: PolicyEvidence | None = None) -> Refusal:
    prose = read_prose(violation.message, [] if violation.is_formal else vocabulary)
    given = [requirement for alternative in violation.requirements for requirement in alternative]
    precise = [requirement for requirement in given if not _is_vague(requirement)]
    other_paths = [each.path for each in precise if not by_field([each], vocabulary)]
    is_exact = violation.complete or violation.is_formal or (bool(given) and precise == given)
    reported = _combine(
        by_field([each for each in given if not each.if_present], vocabulary), prose.requirements, is_exact
    )

    evidence = evidence or PolicyEvidence()
    policy_prose = read_prose(evidence.text, vocabulary) if evidence.text else Prose()
    ways = all_of([evidence.requirements, violation.requirements])
    if len(evidence.requirements) > 1:
        # Each of an `anyPattern`'s paths pairs with each of its patterns, and most of those pairs ask for too much.
        ways = tuple(sorted(ways, key=len))
    alternatives = [_combine(by_field(way, vocabulary), prose.requirements, is_exact) for way in ways]
    for alternative in alternatives:
        for term, requirements in policy_prose.requirements.items():
            alternative.setdefault(term, []).extend(_at_most(Certainty.LIKELY, requirements))
    alternatives += [by_field(way, vocabulary) for way in any_of([evidence.other_ways]) if way]

    if not reported:
        required = [each for way in evidence.requirements for each in way if not _is_vague(each)]
        other_paths += [each.path for each in required if not by_field([each], vocabulary)]
    strings = [each.value for way in ways for each in way if isinstance(each.value, str)]
    return Refusal(
        violation,
        alternatives,
        {term: found for term, found in reported.items() if any(each.certainty > Certainty.POSSIBLE for each in found)},
        list(dict.fromkeys(other_paths)),
        ([] if violation.is_formal else prose.numbers) + policy_prose.numbers,
        [Word(text, quoted=True, exempts=offers_exemption(text)) for text in dict.fromkeys(strings)]
        + prose.words
        + policy_prose.words,
        prose.containers,
        violation.complete or (is_exact and not violation.policy_error),
    )


def by_field(requirements: Iterable[Requirement], vocabulary: Sequence[Term]) -> ByField:
    result: ByField = {}
    requirements = list(requirements)
    for requirement in requirements:
        # `has(c.resources.limits) && c.resources.limits.cpu ...` asks for no other limit.
        has_child = any(other.path.startswith(f"{requirement.path}/") for other in requirements)
        if has_child and requirement.relation is Relation.PRESENT and "/resources" in requirement.path:
            continue
        keys = {term: key for term in vocabulary if (key := term.key_in(requirement.path)) is not None}
        for term, key in keys.items():
            if not any(term.paths[0] in other.hides for other in keys):
                result.setdefault(term, []).append(_with_key(term, requirement, key))
    return result


def _with_key(term: Term, requirement: Requirement, key: str) -> Requirement:
    """In a list such as `env`, "an entry's name is TZ" means what "the key TZ is present" does in a map."""
    if not term.key_field:
        return replace(requirement, key=key)
    presence = {Relation.EQUAL: Relation.PRESENT, Relation.NOT_EQUAL: Relation.ABSENT}.get(requirement.relation)
    if key == term.key_field and presence:
        return replace(requirement, key=str(requirement.value), relation=presence, value=None)
    return replace(requirement, relation=Relation.NAMED, value=None) if key else requirement


def _is_vague(requirement: Requirement) -> bool:
    return requirement.relation is Relation.NAMED and bool(_PARENT.search(requirement.path))


def _combine(formal: ByField, prose: ByField, is_exact: bool) -> ByField:
    """Prose says what a path leaves open. Where the path leaves nothing open, other fields are only possible."""
    combined: ByField = {}
    is_narrowed = any(term in prose for term in formal)
    for term, requirements in formal.items():
        if not (is_narrowed and all(map(_is_vague, requirements))):
            combined[term] = list(requirements)
    for term, requirements in prose.items():
        has_value = any(each.value is not None for each in formal.get(term, []))
        if has_value or (is_exact and term not in formal):
            requirements = _at_most(Certainty.POSSIBLE, requirements)
        combined.setdefault(term, []).extend(requirements)
    return combined


def _at_most(certainty: Certainty, requirements: list[Requirement]) -> list[Requirement]:
    return [replace(each, certainty=min(certainty, each.certainty)) for each in requirements]
