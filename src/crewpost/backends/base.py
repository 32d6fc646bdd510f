"""The contract between the supervisor and a backend."""

import os
import shutil
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import ClassVar, NamedTuple, Protocol
from urllib.parse import urlsplit

from crewpost.errors import BadInput
from crewpost.model.envelope import Message
from crewpost.model.events.base import Event
from crewpost.model.jsontext import Record
from crewpost.model.task import Task
from crewpost.sandbox.needs import AgentNeeds, Confinement
from crewpost.system.processes import Process
from crewpost.team.permissions.answers import Decision
from crewpost.team.permissions.policy import Action

TOOL_SERVER = "crewpost"
HOOK_TOOL = "hook"
"""The unlisted tool that reaches `Backend.hook`."""
TOKEN_VARIABLE = "CREWPOST_TOKEN"


class Settings(NamedTuple):
    """What the team file says about a member's program."""

    folder: str
    command: Sequence[str] | None = None
    function: str | None = None
    prompt: str | None = None
    model: str | None = None
    isolated: bool | None = None
    always_asks: bool | None = None
    trusted: bool = True
    """Whether code and settings from the folder may run. No team file can set this."""


class ToolAccess(NamedTuple):
    url: str
    token: str
    names: Sequence[str]


class Launch(NamedTuple):
    settings: Settings
    folder: str
    """Where it works: the team's folder, or its place in a worktree."""
    environment: Mapping[str, str]
    role: str
    """Standing instructions for a model."""
    tools: ToolAccess | None
    session: str | None
    """The conversation to resume."""
    private_folder: str
    """The member's own, for files that its program needs. It outlives the run."""
    deny: Sequence[str] = ()
    confinement: Confinement = Confinement.NONE
    """In the sandbox, `private_folder` is read-only, and `Backend.sandbox_needs` applies."""


class Finalist(NamedTuple):
    """The work of one of a task's candidates, which has passed the task's check."""

    number: int
    author: str
    result: str
    diff: str
    commit: str


class Review(NamedTuple):
    author: str
    result: str
    diff: str
    remarks: Sequence[str] = ()
    """What crewpost has noticed about the changes, such as deleted tests."""
    candidates: Sequence[Finalist] = ()
    """If the reviewer has a choice: all the work to choose from, beginning with the above."""


class Turn(NamedTuple):
    task: Task | None
    inputs: Mapping[str, str | None]
    mail: Sequence[Message]
    notes: Sequence[str] = ()
    """The supervisor's own words to a model."""
    read_only: bool = False
    """The host denies changes anyway. A backend that has a sandbox closes that too."""
    review: Review | None = None
    """Another's work on the task, to be judged."""
    team_notes: Sequence[str] = ()


class Usage(NamedTuple):
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = None
    """None if the program does not say."""


class Gate(Protocol):
    """What a member may do."""

    def forbids(self, action: Action) -> str | None:
        """Why the policy denies this, if it does. For actions that the program would not ask."""

    async def ask(self, action: Action) -> Decision:
        """Put what the program asks to the policy, or a user. Cancel it to withdraw."""

    def is_harmless(self, action: Action) -> bool:
        """For a program that asks about everything: whether it may do this unasked."""

    def allow_once(self, action: Action) -> None:
        """For a program that cannot be given a changed input, and has to ask again with it."""


class ProcessOwner(Protocol):
    """Whoever answers for a process that crewpost starts."""

    @property
    def mark(self) -> str:
        """What `processes.end` finds this owner's processes by."""

    def process_started(self, process: Process) -> None: ...
    def process_ended(self, process: Process) -> None: ...
    def log(self, data: bytes) -> None:
        """Diagnostic output, for the member's log file."""

    def heard(self) -> None:
        """The program wrote something, so it is not stalled."""


class Host(ProcessOwner, Protocol):
    """What a backend may ask of, and must tell, its supervisor."""

    @property
    def gate(self) -> Gate: ...
    def session_started(self, session: str) -> None: ...
    def note(self, text: str) -> None:
        """Tell the model this at the next chance, for a program whose answers hold no reason."""

    @property
    def has_notes(self) -> bool: ...
    def take_notes(self) -> list[str]: ...
    def record(self, event: Event) -> None:
        """Put an event into the team's log, under the member's name and its task's id."""

    def report(self, event: str, **details: object) -> None:
        """Like `record`, for an event that is given by its type's name. A plug-in may add types."""

    def used(self, usage: Usage) -> None: ...
    def spoke_unprompted(self, text: str) -> None: ...
    def crashed(self, reason: str) -> None:
        """A long-lived program ended though no one stopped it."""


class TurnFailed(Exception):
    """The turn failed, and the program can take another."""


class Crashed(TurnFailed):
    """The program ended or broke its protocol. It has to be started again."""


class CannotStart(Crashed):
    """Trying again will not help, and no task is to blame."""


class Interrupted(Exception):
    """`interrupt` ended the turn. The program can take another."""


class RateLimited(Exception):
    """The vendor wants us to wait. Nothing is wrong with the task."""


class LoginMissing(Exception):
    """No turn can succeed until a user acts. The message says how."""


class Backend(ABC):
    is_model: ClassVar[bool] = False
    """A model gets the team tools, asks for permission and declares how its task ended."""

    reports_cost: ClassVar[bool] = False

    teams: ClassVar[bool] = False
    """Its own stream can show a team, which `crewpost.observe` reads."""

    accepts: ClassVar[frozenset[str]]
    """The fields of `Settings` that a team file may set."""

    def __init__(self, host: Host) -> None:
        self.host = host

    @classmethod
    @abstractmethod
    def check(cls, settings: Settings) -> None:
        """Raise BadInput if the program could not start. Run no code that is not `trusted`."""

    @classmethod
    def trusts(cls, folder: str) -> bool:
        """Whether the user has told this agent CLI to trust the folder."""
        return False

    @classmethod
    def deny_gap(cls, settings: Settings) -> str | None:
        """Why a `deny` rule might not hold, with the remedy. Such a member does not start."""
        return None

    @classmethod
    def sandbox_needs(cls, settings: Settings) -> AgentNeeds:
        """What the program takes into the sandbox. It must be started through `transport`."""
        return AgentNeeds(obstacle="its backend does not support the sandbox")

    @classmethod
    def terminal_command(cls, launch: Launch) -> tuple[list[str], dict[str, str]] | None:
        """The command, and added variables, that open the conversation in the vendor's own UI."""
        return None

    @property
    def turn_tokens(self) -> int:
        """What the running turn has used so far, as far as the program has said."""
        return 0

    async def hook(self, call: Record) -> Record:
        """A call that the program itself, not its model, makes to the team tools' endpoint."""
        return {}

    @abstractmethod
    def interrupt(self) -> None:
        """Make the running turn, if there is one, raise Interrupted."""

    @abstractmethod
    async def start(self, launch: Launch) -> None:
        """Return once a turn can be taken."""

    @abstractmethod
    async def turn(self, turn: Turn) -> str:
        """Returns the final text. After it is cancelled, `stop` is called."""

    @abstractmethod
    async def stop(self) -> None:
        """End the program and all that it started. `start` may follow."""


@contextmanager
def misreading() -> Iterator[None]:
    """An answer of a shape that we do not know ends that program, and not the run."""
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise Crashed(f"Its answer could not be read: {error!r}.") from error


def host_of(url: str) -> str:
    try:
        # Node reads a backslash as a slash, which would make it fetch from another host.
        return urlsplit(url.replace("\\", "/")).hostname or ""
    except ValueError:
        return ""


def locate(command: Sequence[str], folder: str, remedy: str) -> list[str]:
    """The command with its program's full path. A relative path starts from the folder."""
    if not command or not command[0]:
        raise BadInput("The command is empty.", 'Write it like command = ["python3", "work.py"].')
    if any("\0" in word for word in command):
        raise BadInput("The command holds a NUL character.", "Remove it.")
    program = os.path.expanduser(command[0])
    if os.sep in program:
        program = os.path.join(folder, program)
    if found := shutil.which(program):
        return [os.path.abspath(found), *command[1:]]
    if os.sep in program and os.path.isfile(program):
        raise BadInput(f"{command[0]!r} is not executable.", f"Run `chmod +x {program}`.")
    raise BadInput(f"The program {command[0]!r} was not found.", remedy)
