"""How a source declares its flags, and how they become its settings.

The flags are plain data and not click options, because `auth` and the store read them too: from a kubeconfig's
stanzas, and from records of format 1.
"""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from kubectl_secure.errors import UsageError
from kubectl_secure.terminal.durations import parse_duration
from kubectl_secure.terminal.flags import Word, scan_flags

Settings = TypeVar("Settings")
# Parsed values by the name of their flag. This is the form in which the store keeps settings, so each value is a
# string, a number, a boolean or a tuple of those.
FlagValues = dict[str, Any]

# As a flag's name, it stands for the words after `--`.
TRAILING_WORDS = "--"
_SHORTEST_LIFETIME = 600  # The API server refuses less, and does not round it up.


class FlagError(UsageError):
    """A flag is unknown or missing, or its value cannot be parsed."""


@dataclass(frozen=True)
class Flag:
    name: str
    # What help calls the value. A flag with no metavar and no choices is a switch, which also takes `=false`.
    metavar: str = ""
    # A flag with no help is not listed.
    help: str = ""
    # It raises ValueError for a bad value. The message must not repeat a value that may be secret.
    parse: Callable[[str], Any] = str
    short_name: str = ""
    choices: tuple[str, ...] = ()
    required: bool = False
    # Its value is a tuple. Where `parse` returns a list, each of the items is added to the tuple.
    repeatable: bool = False
    # The value of the short name when none follows it.
    value_if_bare: str | None = None
    # A relative path in it may also be meant for the directory in which the plugin runs.
    follows_working_directory: bool = False

    @property
    def names(self) -> list[str]:
        return [self.short_name, self.name] if self.short_name else [self.name]

    @property
    def is_switch(self) -> bool:
        return not self.metavar and not self.choices


@dataclass(frozen=True)
class FlagTable(Generic[Settings]):
    """A dataclass of settings, and the flag for each of its fields. A field's default is its flag's default."""

    settings_type: type[Settings]
    # A field that is itself a dataclass has a table of its own.
    fields: Mapping[str, "Flag | FlagTable[Any]"]
    # Flags that set no field: their `parse` accepts or refuses them.
    others: tuple[Flag, ...] = ()

    def flags(self) -> list[Flag]:
        flags = []
        for entry in self.fields.values():
            flags += [entry] if isinstance(entry, Flag) else entry.flags()
        return [*flags, *self.others]

    def to_settings(self, values: FlagValues) -> Settings:
        arguments = {}
        for field, entry in self.fields.items():
            if isinstance(entry, FlagTable):
                arguments[field] = entry.to_settings(values)
            elif entry.name in values:
                arguments[field] = values[entry.name]
            elif entry.required:
                raise FlagError(f"Missing option {entry.name!r}.")
        return self.settings_type(**arguments)

    def to_values(self, settings: Settings) -> FlagValues:
        """Defaults are left out, so that stored values still compare equal after a release adds a flag."""
        assert dataclasses.is_dataclass(settings)
        values: FlagValues = {}
        for field in dataclasses.fields(settings):
            entry = self.fields[field.name]
            value = getattr(settings, field.name)
            if isinstance(entry, FlagTable):
                values |= entry.to_values(value)
            elif value != field.default:
                values[entry.name] = value
        return values


def find_flags(words: Sequence[str], flags: Sequence[Flag]) -> list[tuple[Word, Flag | None]]:
    """Each flag and each other word before `--`, with the flag's declaration if it has one."""
    by_name = {name: flag for flag in flags for name in flag.names}
    switches = {name for name, flag in by_name.items() if flag.is_switch}
    return [(word, by_name.get(word.name)) for word in scan_flags(words, by_name.keys() - switches, switches)]


def parse_flags(words: Sequence[str], flags: Sequence[Flag]) -> FlagValues:
    """As in kubectl, the last of a repeated flag counts. Errors are worded as click words those of other commands."""
    texts: dict[Flag, list[str]] = {}
    extra = []
    for word, flag in find_flags(words, flags):
        if flag:
            earlier = texts.get(flag, []) if flag.repeatable else []
            texts[flag] = [*earlier, _text_of(word, flag)]
        elif word.is_flag:
            raise _unknown_flag(word.name, flags)
        else:
            extra.append(word.name)
    for flag in flags:
        if flag.name == TRAILING_WORDS and "--" in words:
            texts[flag] = list(words[words.index("--") + 1 :])

    values = {flag.name: _value_of(flag, given) for flag, given in texts.items()}
    if extra:
        noun = "argument" if len(extra) == 1 else "arguments"
        raise FlagError(f"Got unexpected extra {noun} ({' '.join(extra)})")
    return values


def _text_of(word: Word, flag: Flag) -> str:
    if word.value is not None:
        return word.value
    if flag.is_switch:
        return "true"
    if flag.value_if_bare is not None and word.name == flag.short_name:
        return flag.value_if_bare
    raise FlagError(f"Option {word.name!r} requires an argument.")


def _value_of(flag: Flag, texts: Sequence[str]) -> Any:
    if not flag.repeatable:
        return _parse_text(flag, texts[0])
    items = []
    for text in texts:
        value = _parse_text(flag, text)
        items += value if isinstance(value, list) else [value]
    return tuple(items)


def _parse_text(flag: Flag, text: str) -> Any:
    if flag.choices and text not in flag.choices:
        choices = ", ".join(map(repr, flag.choices))
        raise FlagError(f"Invalid value for {flag.name!r}: {text!r} is not one of {choices}.")
    if flag.is_switch:
        if text.lower() in ("0", "f", "false"):
            return False
        if text.lower() not in ("1", "t", "true"):
            raise UsageError(f"{flag.name} takes true or false, and not {text!r}")
    try:
        value = flag.parse(text)
    except ValueError as error:
        raise FlagError(f"{flag.name}: {error}") from error
    return True if flag.is_switch else value


def _unknown_flag(word: str, flags: Sequence[Flag]) -> FlagError:
    import difflib

    # What follows the letter of a short flag may be a secret.
    name = word if word.startswith("--") else word[:2]
    message = f"No such option {name!r}."
    close = difflib.get_close_matches(name, [flag.name for flag in flags if flag.name != TRAILING_WORDS], n=1)
    if close and name.startswith("--"):
        message += f" Did you mean {close[0]!r}?"
    return FlagError(message)


def parse_integer(text: str) -> int:
    try:
        return int(text)
    except ValueError:
        raise ValueError(f"{text!r} is not a valid integer") from None


def parse_lifetime(text: str) -> int:
    """The `--duration` of a credential that the API server issues, in seconds."""
    seconds = int(parse_duration(text))
    if seconds < _SHORTEST_LIFETIME:
        raise ValueError("Kubernetes issues nothing for less than 10m")
    return seconds
