"""Read and change the flags in a stanza's arguments, which start with the source's name."""

import os

from kubectl_secure.credentials.call import flags_of
from kubectl_secure.credentials.sources.flags import find_flags
from kubectl_secure.credentials.sources.table import SOURCES
from kubectl_secure.terminal.flags import Flag, Word


def uses_context(arguments: list[str]) -> bool:
    return bool(arguments) and arguments[0] in SOURCES and SOURCES[arguments[0]].uses_context


def wraps_plugin(arguments: list[str]) -> bool:
    return bool(arguments) and arguments[0] in SOURCES and SOURCES[arguments[0]].wraps_plugin


def flag_value(arguments: list[str], name: str) -> str:
    """Empty if the flag is not given."""
    values = [word.value or "" for word, flag in _flags_with_values(arguments) if flag.name == name]
    return values[-1] if values else ""


def with_flag_value(arguments: list[str], name: str, value: str) -> list[str]:
    words = [word for word, flag in _flags_with_values(arguments) if flag.name == name]
    if not words:
        return [arguments[0], f"{name}={value}", *arguments[1:]]
    changed = list(arguments)
    for word in words:
        _set_value(changed, word, value)
    return changed


def with_absolute_paths(arguments: list[str]) -> list[str]:
    """The stanza will be run later, from any directory."""
    changed = list(arguments)
    left_relative = []
    for word, flag in _flags_with_values(arguments):
        if not word.value:
            continue
        # A program with no slash in its name is looked up in PATH.
        if flag.metavar == "FILE" or (flag.metavar == "PROGRAM" and os.path.dirname(word.value)):
            _set_value(changed, word, _absolute(word.value))
        # The user may mean the file here, or the one in whichever directory the plugin runs. The stanza gets both.
        if flag.follows_working_directory and not os.path.isabs(os.path.expanduser(word.value)):
            left_relative.append(f"{flag.name}={word.value}")
    # Of a wrapped plugin, only the program is changed. We cannot know which of its arguments are paths.
    if "--" in arguments[:-1]:
        program = arguments.index("--") + 1
        if os.path.dirname(arguments[program]):
            changed[program] = _absolute(arguments[program])
    return [*changed[:1], *left_relative, *changed[1:]]


def _absolute(path: str) -> str:
    path = os.path.expanduser(path)
    return path if os.path.isabs(path) else os.path.abspath(path)


def _set_value(arguments: list[str], word: Word, value: str) -> None:
    is_one_word = word.value_index == word.index
    arguments[word.value_index] = f"{word.name}={value}" if is_one_word else value


def _flags_with_values(arguments: list[str]) -> list[tuple[Word, Flag]]:
    if not arguments or arguments[0] not in SOURCES:
        return []
    found = find_flags(arguments, flags_of(SOURCES[arguments[0]]))
    return [(word, flag) for word, flag in found if flag and word.value is not None]
