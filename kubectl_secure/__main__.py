"""The `kubectl-secure` program."""

import contextlib
import os
import signal
import sys


def main() -> None:
    # Were one of these closed, our first socket would take its number and be read or written as a standard stream.
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
    try:
        from kubectl_secure.cli.main import run

        code = run(sys.argv[1:])
    except KeyboardInterrupt:
        code = 128 + signal.SIGINT
    with contextlib.suppress(OSError, AttributeError):
        sys.stdout.flush()
    # Background threads may be blocked on stdin or a socket, and taking the interpreter down in order costs time.
    os._exit(code)


if __name__ == "__main__":
    main()
