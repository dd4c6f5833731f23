"""A real gnome-keyring, on a session bus of its own."""

import contextlib
import os
import shutil
import signal
import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest

from tests.harness.cluster.waiting import wait_until

PACKAGES = ("gnome-keyring", "dbus-daemon")
# It ends when its stdin does, and so when pytest does, however that ends. The bus then takes the daemon with it.
_SESSION = """
printf secret | gnome-keyring-daemon --unlock --components=secrets >/dev/null
echo "$DBUS_SESSION_BUS_ADDRESS"
cat"""


class Keyring:
    def __init__(self, folder: Path) -> None:
        (folder / "run").mkdir(0o700)
        env = {"HOME": str(folder), "XDG_RUNTIME_DIR": str(folder / "run"), "PATH": os.environ["PATH"]}
        self._session = subprocess.Popen(
            ["dbus-run-session", "--", "sh", "-c", _SESSION],
            env=env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
        )
        self.address = self._session.stdout.readline().strip()
        self.env = {"DBUS_SESSION_BUS_ADDRESS": self.address}
        self.pid = wait_until(self._daemon)

    def _daemon(self) -> int | None:
        from jeepney import message_bus

        with self._connection() as connection:
            reply = connection.send_and_get_reply(message_bus.GetConnectionUnixProcessID("org.freedesktop.secrets"))
        return reply.body[0] if isinstance(reply.body[0], int) else None

    def _connection(self):
        from jeepney.io.blocking import open_dbus_connection

        return open_dbus_connection(self.address)

    def secrets(self) -> list[bytes]:
        import secretstorage

        with self._connection() as connection:
            return [item.get_secret() for item in secretstorage.get_default_collection(connection).get_all_items()]

    def lock(self) -> None:
        import secretstorage

        with self._connection() as connection:
            secretstorage.get_default_collection(connection).lock()

    @contextlib.contextmanager
    def frozen(self) -> Iterator[None]:
        os.kill(self.pid, signal.SIGSTOP)
        try:
            yield
        finally:
            os.kill(self.pid, signal.SIGCONT)

    def close(self) -> None:
        self._session.communicate()
        with contextlib.suppress(ProcessLookupError):
            os.kill(self.pid, signal.SIGTERM)


@pytest.fixture
def keyring(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Keyring]:
    """Unlocked. Add `keyring.env` to a command's environment."""
    if not (shutil.which("gnome-keyring-daemon") and shutil.which("dbus-run-session")):
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop(f"no keyring: apt-get install {' '.join(PACKAGES)}")
    with contextlib.closing(Keyring(tmp_path_factory.mktemp("keyring"))) as started:
        yield started
