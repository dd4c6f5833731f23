"""The flags that `shell` and `run` share."""

from itertools import chain
from typing import Any

import click

from kubectl_secure.cli.argv import F, switch
from kubectl_secure.cli.output import OUTPUT
from kubectl_secure.cli.values import DURATION, Parsed, pairs, parse_grace_period, several
from kubectl_secure.config import Settings
from kubectl_secure.podspec import options
from kubectl_secure.podspec.lifetime import GRACE_SECONDS
from kubectl_secure.podspec.options import PodOptions

_ID, _NAME = Parsed("N", options.parse_id), Parsed("NAME", options.parse_word)

_POD_FLAGS = (
    click.option("--image", type=Parsed("IMAGE", options.parse_word), help="The container image."),
    click.option(
        "--uid",
        type=Parsed("uid", options.parse_uid),
        metavar="N|image",
        help="The user to run as; `image` keeps the image's own.",
    ),
    click.option("--gid", type=_ID, help="The group to run as; by default the same number as the user."),
    click.option("--fs-group", type=_ID, help="Hand the files of writable volumes to this group, for good."),
    click.option("--cpu", type=Parsed("AMOUNT", options.parse_cpu), help="Request and limit, or REQUEST:LIMIT."),
    click.option("--memory", "--mem", type=Parsed("AMOUNT", options.parse_memory), help="As for --cpu, as in 512Mi."),
    click.option(
        "--seccomp", type=Parsed("PROFILE", options.parse_seccomp), help="default, localhost/PROFILE, or none."
    ),
    click.option("--env", multiple=True, type=pairs(options.parse_variable), help="A variable. Repeatable."),
    click.option(
        "-l", "--labels", multiple=True, type=pairs(options.parse_label, commas=True), help="Labels, comma-separated."
    ),
    click.option(
        "--annotations", multiple=True, type=pairs(options.parse_annotation), help="An annotation. Repeatable."
    ),
    click.option("--workdir", type=Parsed("PATH", options.parse_path), help="The folder to start in."),
    click.option("--service-account", type=_NAME, help="Run as this service account, with its token."),
    click.option("--priority-class", type=_NAME, help="The pod's PriorityClass."),
    click.option(
        "--image-pull-secret", multiple=True, type=several("NAME", options.parse_word), help="For a private registry."
    ),
    click.option(
        "--cap-add", multiple=True, type=several("NAME", options.parse_capability), help="A Linux capability to add."
    ),
    click.option(
        "--mount",
        multiple=True,
        metavar="KIND:SOURCE[:PATH][:ro]",
        help="KIND is pvc, configmap, secret or host. Also a mount named in the config, or `all`. Repeatable.",
    ),
    switch("--keep", help="Leave the pod in place afterwards."),
    click.option(
        "--dry-run",
        type=click.Choice(["none", "client", "server"]),
        default="none",
        metavar="=client|server",
        help="Create nothing. `server` asks admission, and shows what it would change.",
    ),
    click.option("-o", "--output", type=OUTPUT, help="yaml, json, name, or another format of kubectl's."),
    click.option("--config", metavar="FILE", help="Read this instead of your own config file."),
)
_SESSION_FLAGS = (
    click.option("--timeout", type=DURATION, help="Give up after this long, with exit code 124."),
    click.option(
        "--pod-running-timeout", type=DURATION, help="How long the container may take to start (5m; for exec, 1m)."
    ),
    click.option(
        "--grace-period",
        type=Parsed("SECONDS", parse_grace_period),
        help="How long a command may take to stop after SIGTERM, before it is killed (30; for run, 3).",
    ),
    switch("--no-repair", help="Stop at the first refusal, instead of repairing the pod."),
    click.option("--report", metavar="FILE", help="Write the outcome there as JSON."),
    switch("-q", "--quiet", help="Say nothing but warnings and errors."),
)


def session_flags(function: F) -> F:
    for flag in reversed(_SESSION_FLAGS):
        function = flag(function)
    return function


def pod_flags(function: F) -> F:
    function = session_flags(function)
    for flag in reversed(_POD_FLAGS):
        function = flag(function)
    return function


def grace_period(params: dict[str, Any], default: int = GRACE_SECONDS) -> int:
    return default if params["grace_period"] is None else int(params["grace_period"])


def flag_settings(params: dict[str, Any]) -> Settings:
    single = (
        "image",
        "uid",
        "gid",
        "fs_group",
        "cpu",
        "memory",
        "seccomp",
        "workdir",
        "service_account",
        "priority_class",
    )
    chosen = PodOptions(
        **{name: params[name] for name in single},
        env=dict(chain(*params["env"])),
        labels=dict(chain(*params["labels"])),
        annotations=dict(chain(*params["annotations"])),
        image_pull_secrets=tuple(chain(*params["image_pull_secret"])),
        cap_add=tuple(chain(*params["cap_add"])),
    )
    return Settings(chosen, params["mount"])
