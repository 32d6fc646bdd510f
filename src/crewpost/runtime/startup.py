"""Starts a run: takes a team over, whatever an earlier run left behind."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from crewpost.config.team_file import TeamFile
from crewpost.errors import BadInput, Conflict, NotFound
from crewpost.model import contest, names
from crewpost.model.events.teams import RunStarted
from crewpost.model.plaintext import listed
from crewpost.model.records import Invocation, RunRecord
from crewpost.model.task import Task
from crewpost.runtime import protection
from crewpost.runtime.merge import branch_startup, leftovers, rejecting
from crewpost.runtime.run import Run, temporary_folder_of
from crewpost.runtime.task_sync import sync_tasks
from crewpost.system import processes
from crewpost.system.clock import Clock, SystemClock
from crewpost.system.ports import Ports
from crewpost.team.directory import Directory
from crewpost.team.liveness import presence
from crewpost.team.team import Team
from crewpost.workspace import folders
from crewpost.workspace.project import Project


@contextmanager
def open_run(
    file: TeamFile, *, fresh: bool = False, retry: bool = False, clock: Clock | None = None
) -> Iterator[Run]:
    directory = Directory()
    for member in file.hosted:
        protection.choose(member, directory.folders())  # It refuses before anything has changed.
    project = _project_of(file, directory)
    lock = directory.take_run_lock(file.name)
    team = directory.find(file.name)
    if lock is None:
        raise _already_running(file.name, team)
    with lock:
        if team:
            _refuse_stranger(team, file, fresh=fresh)
            _refuse_other_hosts(team, file, fresh=fresh)
            _end_leftover_processes(team)
        notices, branch = [], None
        if project:
            notices += leftovers.rescue(project, directory.private_folder(file.name), team)
            if team:
                rejecting.finish_interrupted(team, project.branch)
            branch, branch_notices = branch_startup.open_branch(project.branch, team, fresh=fresh)
            notices += branch_notices
        if team and fresh:
            team.discard()
            team.close()
        if team is None or fresh:
            team = directory.open_or_create(file.name, file.description)
        if branch and not team.hosts.running_elsewhere():
            team.merge_queue.record_branch(branch)

        run_id, first_seq = os.urandom(8).hex(), team.history.last_seq()
        run = Run(
            run_id, file, directory, team, first_seq, project, clock or SystemClock(), Ports()
        )
        # Hosts that start together must add each task once.
        with team.tasks.exclusive():
            _take_over(run, retry=retry)
        for notice in (*notices, *_folder_notices(run)):
            team.history.announce(notice)
        if in_force := run.sandboxes.describe(file.hosted):
            team.history.announce(in_force)
        try:
            yield run
        finally:
            _remove_temporary_folder(run.id)


def _project_of(file: TeamFile, directory: Directory) -> Project | None:
    if file.defaults.workspace != "worktree" and not any(m.worktree for m in file.members):
        return None
    remote = file.defaults.remote
    project = Project.open(file.folder, file.name, directory.private_folder(file.name), remote)
    if directory.is_shared and file.only and not remote:
        raise BadInput("Worktrees on several hosts need a remote.", 'Add remote = "origin".')
    return project


def _already_running(name: str, team: Team | None) -> Conflict:
    last = team.hosts.last_run() if team else None
    process = f", in process {last.process.pid}" if last else ""
    return Conflict(
        f"The team {name!r} is already running{process}.",
        f"Watch that run with `crewpost status --team {name}`, stop it, "
        "or give this team another name.",
    )


def _refuse_stranger(team: Team, file: TeamFile, *, fresh: bool) -> None:
    """Refuses a team of the same name that is not the one which the file describes."""
    if not file.members:
        return
    latest, last = team.hosts.latest_run(), team.hosts.last_run()
    if team.roster.made_by_claude_code and not (latest and latest.members):
        raise Conflict(
            f"The team {team.name!r} belongs to a Claude Code session.",
            "Give this team another name, or add members to that one with `crewpost spawn`.",
        )
    # If the last run's folder is gone, the project has been moved or renamed.
    if last and last.folder != file.folder and os.path.isdir(last.folder) and not fresh:
        raise Conflict(
            f"The team {team.name!r} did its work in another folder, {last.folder}.",
            "Give this team another name, or use --fresh to replace that one.",
        )


def _refuse_other_hosts(team: Team, file: TeamFile, *, fresh: bool) -> None:
    others = team.hosts.running_elsewhere()
    if others and fresh:
        raise Conflict(f"The team is running on {', '.join(others)}.", "Run `crewpost stop` first.")
    for member in file.hosted if others else ():
        activity = team.presence.activity(member.name)
        if activity and activity.host in others and team.presence.is_listening(member.name):
            raise Conflict(
                f"{member.name} is running on {activity.host}.",
                "Name this host's own members with --only.",
            )


def _end_leftover_processes(team: Team) -> None:
    """The last run's reaper should have ended these, but may have been killed with the run."""
    last = team.hosts.last_run()
    if last and not last.ended:
        activities = team.presence.activities().values()
        recorded = [each.process for each in activities if each.host == team.hosts.here]
        processes.end(filter(None, recorded), presence.run_mark(last.id))
        _remove_temporary_folder(last.id)


def _remove_temporary_folder(run_id: str) -> None:
    with suppress(OSError):
        folders.remove(Path(temporary_folder_of(run_id)))


def _take_over(run: Run, *, retry: bool) -> None:
    team, file = run.team, run.file
    latest = team.hosts.latest_run()
    former_members = latest.members if latest else ()
    # A run that only hosts spawned members leaves the team file's members and tasks alone.
    members = tuple(member.name for member in file.members) or former_members
    team.requests.end_lapsed()
    tasks = team.tasks.all()
    if latest and file.members:
        done = sum(task.completed for task in tasks)
        team.history.announce(
            f"Carrying on: {done} of {len(tasks)} tasks are done. --fresh starts over."
        )
    _recover_tasks(run, tasks, retry=retry)
    for name in former_members:
        if name not in members:
            team.shutdowns.clear_up(name)
            team.history.announce(
                f"{name} is no longer among the members to run, and has left the team."
            )

    has_had_worktrees = latest is not None and latest.worktrees
    started = RunStarted(team=team.name, file=file.path)
    team.hosts.record_run(_record_of(run, members, has_had_worktrees), started)
    team.tasks.set_team_check(bool(file.defaults.check))
    if file.members:
        team.enrol([member.joiner for member in file.members])
    if file.members and not file.is_repeat:
        sync_tasks(team, file)
        team.hosts.record_invocation(_invocation_of(file))


def _invocation_of(file: TeamFile) -> Invocation:
    return Invocation(
        arguments=tuple(file.arguments),
        started_in=os.getcwd(),
        table=file.table,
        only=tuple(file.only),
        reviewer=file.defaults.reviewer,
        agents=tuple(map(str, file.defaults.agents)),
    )


def _recover_tasks(run: Run, tasks: list[Task], *, retry: bool) -> None:
    team = run.team
    activities = team.presence.activities().items()
    ours = {name for name, activity in activities if activity.host == team.hosts.here}
    ours |= {member.name for member in run.file.hosted}
    for task in contest.all_parts(tasks):
        is_by_hand = task.claim is not None and not task.claim.supervised
        if task.claimant in ours and not is_by_hand:
            with suppress(Conflict, NotFound):
                team.supervised.recover(task)
        elif task.failed and retry and not task.candidate:
            team.tasks.retry(task, by=names.SYSTEM)


def _record_of(run: Run, members: tuple[str, ...], has_had_worktrees: bool) -> RunRecord:
    file, defaults, last = run.file, run.file.defaults, run.team.hosts.last_run()
    return RunRecord(
        id=run.id,
        at=run.team.now(),
        process=processes.current(),
        folder=file.folder,
        file=file.path or (last.file if last else None),
        members=members,
        goal=file.goal,
        worktrees=run.project is not None or has_had_worktrees,
        workspace=defaults.workspace,
        remote=defaults.remote,
        setup=defaults.setup,
        check=defaults.check,
        reviewer=defaults.reviewer,
        protect=defaults.protect,
        policy=msgspec.to_builtins(defaults.policy),
        limits=msgspec.to_builtins(defaults.caps),
        merge=msgspec.to_builtins(defaults.merge),
        sandbox=defaults.sandbox.stated,
        env=defaults.sandbox.env,
        mounts=defaults.sandbox.mounts,
        check_sandbox=run.sandboxes.terms,
    )


def _folder_notices(run: Run) -> Iterator[str]:
    file = run.file
    outside = [member.name for member in file.members if not member.worktree]
    if run.project and outside:
        yield f"These work in your folder, without the merged work: {listed(outside)}."
    writers = [
        member.name
        for member in file.hosted
        if member.backend.is_model and not (member.worktree or member.read_only or member.leads)
    ]
    if len(writers) > 1 and not all(task.paths for task in file.tasks):
        yield (
            f"{listed(writers)} share one folder, where one can undo another's edit. "
            'Give tasks `paths`, or set workspace = "worktree".'
        )
