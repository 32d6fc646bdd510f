"""A member's program: starting it, stopping it, and lending its conversation to a person."""

import asyncio
import os
import sysconfig
from collections.abc import Awaitable, Callable

from crewpost.backends import prompts
from crewpost.backends.base import CannotStart, Crashed, Launch, ToolAccess, TurnFailed, misreading
from crewpost.backends.transport import oneshot
from crewpost.errors import BadInput, Conflict
from crewpost.model.jsontext import Record
from crewpost.runtime.notices import tell
from crewpost.runtime.startup import Run
from crewpost.runtime.worker.context import Desk
from crewpost.system import git, processes, scripts
from crewpost.team.liveness import presence

START_SECONDS = 120
_LOOK_SECONDS = 0.1


class Agent:
    def __init__(self, run: Run, desk: Desk, tools: Callable[[], Awaitable[ToolAccess]]) -> None:
        self.backend = desk.spec.backend(desk)
        self.running = self.has_started = self.wanted_by_person = False
        self._desk = desk
        self._team = run.team
        self._settings = desk.spec.settings
        self._tools = tools
        self._launch: Launch | None = None
        unwanted = git.LOCATORS if desk.spec.worktree else ()
        self._environment = {
            **{name: value for name, value in os.environ.items() if name not in unwanted},
            **run.store_backend.environment(),
            "CREWPOST_TEAM": run.team.name,
            "CREWPOST_MEMBER": desk.name,
            "CREWPOST_PROJECT": self._settings.folder,
            "PWD": desk.folder,
            # So that a member finds `crewpost`, though the run was started by its full path.
            "PATH": os.pathsep.join([*os.get_exec_path(), sysconfig.get_path("scripts")]),
        }

    async def start(self) -> None:
        desk = self._desk
        desk.enter(presence.STARTING)
        self._launch = launch = await self._describe_launch()
        try:
            async with asyncio.timeout(START_SECONDS):
                with misreading():
                    await self.backend.start(launch)
        except (Crashed, TimeoutError, BadInput) as error:
            reason = str(error) or f"It was not ready after {START_SECONDS} s."
            await self.stop()
            if launch.session and not isinstance(error, CannotStart | BadInput):
                desk.session_started(None)
                try:
                    await self.start()
                except BaseException:
                    desk.session_started(launch.session)  # it was not the conversation's fault
                    raise
                tell(self._team, f"{desk.name} could not resume, and starts anew: {reason}")
                return
            # A program that never started will not start by being tried again.
            raise (Crashed if self.has_started else CannotStart)(reason) from None
        self.running = self.has_started = True

    async def stop(self) -> None:
        self.running = False
        await self.backend.stop()

    async def sweep(self) -> None:
        """End what a program left running, even if that has left its process group."""
        await asyncio.to_thread(processes.end, [], self._desk.mark)

    async def run_shell(self, purpose: str, command: str) -> None:
        shell = scripts.shell_command(command)
        try:
            await oneshot.run(self._desk, shell, self._desk.folder, self._environment, b"")
        except TurnFailed as failure:
            raise TurnFailed(f"The {purpose} `{command}` {failure}") from None

    def offer_terminal(self) -> Record:
        """How a person opens the conversation, once the member's state is `attached`."""
        name, session = self._desk.name, self._desk.activity.session
        launch = self._launch and self._launch._replace(session=session)
        terminal = launch and self.backend.terminal_command(launch)
        if launch and not terminal:
            raise Conflict(f"{name} has no terminal UI.", f"Use `crewpost follow {name}`.")
        if not (terminal and session):
            raise Conflict(f"{name} has had no conversation yet.", "Send it a message first.")
        self.wanted_by_person = True
        return {"command": terminal[0], "variables": terminal[1], "folder": self._desk.folder}

    async def lend(self) -> None:
        """Until the person has left, however that happens."""
        await self.stop()
        self._desk.enter(presence.ATTACHED)
        with self._desk.limit.paused():
            while self._team.store.locks.is_taken(presence.terminal_lock(self._desk.name)):
                await asyncio.sleep(_LOOK_SECONDS)
        self.wanted_by_person = False
        await self.start()

    async def _describe_launch(self) -> Launch:
        desk, spec = self._desk, self._desk.spec
        tools, role = None, ""
        private = f"{self._team.store.log_folder}/{desk.name}"
        if self.backend.is_model:
            tools = await self._tools()
            prompt = self._settings.prompt
            role = prompts.role(desk.name, self._team.name, prompt, tools.names, leads=spec.leads)
            os.makedirs(private, exist_ok=True)
        session = desk.activity.session if self.backend.is_model else None
        return Launch(
            self._settings, desk.folder, self._environment, role, tools, session, private, spec.deny
        )
