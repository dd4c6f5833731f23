"""What `check` writes: its progress on stderr while it runs, and then the report in the chosen format."""

import time
from collections.abc import Callable, Iterable, Iterator
from enum import Enum
from typing import TypeVar

from kubectl_secure.check.findings import CheckReport
from kubectl_secure.check.output.json_format import render_json
from kubectl_secure.check.output.sarif_format import render_sarif
from kubectl_secure.check.output.text_format import render_text
from kubectl_secure.terminal.console import console
from kubectl_secure.terminal.stdio import print_text

T = TypeVar("T")
_DELAY_SECONDS = 1.0
_REDRAW_SECONDS = 0.1
_BAR_WIDTH = 30


class OutputFormat(Enum):
    TEXT = "text"
    JSON = "json"
    SARIF = "sarif"


# Each yields a piece at a time: the whole report of a large cluster would take more memory than its objects.
_RENDERERS: dict[OutputFormat, Callable[[CheckReport], Iterator[str]]] = {
    OutputFormat.TEXT: render_text,
    OutputFormat.JSON: render_json,
    OutputFormat.SARIF: render_sarif,
}


def print_report(report: CheckReport, output_format: OutputFormat) -> None:
    """The errors also go to stderr in every format, and last, so that they are seen after a long report."""
    console.progress("")
    for piece in _RENDERERS[output_format](report):
        print_text(piece)
    for error in report.errors:
        console.error(error, [])


def progress(items: Iterable[T], total: int, label: str) -> Iterator[T]:
    """Yields the items, and shows a progress bar if that takes more than a second."""
    redraw_at = time.monotonic() + _DELAY_SECONDS
    try:
        for done, item in enumerate(items, 1):
            now = time.monotonic()
            if now >= redraw_at:
                redraw_at = now + _REDRAW_SECONDS
                bar = "#" * (_BAR_WIDTH * done // total)
                console.progress(f"{label} [{bar.ljust(_BAR_WIDTH, '-')}] {done}/{total}")
            yield item
    finally:
        console.progress("")
