"""Proposes the team's whole branch, with what others have pushed to its pull request."""

from crewpost.errors import Conflict
from crewpost.model.figures import counted
from crewpost.model.plaintext import brief, listed
from crewpost.pull_requests.proposal import Proposal, Target, merged_by_commit
from crewpost.runtime import commands, detached
from crewpost.runtime.merge import standalone
from crewpost.team.team import Team
from crewpost.vcs import trailers
from crewpost.vcs.team_branch import TeamBranch


def propose(
    team: Team, branch: TeamBranch, target: Target, *, dry_run: bool, with_users_commits: bool
) -> Proposal:
    repository, commit, notes = branch.repository, branch.tip(), []
    unpushed = _unpushed_by_user(team, branch, target)
    if unpushed and not with_users_commits:
        raise _would_publish(unpushed, branch, target)
    if unpushed:
        notes.append(f"The pull request includes {counted(len(unpushed), 'commit')} of yours.")

    if target.tip and not repository.contains(commit, target.tip):
        theirs = counted(len(repository.commits_since(commit, target.tip)), "commit")
        ours, commit = commit, _with_theirs(team, branch, commit, target)
        if not dry_run:
            _take_in(team, ours, commit, target)
        notes.append(f"{branch.name} gains {theirs} that others pushed to {target.branch}.")

    new_commits = repository.commits_since(target.base_tip, commit)
    merged = merged_by_commit(team)
    tasks = [merged[each] for each in reversed(new_commits) if each in merged]
    return Proposal(commit, tasks, tuple(notes))


def _unpushed_by_user(team: Team, branch: TeamBranch, target: Target) -> list[str]:
    """The team's branch still has a commit that the user has since amended or dropped."""
    on_the_remote = [*target.published, f"--remotes={target.remote}"]
    git, created = branch.repository.git, team.roster.created_at
    return trailers.others_commits(git, branch.tip(), created, on_the_remote)


def _would_publish(unpushed: list[str], branch: TeamBranch, target: Target) -> Conflict:
    commits = counted(len(unpushed), "commit")
    named = listed([f'"{brief(each, 70)}"' for each in unpushed])
    return Conflict(
        f"Nothing was pushed, since {branch.name} builds on {commits} of yours that "
        f"{target.remote} does not have: {named}.",
        "Push your commits first, or add --with-my-commits to publish them in the pull request. "
        "`crewpost pr ID` proposes one task without them.",
    )


def _with_theirs(team: Team, branch: TeamBranch, ours: str, target: Target) -> str:
    """Only commits that were made on top of this team's work are taken."""
    assert target.tip
    repository, created = branch.repository, team.roster.created_at
    shared = trailers.tasks_in(repository.git, repository.merge_base(ours, target.tip), created)
    shared -= trailers.tasks_in(repository.git, target.base_tip, created)
    if not (shared or repository.contains(target.base_tip, target.tip)):
        raise target.not_ours()
    if repository.contains(target.tip, ours):
        return target.tip
    tree, conflicts = repository.merge(ours, target.tip)
    if conflicts:
        raise Conflict(
            f"Others have pushed to {target.branch}, and their commits conflict with the team's "
            f"new work in {listed(conflicts)}. Nothing was pushed.",
            _merge_by_hand(branch, target),
        )
    message = f"Merge {target.remote}/{target.branch} into {branch.name}"
    return repository.commit(tree, [ours, target.tip], message)


def _take_in(team: Team, ours: str, commit: str, target: Target) -> None:
    """Moves the team's branch, so that the next tasks start from what the pull request holds."""
    with standalone.open_checker(team, detached.hosting(team, {})) as checker:
        check, branch = checker.team_check, checker.branch
        run = checker.check(commit, check) if check else None
        if check and run and not run.passed and checker.check(ours, check).passed:
            raise Conflict(
                f"With the commits that others pushed to {target.branch}, {branch.name} would fail "
                f"its check. Nothing was pushed. {commands.explain_check(run)}\n",
                f"Have that fixed in the pull request. Or: {_merge_by_hand(branch, target)}",
            )
        team.merge_queue.begin_move(commit)
        if not branch.advance(ours, commit):
            raise Conflict(f"The branch {branch.name} moved meanwhile.", "Try again.")
        record = team.merge_queue.branch()
        if record:
            team.merge_queue.record_branch(record.replace(tip=commit))


def _merge_by_hand(branch: TeamBranch, target: Target) -> str:
    pull = f"git pull --no-rebase {target.remote} {target.branch}"
    return f"Run `git switch {branch.name}` and `{pull}`, commit the merge, and switch back."
