"""Run a command in a container that is made for it, as `shell` and `exec --image` do.

The container starts idle and the command is an exec, which is both quicker and more exact than attaching.
"""

import contextlib
from abc import abstractmethod

from kubectl_secure.api.parallel import Background
from kubectl_secure.api.stream_interface import StreamEnded
from kubectl_secure.errors import Failure
from kubectl_secure.podspec import lifetime
from kubectl_secure.podspec.draft import HOME, Draft
from kubectl_secure.session import diagnosis
from kubectl_secure.session.command import RemoteCommand, enter_when_started, explain_ended_stream
from kubectl_secure.session.launch import Launch
from kubectl_secure.session.side_streams import Keepalive
from kubectl_secure.session.target import ContainerRef
from kubectl_secure.session.watch import ContainerStartup
from kubectl_secure.session.wrapper import Wrapper


class CommandLaunch(Launch):
    """The steps in which a shell's pod and an ephemeral container differ."""

    # Set before the command is started. How it ended decides how the container is removed.
    command: RemoteCommand | None = None

    def wait_until_usable(self, startup: ContainerStartup, keepalive: Keepalive | None) -> None:
        """Wait for whatever else the command needs, besides its own container."""

    @abstractmethod
    def show_notes(self, target: ContainerRef) -> None:
        """The last chance to say anything, since the terminal is about to be the command's."""

    @abstractmethod
    def add_hints(self, failure: Failure) -> None:
        """For a container that could not be started or entered."""


def run_in_new_container(launch: CommandLaunch, draft: Draft, wrapper: Wrapper) -> int:
    """Get it admitted, create it, wait for it, run the command, and remove it. Returns the command's exit code."""
    # The streams close last, so that no command takes that for the end of its input.
    with contextlib.ExitStack() as streams, launch:
        while True:
            admitted, startup = launch.start(draft)
            try:
                return _run_command(launch, admitted, startup, wrapper, streams)
            except diagnosis.ImageUserRefused as refusal:
                draft = launch.start_over_as_our_user(draft, admitted, refusal)
            except (diagnosis.CannotExecute, diagnosis.ShellExited) as error:
                failure = diagnosis.no_shell(admitted.main, error)
                launch.add_hints(failure)
                raise failure from error
            except diagnosis.CannotPull as error:
                launch.add_hints(error)
                raise


def _run_command(
    launch: CommandLaunch, draft: Draft, startup: ContainerStartup, wrapper: Wrapper, streams: contextlib.ExitStack
) -> int:
    target = ContainerRef(startup.watch.pod, draft.container)
    keepalive = None
    if lifetime.has_keepalive(draft):
        keepalive = Keepalive(launch.client, target)
        streams.callback(keepalive.release)
    user = draft.main["securityContext"].get("runAsUser")
    if draft.keeps_environment and user and user != draft.copied_user:
        wrapper.default_home = HOME
    launch.wait_until_usable(startup, keepalive)

    command = RemoteCommand(launch.session, target, wrapper)
    launch.command = command
    streams.callback(command.close)
    with command:
        enter_when_started(command, startup)
        startup.watch.stop()
        attaching = Background(lambda: keepalive.hold() if keepalive else None)
        launch.show_notes(target)
        attaching.result()
        try:
            return command.relay()
        except StreamEnded as ending:
            failure = explain_ended_stream(ending, startup.watch, draft.container)
            if keepalive and keepalive.refusal:
                failure.hints.append(f"the attach that keeps the container alive had failed: {keepalive.refusal}")
            raise failure from ending
