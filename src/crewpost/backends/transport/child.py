"""A process that we start, and that takes its descendants with it when it ends."""

import asyncio
import errno
import itertools
import os
import signal
import subprocess
from collections.abc import Callable, Mapping, Sequence

from crewpost.backends.base import CannotStart, Crashed, ProcessOwner
from crewpost.sandbox.sandbox import Sandbox
from crewpost.system import posix, processes
from crewpost.system.processes import Process

_TAIL_BYTES = 2_000
_DRAIN_SECONDS = 0.5
_LASTING = (errno.ENOENT, errno.ENOEXEC, errno.EACCES)

_numbers = itertools.count()


def describe_exit(status: int) -> str:
    """How a process ended, in words that follow its name."""
    if status >= 0:
        return f"exited with status {status}"
    return f"was ended by signal {-status} ({signal.strsignal(-status)})"


class Child(asyncio.SubprocessProtocol):
    """One process, inside the sandbox if it is given one."""

    def __init__(
        self, host: ProcessOwner, on_output: Callable[[bytes], None], sandbox: Sandbox | None
    ) -> None:
        self._sandbox = sandbox
        self._host = host
        self._on_output = on_output
        self._mark = f"{host.mark}{next(_numbers)}/"
        self._transport: asyncio.SubprocessTransport | None = None
        self._process: Process | None = None
        self._errors = b""
        self._exited = asyncio.Event()
        self._drained = asyncio.Event()

    async def start(
        self,
        command: Sequence[str],
        folder: str,
        environment: Mapping[str, str],
        *,
        one_stream: bool = False,
    ) -> None:
        """With `one_stream`, standard error is part of the output."""
        errors = subprocess.STDOUT if one_stream else subprocess.PIPE
        spawning = asyncio.create_task(self._spawn(command, folder, environment, errors))
        try:
            await asyncio.shield(spawning)
        except asyncio.CancelledError:
            # asyncio would kill only the first process, and wait for ever for its forks' output.
            await asyncio.gather(spawning, return_exceptions=True)
            await self.end()
            raise

    async def _spawn(
        self, command: Sequence[str], folder: str, environment: Mapping[str, str], errors: int
    ) -> None:
        environment = {**environment, processes.MARK: self._mark}
        try:
            if self._sandbox:
                # Started in the workspace, the launcher could load a library that a member wrote.
                command, folder = self._sandbox.wrap(command, folder), "/"
            # Its own session: Ctrl-C reaches only us, and it cannot read the user's terminal.
            self._transport, _ = await asyncio.get_running_loop().subprocess_exec(
                lambda: self,
                *command,
                cwd=folder,
                env=environment,
                stderr=errors,
                start_new_session=True,
            )
        except OSError as error:
            reason = f"{command[0]} could not start: {error.strerror}."
            if error.errno not in _LASTING:
                raise Crashed(reason) from error
            if error.filename == folder:
                reason += f" The folder {folder} cannot be entered."
            elif os.path.isfile(command[0]):
                reason += " Check its first line: `#!`, an installed program, and no CRLF."
            raise CannotStart(reason) from error
        self._process = processes.find(self._transport.get_pid())
        if self._process:
            self._host.process_started(self._process)

    def write(self, data: bytes, *, last: bool = False) -> None:
        pipe = self._transport.get_pipe_transport(0) if self._transport else None
        if isinstance(pipe, asyncio.WriteTransport) and not pipe.is_closing():
            pipe.write(data)
            if last:
                pipe.close()

    async def wait(self) -> int:
        """Until it has exited and its output has been read."""
        assert self._transport
        await self._exited.wait()
        had_company = posix.signal_group(self._transport.get_pid(), posix.SIGKILL)
        if not self._drained.is_set():
            try:
                async with asyncio.timeout(_DRAIN_SECONDS):
                    await self._drained.wait()
            except TimeoutError:
                had_company = True  # something that left its group holds its output open
        if had_company:
            await self._end_tree()
        self._close()
        return self._transport.get_returncode() or 0

    async def end(self) -> None:
        if self._transport:
            await self._end_tree()
            await self._exited.wait()
            self._close()

    def obituary(self, status: int) -> str:
        """How it ended, and its last words."""
        how = describe_exit(status)
        words = self._errors.decode(errors="replace").strip()
        earlier, _, last = words.rpartition("\n")
        # The last line first: it is usually the error, and a summary shows only the beginning.
        return (f"{how}: {last}" if last else f"{how}.") + (
            earlier and f"\nBefore that:\n{earlier}"
        )

    def pipe_data_received(self, fd: int, data: bytes | bytearray) -> None:
        self._host.heard()
        if fd == 1:
            self._on_output(bytes(data))
        else:
            self._errors = (self._errors + data)[-_TAIL_BYTES:]
            self._host.log(bytes(data))

    def process_exited(self) -> None:
        self._exited.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self._drained.set()

    async def _end_tree(self) -> None:
        roots = [self._process] if self._process else []
        await asyncio.to_thread(processes.end, roots, self._mark)

    def _close(self) -> None:
        if self._transport:
            self._transport.close()
        if self._process:
            self._host.process_ended(self._process)
            self._process = None
