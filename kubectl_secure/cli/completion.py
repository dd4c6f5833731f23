"""`kubectl_complete-secure`: given the words typed so far, print one candidate a line and then cobra's directive."""

import contextlib
import importlib
import os
import shutil
import sys
import threading
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any, NoReturn

import click

from kubectl_secure.cli.argv import Command, split_at_command
from kubectl_secure.cli.global_flags import GLOBAL_OPTIONS
from kubectl_secure.cli.group import Subcommand
from kubectl_secure.cli.main import COMMANDS, NOMAD, nomad_program

DEADLINE_SECONDS = 2.0
_FILES, _NO_SPACE, _NO_FILES, _FOLDERS = 0, 2, 4, 16
_FILE_FLAGS = {"kubeconfig", "kuberc", "certificate_authority", "client_certificate", "client_key", "filename"}
# These take a value only after `=`, or only a number, so the next word is not theirs.
_VALUE_OPTIONAL = {"dry_run", "verbosity"}

# A candidate may be followed by a tab and its description.
Answer = tuple[list[str], int]
_NOTHING: Answer = ([], _NO_FILES)


def main() -> NoReturn:
    complete(sys.argv[1:])


def complete(words: list[str]) -> NoReturn:
    """Whatever goes wrong, it ends in time, in silence and with 0: the user is in the middle of a line."""
    answers = [_NOTHING]
    try:
        null = os.open(os.devnull, os.O_RDWR)
        os.dup2(null, 0)
        os.dup2(null, 2)
        # A thread, because a signal does not interrupt a name lookup.
        worker = threading.Thread(target=lambda: answers.append(_answer(words or [""])), daemon=True)
        worker.start()
        worker.join(DEADLINE_SECONDS)
        candidates, directive = answers[-1]
        # Names come from files and servers, and are about to be shown on a terminal.
        lines = [line for line in candidates if line.replace("\t", " ").isprintable()]
        print(*lines, f":{directive}", sep="\n", flush=True)
    finally:
        os._exit(0)


def _answer(words: list[str]) -> Answer:
    *typed, last = words
    if "--" in typed:
        return _NOTHING
    name, rest = split_at_command(typed)
    if name is None or (name == "help" and not rest):
        # kubectl itself offers a plugin that is on PATH.
        unlisted = nomad_program() and not shutil.which("kubectl-secure-nomad")
        return _choose(COMMANDS | (NOMAD if unlisted else {}), rest, last)
    if name == "nomad":
        return _ask_nomad(rest, last)
    if name == "credential":
        return _source(rest, last)
    if name == "auth":
        return _auth(rest, last)
    return _within(_load(name), name, rest, last) if name in COMMANDS else _NOTHING


def _load(module: str) -> click.Command:
    command: click.Command = importlib.import_module(f"kubectl_secure.cli.{module}").command
    return command


def _summaries(subcommands: Mapping[str, Subcommand]) -> dict[str, str]:
    return {name: subcommand.summary for name, subcommand in subcommands.items()}


def _auth(typed: list[str], last: str) -> Answer:
    from kubectl_secure.cli.auth import SUBCOMMANDS

    name, rest = split_at_command(typed)
    if name is None:
        return _choose(_summaries(SUBCOMMANDS), rest, last)
    if name not in SUBCOMMANDS:
        return _NOTHING
    if name != "setup":
        return _within(SUBCOMMANDS[name].load(), name, rest, last)
    from kubectl_secure.cli.sources.command import SOURCE_COMMANDS

    for index in range(len(rest)):
        if split_at_command(rest[: index + 1])[0] is not None:
            return _source(rest[index:], last)
    return _within(SUBCOMMANDS[name].load(), name, rest, last, _summaries(SOURCE_COMMANDS))


def _source(typed: list[str], last: str) -> Answer:
    from kubectl_secure.cli.sources.command import SOURCE_COMMANDS

    if not typed:
        return _described(_summaries(SOURCE_COMMANDS), last)
    name, *rest = typed
    return _within(SOURCE_COMMANDS[name].load(), name, rest, last) if name in SOURCE_COMMANDS else _NOTHING


def _choose(commands: Mapping[str, str], typed: list[str], last: str) -> Answer:
    """Global flags may stand before a command's name."""
    return _within(Command(None), "", typed, last, commands)


def _within(
    command: click.Command, name: str, typed: list[str], last: str, commands: Mapping[str, str] | None = None
) -> Answer:
    context = click.Context(command, **command.context_settings)
    every = [param for param in command.get_params(context) if isinstance(param, click.Option)]
    options = {spelling: option for option in every for spelling in option.opts}
    if option := _awaiting_value(options, typed):
        typed = typed[:-1]
    elif last.startswith("-") and "=" in last:
        # The shell's script puts the flag back in front of each candidate.
        flag, _, last = last.partition("=")
        if not (option := options.get(flag)):
            return _NOTHING
    elif last.startswith("-"):
        # kubectl's own are hidden only to keep the help short.
        shown = {flag: each for flag, each in options.items() if not each.hidden or each in GLOBAL_OPTIONS}
        return _described({flag: each.help or "" for flag, each in shown.items()}, last)
    elif commands:
        return _described(commands, last)

    if option:
        placeholder = option.metavar or option.type.name
        if option.is_flag:
            return _matching(["true", "false"], last)
        if isinstance(option.type, click.Choice):
            return _matching([str(choice) for choice in option.type.choices], last)
        if placeholder == "DIR":
            return [], _FOLDERS
        if placeholder == "FILE" or option.name in _FILE_FLAGS:
            return [], _FILES
    elif name == "explain":
        return [], _FILES

    from kubectl_secure.cli.completion_names import Names

    names = Names(name, _read(command, typed), last)
    return _matching(names.for_flag(max(option.opts, key=len)) if option else names.for_argument(), last)


def _awaiting_value(options: Mapping[str, click.Option], typed: list[str]) -> click.Option | None:
    word = typed[-1] if typed else ""
    switches = [options.get(f"-{letter}") for letter in word[1:-1]]
    if word.startswith("-") and switches and all(switch and switch.is_flag for switch in switches):
        word = f"-{word[-1]}"  # The last of a run, as in -itc.
    option = options.get(word)
    return option if option and not option.is_flag and option.name not in _VALUE_OPTIONAL else None


def _read(command: click.Command, typed: list[str]) -> dict[str, Any]:
    # A real report would empty the file that --report names.
    report = SimpleNamespace(open=lambda path: None)
    return command.make_context("", typed, obj=report, resilient_parsing=True, ignore_unknown_options=True).params


def _described(choices: Mapping[str, str], last: str) -> Answer:
    return [f"{name}\t{text}".rstrip() for name, text in choices.items() if name.startswith(last)], _NO_FILES


def _matching(names: list[str], last: str) -> Answer:
    found = [name for name in dict.fromkeys(names) if name.startswith(last)]
    unfinished = found and all(name.endswith(("/", ":")) for name in found)
    return found, _NO_FILES | (_NO_SPACE if unfinished else 0)


def _ask_nomad(typed: list[str], last: str) -> Answer:
    """The core never imports a plugin, so it is asked in click's own protocol."""
    import shlex
    import subprocess

    if not (program := nomad_program()):
        return _NOTHING
    request = {
        "_KUBECTL SECURE NOMAD_COMPLETE": "bash_complete",  # click names it after the program.
        "COMP_WORDS": shlex.join(["nomad", *typed, last]),
        "COMP_CWORD": str(len(typed) + 1),
    }
    with contextlib.suppress(subprocess.TimeoutExpired):
        done = subprocess.run(
            [program], env=os.environ | request, capture_output=True, text=True, timeout=DEADLINE_SECONDS * 0.75
        )
        found = [line.removeprefix("plain,") for line in done.stdout.splitlines() if line.startswith("plain,")]
        # What it has no names for is a job's file, or a file of variables.
        return found, _NO_FILES if found or not typed else _FILES
    return _NOTHING
