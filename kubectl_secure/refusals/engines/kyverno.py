"""Kyverno: a map of policy to rule to text from ClusterPolicy, and `Policy P failed: TEXT` from the CEL kinds."""

import re
from typing import NamedTuple

from kubectl_secure.refusals.engines.syntax import (
    field_path_to_pointer,
    missing_fields,
    one_line,
    relative_to_pod,
    split_at_names,
    split_webhook_prefix,
)
from kubectl_secure.refusals.kyverno_patterns import element_path, pattern_value
from kubectl_secure.refusals.requirement import Requirement, all_of, any_of, only
from kubectl_secure.refusals.violation import Violation

_HEADER = re.compile(r"was\s+blocked\s+due\s+to\s+the\s+following\s+policies:?|for\s+resource\s+(?:violation|error)s?:")
_CEL_POLICY = re.compile(r"(?:^|; |Warning: )Policy (\S{1,300}) (?:failed: |(?=error: ))")
# The two ways in which a mutation fails: that of a ClusterPolicy, and that of a MutatingPolicy.
_MUTATION_ERROR = re.compile(r"mutation policy (\S{1,300}) (?=error: )|Errors: \[Policy (\S{1,300}): ")
# As the `PolicyViolation` events of a policy and of a resource give it.
_EVENT = re.compile(
    r"policy/(?P<policy>\S{1,300}) \w{1,60} \S{1,600}: \[(?P<rule>[^\]]{1,300})\] (?:fail|error)(?: \(blocked\))?;? ?"
    r"|\bpolicy (?P<both>[^\s/]{1,300}/\S{1,300}) (?:fail|error): "
)
# Kyverno could not evaluate the rule. An "execution error" is a pattern that did not match, and so a verdict.
_ERROR = re.compile(
    r"^(?:validation failure: )?(?:error: |variable substitution failed"
    r"|failed to (?!evaluate message)(?:check|evaluate|load|resolve|substitute|process|apply|create|compile))"
)
_WARNING = re.compile(r"(?:^|Warning: )policy ([^\s.]{1,300})\.(\S{1,300}): ")
# One rule's message, pasted without the rest.
_RULE_ALONE = re.compile(r"[Vv]alidation rule '([^']{1,300})' failed|[Rr]ule (\S{1,300}?)(?:\[\d+\])? failed at path ")
# In an event or a chat message the map has no line breaks. An entry is then `[POLICY: ]RULE: validation ...`.
_ONE_LINE_ENTRY = re.compile(r"(?<!\S)(?:([a-z0-9][\w./-]{0,300}): )?([\w.-]{1,300}): (?:['\"|] ?)?(?=[Vv]alidation )")
_POLICY_AND_RULE = re.compile(r"([\w./-]+): ([\w.-]+): ")
_SKIPPED = re.compile(
    r"(?:cel )?preconditions not met|rule skipped|(?:conditional|global) anchor mismatch"
    r"|validation rule '.*' (?:\S+ )?passed"
)
_FAILED_AT_PATH = re.compile(r"(?:failed|match '[^']{0,300}') at path (/[^\s']*)")
_EXPECTED = re.compile(r"does not match '([^']{1,300})' at path (/[^\s']*)")
_METADATA_KEY = re.compile(r"(/metadata/(?:labels|annotations)/)(.+)")
# A field error, as a podSecurity rule gives it.
_FIELD_PATH = re.compile(r"[\[,] ?(spec\.[\w.\[\]]{1,300}?)(?::| is forbidden)")


class _RuleResult(NamedTuple):
    # POLICY/RULE, or as much of that as the text gives.
    name: str
    message: str


def parse(text: str) -> list[Violation]:
    results = _rule_results(text)
    failed = [result for result in results if not _SKIPPED.match(result.message)]
    # A warning may report a rule that passed. A denial is one even if we can find no rule that failed.
    if not failed and split_webhook_prefix(text)[0]:
        failed = results
    return [_violation(name, message) for name, message in failed]


def _violation(name: str, message: str) -> Violation:
    if _ERROR.match(message):
        return Violation("kyverno", name, message, only(*missing_fields(message)), policy_error=True)
    expected = _EXPECTED.search(message)
    if expected:
        return Violation("kyverno", name, message, pattern_value(_pattern_path_to_pointer(expected[2]), expected[1]))
    # Several paths come from an `anyPattern`.
    patterns = any_of(only(Requirement(_pattern_path_to_pointer(path))) for path in _FAILED_AT_PATH.findall(message))
    errors = only(*(Requirement(field_path_to_pointer(path)) for path in _FIELD_PATH.findall(message)))
    return Violation("kyverno", name, message, all_of([patterns, errors]))


def _rule_results(text: str) -> list[_RuleResult]:
    webhook, body = split_webhook_prefix(text)
    header = _HEADER.search(body)
    if header:
        results_map = body[header.end() :]
        return _read_indented_map(results_map) or _read_one_line_map(one_line(results_map))

    line = one_line(body)
    mutation = _MUTATION_ERROR.search(line)
    if mutation:
        return [_RuleResult(mutation[1] or mutation[2], line[mutation.end() :])]
    event = _EVENT.search(line)
    if event:
        return [_RuleResult(event["both"] or f"{event['policy']}/{event['rule']}", line[event.end() :])]
    cel_results = split_at_names(_CEL_POLICY, line)
    if cel_results:
        return [_RuleResult(policy, message) for policy, message in cel_results]
    warning = _WARNING.search(line)
    if warning:
        return [_RuleResult(f"{warning[1]}/{warning[2]}", line[warning.end() :])]
    rule = _RULE_ALONE.search(line)
    if rule:
        return [_RuleResult(rule[1] or rule[2], line)]
    if "kyverno" in webhook:
        return [_RuleResult("", line)]
    return []


def _read_indented_map(text: str) -> list[_RuleResult]:
    """The map is YAML, folded near 80 columns. It is read by indentation, which also works if a paste damaged it."""
    lines = [line for line in text.splitlines() if line.strip()]
    if not lines:
        return []
    policy_indent = _indent_of(lines[0])
    policy = ""
    rule_indent = None
    # The name of each rule, and the lines of its message.
    entries: list[tuple[str, list[str]]] = []
    for line in lines:
        indent = _indent_of(line)
        key, colon, rest = line.strip().partition(":")
        if colon and indent <= policy_indent and not rest and " " not in key:
            policy = key
            rule_indent = None
        elif colon and policy and indent > policy_indent and rule_indent in (None, indent):
            rule_indent = indent
            entries.append((f"{policy}/{key}", [rest]))
        elif entries:
            _, message_lines = entries[-1]
            message_lines.append(line)
    return [_RuleResult(name, _unquote(" ".join(message_lines))) for name, message_lines in entries]


def _indent_of(line: str) -> int:
    return len(line) - len(line.lstrip())


def _read_one_line_map(line: str) -> list[_RuleResult]:
    parts = _ONE_LINE_ENTRY.split(line)
    if len(parts) == 1:
        names = _POLICY_AND_RULE.match(line)
        if not names:
            return [_RuleResult("", line)]
        return [_RuleResult(f"{names[1]}/{names[2]}", _unquote(line[names.end() :]))]
    results = []
    policy = ""
    for named_policy, rule, message in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
        # A policy is named only before its first rule.
        policy = named_policy or policy
        unquoted = one_line(message).removesuffix("'").replace("''", "'")
        results.append(_RuleResult(f"{policy}/{rule}", unquoted))
    return results


def _unquote(scalar: str) -> str:
    """The text of a YAML scalar in any style. Its closing quote may be missing."""
    scalar = re.sub(r"^[|>][-+]?\d? ", "", one_line(scalar))
    if scalar.startswith("'"):
        return scalar[1:].removesuffix("'").replace("''", "'")
    if scalar.startswith('"'):
        unfolded = re.sub(r"\\ \\?|\\n", " ", scalar[1:].removesuffix('"'))
        return one_line(unfolded.replace('\\"', '"'))
    return scalar


def _pattern_path_to_pointer(path: str) -> str:
    path = relative_to_pod(path.rstrip("."))
    # Kyverno does not escape the slash in a label's or an annotation's key.
    key = _METADATA_KEY.fullmatch(path)
    if key:
        return key[1] + key[2].replace("/", "~1")
    if not path or path.startswith(("/spec", "/metadata")):
        return path
    return element_path(path)
