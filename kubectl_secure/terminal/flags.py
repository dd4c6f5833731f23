"""Flags as plain data, and the one scanner that finds them in a command line, as kubectl's parser does."""

import dataclasses
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from kubectl_secure.errors import UsageError

Settings = TypeVar("Settings")
# Parsed values by the name of their flag. This is the form in which the store keeps settings, so each value is a
# string, a number, a boolean or a tuple of those.
FlagValues = dict[str, Any]


class FlagError(UsageError):
    """A flag is unknown or missing, or its value cannot be parsed."""


@dataclass(frozen=True)
class Flag:
    name: str
    # What help calls the value. A flag with no metavar and no choices is a switch, which also takes `=false`.
    # `FILE` and `PROGRAM` also say that it is a path, which `auth setup` makes absolute and completion offers.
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


@dataclass(frozen=True)
class Word:
    """A flag with its value, or any other word."""

    # The flag, such as `-n` or `--namespace`. For another word, the word itself.
    name: str
    value: str | None
    # The positions in the command line of the flag and of its value. They are equal for `--flag=value`.
    index: int
    value_index: int

    @property
    def is_flag(self) -> bool:
        return self.name.startswith("-") and self.name != "-"


def parse_switch(name: str, text: str) -> bool:
    """The value after a switch's `=`."""
    if text.lower() in ("1", "t", "true"):
        return True
    if text.lower() in ("0", "f", "false"):
        return False
    raise UsageError(f"{name} takes true or false, and not {text!r}")


def require_utf8(words: Sequence[str]) -> None:
    """Python decodes each invalid byte of an argument as a lone surrogate."""
    if any(re.search("[\ud800-\udfff]", word) for word in words):
        raise UsageError("an argument is not valid UTF-8, which Kubernetes requires; send such data on stdin")


def scan_flags(words: Sequence[str], valued: Collection[str], switches: Collection[str] = ()) -> Iterator[Word]:
    """Each flag and each other word, up to `--`.

    A flag in `valued` takes a value, after `=` or as the next word. Any other has one only after `=`. A run of short
    flags, as in `-it`, is split if it starts with one of `switches`. kubectl's `-v` takes only a number.
    """
    end = words.index("--") if "--" in words else len(words)
    index = 0
    while index < end:
        for name, value in _split_word(words[index], valued, switches):
            following = words[index + 1] if index + 1 < end else None
            if value is None and following is not None and _takes(name, following, valued):
                yield Word(name, following, index, index + 1)
                index += 1
            else:
                yield Word(name, value, index, index)
        index += 1


def _takes(name: str, value: str, valued: Collection[str]) -> bool:
    return name in valued and (name != "-v" or value.isdecimal())


def _split_word(word: str, valued: Collection[str], switches: Collection[str]) -> Iterator[tuple[str, str | None]]:
    if word.startswith("--"):
        name, equals, value = word.partition("=")
        yield name, value if equals else None
        return
    name, rest = word[:2], word[2:]
    if not rest or (name not in valued and name not in switches):
        yield word, None
    elif rest.startswith("="):
        yield name, rest[1:]
    elif _takes(name, rest, valued):
        yield name, rest
    else:
        yield name, None
        yield from _split_word(f"-{rest}", valued, switches)
