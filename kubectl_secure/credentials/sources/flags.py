"""How a source declares its flags, and how they become its settings.

The flags are plain data and not click options, because `auth` and the store read them too: from a kubeconfig's
stanzas, and from records of format 1.
"""

from collections.abc import Sequence
from typing import Any

from kubectl_secure.terminal.durations import parse_duration
from kubectl_secure.terminal.flags import Flag, FlagError, FlagValues, Word, parse_switch, scan_flags

# As a flag's name, it stands for the words after `--`.
TRAILING_WORDS = "--"
_SHORTEST_LIFETIME = 600  # The API server refuses less, and does not round it up.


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
    if flag.is_switch and not parse_switch(flag.name, text):
        return False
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
