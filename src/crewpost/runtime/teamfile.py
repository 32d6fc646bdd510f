"""Reading a team file. Any fault in it is found here, before anything starts."""

import os
import re
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any, NamedTuple, TypeVar

import msgspec
from msgspec import Meta, Struct, field

from crewpost import backends
from crewpost.backends.base import Backend, Settings
from crewpost.errors import BadInput, choices
from crewpost.protocol import graph, jsontext, limits, names, stamps
from crewpost.protocol.task import DEFAULT_ATTEMPTS
from crewpost.team import roster
from crewpost.team.board import NewTask, check_words
from crewpost.team.policy import Rule

Seconds = Annotated[float, Meta(gt=0, le=1e9)]
Text = Annotated[str, Meta(pattern=r"\S")]

DEFAULT_TURN_SECONDS = 3600.0
DEFAULT_ANSWER_SECONDS = 600.0


class _Table(Struct, forbid_unknown_fields=True, kw_only=True):
    pass


class PolicyTable(_Table):
    allow: list[str] = []
    deny: list[str] = []
    timeout: Seconds | None = None


class MemberTable(_Table):
    backend: str
    count: Annotated[int, Meta(ge=1, le=limits.MEMBERS)] | None = None
    command: list[str] | None = None
    function: str | None = None
    prompt: str | None = None
    model: Text | None = None
    timeout: Seconds = DEFAULT_TURN_SECONDS
    policy: dict[str, Any] | None = None


class TaskTable(_Table):
    subject: Text
    key: Text | None = None
    description: str = ""
    group: str | None = field(default=None, name="for")
    after: list[str] = []
    attempts: Annotated[int, Meta(ge=1)] = DEFAULT_ATTEMPTS
    check: Text | None = None
    timeout: Seconds | None = None


class _FileTable(_Table):
    name: str
    description: str = ""
    policy: dict[str, Any] = {}
    members: dict[str, Any] = {}
    tasks: list[Any] = []


class MemberSpec(NamedTuple):
    name: str
    group: str
    backend: type[Backend]
    settings: Settings
    timeout: float
    allow: list[str]
    deny: list[str]
    answer_timeout: float


class TeamFile(NamedTuple):
    path: str
    name: str
    description: str
    members: list[MemberSpec]
    tasks: list[NewTask]

    @property
    def folder(self) -> str:
        return os.path.dirname(self.path)


def load(path: str) -> TeamFile:
    with _place(path):
        table = _convert(_parse(path), _FileTable)
        names.check(table.name, "team")
        with _place("[policy]"):
            policy = _policy(table.policy)
        if not table.members:
            raise BadInput("It has no members.", 'Add [members.NAME] with backend = "claude".')
        absolute = os.path.abspath(path)
        folder = os.path.realpath(os.path.dirname(absolute))
        members: dict[str, MemberSpec] = {}
        for group, raw in table.members.items():
            with _place(f"[members.{group}]"):
                _add_members(members, _group(group, raw, policy, folder))
        takers = {name for member in members.values() for name in (member.name, member.group)}
        tasks = _tasks(table.tasks, takers)
    real = os.path.join(folder, os.path.basename(absolute))
    return TeamFile(real, table.name, table.description, list(members.values()), tasks)


def _parse(path: str) -> dict[str, Any]:
    try:
        if os.path.getsize(path) > limits.FILE_BYTES:
            raise BadInput("It is over the limit of 256 MiB.", "Is this the team file?")
        with open(path, encoding="utf-8-sig") as file:
            return tomllib.loads(file.read())
    except OSError as error:
        raise BadInput(f"{error.strerror}.", "Give the path of a team file.") from None
    except UnicodeDecodeError:
        raise BadInput("It is not UTF-8, as TOML must be.", "Save it as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        raise BadInput(f"It is not valid TOML: {error}.", "Mend that line.") from None


def _policy(raw: object) -> PolicyTable:
    policy = _convert(raw, PolicyTable)
    for rule in policy.allow + policy.deny:
        Rule.parse(rule)
    return policy


def _group(group: str, raw: object, shared: PolicyTable, folder: str) -> list[MemberSpec]:
    roster.check_new_name(group)
    table = _convert(raw, MemberTable)
    backend = backends.find(table.backend)
    given = {name: getattr(table, name) for name in Settings._fields if name != "folder"}
    for name, value in given.items():
        if value is not None and name not in backend.accepts:
            raise BadInput(f"A {table.backend} member takes no {name!r}.", "Remove it.")
    if table.policy is not None and not backend.is_model:
        raise BadInput(
            f"A {table.backend} member asks for nothing, so a policy would not bind it.",
            "Remove its policy.",
        )
    with _place("policy"):
        own = _policy(table.policy or {})
    settings = Settings(folder, **given)
    backend.check(settings)
    numbered = [f"{group}-{number + 1}" for number in range(table.count or 0)]
    return [
        MemberSpec(
            roster.check_new_name(name),
            group,
            backend,
            settings,
            table.timeout,
            shared.allow + own.allow,
            shared.deny + own.deny,
            own.timeout or shared.timeout or DEFAULT_ANSWER_SECONDS,
        )
        for name in (numbered if len(numbered) > 1 else [group])
    ]


def _add_members(members: dict[str, MemberSpec], new: list[MemberSpec]) -> None:
    for member in new:
        if names.fold(member.name) == names.LEAD:
            raise BadInput(f"{names.LEAD} is the person who runs the team.", "Choose another name.")
        if other := members.get(names.fold(member.name)):
            raise BadInput(
                f"{member.name!r} would share an inbox with {other.name!r}.", "Rename one of them."
            )
        members[names.fold(member.name)] = member
    if len(members) >= limits.MEMBERS:
        raise BadInput(f"A team has at most {limits.MEMBERS:,} members.", "Lower a count.")


def _tasks(tables: list[Any], takers: set[str]) -> list[NewTask]:
    if len(tables) > limits.TASKS:
        raise BadInput(f"A board holds at most {limits.TASKS:,} tasks.", "Split the work.")
    tasks: dict[str, NewTask] = {}
    for number, raw in enumerate(tables, 1):
        with _place(f"[[tasks]] number {number}"):
            task = _task(_convert(raw, TaskTable), takers)
            if task.key in tasks:
                raise BadInput(
                    f"The key {task.key!r} is used twice.", "Give each task its own key."
                )
            tasks[str(task.key)] = task
    for number, task in enumerate(tasks.values(), 1):
        for key in task.after_keys:
            if key not in tasks:
                raise BadInput(
                    f"[[tasks]] number {number}: {task.key!r} comes after {key!r}, "
                    "but no task has that key.",
                    choices(key, tasks, "keys"),
                )
    graph.in_order({key: task.after_keys for key, task in tasks.items()})
    return list(tasks.values())


def _task(table: TaskTable, takers: set[str]) -> NewTask:
    check_words(table.subject, table.description)
    key = table.key or table.subject
    if table.group is not None and table.group not in takers:
        raise BadInput(
            f"{key!r} is for {table.group!r}, but there is no such member.",
            choices(table.group, takers, "members and groups"),
        )
    if "\0" in (table.check or ""):
        raise BadInput("The check holds a NUL character.", "Remove it.")
    # Defaults are left out, so that a key added in a later version changes no digest.
    fields = msgspec.structs.fields(table)
    stated = {
        f.name: value for f in fields if (value := getattr(table, f.name)) not in (f.default, [])
    }
    return NewTask(
        table.subject,
        table.description,
        key=key,
        after_keys=table.after,
        group=table.group,
        max_attempts=table.attempts,
        check=table.check,
        timeout=table.timeout,
        definition=stamps.derived_id(jsontext.encode(stated)),
    )


T = TypeVar("T", bound=_Table)

_TYPE_WORDS = {
    "str": "a string in quotes",
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "array": "a list in brackets",
    "object": "a table",
}


def _convert(raw: object, shape: type[T]) -> T:
    try:
        return msgspec.convert(raw, shape)
    except msgspec.ValidationError as error:
        problem, _, where = str(error).partition(" - at `$.")
    if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", problem, re.DOTALL):
        keys = [known.encode_name for known in msgspec.structs.fields(shape)]
        raise BadInput(f"The key {unknown[1]!r} is unknown.", choices(unknown[1], keys, "keys"))
    if missing := re.fullmatch(r"Object missing required field `(.*)`", problem):
        raise BadInput(f"The key {missing[1]!r} is missing.", "Add it.")
    subject = f"The value of {where.rstrip('`')!r}" if where else "It"
    if "regex" in problem:
        raise BadInput(f"{subject} is empty.", "Fill it in, or remove the key.")
    wanted = re.sub(r"`(\w+)[^`]*`", lambda name: _TYPE_WORDS.get(name[1], name[1]), problem)
    raise BadInput(f"{subject} is wrong.", f"{wanted}.")


@contextmanager
def _place(where: str) -> Iterator[None]:
    try:
        yield
    except BadInput as error:
        raise BadInput(f"{where}: {error.cause}", error.remedy) from None
