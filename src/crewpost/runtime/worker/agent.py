"""A member's program: starting it, stopping it, and handing its conversation to the user."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path

from crewpost.backends.base import CannotStart, Crashed, Launch, ToolAccess, misreading
from crewpost.errors import BadInput, Conflict
from crewpost.model.records import MemberState, TerminalCommand
from crewpost.runtime.worker import instructions
from crewpost.runtime.worker.context import WorkerContext
from crewpost.runtime.worker.member_sandbox import MemberSandbox
from crewpost.sandbox import variables
from crewpost.sandbox.needs import Confinement
from crewpost.system import processes
from crewpost.system.processes import Process

START_SECONDS = 120
_LOOK_SECONDS = 0.1


class Agent:
    """One member's backend, and the processes behind it."""

    def __init__(
        self,
        context: WorkerContext,
        tools: Callable[[str], Awaitable[ToolAccess]],
        environment: Callable[[], Mapping[str, str]],
    ) -> None:
        self.backend = context.spec.backend(context)
        self.running = False
        self.starts = 0
        self.wanted_by_user = False
        self._context = context
        self._tools = tools
        self._environment = environment
        self._launch: Launch | None = None
        self._sandbox: MemberSandbox | None = None
        self._terminal: tuple[list[str], dict[str, str]] | None = None
        """What the user's terminal is about to start inside the sandbox."""
        self._own_processes: set[Process] = set()
        """What the program had started before it was given any work."""

    @property
    def has_started(self) -> bool:
        return self.starts > 0

    async def start(self) -> None:
        context = self._context
        context.activity.enter(MemberState.STARTING)
        launch = await self._describe_launch()
        try:
            self._launch = launch = await self._confine(launch)
            async with asyncio.timeout(START_SECONDS):
                with misreading():
                    await self.backend.start(launch)
        except (Crashed, TimeoutError, BadInput) as error:
            reason = str(error) or f"The program was not ready after {START_SECONDS} s."
            await self.stop()
            if launch.session and not isinstance(error, CannotStart | BadInput):
                await self._start_anew(launch.session, reason)
                return
            # A program that has never started will not start by being tried again.
            raise (Crashed if self.has_started else CannotStart)(reason) from None
        if self.backend.is_model and context.spec.worktree:
            self._own_processes = await self._processes()
        self.running = True
        self.starts += 1

    async def stop(self) -> None:
        self.running = False
        await self.backend.stop()
        await self._close_sandbox()

    async def sweep(self) -> None:
        """Ends all that the member has started, even what has left its process group."""
        await asyncio.to_thread(processes.end, [], self._context.mark)

    async def end_leftovers(self) -> None:
        """Ends what the member's work has left running, such as a development server.

        An agent's own helpers cannot be told from such a server. So the agent is stopped too, and
        resumes its conversation for its next job.
        """
        if not self.backend.is_model:
            await self.sweep()
        elif await self._processes() - self._own_processes:
            await self.stop()
            await self.sweep()

    def offer_terminal(self) -> TerminalCommand:
        """How the user opens the conversation, once the member's state is `attached`."""
        name, session = self._context.name, self._context.activity.current.session
        launch = self._launch._replace(session=session) if self._launch else None
        terminal = self.backend.terminal_command(launch) if launch else None
        if launch and not terminal:
            raise Conflict(f"{name} has no terminal UI.", f"Use `crewpost follow {name}`.")
        if not (launch and terminal and session):
            raise Conflict(f"{name} has had no conversation yet.", f"Send {name} a message first.")
        self.wanted_by_user = True
        if launch.confinement is not Confinement.SANDBOX:
            return TerminalCommand(*terminal, launch.folder)
        self._terminal = terminal
        command = ["/bin/sh", str(self._terminal_launcher)]
        return TerminalCommand(command, {}, "/", self._kept_secrets())

    async def hand_to_user(self) -> None:
        """Returns once the user has left the conversation, however that happens."""
        context = self._context
        await self.stop()
        if self._terminal:
            launch = await self._confine(await self._describe_launch())
            assert self._sandbox
            self._sandbox.write_launcher(self._terminal_launcher, *self._terminal, launch.folder)
        context.activity.enter(MemberState.ATTACHED)
        with context.limit.paused():
            while context.team.presence.is_terminal_taken(context.name):
                await asyncio.sleep(_LOOK_SECONDS)
        self.wanted_by_user, self._terminal = False, None
        await self.start()

    @property
    def _terminal_launcher(self) -> Path:
        storage = self._context.run.sandboxes.storage_of(self._context.name)
        return storage.workspace.control / "attach"

    async def _confine(self, launch: Launch) -> Launch:
        """Opens the member's sandbox, if it has one. Returns the launch with its variables."""
        context = self._context
        if launch.confinement is Confinement.SANDBOX:
            await self._close_sandbox()
            self._sandbox = MemberSandbox(context, launch, self.backend.tell)
            context.sandbox = sandbox = self._sandbox.sandbox
            sandbox.storage.stop_occupant = self.stop
            await sandbox.open()
            return launch._replace(environment=sandbox.variables)
        environment = dict(launch.environment)
        if launch.confinement is Confinement.VENDOR:
            environment = variables.without_secrets(environment, self._kept_secrets())
        if self.backend.is_model:
            environment["TMPDIR"] = context.run.make_temporary_folder(context.name)
        return launch._replace(environment=environment)

    def _kept_secrets(self) -> list[str]:
        spec = self._context.spec
        return [*spec.sandbox.env, *spec.backend.sandbox_needs(spec.settings).login_variables]

    async def _close_sandbox(self) -> None:
        closing, self._sandbox = self._sandbox, None
        if closing:
            closing.sandbox.storage.stop_occupant = None
            await closing.close()

    async def _start_anew(self, session: str, reason: str) -> None:
        context = self._context
        context.activity.set_session(None)
        try:
            await self.start()
        except BaseException:
            # The conversation was not at fault, so it is kept for the next try.
            context.activity.set_session(session)
            raise
        context.team.history.announce(f"{context.name} could not resume, and starts anew: {reason}")

    async def _processes(self) -> set[Process]:
        context = self._context
        return await asyncio.to_thread(processes.family, context.activity.processes, context.mark)

    async def _describe_launch(self) -> Launch:
        context, spec = self._context, self._context.spec
        tools, role, session = None, "", None
        private_folder = f"{context.team.log_folder}/{spec.name}"
        if self.backend.is_model:
            tools = await self._tools(spec.name)
            role = f"{instructions.of(context.run, spec, tools.names)}\n\n{context.gate.briefing}"
            session = context.activity.current.session
            os.makedirs(private_folder, exist_ok=True)
        return Launch(
            spec.settings,
            context.run.folder_of(spec),
            self._environment(),
            role,
            tools,
            session,
            private_folder,
            spec.deny,
            context.gate.policy.allow_rules,
            context.run.sandboxes.protection_of(spec).confinement,
        )
