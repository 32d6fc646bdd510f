"""The contract between the supervisor and a backend."""

import os
import shutil
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Protocol
from urllib.parse import urlsplit

from crewpost.errors import BadInput
from crewpost.model.attempt import Attempt
from crewpost.model.causes import Cause
from crewpost.model.envelope import Message
from crewpost.model.events.base import Event
from crewpost.model.jsontext import Record
from crewpost.model.task import Task
from crewpost.sandbox.needs import AgentNeeds, Confinement
from crewpost.system.processes import Process
from crewpost.team.permissions.answers import Decision
from crewpost.team.permissions.policy import Action

if TYPE_CHECKING:
    from crewpost.sandbox.sandbox import Sandbox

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
    """How a model's program reaches the team tools."""

    url: str
    token: str
    names: Sequence[str]


class Launch(NamedTuple):
    """All that a backend needs to start its program."""

    settings: Settings
    folder: str
    """Where the program works: the team's folder, or its place in a worktree."""
    environment: Mapping[str, str]
    role: str
    """Standing instructions for a model."""
    tools: ToolAccess | None
    session: str | None
    """The conversation to resume."""
    private_folder: str
    """The member's own folder for files that its program needs. It outlives the run."""
    deny: Sequence[str] = ()
    allow: Sequence[str] = ()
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
    """The work that a reviewer is to judge."""

    author: str
    result: str
    diff: str
    remarks: Sequence[str] = ()
    """What crewpost has noticed about the changes, such as deleted tests."""
    candidates: Sequence[Finalist] = ()
    """If the reviewer has a choice: all the work to choose from, beginning with the above."""
    passed_check: str | None = None
    """The check that the work has passed, if it has passed one."""
    last_review: Attempt | None = None
    """The verdict on an earlier version of this work, if there was one."""


class Turn(NamedTuple):
    """What a member is given for one turn."""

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
    goal: str | None = None
    """What the team as a whole is to reach. The lead has that as its task instead."""


class Usage(NamedTuple):
    """What one model call has used."""

    input_tokens: int = 0
    """The whole request, with the tokens that were read from or written to the cache."""
    output_tokens: int = 0
    """The whole answer, with the model's reasoning."""
    cost_usd: float | None = None
    """None if the program does not say. The host then estimates the cost from the model's price."""
    model: str | None = None
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    is_side_call: bool = False
    """The program made the call for itself, as to choose a model, and outside the conversation."""


class Gate(Protocol):
    """What a member may do."""

    def forbids(self, action: Action) -> str | None:
        """Why the policy denies this, if it does. For actions that the program would not ask."""

    async def ask(self, action: Action) -> Decision:
        """Put the program's request to the policy or the user. Cancelling withdraws the request."""

    def allows(self, action: Action) -> bool:
        """Whether a rule allows this. For a tool whose calls cannot be put to the policy."""

    def assumes_folder(self, action: Action) -> bool:
        """Whether a command is allowed only because it starts in the workspace."""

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
    @property
    def sandbox(self) -> "Sandbox | None":
        """Where the member's program has to run. `transport` sees to that."""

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

    def now(self) -> float:
        """Seconds since the epoch, by the run's clock."""

    @property
    def is_capped(self) -> bool:
        """Whether a cap on cost or tokens applies to the member."""

    def model_chosen(self, model: str) -> None:
        """Name the model in `start`. Raises Unmetered if a cap needs a price that is unknown."""

    def used(self, usage: Usage) -> None:
        """Report one model call, as soon as the program tells of it. The caps rest on this."""

    def billed(self, totals: Sequence[Usage]) -> None:
        """Correct the calls that were reported since the turn began, or since the last `billed`.

        `totals` are the program's own sums for those calls, one for each model, and replace them.
        With no totals, the calls stand as they were reported.
        """

    def spoke_unprompted(self, text: str) -> None:
        """The model took a turn that no one asked for, and ended it with this text."""

    def crashed(self, reason: str) -> None:
        """A long-lived program ended though no one stopped it."""


class TurnFailed(Exception):
    """The turn failed, and the program can take another.

    For a model, this means that its conversation was refused or is too long. The host then tries
    a new conversation. A failure of the account or the provider has a class of its own, below.
    """


class Crashed(TurnFailed):
    """The program ended or broke its protocol. It has to be started again."""


class CannotStart(Crashed):
    """Trying again will not help, and no task is to blame."""

    cause = Cause.CANNOT_START


class Interrupted(Exception):
    """`interrupt` or `stop_at_cap` ended the turn. The program can take another."""


class Unavailable(Exception):
    """The model cannot be used for now. The member waits, and then goes on with its turn."""

    cause: ClassVar[Cause]

    def __init__(self, message: str = "", *, until: float | None = None) -> None:
        super().__init__(message)
        self.until = until
        """When the provider says that the model can be used again, in seconds since the epoch."""


class RateLimited(Unavailable):
    """The account has reached a usage limit or a rate limit."""

    cause = Cause.USAGE_LIMIT


class Outage(Unavailable):
    """The provider is overloaded, failing or out of reach."""

    cause = Cause.OUTAGE


class NeedsUser(Exception):
    """No turn can succeed until the user acts, so the member stops. The message has the remedy."""

    cause: ClassVar[Cause]


class LoginMissing(NeedsUser):
    """The agent has no login, or its key is wrong."""

    cause = Cause.LOGIN


class NoCredit(NeedsUser):
    """The account is out of credit, or on hold."""

    cause = Cause.NO_CREDIT


class UnknownModel(NeedsUser):
    """The provider has no such model for this account."""

    cause = Cause.UNKNOWN_MODEL


class Unmetered(NeedsUser):
    """A cap applies to the member, and what the member uses cannot be counted against it."""

    cause = Cause.UNMETERED


class Backend(ABC):
    """Makes one kind of program into a member that takes turns."""

    is_model: ClassVar[bool] = False
    """A model gets the team tools, asks for permission and declares how its task ended."""

    reports_cost: ClassVar[bool] = False
    """The program tells the cost of each model call before it makes the next."""

    names_model: ClassVar[bool] = False
    """The program tells which model it calls, so the host can look up the price."""

    provider: ClassVar[str | None] = None
    """Who makes the models, as a value of OpenTelemetry's `gen_ai.provider.name`."""

    keeps_failed_turns: ClassVar[bool] = False
    """A turn that raised Unavailable stays in the conversation, so its prompt is not sent again."""

    teams: ClassVar[bool] = False
    """The program's own stream can show a team, which `crewpost.observe` reads."""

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
    def has_own_sandbox(cls, settings: Settings) -> bool:
        """Whether `start` can honour `Confinement.VENDOR` on this machine."""
        return False

    @classmethod
    def cap_gap(cls, settings: Settings) -> str | None:
        """Why the program cannot report its tokens at each model call, with the remedy.

        Such a member does not start under a cap on tokens or cost.
        """
        return None

    @classmethod
    def terminal_command(cls, launch: Launch) -> tuple[list[str], dict[str, str]] | None:
        """The command, and added variables, that open the conversation in the vendor's own UI."""
        return None

    def stop_at_cap(self) -> None:
        """A cap has been reached. Make the turn raise Interrupted before its next model call.

        This is called from within `host.used` or `host.billed`. A turn may also end by itself.
        """
        self.interrupt()

    async def tell(self, text: str) -> None:
        """Tell the model something about the command that is running, as soon as it can hear."""
        if self.is_model:
            self.host.note(text)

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
    """An answer of an unknown shape ends the program that gave it, and not the run."""
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise Crashed(f"The program's answer could not be read: {error!r}.") from error


def outside_path(host: Host, path: str) -> str:
    """Where the run finds a file that the member's program has at that path."""
    return host.sandbox.outside_path(path) if host.sandbox else path


def host_of(url: str) -> str:
    try:
        # Node reads a backslash as a slash, which would make it fetch from another host.
        return urlsplit(url.replace("\\", "/")).hostname or ""
    except ValueError:
        return ""


def locate(command: Sequence[str], folder: str, remedy: str) -> list[str]:
    """The command with its program's full path. A relative path starts from the folder."""
    if not command or not command[0]:
        raise BadInput("`command` is empty.", 'Write it like command = ["python3", "work.py"].')
    if any("\0" in word for word in command):
        raise BadInput("`command` holds a NUL character.", "Remove the character.")
    program = os.path.expanduser(command[0])
    if os.sep in program:
        program = os.path.join(folder, program)
    if found := shutil.which(program):
        return [os.path.abspath(found), *command[1:]]
    if os.sep in program and os.path.isfile(program):
        raise BadInput(f"{command[0]!r} is not executable.", f"Run `chmod +x {program}`.")
    raise BadInput(f"The program {command[0]!r} was not found.", remedy)
