"""Which commits hold a task's change, or the team's, and the diff between them."""

import os
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from crewpost.errors import Conflict, NotFound
from crewpost.model.attempt import Attempt
from crewpost.model.events.tasks import TaskRejected
from crewpost.model.task import State, Task
from crewpost.report import commits, patch
from crewpost.report.commits import CommitRange
from crewpost.report.model import TaskReport
from crewpost.report.redaction import Redactor
from crewpost.team.tasks.new_tasks import TaskRef
from crewpost.team.team import Team
from crewpost.vcs import rejected_copies, repository, trailers
from crewpost.vcs.repository import Repository
from crewpost.vcs.team_branch import TeamBranch


class Diff(NamedTuple):
    """A change as a unified diff, without the secrets that are known."""

    commits: CommitRange | None
    """None if there is no change."""
    content: bytes = b""
    notes: tuple[str, ...] = ()
    """What the reader should know, such as why the diff is empty."""

    def files(self) -> list[patch.FileDiff]:
        return patch.parse(self.content.decode(errors="replace"))


class Changes:
    """Reads a team's work from the user's repository. It fetches nothing and changes nothing.

    It reads the branches once, so make a new one for each look at a team that is running.
    """

    def __init__(self, team: Team, repository: Repository, redactor: Redactor) -> None:
        self.repository = repository
        self.redactor = redactor
        self.branch = TeamBranch(repository, team.name)
        self._team = team
        self._git = repository.git

    @classmethod
    def find(cls, team: Team, secrets: Sequence[str] = ()) -> "Changes | None":
        """None for a team that has never had worktrees, or whose repository is not here."""
        latest, folder = team.hosts.latest_run(), folder_of(team)
        if latest is None or not latest.worktrees or not repository.has_commit(folder):
            return None
        found = Repository(folder)
        return cls(team, found, Redactor(found, folder, secrets))

    @classmethod
    def open(cls, team: Team, secrets: Sequence[str] = ()) -> "Changes":
        changes = cls.find(team, secrets)
        if changes:
            return changes
        latest = team.hosts.latest_run()
        if latest and latest.worktrees:
            raise NotFound(
                f"The repository of {team.name} is not in {folder_of(team)}.",
                "Run this command in that repository.",
            )
        raise Conflict(
            f"The team {team.name} has no branch, since it has never run with worktrees.",
            "Any work that it did is in your folder already. See `git diff`.",
        )

    # The team

    @cached_property
    def users_branch(self) -> str | None:
        """The branch that the team follows. None stands for the user's HEAD."""
        record = self._team.merge_queue.branch()
        source = record.source if record else None
        return source if source and self.repository.tip(source) else None

    @property
    def _users_revision(self) -> str:
        return f"refs/heads/{self.users_branch}" if self.users_branch else "HEAD"

    @cached_property
    def team_range(self) -> CommitRange | None:
        """What the team's branch adds to the user's. None if there is no such branch."""
        tip = self.branch.find_tip()
        if tip is None:
            return None
        users = self._users_revision
        change = CommitRange(self.repository.merge_base(tip, users), tip)
        return CommitRange(tip, tip) if self._is_squashed_into(users, change) else change

    def _is_squashed_into(self, users: str, change: CommitRange) -> bool:
        """Whether the user's branch has each changed file as it is, though not the commits."""
        if change.old in (change.new, self.repository.resolve(users)):
            return False
        changed = {each.path for each in self.repository.changes(*change)}
        return changed.isdisjoint(each.path for each in self.repository.changes(users, change.new))

    def of_team(self, *, binary: bool = False) -> Diff:
        change = self.team_range
        if change is None:
            raise NotFound(
                f"The repository {self.repository.root} has no branch {self.branch.name}.",
                "Run the team again to restore the branch.",
            )
        users = self.users_branch or "Your HEAD"
        if change.old == change.new:
            diff = Diff(None, notes=(f"{users} has all the work on {self.branch.name}.",))
        else:
            diff = self._diff(change, binary)
        copies = [
            f"{users} has a copy of the rejected work of task {each.task}. "
            "`crewpost land` removes that copy."
            for each in rejected_copies.find(self.repository, self._users_revision, change.new)
        ]
        return diff._replace(notes=(*diff.notes, *copies))

    # Tasks

    def of_task(self, task: TaskRef, *, candidate: int = 0, binary: bool = False) -> Diff:
        """The task's merged commit, or else the work on its branch, or else its rejected commit."""
        found = self._team.tasks.get(task)
        if candidate or (found.entries and not found.chosen):
            return self._of_candidate(found, candidate, binary)
        change = self.task_range(found, self._team.attempts.of(found.id))
        if change:
            return self._task_diff(found, change, binary)
        if found.completed:
            return Diff(None, notes=(f"Task {found.id} committed no change.",))
        entries = self._team.store.ledger.events.about(found.id)
        rejections = [event for entry in entries if (event := entry.read(TaskRejected))]
        if rejections and rejections[-1].commit:
            diff = self._task_diff(found, commits.made_by(rejections[-1].commit), binary)
            return diff._replace(notes=("This is the work that was rejected.", *diff.notes))
        return Diff(None, notes=(f"Task {found.id} has not saved any change yet.",))

    def of_tasks(self, tasks: Sequence[TaskReport]) -> dict[str, Diff]:
        """The diffs of a report's tasks, by id. A diff that is not shown has only a note."""
        ranges = {task.id: task.change for task in tasks if task.change}
        hidden = {
            task.id: Diff(task.change, notes=(_why_hidden(task.id),))
            for task in tasks
            if task.change and task.branch and trailers.holds_private_work(self._git, *task.change)
        }
        shown = {task_id: change for task_id, change in ranges.items() if task_id not in hidden}
        patches = commits.patches(self._git, set(shown.values()))
        return hidden | {
            task_id: self._redacted(change, patches[change]) for task_id, change in shown.items()
        }

    def file_at(self, commit: str, path: str) -> str:
        """A file of one side of a diff, without the secrets that are known."""
        content = self._git.require(self._git.run("cat-file", "blob", f"{commit}:{path}")).output
        return self.redactor.patch(content).decode(errors="replace")

    def task_range(self, task: Task, attempts: Sequence[Attempt]) -> CommitRange | None:
        work = task.work
        if work is None:
            return None
        if task.state in (State.MERGED, State.REJECTED):
            return commits.made_by(work.merged_as) if work.merged_as else None
        return self._unmerged_range(work.branch, work.commit, attempts)

    def _of_candidate(self, task: Task, number: int, binary: bool) -> Diff:
        if not task.entries:
            raise NotFound(f"Task {task.id} has no candidates.", "Leave out --candidate.")
        if not 1 <= number <= len(task.entries):
            raise NotFound(
                f"Task {task.id} has the candidates 1 to {len(task.entries)}.",
                "Name one of them with --candidate.",
            )
        work = task.entries[number - 1].work
        attempts = self._team.attempts.of(task.id)
        change = self._unmerged_range(work.branch, work.commit, attempts) if work else None
        if change is None:
            return Diff(None, notes=(f"Candidate {number} has not saved any change.",))
        return self._task_diff(task, change, binary)

    def _unmerged_range(
        self, branch: str, commit: str | None, attempts: Sequence[Attempt]
    ) -> CommitRange | None:
        """The branch counts, since the user may have committed to it."""
        tip = self._task_branches.get(branch, commit)
        if tip is None:
            return None
        for attempt in reversed(attempts):
            if attempt.commit == tip and attempt.base and not attempt.is_review:
                return CommitRange(attempt.base, tip)
        team_tip = self.team_range.new if self.team_range else "HEAD"
        return CommitRange(self.repository.merge_base(tip, team_tip), tip)

    @cached_property
    def _task_branches(self) -> dict[str, str]:
        return self.branch.task_branches.all()

    def _task_diff(self, task: Task, change: CommitRange, binary: bool) -> Diff:
        resolved = commits.resolve(self._git, {task.id: change}).get(task.id)
        if resolved is None:
            raise NotFound(
                f"The commit {change.new[:10]} of task {task.id} is not in {self.repository.root}.",
                "Fetch it from the host that did the task.",
            )
        # The run has refused such work for a secret, which this process may not know.
        if not task.completed and trailers.holds_private_work(self._git, *resolved):
            raise Conflict(
                _why_hidden(task.id),
                f"To see it anyway, run `git diff {resolved.old[:12]} {resolved.new[:12]}`.",
            )
        return self._diff(resolved, binary)

    def _diff(self, change: CommitRange, binary: bool) -> Diff:
        return self._redacted(change, commits.patch(self._git, change, binary=binary))

    def _redacted(self, change: CommitRange, content: bytes) -> Diff:
        redacted = self.redactor.patch(content)
        if redacted == content:
            return Diff(change, content)
        return Diff(change, redacted, ("A secret is hidden in this diff, so do not apply it.",))


def _why_hidden(task_id: str) -> str:
    return f"Task {task_id} holds a secret or a very large file, so its diff is not shown."


def folder_of(team: Team) -> str:
    """The folder of the team's last run here. If that has moved, the user is taken to be in it."""
    last = team.hosts.last_run()
    return last.folder if last and os.path.isdir(last.folder) else os.getcwd()
