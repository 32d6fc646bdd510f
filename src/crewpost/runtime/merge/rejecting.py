"""Takes a merged task's work off the team's branch, with that of the tasks which built on it.

The branch only moves forward, by one reverting commit for each task, since someone may have fetched
it. The tasks first record the last of those commits. Then the branch moves, and then the tasks are
reopened. So the board and the branch can be brought into agreement after a kill at any step.
"""

from collections.abc import Sequence
from typing import NamedTuple

from crewpost.config.team_file import TeamFile
from crewpost.errors import BadInput, Conflict
from crewpost.model import envelope
from crewpost.model.plaintext import listed
from crewpost.model.task import HANDED_IN, State, Task
from crewpost.runtime import commands
from crewpost.runtime.merge import standalone
from crewpost.runtime.merge.standalone import StandaloneChecker
from crewpost.team.tasks.new_tasks import TaskRef
from crewpost.team.tasks.rejections import BoardChanged
from crewpost.team.team import Team
from crewpost.vcs import trailers
from crewpost.vcs.team_branch import TeamBranch

_TRIES = 3


class Rejected(NamedTuple):
    """The tasks that a rejection has put back on the board."""

    task: Task
    dependants: list[Task]


def reject(team: Team, file: TeamFile, task: TaskRef, reason: str, *, by: str) -> Rejected:
    """`file` has the settings of the team's last run. Unmerged work only goes back to be redone."""
    if not reason.strip():
        raise BadInput("A rejection needs a reason.", "Say what the next attempt must do better.")
    envelope.check_text(reason, "The reason")
    team.presence.require_authority(by, "reject a task's work")
    state = team.tasks.get(task).state
    if state in HANDED_IN:
        return Rejected(team.rejections.hand_back(task, reason, by), [])
    if state is not State.REJECTED:
        team.rejections.scope(task)
    with standalone.open_checker(team, file) as checker:
        _settle(team, checker.branch)
        for _ in range(_TRIES):
            merged = team.rejections.scope(task)
            tip = checker.branch.tip()
            revert = _revert(team, checker.branch, tip, merged, by)
            if revert != tip:
                _refuse_breakage(checker, tip, revert, merged)
            try:
                postponed = team.rejections.begin(merged, revert, reason, by)
                has_moved = revert == tip or checker.branch.advance(tip, revert)
            except BoardChanged:
                continue
            finally:
                _settle(team, checker.branch)
            if has_moved:
                reopened = [team.tasks.get(each.id) for each in merged]
                return Rejected(reopened[0], reopened[1:] + postponed)
    raise Conflict(
        f"The branch {checker.branch.name} kept moving while the rejection was being checked.",
        "Try again when the merge queue is quiet, or run `crewpost stop` first.",
    )


def finish_interrupted(team: Team, branch: TeamBranch) -> None:
    """Settles a rejection whose command was killed. This call blocks."""
    lock = team.merge_queue.take_command_lock() if team.rejections.begun() else None
    if lock:
        with lock:
            _settle(team, branch)


def _settle(team: Team, branch: TeamBranch) -> None:
    begun = team.rejections.begun()
    tip = branch.find_tip() if begun else None
    for task in begun:
        assert task.work
        is_reverted = tip is not None and branch.repository.contains(tip, task.work.landing or "")
        if is_reverted and tip and (record := team.merge_queue.branch()):
            team.merge_queue.record_branch(record.replace(tip=tip))
        team.rejections.end(task, is_reverted=is_reverted)


def _revert(team: Team, branch: TeamBranch, tip: str, merged: Sequence[Task], by: str) -> str:
    """A commit after the tip that has none of these tasks' work."""
    repository, by_commit = branch.repository, _by_commit(merged)
    if not by_commit:
        return tip
    for commit, task in by_commit.items():
        if repository.resolve(commit) is None:
            raise Conflict(
                f"This repository lacks {commit[:10]}, the commit of task {task.id}.",
                "Fetch that commit from where it still is.",
            )
    top = tip
    for commit in repository.latest_first(list(by_commit)):
        task = by_commit[commit]
        tree, conflicts = repository.revert(top, commit)
        if conflicts:
            raise _entangled(team, branch, tip, task, conflicts)
        if tree != repository.tree_of(top):
            message = trailers.revert_message(team.name, team.roster.created_at, task, by)
            top = repository.commit(tree, [top], message)
    return top


def _entangled(team: Team, branch: TeamBranch, tip: str, task: Task, files: list[str]) -> Conflict:
    assert task.work
    assert task.work.merged_as
    by_commit = _by_commit(team.tasks.all())
    later = branch.repository.commits_changing(files, tip, without=task.work.merged_as)
    tasks = [f"#{by_commit[commit].id}" for commit, _ in later if commit in by_commit]
    remedy = "Add a task that undoes the change."
    if tasks:
        remedy = (
            f"First reject {listed(tasks)}, in that order, or add a task that undoes the change."
        )
    return Conflict(
        f"Task {task.id} cannot be undone by itself, since later work changed the same lines in "
        f"{listed(files)}.",
        remedy,
    )


def _refuse_breakage(
    checker: StandaloneChecker, tip: str, revert: str, merged: Sequence[Task]
) -> None:
    """The team's check must still pass, and so must the checks of the tasks that merged later."""
    team, repository, rejected = checker.run.team, checker.branch.repository, _by_commit(merged)
    before = repository.git("rev-parse", f"{repository.latest_first(list(rejected))[-1]}^")
    since = set(repository.commits_since(before, tip)) - rejected.keys()
    later = [task for commit, task in _by_commit(team.tasks.all()).items() if commit in since]
    checks = dict.fromkeys([checker.team_check, *map(checker.run.check_of, later)])
    for check in filter(None, checks):
        run = checker.check(revert, check)
        # A check that fails anyway says nothing, nor does one that the rejected task made pass.
        if run.passed or not checker.check(tip, check).passed:
            continue
        if check == checker.team_check and not checker.check(before, check).passed:
            continue
        raise Conflict(
            f"Without task {merged[0].id}, {checker.branch.name} would fail a check, so nothing "
            f"was changed. {commands.explain_check(run)}\n",
            "First reject the tasks that need this work, or add a task that corrects it.",
        )


def _by_commit(tasks: Sequence[Task]) -> dict[str, Task]:
    return {task.work.merged_as: task for task in tasks if task.work and task.work.merged_as}
