"""Our own stdin, stdout, stderr and terminal, as bytes."""

import contextlib
import errno
import fcntl
import os
import select
import signal
import stat
import termios
import time
import tty
from collections.abc import Iterator

from kubectl_secure.errors import InputError, Interrupted, Unavailable
from kubectl_secure.terminal.console import console, printable

_CHUNK = 2**17
# Plain text, a cursor, the main screen, and no mouse or paste reports: what a full-screen program undoes as it exits.
_RESET_MODES = b"\x1b[0m\x1b[?25h\x1b[?1047l\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1006l\x1b[?2004l\r\n"


class OutputError(Unavailable):
    """Our own stdout or stderr failed, as on a full disk."""


def all_terminals() -> bool:
    """A remote terminal merges stdout with stderr and rewrites line ends, which would spoil any redirection."""
    return all(os.isatty(descriptor) for descriptor in (0, 1, 2)) and not _in_background()


def _in_background() -> bool:
    try:
        return os.tcgetpgrp(0) != os.getpgrp()
    except OSError:  # It is not our controlling terminal.
        return False


def grant_terminal(wanted: bool | None) -> bool:
    if wanted and not os.isatty(0):
        console.warn("-t is dropped, because stdin is not a terminal")
    return bool(wanted) and os.isatty(0)


def work_out_input(stdin: bool | None, terminal: bool | None) -> tuple[bool, os.terminal_size | None]:
    """Whether to send stdin, and the size of the remote terminal if there is one. None is a flag that was not given."""
    sends = stdin is not False and not stdin_is_null()
    granted = sends and (all_terminals() if terminal is None else grant_terminal(terminal))
    return sends, terminal_size() if granted else None


def confirm(question: str) -> bool:
    """Call only on a terminal."""
    console.progress("")
    termios.tcflush(0, termios.TCIFLUSH)  # What was typed ahead is no answer.
    write_all(2, f"{printable(question)} [y/N] ".encode())
    return read_stdin().strip().lower() in (b"y", b"yes")


def wait_for_keys() -> None:
    if os.isatty(0):
        select.select([0], [], [])


def stdin_is_null() -> bool:
    ours = os.fstat(0)
    return stat.S_ISCHR(ours.st_mode) and ours.st_rdev == os.stat(os.devnull).st_rdev


def stdin_is_empty() -> bool:
    """Whether it is a pipe, socket or file that has already ended. Nothing is read from it."""
    if os.isatty(0) or not select.select([0], [], [], 0)[0]:
        return False
    status = os.fstat(0)
    if stat.S_ISREG(status.st_mode):
        # The files of /proc have the size 0 too.
        with contextlib.suppress(OSError):
            return not os.pread(0, 1, os.lseek(0, 0, os.SEEK_CUR))
    elif stat.S_ISFIFO(status.st_mode) or stat.S_ISSOCK(status.st_mode):
        return not any(fcntl.ioctl(0, termios.FIONREAD, bytes(4)))
    return False


def terminal_size() -> os.terminal_size:
    return os.get_terminal_size(0)


def read_stdin() -> bytes:
    """Empty at the end. An error is never taken for the end, or the command would act on half of its input."""
    while True:
        try:
            return os.read(0, _CHUNK)
        except BlockingIOError:  # Some parents, such as Node.js, hand down non-blocking pipes.
            select.select([0], [], [])
        except OSError as error:
            if error.errno != errno.EIO or not _in_background():
                raise InputError(f"cannot read stdin: {error.strerror}") from error
            time.sleep(0.2)


def write_all(descriptor: int, data: bytes) -> None:
    while data:
        try:
            data = data[os.write(descriptor, data) :]
        except BlockingIOError:
            select.select([], [descriptor], [])
        except BrokenPipeError as error:
            raise Interrupted(signal.SIGPIPE) from error
        except OSError as error:
            raise OutputError(f"cannot write the output: {error.strerror}") from error


@contextlib.contextmanager
def raw_terminal() -> Iterator[None]:
    saved = termios.tcgetattr(0)
    try:
        tty.setraw(0, termios.TCSANOW)  # The default would discard what was typed ahead.
        yield
    except BaseException:
        with contextlib.suppress(OSError):
            if os.isatty(1) and select.select([], [1], [], 0)[1]:
                os.write(1, _RESET_MODES)
        raise
    finally:
        with contextlib.suppress(termios.error):  # The terminal may have hung up.
            termios.tcsetattr(0, termios.TCSANOW, saved)


def print_text(text: str) -> None:
    write_all(1, text.encode())
