"""How the pod is launched and ended: its deadline, its grace period, and a Job where bare pods are banned."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from kubectl_secure.objects.fields import dig
from kubectl_secure.podspec import lifetime
from kubectl_secure.podspec.draft import Draft
from kubectl_secure.podspec.job import TTL_SECONDS
from kubectl_secure.refusals.numbers import Unit
from kubectl_secure.refusals.requirement import Relation
from kubectl_secure.refusals.vocabulary import CONTAINER
from kubectl_secure.repair.editor import Editor
from kubectl_secure.repair.fields.field import (
    KEEP,
    NEW_PODS,
    THROWAWAY_PODS,
    Basis,
    Candidate,
    Field,
    Guessing,
    Question,
    always,
    on_pod,
    says,
)
from kubectl_secure.repair.fields.ranking import bounds, from_requirements, from_text, meets, most_certain

_MINUTE, _HOUR = 60, 3600
_DURATIONS = range(1, 366 * 24 * _HOUR)
_DURATION_UNITS = (Unit.SECONDS, Unit.NONE)
_DEFAULT_GRACE = 30
# The limits that people set. A few are tried to find one that passes, and then the rest to find the longest.
_USUAL_DEADLINES = [hours * _HOUR for hours in (24, 12, 8, 6, 4, 3, 2, 1)]
_USUAL_DEADLINES += [minutes * _MINUTE for minutes in (45, 30, 20, 15, 10, 5, 2, 1)]
_FIRST_DEADLINES = (_HOUR, 10 * _MINUTE, _MINUTE)
_USUAL_GRACE_PERIODS = (600, 300, 120, 90, 60, 45, 30, 25, 20, 15, 10, 5, 3, 1)
_FIRST_GRACE_PERIODS = (10, 60, 5, 300, 1)


def _durations_in_text(question: Question) -> list[int]:
    """Longest first. A number with no unit that we know may count seconds, minutes or hours."""
    bare = [number * unit for number in from_text(question, Unit.NONE) for unit in (1, _MINUTE, _HOUR)]
    found = from_text(question, Unit.SECONDS) or [seconds for seconds in bare if seconds <= lifetime.DEADLINE_SECONDS]
    return sorted({seconds for seconds in found if seconds in _DURATIONS}, reverse=True)


def _durations(question: Question, default: int, fallbacks: Sequence[int]) -> Iterator[Candidate]:
    yield from from_requirements(question, default, _DURATIONS, largest_first=True)
    guesses = [*_durations_in_text(question)[:4], *fallbacks]
    yield from (Candidate(seconds) for seconds in dict.fromkeys(guesses) if meets(seconds, question.others))


def _deadline_candidates(question: Question) -> Iterator[Candidate]:
    """The server would admit a uselessly short deadline. One under a minute or under --timeout is the user's choice."""
    draft = question.draft
    shortest = _MINUTE if draft.timeout is None else draft.timeout or math.inf
    default = lifetime.deadline_for(draft) or lifetime.DEADLINE_SECONDS
    _, longest = bounds(most_certain(question.own))
    if longest.is_finite() and not draft.timeout:
        default = int(longest)
    # Only the container of a shell also ends by itself. The pod of `run --rm` would be left with no bound.
    without = Candidate(None, needs_user=draft.purpose != "shell")
    if question.asks(Relation.ABSENT):
        yield without
    fallbacks = [math.ceil(draft.timeout)] if draft.timeout else _FIRST_DEADLINES
    for candidate in _durations(question, default, fallbacks):
        yield replace(candidate, needs_user=candidate.value < shortest)
    yield without


def _longer_deadlines(question: Question, seconds: int | None) -> list[int]:
    longest = lifetime.deadline_for(question.draft) or 0
    longer = {
        other for other in [*_USUAL_DEADLINES, *_durations_in_text(question)] if (seconds or longest) < other <= longest
    }
    return sorted(longer, reverse=True)


def _write_deadline(editor: Editor, seconds: int | None) -> None:
    editor.set_on_pod(("spec", "activeDeadlineSeconds"), seconds)
    # A rule about Jobs reads the Job's own deadline.
    deadline = dig(editor.draft.pod, "spec", "activeDeadlineSeconds")
    if deadline and editor.draft.via_job:
        editor.draft = replace(editor.draft, job_spec={**editor.draft.job_spec, "activeDeadlineSeconds": deadline})


def _nearer_grace_periods(question: Question, seconds: int) -> list[int]:
    options = {*_USUAL_GRACE_PERIODS, *_durations_in_text(question)}
    between = [other for other in options if min(seconds, _DEFAULT_GRACE) < other < max(seconds, _DEFAULT_GRACE)]
    return sorted(between, key=lambda other: abs(other - _DEFAULT_GRACE))


def _grace_candidates(question: Question) -> Iterator[Candidate]:
    current = dig(question.draft.pod, "spec", "terminationGracePeriodSeconds")
    return _durations(question, current or _DEFAULT_GRACE, _FIRST_GRACE_PERIODS)


def _write_job(editor: Editor, _: bool) -> None:
    if editor.draft.purpose in THROWAWAY_PODS:
        editor.draft = replace(editor.draft, via_job=True)


def _write_job_ttl(editor: Editor, seconds: int) -> None:
    if editor.draft.via_job and seconds != TTL_SECONDS:
        editor.draft = replace(editor.draft, job_spec={**editor.draft.job_spec, "ttlSecondsAfterFinished": seconds})


def _write_without_stdin(editor: Editor, _: None) -> None:
    if lifetime.has_keepalive(editor.draft):
        lifetime.use_deadline_instead(editor.draft)
    if editor.overrides:
        for key in ("stdin", "stdinOnce", "tty"):
            editor.set_on_containers((key,), None)


def _describe_without_stdin(_: None, draft: Draft) -> str:
    seconds = dig(draft.pod, "spec", "activeDeadlineSeconds") or lifetime.deadline_for(draft)
    ending = f"; the session ends after {in_words(seconds)}" if seconds else ""
    return f"keep the container running without holding its stdin{ending}"


def in_words(seconds: int) -> str:
    for size, unit in ((_HOUR, "h"), (_MINUTE, "min")):
        if seconds % size == 0:
            return f"{seconds // size} {unit}"
    return f"{seconds} s"


def _describe_deadline(seconds: int | None, _: Draft) -> str:
    if seconds is None:
        return "set no deadline"
    return f"set activeDeadlineSeconds {seconds}, so the session ends after {in_words(seconds)}"


JOB = Field(
    paths=("/metadata/ownerReferences",),
    words=r"(?:bare|naked|stand-?alone|orphan(?:ed)?|unmanaged|unowned|raw) pod"
    r"|(?:have|has|without) (?:a|an|no) (?:parent|owner(?! (?:label|annotation)))"
    r"|(?:by|through|via|to|as|in|use) (?:a |an )?(?:\S+ )?(?:controller|deployment|replicaset|job)"
    r"|pods? directly|direct pod|owner ref\w*",
    spelt="ownerReference",
    remedy="create the pod through a Deployment or a Job",
    candidates=lambda question: [
        KEEP if question.asks(Relation.ABSENT) and question.draft.via_job else Candidate(True, Basis.STATED)
    ],
    write=_write_job,
    describe=lambda _, draft: (
        "launch through a Job" + (f", whose pod is named {draft.name}-*" if draft.has_users_name else "")
    ),
    repairs=THROWAWAY_PODS,
    guessing=Guessing.AS_A_JOB,
    advice="a lasting pod needs a controller here: kubectl create deployment; with --rm, run uses a Job",
)
JOB_TTL = Field(
    paths=("/spec/ttlSecondsAfterFinished",),
    units=_DURATION_UNITS,
    remedy="set the Job's ttlSecondsAfterFinished within what the rule allows",
    candidates=lambda question: _durations(question, TTL_SECONDS, (300, 60, _HOUR)),
    write=_write_job_ttl,
    describe=says("set the Job's ttlSecondsAfterFinished {}"),
    repairs=THROWAWAY_PODS,
    guessing=Guessing.ALWAYS,
)
STDIN = Field(
    paths=(f"{CONTAINER}/stdin", f"{CONTAINER}/tty"),
    words=r"interactive",
    path_pattern="/(?:stdin|stdinOnce|tty)",
    remedy="remove stdin and tty",
    candidates=always(None),
    write=_write_without_stdin,
    describe=_describe_without_stdin,
    repairs=frozenset(("shell", "debug")),
    guessing=Guessing.WITHOUT_CONVENIENCES,
    in_ephemeral=True,
    advice="the rule allows no -i or -t; kubectl secure shell passes input without them",
)
DEADLINE = Field(
    paths=("/spec/activeDeadlineSeconds",),
    words=r"(?:active )?deadline(?! exceeded)|time limit|wall[ -]?time|(?:max\w* )(?:run ?time|life ?time|duration)",
    units=_DURATION_UNITS,
    remedy="set activeDeadlineSeconds within what the rule allows",
    removal="remove activeDeadlineSeconds",
    candidates=_deadline_candidates,
    better_values=_longer_deadlines,
    write=_write_deadline,
    describe=_describe_deadline,
    repairs=THROWAWAY_PODS,
    guessing=Guessing.ALWAYS,
    other_flag="--timeout DURATION",
    flag_value=lambda seconds: f"{seconds}s" if seconds else "0",
)
GRACE_PERIOD = Field(
    paths=("/spec/terminationGracePeriodSeconds",),
    words=r"(?:termination )?grace(?: period)?",
    units=_DURATION_UNITS,
    remedy="set terminationGracePeriodSeconds within what the rule allows",
    candidates=_grace_candidates,
    better_values=_nearer_grace_periods,
    write=on_pod("spec", "terminationGracePeriodSeconds"),
    describe=says("set a grace period of {} s"),
    other_flag="--grace-period SECONDS",
    flag_value=str,
    repairs=NEW_PODS,
    guessing=Guessing.ALWAYS,
)
