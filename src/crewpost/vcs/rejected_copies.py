"""Finds rejected work that the user had already taken by a squash, a rebase or a cherry-pick.

To git, a task's commit and its revert cancel out. So a plain merge would keep such a copy.
"""

from crewpost.errors import Conflict
from crewpost.model.plaintext import listed
from crewpost.vcs import trailers
from crewpost.vcs.repository import Repository
from crewpost.vcs.trailers import Rejection


def find(repository: Repository, users: str, tip: str) -> list[Rejection]:
    """The rejections whose work a merge would not take off the user's branch, in their order."""
    found = []
    # A squash shows an earlier task's lines only once the later tasks are taken out of it.
    peeled: dict[str, str] = {}
    for rejection in trailers.rejections_in(repository.git, tip, [users]):
        work = rejection.commit
        if repository.contains(users, work):
            continue
        paths = [change.path for change in repository.changes(f"{work}^", work)]
        # A copy that was made after the rejection shows that the user wants the work after all.
        for commit, _ in repository.commits_changing(paths, users, without=tip, until=rejection.at):
            holder = peeled.get(commit, commit)
            if repository.has_change_of(holder, work):
                tree = repository.revert(holder, work).tree
                peeled[commit] = repository.commit(tree, [holder], "Without")
                found.append(rejection)
                break
    return found


def taken_out_of(repository: Repository, users: str, tip: str, branch: str) -> str:
    """The commit to merge in place of the user's. `tip` is that of the team's `branch`."""
    for rejection in find(repository, users, tip):
        tree, conflicts = repository.revert(users, rejection.commit)
        if conflicts:
            raise Conflict(
                f"Your branch has a copy of the rejected work of task {rejection.task}, and you "
                f"have changed that copy since, in {listed(conflicts)}.",
                f"Remove what you do not want of that work, commit, and run `git merge {branch}`.",
            )
        users = repository.commit(tree, [users], "Without")
    return users
