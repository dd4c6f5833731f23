"""Try something a bounded number of times."""

import time
from collections.abc import Iterator


def attempts(*pauses: float) -> Iterator[bool]:
    """Yields once at first and once after each pause, in seconds. The value is True for the last attempt.

    for last in attempts(0.5, 1.5):
        try:
            return send()
        except Unavailable:
            if last:
                raise
    """
    for pause in pauses:
        yield False
        time.sleep(pause)
    yield True
