"""The harness's commands: `python -m tests.harness.cluster --help`."""

import argparse
import shlex
import signal
import sys
from pathlib import Path

from tests.harness.cluster import demo, external, images, local, programs
from tests.harness.cluster.programs import NoCluster


def fetch(_: argparse.Namespace) -> int:
    """download the programs of both cluster versions"""
    if not external.named():
        for version in (programs.CURRENT, programs.OLD):
            local.fetch(version)
    return 0


def write_images(options: argparse.Namespace) -> int:
    """write the test images, for `kind load image-archive FILE`"""
    options.file.write_bytes(images.archive())
    return 0


def up(options: argparse.Namespace) -> int:
    """run a cluster until interrupted"""
    with local.LocalCluster(options.version, options.api_flag) as cluster:
        kubeconfig, folder = (
            shlex.quote(str(path)) for path in (cluster.admin_kubeconfig, cluster.kubectl_path.parent)
        )
        print(f'export KUBECONFIG={kubeconfig} PATH={folder}:"$PATH"', flush=True)
        while True:
            signal.pause()


def demonstrate(_: argparse.Namespace) -> int:
    """show `kubectl run` refused and `kubectl secure shell` admitted"""
    return demo.run()


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tests.harness.cluster")
    choices = parser.add_subparsers(required=True, metavar="COMMAND")
    commands = {}
    for name, action in {"fetch": fetch, "images": write_images, "up": up, "demo": demonstrate}.items():
        commands[name] = choices.add_parser(name, help=action.__doc__)
        commands[name].set_defaults(action=action)
    commands["images"].add_argument("file", type=Path)
    commands["up"].add_argument("--version", choices=(programs.CURRENT, programs.OLD), default=programs.CURRENT)
    commands["up"].add_argument("--api-flag", action="append", default=[], help="as in --api-flag=--v=4; repeatable")
    options = parser.parse_args()
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    try:
        return options.action(options)
    except (NoCluster, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 69


if __name__ == "__main__":
    sys.exit(main())
