"""`kubectl_complete-secure`: click's completions, in cobra's protocol. That is a candidate a line, then a directive."""

import os
import re
import sys
from typing import NoReturn

from click.shell_completion import CompletionItem, ShellComplete

from kubectl_secure.api.parallel import Background
from kubectl_secure.cli import root
from kubectl_secure.cli.argv import VALUES_IF_BARE

DEADLINE_SECONDS = 2.0
# cobra's directives.
_FILES = 0
_NO_SPACE = 2
_NO_FILES = 4
_FOLDERS = 16


def main() -> NoReturn:
    complete(sys.argv[1:])


def complete(words: list[str]) -> NoReturn:
    """Whatever goes wrong, it ends in time, in silence and with 0: the user is in the middle of a line."""
    items: list[CompletionItem] = []
    try:
        null = os.open(os.devnull, os.O_RDWR)
        os.dup2(null, 0)
        os.dup2(null, 2)
        # A thread, because a signal does not interrupt a name lookup.
        asking = Background(lambda: items.extend(_completions(words or [""])))
        asking.done_within(DEADLINE_SECONDS)
        print(*_candidates(items), f":{_directive(items)}", sep="\n", flush=True)
    finally:
        os._exit(0)


def _completions(words: list[str]) -> list[CompletionItem]:
    """First restate in click's terms what only kubectl's syntax has."""
    *typed, incomplete = words
    if "--" in typed:
        return []
    completer = ShellComplete(root.command, {}, root.PROGRAM, "")
    flag, equals, value = incomplete.partition("=")
    if flag.startswith("-") and equals:
        # The shell's script puts the flag back in front of each candidate.
        return _values_after_equals(completer, typed, flag, value)
    if typed and typed[-1] in VALUES_IF_BARE:
        # The next word is not this flag's value.
        typed.pop()
    elif typed and re.fullmatch(r"-[A-Za-z]{2,3}", typed[-1]):
        # In a run such as -itc, the last flag is the one that may want a value.
        typed[-1:] = [f"-{letter}" for letter in typed[-1][1:]]
    return completer.get_completions(typed, incomplete)


def _values_after_equals(completer: ShellComplete, typed: list[str], flag: str, value: str) -> list[CompletionItem]:
    """click has no values for a switch, and kubectl's take true and false."""
    for item in completer.get_completions(typed, flag):
        if item.value == flag and item.is_switch:
            return [CompletionItem(word) for word in ("true", "false") if word.startswith(value)]
    return completer.get_completions([*typed, flag], value)


def _candidates(items: list[CompletionItem]) -> list[str]:
    """Each may be followed by a tab and its description."""
    lines = [f"{item.value}\t{item.help or ''}".rstrip() for item in items if item.type == "plain"]
    # Names come from files and servers, and are about to be shown on a terminal.
    return [line for line in lines if line.replace("\t", " ").isprintable()]


def _directive(items: list[CompletionItem]) -> int:
    types = {item.type for item in items}
    if "dir" in types:
        return _FOLDERS
    if "file" in types:
        return _FILES
    # A word such as `deploy/`, `pvc:` or `zone=` goes on.
    if items and all(item.value.endswith(("/", ":", "=")) for item in items):
        return _NO_FILES | _NO_SPACE
    return _NO_FILES
