"""One cluster a version for the whole run, started when the first test asks for it.

pytest's main process owns the clusters, so they outlive any xdist worker. Workers ask it over loopback.
"""

import contextlib
import secrets
import threading
from multiprocessing import AuthenticationError
from multiprocessing.connection import Client, Connection, Listener

from tests.harness.cluster import programs
from tests.harness.cluster.admin import Cluster
from tests.harness.cluster.local import LocalCluster

Address = tuple[int, bytes]


class Pool:
    def __init__(self) -> None:
        self._outcomes: dict[str, LocalCluster | Exception] = {}
        self._locks = {version: threading.Lock() for version in (programs.CURRENT, programs.OLD)}
        key = secrets.token_bytes(32)
        self._listener = Listener(("127.0.0.1", 0), backlog=64, authkey=key)
        self.address: Address = (self._listener.address[1], key)
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self) -> None:
        self._listener.close()
        for outcome in list(self._outcomes.values()):
            if isinstance(outcome, LocalCluster):
                outcome.stop()

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                with contextlib.suppress(AuthenticationError, ConnectionError, EOFError):
                    threading.Thread(target=self._answer, args=(self._listener.accept(),), daemon=True).start()

    def _answer(self, worker: Connection) -> None:
        with worker:
            version = worker.recv()
            with self._locks[version]:
                if version not in self._outcomes:
                    try:
                        self._outcomes[version] = LocalCluster(version)
                    except Exception as error:
                        self._outcomes[version] = error
            outcome = self._outcomes[version]
            worker.send(outcome if isinstance(outcome, Exception) else (outcome.folder, outcome.kubectl_path))


def borrow(address: Address, version: str) -> Cluster:
    port, key = address
    with Client(("127.0.0.1", port), authkey=key) as pool:
        pool.send(version)
        answer = pool.recv()
    if isinstance(answer, Exception):
        raise answer
    return Cluster(*answer)
