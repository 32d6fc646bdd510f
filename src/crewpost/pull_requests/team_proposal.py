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
    repository = branch.repository
    commit = ours = branch.tip()
    notes = []
    unpushed = _unpushed_by_user(team, branch, target)
    if unpushed and not with_users_commits:
        raise _would_publish(unpushed, branch, target)
    if unpushed:
        notes.append(f"The pull request includes {counted(len(unpushed), 'commit')} of yours.")

    if target.tip and not repository.contains(commit, target.tip):
        theirs = counted(len(repository.commits_since(commit, target.tip)), "commit")
        commit = _with_theirs(team, branch, commit, target)
        if not dry_run:
            _take_in(team, ours, commit, target, target.branch)
        notes.append(f"{branch.name} gains {theirs} that others pushed to {target.branch}.")

    with_base = _with_squashed_base(branch, commit, target)
    if with_base:
        if not dry_run:
            _take_in(team, commit, with_base, target, target.base)
        commit = with_base
        base = f"{target.remote}/{target.base}"
        notes.append(f"{base} has the team's earlier work, and is merged into {branch.name}.")

    new_commits = target.new_commits(repository, commit)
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
            _merge_by_hand(branch, target.remote, target.branch),
        )
    message = f"Merge {target.remote}/{target.branch} into {branch.name}"
    return repository.commit(tree, [ours, target.tip], message)


def _with_squashed_base(branch: TeamBranch, ours: str, target: Target) -> str | None:
    """A merge of the base, if that has the team's earlier work as a squash or as rebased commits.

    Without the merge, the pull request would show that work again, and conflict wherever the team
    has changed it since. None if there is no need, or if the base has a conflict of its own.
    """
    repository, base_tip, merged = branch.repository, target.base_tip, target.merged
    if merged is None or merged == ours or not repository.contains(ours, merged):
        return None
    if repository.contains(ours, base_tip):
        return None
    # The team's branch may have merged the base since the squash, here or at the start of a run.
    if repository.has_work_of(repository.merge_base(ours, base_tip), merged):
        return None
    # This is the base as it would be if the forge had made an ordinary merge.
    as_if_merged = repository.commit(repository.tree_of(base_tip), [base_tip, merged], "Base")
    tree, conflicts = repository.merge(ours, as_if_merged)
    if conflicts:
        return None
    message = f"Merge {target.remote}/{target.base} into {branch.name}"
    return repository.commit(tree, [ours, base_tip], message)


def _take_in(team: Team, ours: str, commit: str, target: Target, source: str) -> None:
    """Moves the team's branch, so that the next tasks start from what the pull request holds.

    `source` is the remote's branch that `commit` has merged.
    """
    with standalone.open_checker(team, detached.hosting(team, {})) as checker:
        check, branch = checker.team_check, checker.branch
        run = checker.check(commit, check) if check else None
        if check and run and not run.passed and checker.check(ours, check).passed:
            by_hand = _merge_by_hand(branch, target.remote, source)
            raise Conflict(
                f"With the commits that others pushed to {source}, {branch.name} would fail "
                f"its check. Nothing was pushed. {commands.explain_check(run)}\n",
                f"Have that fixed on {source}. Or: {by_hand}",
            )
        if not branch.advance(ours, commit):
            raise Conflict(f"The branch {branch.name} moved meanwhile.", "Try again.")
        record = team.merge_queue.branch()
        if record:
            team.merge_queue.record_branch(record.replace(tip=commit))


def _merge_by_hand(branch: TeamBranch, remote: str, source: str) -> str:
    pull = f"git pull --no-rebase {remote} {source}"
    return f"Run `git switch {branch.name}` and `{pull}`, commit the merge, and switch back."
