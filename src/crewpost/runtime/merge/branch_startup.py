"""Makes sure, as a run starts, that the team's branch exists and holds every merged task."""

from crewpost.errors import Conflict
from crewpost.model.plaintext import listed
from crewpost.model.records import BranchRecord
from crewpost.model.task import Task
from crewpost.team.team import Team
from crewpost.vcs import trailers
from crewpost.vcs.team_branch import TeamBranch


def open_branch(
    branch: TeamBranch, team: Team | None, *, fresh: bool
) -> tuple[BranchRecord, list[str]]:
    """Returns what the merge queue is to know of the branch, and what the user is to be told."""
    branch.refuse_checked_out()
    team = None if fresh else team
    last = team.merge_queue.branch() if team else None
    merged = _merged_tasks(team) if team else []
    tip = branch.find_tip()
    notices: list[str] = []

    if fresh or (tip is None and not merged):
        tip, last = _start_from_head(branch, notices), None
    elif team and merged:
        history = _History(branch, team, last, merged)
        if tip is None:
            tip = history.restore()
            notices.append(f"The branch {branch.name} was gone, and has been restored.")
        else:
            history.refuse_lost_tasks(tip)
    assert tip
    branch.publish(tip)

    notices.append(f"Finished work goes to the branch {branch.name}, now at {tip[:10]}.")
    source = _source_of(branch, tip, last.source if last else None)
    if source and source != branch.repository.current_branch():
        notices.append(f"The team follows your branch {source}, and not the one that you are on.")
    if branch.repository.has_uncommitted_changes():
        notices.append("Your uncommitted changes are not in the members' worktrees.")
    record = last.found_at(tip) if last else BranchRecord(tip)
    return record.replace(source=source), notices


def refuse_lost_tasks(branch: TeamBranch, team: Team, tip: str) -> None:
    """Stops a run in which someone has taken merged tasks off the team's branch."""
    last = team.merge_queue.branch()
    if last and last.tip != tip:
        _History(branch, team, last, _merged_tasks(team)).refuse_lost_tasks(tip)


def _merged_tasks(team: Team) -> list[Task]:
    tasks = [*team.tasks.all(), *team.tasks.wiped()]
    return [task for task in tasks if task.work and task.work.merged_as]


def _start_from_head(branch: TeamBranch, notices: list[str]) -> str:
    repository = branch.repository
    head, tip = repository.resolve("HEAD"), branch.find_tip()
    assert head
    if visited := _visited_task_branch(branch, head):
        raise Conflict(
            f"Your HEAD holds the work on {visited}, which has not been merged.",
            "Switch to the branch that the team should start from.",
        )
    if tip and trailers.unchecked_work_in(repository.git, head, [tip]):
        notices.append("Tasks start from your HEAD, which has unchecked work from a task's branch.")
    if tip and (kept := branch.reset(head)):
        notices.append(f"The earlier work is on the branch {kept}.")
    return head


def _visited_task_branch(branch: TeamBranch, head: str) -> str | None:
    """The branch of unmerged work that the user is on, or has a detached HEAD on."""
    repository, current = branch.repository, branch.repository.current_branch()
    for name, tip in branch.task_branches.all().items():
        is_visited = name == current or (current is None and repository.contains(head, tip))
        # What the team's branch once held has passed its checks.
        if is_visited and not name.startswith(f"{branch.name}.before"):
            return name
    return None


def _source_of(branch: TeamBranch, tip: str, last: str | None) -> str | None:
    """The user's branch that the team follows. None stands for a detached HEAD."""
    repository, current = branch.repository, branch.repository.current_branch()
    if last is not None and repository.tip(last) is None:
        last = None
    if current is None or current == last or _is_ours(branch, current):
        return last
    if last is None:
        return current
    has_taken_the_work = repository.contains("HEAD", tip) and not repository.contains(last, tip)
    return current if has_taken_the_work else last


def _is_ours(branch: TeamBranch, name: str) -> bool:
    return name.startswith(f"{branch.name}.")


class _History:
    """Tells whether a commit holds all the tasks that the board calls merged."""

    def __init__(
        self, branch: TeamBranch, team: Team, last: BranchRecord | None, merged: list[Task]
    ) -> None:
        self._branch = branch
        self._repository = branch.repository
        self._team_created = team.roster.created_at
        self._last = last
        self._merged = merged

    def restore(self) -> str:
        """The commit at which a deleted branch is made again."""
        commit = self._whole_commit()
        if commit is None:
            raise Conflict(
                f"The branch {self._branch.name} is gone, and this repository lacks the commits of "
                f"these completed tasks: {self._named(self._merged)}.",
                "Fetch the branch from where it still is, or start over with --fresh.",
            )
        return commit

    def refuse_lost_tasks(self, tip: str) -> None:
        lost = self._lost_from(tip)
        if not lost:
            return
        remedy = "Fetch the branch from where it is whole, or start over with --fresh."
        if whole := self._whole_commit():
            put_back = f"git branch --force {self._branch.name} {whole[:12]}"
            remedy = f"Put the branch back with `{put_back}`, or start over with --fresh."
        raise Conflict(
            f"The branch {self._branch.name} no longer holds these completed tasks: "
            f"{self._named(lost)}.",
            remedy,
        )

    def _whole_commit(self) -> str | None:
        # The user's HEAD comes first, since the user may have merged the branch and deleted it.
        recorded = [self._last.tip] if self._last else []
        latest_first = [task.work.merged_as or "" for task in self._merged[::-1] if task.work]
        for revision in ["HEAD", *recorded, *latest_first]:
            commit = self._repository.resolve(revision)
            is_usable = commit and not (revision == "HEAD" and self._is_a_visit())
            if commit and is_usable and not self._lost_from(commit):
                return commit
        return None

    def _is_a_visit(self) -> bool:
        current = self._repository.current_branch()
        return current is None or _is_ours(self._branch, current)

    def _lost_from(self, commit: str) -> list[Task]:
        if self._last and self._repository.contains(commit, self._last.tip):
            return []
        held = trailers.tasks_in(self._repository.git, commit, self._team_created)
        suspects = [task for task in self._merged if task.id not in held]
        # An imported team has another time of creation than its commits state.
        return [
            task
            for task in suspects
            if task.work and not self._repository.contains(commit, task.work.merged_as or "")
        ]

    def _named(self, tasks: list[Task]) -> str:
        return listed([task.key or f"#{task.id}" for task in tasks])
