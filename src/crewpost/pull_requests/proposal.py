"""What a pull request is to hold, and the rules for every kind of proposal."""

from typing import NamedTuple

from crewpost.errors import Conflict
from crewpost.model.task import State, Task
from crewpost.team.team import Team
from crewpost.vcs import trailers
from crewpost.vcs.repository import Repository


class Target(NamedTuple):
    """The two branches of a pull request, as the remote has them now."""

    remote: str
    base: str
    base_tip: str
    branch: str
    tip: str | None
    """None if the branch has not been pushed yet."""
    merged: str | None
    """What an earlier pull request brought into the base. A squash leaves no trace of it in git."""

    @property
    def in_base(self) -> list[str]:
        """The commits whose work the base has."""
        return [self.base_tip, self.merged] if self.merged else [self.base_tip]

    @property
    def published(self) -> list[str]:
        """The commits whose history the remote has been given."""
        return [*self.in_base, self.tip] if self.tip else self.in_base

    def new_commits(self, repository: Repository, tip: str) -> list[str]:
        """The commits of `tip` whose work the base lacks, latest first."""
        return repository.git("rev-list", tip, "--not", *self.in_base, "--").split()

    def not_ours(self) -> Conflict:
        return Conflict(
            f"The branch {self.branch} on {self.remote} holds other work, which must stay.",
            "Push to another branch with --branch NAME, or delete that branch.",
        )


class Proposal(NamedTuple):
    """A commit for the pull request's branch. It has all that the branch holds now."""

    commit: str
    tasks: list[Task]
    """The tasks whose work it adds to the base."""
    notes: tuple[str, ...] = ()


def merged_by_commit(team: Team) -> dict[str, Task]:
    tasks = (
        task for task in (*team.tasks.wiped(), *team.tasks.all()) if task.state is State.MERGED
    )
    return {task.work.merged_as: task for task in tasks if task.work and task.work.merged_as}


def refuse_private_work(team: Team, repository: Repository, commit: str, target: Target) -> None:
    """`tasks accept` may merge work that was refused for a secret, but does not publish it."""
    for task_id, accepted_at in trailers.accepted_in(repository.git, commit, target.published):
        earlier = [each for each in team.attempts.of(task_id) if each.started < accepted_at + 1]
        saved = [each for each in earlier if each.commit and not each.is_review]
        last = saved[-1] if saved else None
        if not (last and last.base and last.commit and repository.resolve(last.commit)):
            continue
        if trailers.holds_private_work(repository.git, last.base, last.commit):
            raise Conflict(
                f"Task {task_id} was accepted although it holds a secret or a very large file, so "
                "nothing was pushed.",
                "If that is meant to be published, run "
                f"`git push {target.remote} {commit[:12]}:refs/heads/{target.branch}` yourself.",
            )
