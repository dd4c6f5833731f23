"""Run a command in a container that is made for it, as `shell` and `exec --image` do.

The container starts idle and the command is an exec, which is both quicker and more exact than attaching.
"""

import contextlib
from abc import abstractmethod
from dataclasses import dataclass
from typing import Protocol

from kubectl_secure.api.parallel import Background
from kubectl_secure.api.stream_interface import StreamEnded
from kubectl_secure.errors import Failure
from kubectl_secure.podspec import lifetime
from kubectl_secure.podspec.draft import Draft
from kubectl_secure.session import diagnosis
from kubectl_secure.session.command import RemoteCommand, enter_when_started, explain_ended_stream
from kubectl_secure.session.launch import Launch, PodLaunch
from kubectl_secure.session.side_streams import Keepalive
from kubectl_secure.session.stream_refusals import StreamRefused
from kubectl_secure.session.target import ContainerRef
from kubectl_secure.session.watch import ContainerStartup
from kubectl_secure.session.wrapper import Wrapper


class CommandState(Protocol):
    may_be_running: bool
    was_stopped: bool


class Route(Protocol):
    """A way to run the command and reach its streams."""

    def start(self, draft: Draft) -> tuple[Draft, ContainerStartup]:
        """As `Launch.start`, for the draft as this route needs it."""

    def run(self, admitted: Draft, startup: ContainerStartup, streams: contextlib.ExitStack) -> int:
        """Returns the exit code. Raises StreamRefused only if the command has not run."""


class CommandLaunch(Launch):
    """The steps in which a shell's pod and an ephemeral container differ."""

    # Set before the command is started. How it ended decides how the container is removed.
    command: CommandState | None = None

    def first_route(self, draft: Draft, wrapper: Wrapper) -> Route:
        return _ByExec(self, wrapper)

    def route_after(
        self, refusal: StreamRefused, admitted: Draft, startup: ContainerStartup, wrapper: Wrapper
    ) -> Route:
        """The route to try next, with a new container. Raises if there is none."""
        raise refusal

    def wait_until_usable(self, startup: ContainerStartup, keepalive: Keepalive | None) -> None:
        """Wait for whatever else the command needs, besides its own container."""

    @abstractmethod
    def show_notes(self, target: ContainerRef) -> None:
        """The last chance to say anything, since the terminal is about to be the command's."""

    @abstractmethod
    def add_hints(self, failure: Failure) -> None:
        """For a container that could not be started or entered."""


class CommandPodLaunch(CommandLaunch, PodLaunch):
    """The container has a pod of its own."""


def run_in_new_container(launch: CommandLaunch, draft: Draft, wrapper: Wrapper) -> int:
    """Get it admitted, create it, wait for it, run the command, and remove it. Returns the command's exit code."""
    # The streams close last, so that no command takes that for the end of its input.
    with contextlib.ExitStack() as streams, launch:
        route = launch.first_route(draft, wrapper)
        while True:
            admitted, startup = route.start(draft)
            try:
                return route.run(admitted, startup, streams)
            except StreamRefused as refusal:
                route = launch.route_after(refusal, admitted, startup, wrapper)
            except diagnosis.ImageUserRefused as refusal:
                draft = launch.start_over_as_our_user(draft, admitted, refusal)
            except (diagnosis.CannotExecute, diagnosis.ShellExited) as error:
                failure = diagnosis.no_shell(admitted.main, error)
                launch.add_hints(failure)
                raise failure from error
            except diagnosis.CannotPull as error:
                launch.add_hints(error)
                raise


@dataclass(frozen=True)
class _ByExec:
    launch: CommandLaunch
    wrapper: Wrapper

    def start(self, draft: Draft) -> tuple[Draft, ContainerStartup]:
        return self.launch.start(draft)

    def run(self, admitted: Draft, startup: ContainerStartup, streams: contextlib.ExitStack) -> int:
        return _run_command(self.launch, admitted, startup, self.wrapper, streams)


def _run_command(
    launch: CommandLaunch, draft: Draft, startup: ContainerStartup, wrapper: Wrapper, streams: contextlib.ExitStack
) -> int:
    target = ContainerRef(startup.watch.pod, draft.container)
    keepalive = None
    if lifetime.has_keepalive(draft):
        keepalive = Keepalive(launch.client, target)
        streams.callback(keepalive.release)
    wrapper.give_home_for(draft)
    launch.wait_until_usable(startup, keepalive)

    command = RemoteCommand(launch.session, target, wrapper)
    launch.command = command
    streams.callback(command.close)
    with command:
        enter_when_started(command.start, startup)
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
