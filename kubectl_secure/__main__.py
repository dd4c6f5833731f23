"""The `kubectl-secure` program. A credential cache hit is answered here, so it imports next to nothing."""

import os
import sys


def main() -> None:
    if getattr(sys, "frozen", False):
        _undo_bootloader_environment()
    arguments = sys.argv[1:]
    if arguments[:1] == ["credential"]:
        from kubectl_secure.credentials.fast_path import cached_response

        response = cached_response(arguments[1:])
        if response:
            print(response, end="", flush=True)
            os._exit(0)
    # Background threads may be blocked on stdin or a socket, and an orderly shutdown of the interpreter costs time.
    os._exit(_run(arguments))


def _undo_bootloader_environment() -> None:
    """Undo PyInstaller's changes, so that child processes do not load our libraries.

    This process still loads them, since the dynamic loader read the path when it began.
    """
    if sys.platform != "darwin":  # There the bootloader leaves the variable alone.
        os.environ.pop("LD_LIBRARY_PATH", None)
        original = os.environ.pop("LD_LIBRARY_PATH_ORIG", None)
        if original:
            os.environ["LD_LIBRARY_PATH"] = original
    # With these, a kubectl-secure that kubectl starts for us would take itself for our worker and skip its set-up.
    for name in list(os.environ):
        if name.startswith("_PYI_"):
            del os.environ[name]


def _run(arguments: list[str]) -> int:
    import contextlib
    import signal

    _open_closed_standard_streams()
    try:
        from kubectl_secure.cli.main import run

        code = run(arguments)
    except KeyboardInterrupt:
        code = 128 + signal.SIGINT
    if sys.stdout is not None:  # It is None if it was closed when Python started.
        with contextlib.suppress(OSError):
            sys.stdout.flush()
    return code


def _open_closed_standard_streams() -> None:
    """Otherwise our first socket would take the number of a closed one, and be read or written as that stream."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)


if __name__ == "__main__":
    main()
