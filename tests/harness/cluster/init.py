"""PID 1 of the cluster's PID and mount namespaces. When it ends, the kernel ends every process and mount in them.

Each line of stdin is JSON, `[name, command]`: kill the process of that name, if there is one, and start the command.
Its output goes to logs/NAME.log, and its exit status to logs/NAME.exit.
"""

import contextlib
import json
import os
import select
import signal
import subprocess
from pathlib import Path

# The kubelet writes these at start-up, and no namespace covers them.
KERNEL_SETTINGS = (
    "kernel/keys/root_maxbytes",
    "kernel/keys/root_maxkeys",
    "kernel/panic",
    "kernel/panic_on_oops",
    "vm/overcommit_memory",
    "vm/panic_on_oom",
)


def shield_host() -> None:
    """Give the node stand-ins for everything of the host's that it insists on writing."""
    mount("-t", "tmpfs", "tmpfs", "/run")
    Path("host").mkdir(0o700)
    for name in ("lib", "log"):
        Path("host", name).mkdir()
        mount("--bind", f"host/{name}", f"/var/{name}")
    for setting in KERNEL_SETTINGS:
        real, copy = Path("/proc/sys", setting), Path("host", setting.replace("/", "."))
        copy.write_text(real.read_text())
        mount("--bind", copy, real)
    for line in Path("/proc/self/mounts").read_text().splitlines():
        _, target, kind, *_ = line.split()
        if kind in ("cgroup", "cgroup2"):
            mount("-o", "remount,bind,ro", target)
    mount("--make-rshared", "/")
    Path("/run/pod-network").touch()
    subprocess.run(["unshare", "--net=/run/pod-network", "true"], check=True)


def mount(*arguments: str | Path) -> None:
    subprocess.run(["mount", *arguments], check=True)


def start(running: dict[int, str], name: str, command: list[str]) -> None:
    for pid in [pid for pid, other in running.items() if other == name]:
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)
        del running[pid]
    streams = [
        (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
        (os.POSIX_SPAWN_OPEN, 1, f"logs/{name}.log", os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600),
        (os.POSIX_SPAWN_DUP2, 1, 2),
    ]
    # An ignored signal would stay ignored all the way into the containers.
    defaults = (signal.SIGHUP, signal.SIGINT, signal.SIGPIPE, signal.SIGQUIT, signal.SIGXFSZ)
    running[os.posix_spawn(command[0], command, os.environ, file_actions=streams, setsigdef=defaults)] = name
    Path(f"logs/{name}.started").touch()


def reap(running: dict[int, str]) -> None:
    """Orphans come to PID 1, and containerd makes one for each pod."""
    with contextlib.suppress(ChildProcessError):
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if name := running.pop(ended[0], None):
                Path("logs/status").write_text(str(os.waitstatus_to_exitcode(ended[1])))
                Path("logs/status").rename(f"logs/{name}.exit")


def main() -> None:
    shield_host()
    running: dict[int, str] = {}
    with open(0, "rb", buffering=0) as orders:
        while True:
            reap(running)
            if select.select([orders], [], [], 0.1)[0]:
                if not (line := orders.readline()):
                    return
                start(running, *json.loads(line))


if __name__ == "__main__":
    main()
