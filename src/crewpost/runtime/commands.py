"""Runs the user's own shell commands: set-ups and checks."""

import asyncio
import re
import subprocess
import time
from collections.abc import Mapping
from contextlib import nullcontext
from typing import NamedTuple

from crewpost.backends.base import Crashed, ProcessOwner
from crewpost.backends.transport.child import Child, describe_exit
from crewpost.errors import BadInput, CrewpostError
from crewpost.model import limits, shell, stamps
from crewpost.model.attempt import CheckRun
from crewpost.runtime.command_hosts import CommandHosts
from crewpost.sandbox.sandbox import Sandbox
from crewpost.system import processes, scripts
from crewpost.system.processes import Process
from crewpost.system.reaper import Reaper
from crewpost.workspace.secrets import without_own_secrets

_SHOWN_LENGTH = 6_000
# No task is likely to create a module of one of these names.
_PYTHON_TOOLS = ("pytest", "mypy", "ruff", "tox", "nox", "flake8", "pylint", "coverage", "black")
_LOOK_UP_SECONDS = 30


class Place(NamedTuple):
    """Where a command runs."""

    folder: str
    environment: Mapping[str, str]
    owner: ProcessOwner
    sandbox: Sandbox | None = None
    hosts: CommandHosts | None = None
    """Judges the sandbox's connections, and knows afterwards which it refused."""


class CommandOwner:
    """Answers for the processes of set-ups or checks that are no member's own."""

    def __init__(self, mark: str, reaper: Reaper) -> None:
        self.mark = mark
        self._reaper = reaper

    def process_started(self, process: Process) -> None:
        self._reaper.adopt(process)

    def process_ended(self, process: Process) -> None:
        self._reaper.forget(process)

    def log(self, data: bytes) -> None:
        """These commands have one stream of output, which their caller keeps."""

    def heard(self) -> None:
        """A time limit, and not silence, tells that such a command has hung."""

    async def end_leftovers(self) -> None:
        await asyncio.to_thread(processes.end, [], self.mark)


class Output:
    """A command's output. Past the limit, its beginning and its end are kept."""

    def __init__(self) -> None:
        self._head = bytearray()
        self._tail = bytearray()
        self._left_out = 0

    def add(self, data: bytes) -> None:
        head_size = limits.CHECK_OUTPUT_BYTES // 4
        room = head_size - len(self._head)
        self._head += data[:room]
        self._tail += data[room:]
        excess = len(self._tail) - (limits.CHECK_OUTPUT_BYTES - head_size)
        if excess > 0:
            del self._tail[:excess]
            self._left_out += excess

    def text(self) -> str:
        gap = f"\n[... {self._left_out:,} bytes are left out ...]\n" if self._left_out else ""
        return (self._head + gap.encode() + self._tail).decode(errors="replace")

    def last_lines(self, count: int = 3) -> str:
        end = (self._head[-1_000:] + self._tail[-1_000:])[-1_000:].decode(errors="replace")
        return "\n".join(end.strip().splitlines()[-count:])


async def run_script(script: str, place: Place, seconds: float, output: Output) -> str | None:
    """Returns how the script failed, as in "exited with status 1", or None if it did not."""
    command = await asyncio.to_thread(scripts.shell_command, script)
    async with place.sandbox or nullcontext():
        failure = await _run(script, command, place, seconds, output)
    if failure and place.hosts and place.hosts.wanted:
        output.add(f"\n{place.hosts.explanation}\n".encode())
    return failure


async def _run(
    script: str, command: list[str], place: Place, seconds: float, output: Output
) -> str | None:
    child = Child(place.owner, output.add, place.sandbox)
    try:
        async with asyncio.timeout(seconds):
            await child.start(command, place.folder, place.environment, one_stream=True)
            child.write(b"", last=True)
            status = await child.wait()
    except Crashed as error:
        # No task is to blame for a shell that does not start.
        raise CrewpostError(f"`{script}` could not be run. {error}") from None
    except TimeoutError:
        await child.end()
        return f"was still running at its time limit of {seconds:g} s"
    except BaseException:
        await child.end()
        raise
    return describe_exit(status) if status else None


async def run_check(
    command: str, place: Place, seconds: float, output: Output, *, now: float
) -> CheckRun:
    began = time.monotonic()
    failure = await run_script(command, place, seconds, output)
    return CheckRun(
        id=stamps.new_id(),
        command=command,
        started=now,
        seconds=round(time.monotonic() - began, 3),
        failure=failure,
        output=without_own_secrets(output.text()),
    )


def explain(purpose: str, command: str, failure: str | None, output: str) -> str:
    """Why a command failed, for the user and for the model that has to fix it."""
    lines = output.strip().splitlines()
    if not lines:
        return f"The {purpose} `{command}` {failure}."
    # A summary shows only the beginning of this text.
    first = f"The {purpose} `{command}` {failure}: {_error_in(lines)[:300]}"
    if len(lines) == 1 and len(lines[0]) <= 300:
        return first
    return f"{first}\nIts output ends:\n{output.strip()[-_SHOWN_LENGTH:]}"


def _error_in(lines: list[str]) -> str:
    """The error is usually the last line, but Node.js and npm sign off after theirs."""
    if lines[-1].startswith("Node.js v"):
        return next((line for line in reversed(lines) if re.match(r"\w*Error\b", line)), lines[-1])
    if "A complete log of this run" in lines[-1]:
        return next((line for line in lines if re.match("npm (error|ERR!) ", line)), lines[-1])
    return lines[-1]


def explain_check(run: CheckRun) -> str:
    return explain("check", run.command, run.failure, run.output)


def refuse_missing_program(check: str, place: Place) -> None:
    """Stops a run before attempts are spent on a check that cannot pass. This call blocks.

    Only the check's first command is looked at, since that command may install the others. A
    program that is given by its path may be what the task is to write.
    """
    commands = shell.split(check).commands
    first = next((words for words in commands if words[0] not in ("cd", "set")), None)
    if first is None or not re.fullmatch(r"[\w.+-]+", first[0]):
        return
    program, missing = first[0], None
    if not _succeeds(["/bin/sh", "-c", 'command -v "$1"', "sh", program], place):
        missing = f"the program {program!r}"
    elif program.startswith("python") and first[1:2] == ("-m",) and first[2:]:
        finder = "import importlib.util, sys; sys.exit(not importlib.util.find_spec(sys.argv[1]))"
        if first[2] in _PYTHON_TOOLS and not _succeeds([program, "-c", finder, first[2]], place):
            missing = f"the module {first[2]!r} of {program}"
    if missing:
        hidden = " If it is installed, name its folder in `mounts`." if place.sandbox else ""
        raise BadInput(
            f"The check `{check}` needs {missing}, which is not installed.",
            f"Install it, activate the environment that has it, or install it in `setup`.{hidden}",
        )


def _succeeds(command: list[str], place: Place) -> bool:
    try:
        done = subprocess.run(
            place.sandbox.wrap(command, place.folder) if place.sandbox else command,
            cwd="/" if place.sandbox else place.folder,
            env=place.environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_LOOK_UP_SECONDS,
        )
    except subprocess.TimeoutExpired:
        return True
    return done.returncode == 0
