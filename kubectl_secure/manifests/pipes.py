"""Read input that another program writes. That program may fail, or never write."""

import os
import select

from kubectl_secure.errors import InputError

# How long a pipe that -f names may stay silent.
NAMED_SECONDS = 300
# The same for a stdin that no flag names. A CI runner or `ssh` may have left it open with nothing to send.
UNNAMED_SECONDS = 10
_CHUNK_BYTES = 2**20


def silence_limit(*, named: bool) -> float:
    return NAMED_SECONDS if named else UNNAMED_SECONDS


def read_to_end(descriptor: int, name: str, seconds: float, limit: int) -> bytes:
    """Stops once it has more than `limit` bytes. Raises InputError after `seconds` of silence, except at a terminal."""
    timeout = None if os.isatty(descriptor) else seconds
    data = bytearray()
    while len(data) <= limit:
        readable, _, _ = select.select([descriptor], [], [], timeout)
        if not readable:
            raise InputError(f"{name} is still open, and nothing was written to it for {seconds:g} s")
        try:
            chunk = os.read(descriptor, _CHUNK_BYTES)
        except BlockingIOError:  # Another reader of the same pipe took the data.
            continue
        except OSError as error:
            raise InputError(f"{name}: cannot read it: {error.strerror}") from error
        if not chunk:
            break
        data += chunk
    return bytes(data)
