"""Which files an attempt begins with. Every call blocks."""

from typing import NamedTuple

from crewpost.model.task import Work
from crewpost.vcs.team_branch import TeamBranch


class StartingPoint(NamedTuple):
    """The team's branch, with any earlier work on the task merged in."""

    branch: str
    """The task's own branch, which may not exist yet."""
    base: str
    tree: str
    previous: str | None
    """The commit that holds the earlier work."""
    conflicts: dict[str, str]
    """The files with conflicts, each with its object id."""


def find(
    team_branch: TeamBranch, task_id: str, work: Work | None, starts_again: bool
) -> StartingPoint:
    """An attempt goes on from the task's branch, to which the user may have added.

    With `starts_again`, what the last attempt added to that branch is set aside first.
    """
    repository, branches = team_branch.repository, team_branch.task_branches
    base = team_branch.tip()
    if work is None:
        return StartingPoint(branches.name_for_task(task_id), base, base, None, {})
    branch, previous = work.branch, branches.fetch(work.branch)
    recorded = repository.resolve(work.commit) if work.commit else None
    if starts_again and previous and previous != recorded:
        branch, previous = branches.put_back(task_id, branch, previous, recorded), recorded
    elif previous is None and recorded:
        branch, previous = branches.put(branch, recorded, expected=None), recorded
    if previous is None:
        return StartingPoint(branch, base, base, None, {})
    tree, conflicts = repository.merge(base, previous)
    blobs = {path: repository.object_at(tree, path) for path in conflicts}
    return StartingPoint(branch, base, tree, previous, blobs)
