"""A unified diff of splices. difflib would search the whole file, in time that grows with the square of its size."""

import bisect
import itertools
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from kubectl_secure.yamltext.splice import Splice, apply_splices

_CONTEXT_LINES = 3


class _ChangedLines(NamedTuple):
    """`new` replaces the old lines from index `first` up to `stop`."""

    first: int
    stop: int
    new: list[str]


class _SplicedLines(NamedTuple):
    """The splices that touch the old lines from index `first` up to `stop`."""

    first: int
    stop: int
    splices: list[Splice]


def unified_diff(name: str, text: str, splices: Iterable[Splice]) -> str:
    """The splices must be in the order of the text."""
    lines = _split_lines(text)
    hunks = _group_into_hunks(_changed_lines(text, lines, splices))
    if not hunks:
        return ""
    label = _file_label(name)
    output = [f"--- {label}\n", f"+++ {label}\n"]
    lines_added_before = 0
    for hunk in hunks:
        first = max(hunk[0].first - _CONTEXT_LINES, 0)
        stop = min(hunk[-1].stop + _CONTEXT_LINES, len(lines))
        lines_added = sum(len(change.new) - (change.stop - change.first) for change in hunk)
        old_range = f"{first + 1},{stop - first}"
        new_range = f"{first + 1 + lines_added_before},{stop - first + lines_added}"
        output.append(f"@@ -{old_range} +{new_range} @@\n")
        lines_added_before += lines_added

        next_line = first
        for change in hunk:
            output += _prefixed(" ", lines[next_line : change.first])
            output += _prefixed("-", lines[change.first : change.stop])
            output += _prefixed("+", change.new)
            next_line = change.stop
        output += _prefixed(" ", lines[next_line:stop])
    return "".join(output)


def _group_into_hunks(changes: Iterable[_ChangedLines]) -> list[list[_ChangedLines]]:
    """Changes whose context lines would meet share a hunk."""
    hunks: list[list[_ChangedLines]] = []
    for change in changes:
        if hunks and change.first - hunks[-1][-1].stop <= 2 * _CONTEXT_LINES:
            hunks[-1].append(change)
        else:
            hunks.append([change])
    return hunks


def _changed_lines(text: str, lines: list[str], splices: Iterable[Splice]) -> Iterator[_ChangedLines]:
    # The last entry is the end of the text.
    line_starts = list(itertools.accumulate(map(len, lines), initial=0))
    for first, stop, group in _group_by_lines(splices, line_starts):
        new = _split_lines(apply_splices(text, group, slice(line_starts[first], line_starts[stop])))
        # A splice can touch a line and leave it the same.
        while new and first < stop and new[0] == lines[first]:
            del new[0]
            first += 1
        while new and first < stop and new[-1] == lines[stop - 1]:
            del new[-1]
            stop -= 1
        if new or first < stop:
            yield _ChangedLines(first, stop, new)


def _group_by_lines(splices: Iterable[Splice], line_starts: list[int]) -> list[_SplicedLines]:
    """Splices that touch the same line go in one group."""

    def line_at(position: int) -> int:
        return min(bisect.bisect(line_starts, position), len(line_starts) - 1) - 1

    groups: list[_SplicedLines] = []
    for splice in splices:
        first = line_at(splice.start)
        stop = line_at(splice.end) + 1
        if groups and first < groups[-1].stop:
            groups[-1].splices.append(splice)
            groups[-1] = groups[-1]._replace(stop=stop)
        else:
            groups.append(_SplicedLines(first, stop, [splice]))
    return groups


def _split_lines(text: str) -> list[str]:
    """As patch counts them: only a line feed ends one."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def _prefixed(prefix: str, lines: list[str]) -> Iterator[str]:
    for line in lines:
        yield prefix + line
        if not line.endswith("\n"):
            yield "\n\\ No newline at end of file\n"


def _file_label(name: str) -> str:
    """git's conventions, which patch reads too: C quoting, and a tab after a name that has spaces."""
    escaped = re.sub(r'[\x00-\x1f\x7f"\\]', lambda match: f"\\{ord(match[0]):03o}", name)
    if escaped != name:
        return f'"{escaped}"'
    return f"{name}\t" if " " in name else name
