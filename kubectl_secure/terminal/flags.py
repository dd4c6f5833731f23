"""Find the flags in a command line, as kubectl's parser does. This is the one scanner of flags; it imports no click."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass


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
