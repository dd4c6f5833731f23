"""A unified diff of splices. difflib would search the whole file, in time that grows with the square of its size."""

import bisect
import itertools
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from kubectl_secure.yamltext.splice import Splice, spliced

_CONTEXT = 3


class _Run(NamedTuple):
    """These lines take the place of the old ones from `first` up to `stop`."""

    first: int
    stop: int
    lines: list[str]


def unified_diff(name: str, text: str, splices: Iterable[Splice]) -> str:
    """The splices are in the order of the text."""
    lines = _lines(text)
    hunks: list[list[_Run]] = []
    for run in _runs(text, lines, splices):
        if hunks and run.first - hunks[-1][-1].stop <= 2 * _CONTEXT:
            hunks[-1].append(run)
        else:
            hunks.append([run])
    output, growth = [], 0
    for hunk in hunks:
        first, stop = max(hunk[0].first - _CONTEXT, 0), min(hunk[-1].stop + _CONTEXT, len(lines))
        gain = sum(len(run.lines) - (run.stop - run.first) for run in hunk)
        output.append(f"@@ -{first + 1},{stop - first} +{first + 1 + growth},{stop - first + gain} @@\n")
        growth += gain
        for run in hunk:
            output += _marked(" ", lines[first : run.first]) + _marked("-", lines[run.first : run.stop])
            output += _marked("+", run.lines)
            first = run.stop
        output += _marked(" ", lines[first:stop])
    return f"--- {_label(name)}\n+++ {_label(name)}\n" + "".join(output) if output else ""


def _runs(text: str, lines: list[str], splices: Iterable[Splice]) -> Iterator[_Run]:
    starts = [0, *itertools.accumulate(map(len, lines))]
    groups: list[tuple[int, int, list[Splice]]] = []
    for splice in splices:
        first, last = (min(bisect.bisect(starts, place), len(lines)) - 1 for place in splice[:2])
        members: list[Splice] = []
        if groups and first < groups[-1][1]:
            first, _, members = groups.pop()
        members.append(splice)
        groups.append((first, last + 1, members))
    for first, stop, members in groups:
        new = _lines(spliced(text, members, slice(starts[first], starts[stop])))
        while new and first < stop and new[0] == lines[first]:
            first, new = first + 1, new[1:]
        while new and first < stop and new[-1] == lines[stop - 1]:
            stop, new = stop - 1, new[:-1]
        if new or first < stop:
            yield _Run(first, stop, new)


def _lines(text: str) -> list[str]:
    """As patch counts them: only a line feed ends one."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def _marked(mark: str, lines: list[str]) -> list[str]:
    return [mark + line + ("" if line.endswith("\n") else "\n\\ No newline at end of file\n") for line in lines]


def _label(name: str) -> str:
    """git's conventions, which patch reads too: C quoting, and a tab after a name that has spaces."""
    quoted = re.sub(r'[\x00-\x1f\x7f"\\]', lambda match: f"\\{ord(match[0]):03o}", name)
    return f'"{quoted}"' if quoted != name else name + "\t" * (" " in name)
