"""One run of `credential`: a source, and the options that every source takes."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from kubectl_secure.credentials.protocol import API_VERSIONS
from kubectl_secure.credentials.sources.base import Source
from kubectl_secure.credentials.sources.flags import parse_flags, parse_integer
from kubectl_secure.credentials.sources.table import SOURCES
from kubectl_secure.errors import UsageError, nearest
from kubectl_secure.terminal.flags import Flag, FlagTable, FlagValues, require_utf8

Storage = Literal["auto", "keyring", "memory", "disk", "none"]


@dataclass(frozen=True)
class CallOptions:
    storage: Storage = "auto"
    account: str = ""
    force_refresh: bool = False
    # The ExecCredential's version for a caller that states none.
    api_version: str | None = None
    verbosity: int = 0


CALL_FLAGS = FlagTable(
    CallOptions,
    {
        "storage": Flag(
            "--token-cache-storage",
            choices=("auto", "keyring", "memory", "disk", "none"),
            help="auto is the keyring, or memory where there is none. disk is plain files.",
        ),
        "account": Flag("--account", "NAME", "Keep a separate login under this name."),
        "force_refresh": Flag("--force-refresh", help="Get a new credential on every call."),
        "api_version": Flag(
            "--api-version",
            choices=tuple(API_VERSIONS),
            parse=API_VERSIONS.get,
            help="For a caller that states none (v1beta1).",
        ),
        "verbosity": Flag("--v", "[LEVEL]", "Say more.", parse_integer, short_name="-v", value_if_bare="1"),
    },
)


@dataclass(frozen=True)
class Call:
    source: Source[Any]
    options: CallOptions = field(default_factory=CallOptions)
    # The words that followed `credential`. The fast path knows a call by their digest; they are never stored.
    arguments: tuple[str, ...] = field(default=(), repr=False)

    def stored_settings(self) -> FlagValues:
        """What a record keeps of this call."""
        return self.source.flags.to_values(self.source.settings) | CALL_FLAGS.to_values(self.options)


def flags_of(source_type: type[Source[Any]]) -> list[Flag]:
    return [*source_type.flags.flags(), *CALL_FLAGS.flags()]


def parse_call(arguments: Sequence[str]) -> Call:
    """From the words that follow `credential`. It reads no file and sends no request."""
    if not arguments:
        raise UsageError(f"give a source: {', '.join(SOURCES)}")
    kind, *words = arguments
    if kind not in SOURCES:
        raise UsageError(f"unknown source {kind!r}; {nearest(kind, SOURCES)}")
    require_utf8(words)
    values = parse_flags(words, flags_of(SOURCES[kind]))
    return build_call(kind, values, arguments)


def build_call(kind: str, values: FlagValues, arguments: Sequence[str] = ()) -> Call:
    """From the values of its flags, whether just parsed or stored in a record."""
    source_type = SOURCES[kind]
    source = source_type(source_type.flags.to_settings(values))
    return Call(source, CALL_FLAGS.to_settings(values), tuple(arguments))
