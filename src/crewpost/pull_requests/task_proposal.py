"""Proposes one task on its own, by copying its commit onto the base branch.

The pull request's branch only ever gains commits. Each copy names its original in a trailer, so the
branch itself tells what it holds, whatever was killed and whatever others have pushed.
"""

from collections.abc import Sequence

from crewpost.errors import Conflict
from crewpost.model.plaintext import listed
from crewpost.model.task import State, Task
from crewpost.pull_requests.proposal import Proposal, Target, merged_by_commit
from crewpost.runtime import commands, detached
from crewpost.runtime.merge import standalone
from crewpost.team.team import Team
from crewpost.vcs import trailers
from crewpost.vcs.repository import Repository

_COPIED = "Crewpost-Copy-Of"
_UNDONE = "Crewpost-Undoes"
_PROPOSE_ALL = "Propose the team's whole branch with `crewpost pr`, or get that work merged first."


class TaskProposer:
    """Builds the branch of one task's pull request."""

    def __init__(self, team: Team, repository: Repository, target: Target) -> None:
        self._team = team
        self._repository = repository
        self._target = target
        self._merged = merged_by_commit(team)

    def propose(self, task: Task, fixes: Sequence[str]) -> Proposal:
        """`fixes` are the ids of the tasks that answer this pull request's comments and CI."""
        _require_commit(task)
        self._refuse_missing_blockers(task)
        ids = {task.id, *fixes}
        wanted = [commit for commit, each in self._merged.items() if each.id in ids]
        wanted = self._repository.latest_first(wanted)[::-1]

        start = top = self._start(task)
        held = self._held_by(top)
        for rejected in [commit for commit in reversed(held) if commit not in self._merged]:
            top = self._undo(top, rejected)
        for commit in wanted:
            if commit not in held:
                top = self._copy(top, commit)
        tasks = [self._merged[commit] for commit in wanted]
        if top != start:
            self._check(top, tasks)
        return Proposal(top, tasks)

    def _refuse_missing_blockers(self, task: Task) -> None:
        board, repository, base_tip = (
            self._team.tasks.by_id(),
            self._repository,
            self._target.base_tip,
        )
        in_base = trailers.tasks_in(repository.git, base_tip, self._team.roster.created_at)
        blockers = dict.fromkeys(task.blocked_by)
        frontier = list(blockers)
        for task_id in frontier:
            further = board[task_id].blocked_by if task_id in board else ()
            frontier += [each for each in further if each not in blockers]
            blockers |= dict.fromkeys(further)
        commits = {each.id: commit for commit, each in self._merged.items()}
        missing = [each for each in blockers if each in commits and each not in in_base]
        # A squash may drop the trailers by which a task is recognised, so the files are compared.
        while missing and self._repository.has_change_of(base_tip, commits[missing[0]]):
            del missing[0]
        if missing:
            raise Conflict(
                f"Task {task.id} comes after {_named(missing)}, "
                f"whose work {self._target.base} lacks.",
                _PROPOSE_ALL,
            )

    def _start(self, task: Task) -> str:
        target, repository = self._target, self._repository
        if target.tip is None or repository.contains(target.base_tip, target.tip):
            return target.base_tip
        if task.id not in trailers.tasks_in(
            repository.git, target.tip, self._team.roster.created_at
        ):
            raise target.not_ours()
        return target.tip

    def _held_by(self, tip: str) -> list[str]:
        """The originals of the copies in the commit's history that still stand, oldest first."""
        form = f"--format=%(trailers:key={_COPIED},key={_UNDONE})"
        created = f"--grep=Crewpost-Team-Created: {self._team.roster.created_at}"
        held: list[str] = []
        for line in self._repository.git("log", "--reverse", form, created, tip, "--").splitlines():
            key, _, commit = line.partition(": ")
            if key == _COPIED:
                held.append(commit)
            elif commit in held:
                held.remove(commit)
        return held

    def _copy(self, top: str, commit: str) -> str:
        repository = self._repository
        tree, conflicts = repository.cherry_pick(top, commit)
        if conflicts:
            raise self._conflicting(commit, conflicts)
        if tree == repository.tree_of(top):
            return top
        message = repository.git("log", "-1", "--format=%B", commit, "--").rstrip()
        return repository.commit(tree, [top], f"{message}\n{_COPIED}: {commit}\n")

    def _undo(self, top: str, commit: str) -> str:
        tree, conflicts = self._repository.revert(top, commit)
        if conflicts:
            raise Conflict(
                f"The rejected commit {commit[:10]} cannot be undone on {self._target.branch}, "
                f"since later commits there changed {listed(conflicts)}.",
                "Open a new pull request with --branch NAME.",
            )
        created = f"Crewpost-Team-Created: {self._team.roster.created_at}"
        message = f"Undo work that was rejected\n\n{created}\n{_UNDONE}: {commit}\n"
        return self._repository.commit(tree, [top], message)

    def _conflicting(self, commit: str, files: list[str]) -> Conflict:
        task, target = self._merged[commit], self._target
        earlier = self._repository.commits_changing(files, f"{commit}^", without=target.base_tip)
        needed = [self._merged[each].id for each, _ in earlier if each in self._merged]
        if needed:
            return Conflict(
                f"Task {task.id} builds on the changes of {_named(needed)} to {listed(files)}, "
                f"which {target.base} lacks.",
                _PROPOSE_ALL,
            )
        return Conflict(
            f"Task {task.id} conflicts in {listed(files)} with what {target.remote} has.",
            f"Bring {target.base} up to date here and there, and have the task redone with "
            f"`crewpost tasks reject {task.id}`.",
        )

    def _check(self, commit: str, tasks: Sequence[Task]) -> None:
        """A task may need another's work although nobody said so. Its check finds that out."""
        latest = tasks[-1].work
        assert latest
        if self._repository.tree_of(commit) == self._repository.tree_of(latest.merged_as or ""):
            return
        with standalone.open_checker(self._team, detached.hosting(self._team, {})) as checker:
            judged = [task for task in tasks if task.work and not task.work.accepted_by]
            for check in filter(None, dict.fromkeys(map(checker.run.check_of, judged))):
                run = checker.check(commit, check)
                if not run.passed:
                    raise Conflict(
                        f"On {self._target.base} and without the team's other work, task "
                        f"{tasks[0].id} fails its check. {commands.explain_check(run)}\n",
                        _PROPOSE_ALL,
                    )


def _require_commit(task: Task) -> None:
    if task.state is not State.MERGED:
        raise Conflict(
            f"Task {task.id} is not merged into the team's branch, so it cannot be proposed.",
            "See what it needs with `crewpost report`.",
        )
    if not (task.work and task.work.merged_as):
        raise Conflict(f"Task {task.id} changed no file, so there is nothing to propose.")


def _named(ids: Sequence[str]) -> str:
    return f"{'task' if len(ids) == 1 else 'tasks'} {listed(ids)}"
