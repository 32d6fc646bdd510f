"""Keeps the server of a member that is a program from answering a check.

A check in the sandbox has a network of its own. But a team of programs has no sandbox unless it
asks for one, and a check there would reach whichever workspace's server has its port. So such a
check counts only if no program at work had a server on a fixed port while the check ran.
"""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import NamedTuple, TypeVar

from crewpost.model.records import MemberState
from crewpost.runtime.commands import Output
from crewpost.runtime.run import Run
from crewpost.system import ports, processes
from crewpost.team.liveness import presence

T = TypeVar("T")

_LOOK_SECONDS = 0.25


class FixedPorts:
    """Tells the ports at which a check may look for a server from those that it cannot know."""

    def __init__(self, run: Run, commit: str, command: str) -> None:
        assert run.project
        self._is_in_a_file = partial(run.project.repository.holds_word, commit)
        self._command = command
        self._is_named: dict[int, bool] = {}

    def served_by(self, marks: tuple[str, ...]) -> list[int]:
        """The fixed ports on which the processes with these marks listen. This call blocks."""
        return sorted(filter(self._is_fixed, processes.ports_served_by(marks)))

    def _is_fixed(self, port: int) -> bool:
        if port < ports.FIRST_UNCOMMON:
            return True
        # Unless the project names it, such a port came from $CREWPOST_PORT or from the system.
        if port not in self._is_named:
            self._is_named[port] = str(port) in self._command or self._is_in_a_file(str(port))
        return self._is_named[port]


class _Server(NamedTuple):
    """A member's server on a fixed port."""

    member: str
    port: int


class ServerWatch:
    """Watches for members' servers during one check."""

    def __init__(self, run: Run, commit: str, command: str, output: Output) -> None:
        """`output` is the check's, whose last lines `status` shows."""
        self._team = run.team
        self._output = output
        self._fixed_ports = FixedPorts(run, commit, command)
        # `land` and `tasks reject` check beside a run that is not their own.
        last = run.team.hosts.last_run()
        self._run_id = last.id if last else run.id

    async def undisturbed(self, check: Callable[[], Awaitable[T]]) -> T | None:
        """Waits for the members' servers to end, and checks. None if a server came meanwhile."""
        if server := await self._find():
            notice = (
                f"A check waits until {server.member} ends its server on port {server.port}, "
                "which could answer the check. Use $CREWPOST_PORT, or set sandbox = true."
            )
            self._team.history.announce(notice)
            self._output.add(f"[{notice}]\n".encode())
            while await self._find():
                await asyncio.sleep(_LOOK_SECONDS)
        watching = asyncio.create_task(self._until_one_is_found())
        try:
            result = await check()
        finally:
            watching.cancel()
        if watching.done():
            watching.result()
            return None
        return None if await self._find() else result

    async def _until_one_is_found(self) -> None:
        await asyncio.sleep(_LOOK_SECONDS)
        while not await self._find():
            await asyncio.sleep(_LOOK_SECONDS)

    async def _find(self) -> _Server | None:
        """A program's servers end when it hands its work in, so no wait for one is endless."""
        at_work = [
            name
            for name, activity in self._team.presence.activities().items()
            if activity.is_of_a_program and activity.state is MemberState.BUSY
        ]
        return await asyncio.to_thread(self._server_of, at_work) if at_work else None

    def _server_of(self, members: list[str]) -> _Server | None:
        # One look at all the members nearly always settles it.
        if not self._ports_of(members):
            return None
        for member in members:
            if found := self._ports_of([member]):
                return _Server(member, found[0])
        return None

    def _ports_of(self, members: list[str]) -> list[int]:
        owners = [*members, *(f"{member}.setup" for member in members)]
        marks = tuple(presence.run_mark(self._run_id, owner) for owner in owners)
        return self._fixed_ports.served_by(marks)
