"""Reading a team file. Any fault in it is found here, before anything starts."""

import os
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec

from crewpost.config.members import MemberSpec, TeamDefaults, read_group, read_policy
from crewpost.config.sandbox import SandboxSettings
from crewpost.config.schema import (
    DEFAULT_ANSWER_SECONDS,
    FileTable,
    MergeTable,
    TaskTable,
    TeamCaps,
    convert,
    place,
)
from crewpost.errors import BadInput, choices
from crewpost.model import graph, jsontext, limits, names, paths, stamps
from crewpost.model.jsontext import Record
from crewpost.model.plaintext import headline
from crewpost.team.settings import read_toml
from crewpost.team.tasks.new_tasks import NewTask, check_words
from crewpost.vcs import repository

GOAL = "goal"
"""The key of the lead's own task. A team's later goals have `goal:2`, `goal:3` and so on."""

# A model that may add members and tasks never runs without these.
_LED_CAPS = {"members": 4, "turns": 200}


class TeamFile(NamedTuple):
    """A team as its file and the command line describe it, checked and ready to run."""

    path: str | None
    """None for a team that was described on the command line."""
    name: str
    description: str
    goal: str | None
    defaults: TeamDefaults
    members: list[MemberSpec]
    tasks: list[NewTask]
    table: Record
    """What all this was read from."""
    only: Sequence[str] = ()
    """The members and groups that this host runs. If it is empty, this host runs all."""
    arguments: Sequence[str] = ()
    """The words after `crewpost run` that would read the team in the same way again."""
    is_repeat: bool = False
    """This is the last run's team once more, and the board stays as it is."""

    @property
    def hosted(self) -> list[MemberSpec]:
        return [m for m in self.members if not self.only or {m.name, m.group} & set(self.only)]

    def hosting_only(self, wanted: Sequence[str]) -> "TeamFile":
        known = {name for member in self.members for name in (member.name, member.group)}
        for name in wanted:
            if name not in known:
                raise BadInput(
                    f"The team has no member or group {name!r}.",
                    choices(name, known, "members and groups"),
                )
        return self._replace(only=wanted)

    def answer_seconds(self, asker: MemberSpec, kind: str) -> float:
        """How long a request waits. A model as lead answers even when the user is not there."""
        has_model = any(member.answers(kind, asker.name) for member in self.members)
        if asker.answer_timeout == 0 and has_model:
            return DEFAULT_ANSWER_SECONDS
        return asker.answer_timeout

    @property
    def folder(self) -> str:
        return self.defaults.folder


def is_goal_key(key: str | None) -> bool:
    return re.fullmatch(rf"{GOAL}(:\d+)?", key or "") is not None


def load(path: str, overrides: Record | None = None, *, trusted: bool = True) -> TeamFile:
    """`overrides` has the form of a team file. Its tables are laid over the file's."""
    absolute = os.path.abspath(path)
    folder = os.path.realpath(os.path.dirname(absolute))
    with place(path):
        file = read(overlay(read_toml(path), overrides or {}), folder, trusted=trusted)
        if not file.members:
            raise BadInput(
                "The team has no members.", 'Add [members.NAME] with backend = "claude".'
            )
    return file._replace(path=os.path.join(folder, os.path.basename(absolute)))


def read(raw: Record, folder: str, *, trusted: bool = True) -> TeamFile:
    table = convert(raw, FileTable)
    names.check(table.name, "team")
    led = names.LEAD in table.members
    with place("[policy]"):
        policy = read_policy(table.policy)
    with place("[limits]"):
        caps = convert((_LED_CAPS if led else {}) | table.limits, TeamCaps)
    with place("[merge]"):
        merge = convert(table.merge, MergeTable)
    with place("protect"):
        protect = tuple(map(paths.check, table.protect))
    workspace = table.workspace or "shared"
    if table.goal and not table.workspace:
        # Such a repository would pass for a plain folder, and the team would edit it directly.
        repository.refuse_unreadable(folder)
        workspace = "worktree" if repository.has_commit(folder) else "shared"
    defaults = TeamDefaults(
        folder,
        policy,
        caps,
        table.remote,
        workspace,
        table.setup,
        table.check,
        protect,
        merge,
        SandboxSettings.read(table, folder),
        trusted,
    )
    members: dict[str, MemberSpec] = {}
    for group, member_table in table.members.items():
        with place(f"[members.{group}]"):
            _add_members(members, read_group(group, member_table, defaults))
    specs = list(members.values())
    takers = {name for member in specs for name in member.known_as}
    _check_fallbacks(specs, takers)
    if led and "members" not in table.limits:
        caps.members = max(_LED_CAPS["members"], len(specs) - 1)
    count = len(specs) - 1 if led else len(specs)
    if caps.members and count > caps.members:
        raise BadInput(
            f"[limits]: The team has {count} members, but 'members' allows {caps.members}.",
            "Raise that limit.",
        )
    tasks = _tasks(table.tasks, takers)
    if not led:
        _refuse_tasks_for_nobody(specs, tasks)
    specs = _give_reviewers_worktrees(specs, tasks)
    _check_candidates(specs, tasks)
    if table.goal:
        tasks.insert(0, _goal(table.goal, led, tasks))
    return TeamFile(None, table.name, table.description, table.goal, defaults, specs, tasks, raw)


def overlay(base: Record, over: Record) -> Record:
    """Tables are merged and lists are joined, so no rule of `base` is lost."""
    merged = dict(base)
    for key, value in over.items():
        if isinstance(value, dict) and isinstance(base.get(key), dict):
            value = overlay(base[key], value)
        elif isinstance(value, list) and isinstance(base.get(key), list):
            value = base[key] + [item for item in value if item not in base[key]]
        merged[key] = value
    return merged


def _add_members(members: dict[str, MemberSpec], new: list[MemberSpec]) -> None:
    for member in new:
        if other := members.get(names.fold(member.name)):
            raise BadInput(
                f"{member.name!r} would share an inbox with {other.name!r}.", "Rename one of them."
            )
        members[names.fold(member.name)] = member
    if len(members) >= limits.MEMBERS:
        raise BadInput(f"A team has at most {limits.MEMBERS:,} members.", "Lower a 'count'.")


def _check_fallbacks(members: list[MemberSpec], takers: set[str]) -> None:
    for member in members:
        if member.fallback is not None and member.fallback not in takers:
            raise BadInput(
                f"[members.{member.group}]: The fallback {member.fallback!r} is not a member.",
                choices(member.fallback, takers, "members and groups"),
            )


def _check_candidates(members: list[MemberSpec], tasks: list[NewTask]) -> None:
    for task in tasks:
        if task.candidates > 1 and members and not any(member.worktree for member in members):
            raise BadInput(
                f"{task.key!r} has {task.candidates} candidates, which need a worktree each.",
                'Set workspace = "worktree" for the team.',
            )


def _may_take(member: MemberSpec, group: str | None) -> bool:
    return member.role is None if group is None else group in member.known_as


def _refuse_tasks_for_nobody(members: list[MemberSpec], tasks: list[NewTask]) -> None:
    unaddressed = next((task for task in tasks if task.group is None), None)
    if unaddressed and members and all(member.role for member in members):
        raise BadInput(
            f"No member would take {unaddressed.key!r}, since every member has a role.",
            "Name a role in the task's `for`, or add a member that has no role.",
        )


def _give_reviewers_worktrees(members: list[MemberSpec], tasks: list[NewTask]) -> list[MemberSpec]:
    """A reviewer reads the work in a worktree of its own."""
    reviewed = {(task.group, task.reviewer): task for task in tasks if task.reviewer}
    for (group, reviewer), task in reviewed.items():
        judges = [member for member in members if reviewer in member.known_as]
        takers = [member for member in members if _may_take(member, group)]
        if len(judges) == 1 and takers == judges:
            raise BadInput(
                f"Only {judges[0].name} could do {task.key!r}, and is also its reviewer.",
                "Name another reviewer, or let another member do the task.",
            )
        if not any(m.worktree and (judges != [m]) for m in takers):
            raise BadInput(
                f"{task.key!r} has a reviewer, but no other member can do it in a worktree.",
                'Give its author workspace = "worktree".',
            )
    named = {reviewer for _, reviewer in reviewed}
    return [m._replace(worktree=True) if named & m.known_as else m for m in members]


def _goal(text: str, led: bool, tasks: list[NewTask]) -> NewTask:
    if not led:
        raise BadInput("A goal needs a lead.", f"Add [members.{names.LEAD}] with a backend.")
    for task in tasks:
        if is_goal_key(task.key):
            raise BadInput(
                f"The key {task.key!r} is reserved for the goal.", "Give that task another key."
            )
    subject = headline(text)
    description = "" if subject == text.strip() else text
    return _task(
        TaskTable(subject=subject, key=GOAL, description=description, group=names.LEAD),
        {names.LEAD},
    )


def _tasks(tables: list[Any], takers: set[str]) -> list[NewTask]:
    if len(tables) > limits.TASKS:
        raise BadInput(f"A board holds at most {limits.TASKS:,} tasks.", "Split the work.")
    tasks: dict[str, NewTask] = {}
    for number, raw in enumerate(tables, 1):
        with place(f"[[tasks]] number {number}"):
            task = _task(convert(raw, TaskTable), takers)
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
    if table.reviewer is not None and table.reviewer not in takers:
        raise BadInput(
            f"{key!r} has the reviewer {table.reviewer!r}, but there is no such member.",
            choices(table.reviewer, takers, "members and groups"),
        )
    if "\0" in (table.check or ""):
        raise BadInput("The check holds a NUL character.", "Remove that character.")
    # Defaults are left out, so that a key added in a later version changes no digest.
    stated = {}
    for field in msgspec.structs.fields(table):
        value = getattr(table, field.name)
        if value not in (field.default, []):
            stated[field.name] = value
    return NewTask(
        table.subject,
        table.description,
        key=key,
        after_keys=table.after,
        group=table.group,
        max_attempts=table.attempts,
        check=table.check,
        timeout=table.timeout,
        paths=tuple(map(paths.check, table.paths)),
        reviewer=table.reviewer,
        max_rounds=table.rounds,
        candidates=table.candidates,
        definition=stamps.derived_id(jsontext.encode(stated)),
    )
