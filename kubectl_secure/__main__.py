"""The `kubectl-secure` program."""

import os
import sys


def main() -> None:
    if getattr(sys, "frozen", False):
        from kubectl_secure.frozen import restore_environment

        restore_environment()
    arguments = sys.argv[1:]
    if arguments[:1] == ["credential"]:
        from kubectl_secure.credentials.hit import answer

        if text := answer(arguments[1:]):
            print(text, end="", flush=True)
            os._exit(0)
    # Background threads may be blocked on stdin or a socket, and taking the interpreter down in order costs time.
    os._exit(_run(arguments))


def _run(arguments: list[str]) -> int:
    import contextlib
    import signal

    # Were one of these closed, our first socket would take its number and be read or written as a standard stream.
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
    try:
        from kubectl_secure.cli.main import run

        code = run(arguments)
    except KeyboardInterrupt:
        code = 128 + signal.SIGINT
    with contextlib.suppress(OSError, AttributeError):
        sys.stdout.flush()
    return code


if __name__ == "__main__":
    main()
