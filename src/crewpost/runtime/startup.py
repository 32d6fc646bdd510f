"""Opening a run: taking a team over, whatever an earlier run left behind."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import NamedTuple

import msgspec

from crewpost.config.members import MemberSpec
from crewpost.config.team_file import TeamFile
from crewpost.errors import BadInput, Conflict
from crewpost.model import names
from crewpost.model.events import Event
from crewpost.model.task import COMPLETED
from crewpost.runtime.notices import listed, tell
from crewpost.runtime.task_sync import sync_tasks
from crewpost.store import backend_from_environment
from crewpost.store.contract import StoreBackend
from crewpost.system import processes
from crewpost.team import membership
from crewpost.team.holder import Holder
from crewpost.team.liveness import hosts, presence
from crewpost.team.repository import Repository
from crewpost.team.team import Team


class Run(NamedTuple):
    id: str
    file: TeamFile
    store_backend: StoreBackend
    team: Team
    first_seq: int
    """The run's events are those after this one."""
    repository: Repository | None
    """For a team that may work in worktrees."""

    def folder_of(self, member: MemberSpec) -> str:
        if not member.worktree:
            return self.file.folder
        assert self.repository
        root = self.repository.worktree(member.name).root
        return os.path.normpath(os.path.join(root, self.repository.prefix))


@contextmanager
def open_run(file: TeamFile, *, fresh: bool = False, retry: bool = False) -> Iterator[Run]:
    store_backend = backend_from_environment()
    repository = None
    if file.defaults.workspace == "worktree" or any(member.worktree for member in file.members):
        repository = Repository(
            file.folder, file.name, store_backend.private_folder(file.name), file.defaults.remote
        )
        if store_backend.host and file.only and not file.defaults.remote:
            raise BadInput("Worktrees on several hosts need a remote.", 'Add remote = "origin".')
    seat = store_backend.locks(file.name).take(hosts.run_lock(store_backend.host))
    store = store_backend.open(file.name)
    team = Team(store) if store else None
    if seat is None:
        pid = (team.hosts.last_run() if team else {}).get("process", ["unknown"])[0]
        raise Conflict(
            f"The team {file.name!r} is already running, in process {pid}.",
            f"Watch it with `crewpost status --team {file.name}`, stop that run, "
            "or give this team another name.",
        )
    with seat:
        if team:
            if file.members:
                _refuse_stranger(team, file, fresh)
            _refuse_other_hosts(team, file, fresh)
            _end_leftovers(team)
        if not repository:
            Holder(store_backend.private_folder(file.name)).remove()
        notices = list(repository.open(fresh=fresh)) if repository else []
        if team and fresh:
            team.discard()
            team.close()
        if team is None or fresh:
            with suppress(Conflict):  # another host was quicker
                Team.create(file.name, file.description, backend=store_backend).close()
            team = Team.open(file.name, backend=store_backend)
        run = Run(
            os.urandom(8).hex(), file, store_backend, team, team.history.last_seq(), repository
        )
        with team.store.tasks.exclusive():  # hosts that start together add each task once
            _take_over(run, retry)
        if repository and (apart := [m.name for m in file.members if not m.worktree]):
            notices.append(f"These work in your folder, without the merged work: {listed(apart)}.")
        writers = [
            m
            for m in file.hosted
            if m.backend.is_model and not (m.worktree or m.read_only or m.leads)
        ]
        if len(writers) > 1 and not all(task.paths for task in file.tasks):
            notices.append(
                f"{listed([m.name for m in writers])} share one folder, where one can undo "
                "another's edit. "
                'Give tasks `paths`, or set workspace = "worktree".'
            )
        for notice in notices:
            tell(team, notice)
        with repository.holding_branch() if repository else nullcontext():
            yield run


def _refuse_stranger(team: Team, file: TeamFile, fresh: bool) -> None:
    if team.roster.made_by_claude_code and not team.hosts.latest_run().get("members"):
        raise Conflict(
            f"The team {team.name!r} belongs to a Claude Code session.",
            "Give this team another name, or add members to that one with `crewpost spawn`.",
        )
    folder = team.hosts.last_run().get("folder", file.folder)
    if folder != file.folder and not fresh:
        raise Conflict(
            f"The team {team.name!r} did its work in another folder, {folder}.",
            "Give this team another name, or use --fresh to replace that one.",
        )


def _refuse_other_hosts(team: Team, file: TeamFile, fresh: bool) -> None:
    others = [host for host in team.hosts.running() if host != team.hosts.here]
    if others and fresh:
        raise Conflict(f"The team is running on {', '.join(others)}.", "Run `crewpost stop` first.")
    for member in file.hosted if others else ():
        activity = team.presence.activity(member.name)
        if activity and activity.host in others and team.presence.is_listening(member.name):
            raise Conflict(
                f"{member.name} is running on {activity.host}.", "Name this host's own with --only."
            )


def _end_leftovers(team: Team) -> None:
    """The last run's reaper should have ended these, but may have been killed along with it."""
    last = team.hosts.last_run()
    if last and not last.get("ended"):
        activities = team.presence.activities().values()
        recorded = [each.process for each in activities if each.host == team.hosts.here]
        processes.end(filter(None, recorded), presence.run_mark(last["id"]))


def _take_over(run: Run, retry: bool) -> None:
    team, file = run.team, run.file
    last, activities = team.hosts.latest_run(), team.presence.activities()
    ours = {name for name, activity in activities.items() if activity.host == team.hosts.here}
    ours |= {member.name for member in file.hosted}
    before = (last or {}).get("members", [])
    # A run that only hosts spawned members leaves the team file's members and tasks alone.
    wanted = [member.name for member in file.members] or before
    team.requests.end_lapsed()
    if last:
        tasks = team.tasks.all()
        done = sum(task.status == COMPLETED for task in tasks)
        if file.members:
            tell(team, f"Carrying on: {done} of {len(tasks)} tasks are done. --fresh starts over.")
        for task in tasks:
            if task.leased and task.supervised and task.owner in ours:
                team.claims.recover(task, "the last run was cut short")
            elif task.failed and retry:
                team.tasks.retry(task, by=names.SYSTEM)
    for name in before:
        if name not in wanted:
            team.shutdowns.clear_up(name)
            tell(team, f"{name} is no longer in the team file, and has left the team.")
    facts = {
        "id": run.id,
        "at": team.store.ledger.now(),
        "remote": file.defaults.remote,
        "process": processes.current(),
        "folder": file.folder,
        "members": wanted,
        "file": file.path or team.hosts.last_run().get("file"),
        "goal": file.goal,
        "workspace": file.defaults.workspace,
        "setup": file.defaults.setup,
        "check": file.defaults.check,
        "worktrees": bool(run.repository or (last or {}).get("worktrees")),
        "policy": msgspec.to_builtins(file.defaults.policy),
        "limits": msgspec.to_builtins(file.defaults.caps),
    }
    started = Event("run_started", names.SYSTEM, None, {"team": team.name, "file": file.path})
    team.hosts.record_run(facts, started)
    if file.members:
        joiners = [
            membership.Joiner(m.name, m.group, file.folder, m.settings.model) for m in file.members
        ]
        membership.enrol(team.store, joiners)
        sync_tasks(team, file)
