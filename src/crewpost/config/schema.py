"""The tables of a team file, and errors that say where one is wrong."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct, field

from crewpost.errors import BadInput, choices
from crewpost.model import limits
from crewpost.model.task import DEFAULT_ATTEMPTS, DEFAULT_ROUNDS

Seconds = Annotated[float, Meta(gt=0, le=1e9)]
Text = Annotated[str, Meta(pattern=r"\S")]
Count = Annotated[int, Meta(ge=1)]
Dollars = Annotated[float, Meta(ge=0, le=1e6)]
Headcount = Annotated[int, Meta(ge=1, le=limits.MEMBERS)]
Workspace = Literal["shared", "worktree"]

DEFAULT_TURN_SECONDS = 3600.0
DEFAULT_ANSWER_SECONDS = 600.0


class _Table(Struct, forbid_unknown_fields=True, kw_only=True):
    """The base of the tables. A key that a table does not have is an error."""


class PolicyTable(_Table):
    """What is allowed or denied without asking."""

    allow: list[str] = []
    deny: list[str] = []
    ask: bool | None = None
    timeout: Annotated[float, Meta(ge=0, le=1e9)] | None = None


class Caps(_Table):
    """The limits on what one member uses."""

    cost: Annotated[float, Meta(gt=0)] | None = None
    tokens: Count | None = None
    turns: Count | None = None


class TeamCaps(Caps):
    """The table `[limits]`, which holds for the whole team."""

    time: Seconds | None = None
    members: Count | None = None


class PriceTable(_Table):
    """What a member's model costs, in US dollars for a million tokens."""

    input: Dollars
    output: Dollars
    cached_input: Dollars | None = None


class MergeTable(_Table):
    """The table `[merge]`, which sets up the merge queue."""

    parallel: Annotated[int, Meta(ge=1, le=64)] | None = None
    timeout: Seconds | None = None


class MemberTable(_Table):
    """One member, or a group of alike members."""

    backend: str
    count: Headcount | None = None
    command: list[str] | None = None
    function: str | None = None
    role: Text | None = None
    prompt: str | None = None
    model: Text | None = None
    timeout: Seconds = DEFAULT_TURN_SECONDS
    policy: dict[str, Any] | None = None
    plan: bool | None = None
    approves: bool | None = None
    isolated: bool | None = None
    always_asks: bool | None = None
    fallback: str | None = None
    limits: dict[str, Any] | None = None
    price: dict[str, Any] | None = None
    workspace: Workspace | None = None
    setup: Text | None = None
    sandbox: bool | None = None
    env: list[Text] = []
    mounts: list[Text] = []


class TaskTable(_Table):
    """One task on the board."""

    subject: Text
    key: Text | None = None
    description: str = ""
    group: str | None = field(default=None, name="for")
    after: list[str] = []
    attempts: Count = DEFAULT_ATTEMPTS
    check: Text | None = None
    paths: list[str] = []
    reviewer: str | None = None
    rounds: Count = DEFAULT_ROUNDS
    candidates: Annotated[int, Meta(ge=1, le=limits.CANDIDATES)] = 1
    timeout: Seconds | None = None


class FileTable(_Table):
    """The top level of a team file."""

    name: str
    description: str = ""
    goal: Text | None = None
    remote: Text | None = None
    check: Text | None = None
    workspace: Workspace | None = None
    setup: Text | None = None
    protect: list[str] = []
    sandbox: bool | None = None
    env: list[Text] = []
    mounts: list[Text] = []
    merge: dict[str, Any] = {}
    policy: dict[str, Any] = {}
    limits: dict[str, Any] = {}
    members: dict[str, Any] = {}
    tasks: list[Any] = []


MEANINGS = {
    "after": "The keys of the tasks that must be completed first.",
    "allow": 'Rules for what needs no asking, such as "edit" or "run:pytest *".',
    "always_asks": "This ACP agent asks before every call.",
    "approves": "This lead also answers tool and network requests.",
    "ask": "Keep the sandbox, and still ask about what no rule allows.",
    "attempts": "Tries in all.",
    "backend": "The kind of agent or program.",
    "cached_input": "US dollars for a million tokens read from the cache. Default: as `input`.",
    "check": "A shell command that must pass before a task counts as completed.",
    "command": "The program and its arguments.",
    "cost": "US dollars.",
    "count": "Above 1, the members are NAME-1, NAME-2 and so on.",
    "deny": "Rules for what is never allowed.",
    "description": "More words about it.",
    "env": "Variables that the sandbox gets although they look like secrets.",
    "fallback": "Who takes its tasks while it waits for its model's provider, or is gone.",
    "for": "The member, group or role that is to do it.",
    "function": 'For the backend python: "module:name".',
    "goal": "What a model, as team-lead, is to reach.",
    "input": "US dollars for a million tokens in.",
    "isolated": "Leave out your own settings and MCP servers.",
    "key": "What `after` and later runs know the task by.",
    "limits": "Caps on what is spent.",
    "members": "Each member or group by name; under [limits], how many may run at once.",
    "merge": "How the merge queue runs its checks.",
    "model": "The model, if not the CLI's own.",
    "mounts": "Further folders or files that the sandbox may read.",
    "name": "The team's name.",
    "output": "US dollars for a million tokens out.",
    "parallel": "How many checks may run at once.",
    "paths": "The files that it touches. Tasks that may overlap do not run together.",
    "plan": "It changes nothing until its plan is approved.",
    "policy": "What is allowed or denied without asking.",
    "price": "What its model costs, if not the published price.",
    "prompt": "Standing instructions.",
    "protect": "Paths that a task may change only if its own `paths` name them.",
    "remote": "The git remote through which several hosts share work.",
    "reviewer": "Who approves its diff.",
    "role": "It takes only what is for it: `reviewer`, or a role from `.claude/agents`.",
    "rounds": "How often a reviewer may send it back.",
    "candidates": "How many members try the task at once. One piece of work is merged.",
    "sandbox": "Whether to use the sandbox. Default: for a model in a worktree.",
    "setup": "A shell command that prepares each worktree.",
    "subject": "What is to be done, in a line.",
    "tasks": "The board.",
    "time": "Seconds of one run.",
    "timeout": "Seconds for one attempt; in a policy, for an answer; under [merge], for a check.",
    "tokens": "Tokens, in and out.",
    "turns": "Model turns.",
    "workspace": "The team file's folder, or a git worktree for each task.",
}
"""What editors show for each key, through the JSON Schema."""

T = TypeVar("T", bound=_Table)

_TYPE_WORDS = {
    "str": "a string in quotes",
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "array": "a list in brackets",
    "object": "a table",
}


def convert(raw: object, shape: type[T]) -> T:
    try:
        return msgspec.convert(raw, shape)
    except msgspec.ValidationError as error:
        problem, _, where = str(error).partition(" - at `$.")
    if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", problem, re.DOTALL):
        keys = [known.encode_name for known in msgspec.structs.fields(shape)]
        raise BadInput(f"The key {unknown[1]!r} is unknown.", choices(unknown[1], keys, "keys"))
    if missing := re.fullmatch(r"Object missing required field `(.*)`", problem):
        raise BadInput(f"The key {missing[1]!r} is missing.", "Add that key.")
    subject = f"The value of {where.rstrip('`')!r}" if where else "The value"
    if "enum" in problem:
        raise BadInput(f"{subject} is wrong.", 'Write "shared" or "worktree".')
    if "regex" in problem:
        raise BadInput(f"{subject} is empty.", "Give a value, or remove the key.")
    wanted = re.sub(r"`(\w+)[^`]*`", lambda name: _TYPE_WORDS.get(name[1], name[1]), problem)
    raise BadInput(f"{subject} is wrong.", f"{wanted}.")


@contextmanager
def place(where: str) -> Iterator[None]:
    try:
        yield
    except BadInput as error:
        raise BadInput(f"{where}: {error.cause}", error.remedy) from None
