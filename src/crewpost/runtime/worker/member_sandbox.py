"""A member's own sandbox: what it shows, who judges its connections, and its way to the team."""

import asyncio
import os
import shlex
import shutil
import sys
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from crewpost.backends import permission_prompts, prompts
from crewpost.backends.base import Launch
from crewpost.model import names
from crewpost.model.network import Destination
from crewpost.runtime.worker.context import WorkerContext
from crewpost.sandbox.sandbox import Access, Sandbox
from crewpost.system import processes
from crewpost.team.permissions.policy import Action

# The run cannot import the commands, which lie above it, and no member's words are parsed in it.
_RELAYED_COMMANDS = "crewpost.cli.relayed"
_COMMANDS_AT_ONCE = 4
_PATIENT_SECONDS = 10
"""Most programs wait for a connection for at least this long."""


class MemberSandbox:
    """Open from one start of a member's program to its stop."""

    def __init__(
        self,
        context: WorkerContext,
        launch: Launch,
        tell: Callable[[str], Awaitable[None]],
    ) -> None:
        """`tell` reaches the model in the middle of a command."""
        spec, storage = context.spec, context.run.sandboxes.storage_of(context.name)
        tools, private_folder = launch.tools, launch.private_folder
        self._context = context
        self._tell = tell
        self._requests: dict[str, asyncio.Task[str | None]] = {}
        self._refusals: dict[str, tuple[int, str]] = {}
        self._command_slots = asyncio.Semaphore(_COMMANDS_AT_ONCE)
        needs = spec.backend.sandbox_needs(spec.settings)
        self._ignored_hosts = needs.ignored_hosts
        programs = storage.machine.toolchains()
        for path in _files_named_in(spec.settings.command or (), spec.settings.folder):
            programs.add_program(path)
        access = Access(
            secrets=spec.sandbox.env,
            readable=[*programs.paths, Path(private_folder), *map(Path, spec.sandbox.mounts)],
            ports=context.gate.policy.local_ports(),
            team_tools=Destination.from_url(tools.url) if tools else None,
            agent=needs,
            agent_storage=Path(f"{private_folder}.sandbox"),
        )
        self.sandbox = Sandbox(storage, access, launch.environment, self._permit, self._run_command)

    async def close(self) -> None:
        requests = list(self._requests.values())
        for request in requests:
            request.cancel()
        await self.sandbox.close()
        await asyncio.gather(*requests, return_exceptions=True)

    def write_launcher(
        self, script: Path, command: Sequence[str], added: Mapping[str, str], folder: str
    ) -> None:
        """Writes the script by which the user's terminal starts a command inside."""
        own = {**self.sandbox.variables, **added}
        assignments = [f"{name}={own[name]}" for name in own if own[name] != os.environ.get(name)]
        lines = [f"export {shlex.quote(assignment)}" for assignment in assignments]
        lines += ['rm "$0"', "cd /", f"exec {shlex.join(self.sandbox.wrap(command, folder))}"]
        script.touch(0o600)
        script.write_bytes(os.fsencode("\n".join(lines)))

    async def _permit(self, destination: Destination) -> str | None:
        """A program connects many times, and tries again. The user is asked once for each call."""
        gate, host = self._context.gate, destination.label
        action = Action.connection(destination)
        if gate.allows(action):
            return None
        if any(fnmatchcase(host, pattern) for pattern in self._ignored_hosts):
            return f"The sandbox connects to {host} only under the rule `net:{host}`."
        during_call, refusal = self._refusals.get(host, (None, None))
        if during_call == gate.calls_judged:
            return refusal
        if host not in self._requests:
            self._requests[host] = asyncio.create_task(self._ask(action))
            self._requests[host].add_done_callback(lambda _: self._requests.pop(host))
        # The request stays open when the program gives up, so that its next try is let through.
        return await asyncio.shield(self._requests[host])

    async def _ask(self, action: Action) -> str | None:
        gate, clock = self._context.gate, self._context.run.clock
        began = clock.monotonic()
        decision = await gate.ask(action)
        if decision.allow:
            if clock.monotonic() - began > _PATIENT_SECONDS and decision.by == names.SYSTEM:
                await self._tell(permission_prompts.connection_allowed(action.target))
            if decision.note:
                await self._tell(prompts.approval_note(decision))
            return None
        refusal = permission_prompts.connection_refused(action.target, decision.reason)
        self._refusals[action.target] = gate.calls_judged, refusal
        await self._tell(refusal)
        return refusal

    async def _run_command(self, arguments: Sequence[str], streams: Sequence[int]) -> int:
        context = self._context
        identity = {"CREWPOST_TEAM": context.team.name, "CREWPOST_MEMBER": context.name}
        variables = os.environ | context.run.directory.child_environment() | identity
        async with self._command_slots:
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", _RELAYED_COMMANDS, *arguments),
                stdin=streams[0],
                stdout=streams[1],
                stderr=streams[2],
                cwd=context.run.file.folder,
                env=variables | {processes.MARK: f"{context.mark}relayed/"},
                start_new_session=True,
            )
            try:
                return await process.wait()
            except asyncio.CancelledError:
                with suppress(ProcessLookupError):
                    process.kill()
                await process.wait()
                raise


def _files_named_in(command: Sequence[str], folder: str) -> list[Path]:
    """A member's own program, and the scripts that it is given by their full paths."""
    if not command:
        return []
    program = os.path.expanduser(command[0])
    found = os.path.join(folder, program) if os.sep in program else shutil.which(program)
    paths = [found or "", *command[1:]]
    return [Path(os.path.normpath(path)) for path in paths if os.path.isabs(path)]
