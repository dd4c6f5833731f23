"""Help with a mistyped word."""

import re
from collections.abc import Collection


def nearest(word: str, known: Collection[str]) -> str:
    """The end of a message about an unknown word: the nearest right one, or else all of them."""
    import difflib

    plain = {re.sub("[-_]", "", name).lower(): name for name in known}
    close = difflib.get_close_matches(re.sub("[-_]", "", word).lower(), plain, n=1)
    return f"did you mean {plain[close[0]]!r}?" if close else f"known: {', '.join(known) or 'none'}"
