"""Read and change the flags of a source, which will be run later, from any folder."""

import importlib
import os
from collections.abc import Iterator

import click

from kubectl_secure.cli.sources.command import SOURCES

# Those that their definition does not mark as a FILE.
_PATHS = ("--kubeconfig", "--kuberc", "--certificate-authority", "--client-certificate", "--client-key")


def calls_through_context(words: list[str]) -> bool:
    return "--context" in _options(words)


def value_of(words: list[str], flag: str) -> str:
    return {name: value for name, value, _ in _valued(words)}.get(flag, "")


def with_value(words: list[str], flag: str, value: str) -> list[str]:
    changed = list(words)
    places = [index for name, _, index in _valued(words) if name == flag]
    for index in places:
        changed[index] = _respelled(words[index], flag, value)
    return changed if places else [words[0], f"{flag}={value}", *words[1:]]


def with_absolute_paths(words: list[str]) -> list[str]:
    changed, options, in_working_folder = list(words), _options(words), []
    for name, value, index in _valued(words):
        is_file = name in _PATHS or "FILE" in (options[name].metavar, options[name].type.name)
        if value and (is_file or (name == "--browser-command" and os.path.dirname(value))):
            changed[index] = _respelled(words[index], name, _absolute(value))
        if name == "--watch" and value and not os.path.isabs(os.path.expanduser(value)):
            in_working_folder.append(f"--watch={value}")
    # What a wrapped plugin makes of its own arguments is not ours to guess.
    if "--" in words[:-1] and os.path.dirname(words[program := words.index("--") + 1]):
        changed[program] = _absolute(words[program])
    # A relative --watch may mean the file here, or the one in whichever folder the plugin runs. Both are watched.
    return [*changed[:1], *in_working_folder, *changed[1:]]


def _absolute(path: str) -> str:
    path = os.path.expanduser(path)
    return path if os.path.isabs(path) else os.path.abspath(path)


def _respelled(word: str, flag: str, value: str) -> str:
    return f"{flag}={value}" if word.startswith(f"{flag}=") else value


def _options(words: list[str]) -> dict[str, click.Option]:
    if not words or words[0] not in SOURCES:
        return {}
    params = importlib.import_module(f"kubectl_secure.cli.sources.{words[0].replace('-', '_')}").command.params
    return {name: param for param in params if isinstance(param, click.Option) for name in param.opts}


def _valued(words: list[str]) -> Iterator[tuple[str, str, int]]:
    """Each flag that has a value, that value, and the index of the word that holds it."""
    options, index = _options(words), 1
    end = words.index("--") if "--" in words else len(words)
    while index < end:
        name, equals, value = words[index].partition("=")
        if name in options and not options[name].is_flag and name != "-v":
            if not equals and index + 1 < end:
                index += 1
                value = words[index]
            yield name, value, index
        index += 1
