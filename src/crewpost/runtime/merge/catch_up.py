"""Brings what the user has committed since the last run into the team's branch."""

import asyncio
from typing import NamedTuple

from crewpost.errors import Conflict
from crewpost.model.merge_plan import Check
from crewpost.model.plaintext import listed
from crewpost.runtime import commands
from crewpost.runtime.merge.holder import Holder
from crewpost.runtime.merge.trials import Subject, Trials
from crewpost.runtime.run import Run
from crewpost.team.team import Team
from crewpost.vcs import rejected_copies, trailers
from crewpost.vcs.team_branch import TeamBranch


class Update(NamedTuple):
    """A move of the team's branch to a commit that also has the user's new commits."""

    source: str
    """The user's branch, or `HEAD`."""
    old: str
    new: str
    tree: str


async def bring_in(run: Run, holder: Holder, trials: Trials) -> None:
    """Raises Conflict if the user's commits conflict with the team's work, or break its check."""
    assert run.project
    # The work of other hosts must not change under them.
    if run.team.hosts.running_elsewhere():
        return
    # The work of a repeated run is pushed, and the user's new commits must not go with it.
    if run.file.is_repeat:
        return
    update = await asyncio.to_thread(_plan, run.project.branch, run.team)
    if update:
        await asyncio.to_thread(run.project.pins.put, "catch-up", update.new)
    if update and await holder.hold():
        await _carry_out(run, update, trials)
        holder.let_go()


def _plan(branch: TeamBranch, team: Team) -> Update | None:
    """None if there is nothing to bring in. Raises Conflict on a conflict. This call blocks."""
    repository, record = branch.repository, team.merge_queue.branch()
    source = record.source if record else None
    theirs = repository.tip(source) if source else repository.resolve("HEAD")
    source, tip = source or "HEAD", branch.tip()
    if theirs is None or theirs == tip or repository.contains(tip, theirs):
        return None
    if subject := trailers.unchecked_work_in(repository.git, theirs, [tip]):
        team.history.announce(
            f"Your commits on {source} are not brought into {branch.name}, since they hold work "
            f'that was never merged ("{subject}"). {_how_to_insist(branch)}'
        )
        return None
    if repository.contains(theirs, tip):
        return Update(source, tip, theirs, repository.tree_of(theirs))
    wanted = rejected_copies.taken_out_of(repository, theirs, tip, branch.name)
    tree, conflicts = repository.merge(tip, wanted)
    if conflicts:
        raise Conflict(
            f"Your commits on {source} conflict with {branch.name} in {listed(conflicts)}.",
            f"Run `git merge {branch.name}` on {source}, and resolve the conflicts.",
        )
    commit = repository.commit(tree, [tip, theirs], f"Merge {source} into {branch.name}")
    return Update(source, tip, commit, tree)


async def _carry_out(run: Run, update: Update, trials: Trials) -> None:
    """The team's check has to pass, unless it has never passed on the team's branch."""
    assert run.project
    branch, defaults, record = run.project.branch, run.file.defaults, run.team.merge_queue.branch()
    assert record
    if defaults.check and defaults.check in record.once_passed:
        check, subject = Check(defaults.check, defaults.setup), Subject(update.new, update.old, [])
        result = await trials.check_twice(update.tree, check, subject)
        if not result.passed:
            raise Conflict(
                f"With your commits on {update.source}, {branch.name} would fail its check. "
                f"{commands.explain_check(result)}\n",
                f"Commit a fix. Or, if tasks are to fix the check: {_pull_and_push(branch)}\n",
            )
    run.team.merge_queue.begin_move(update.new)
    if await asyncio.to_thread(branch.advance, update.old, update.new):
        run.team.merge_queue.record_branch(record.replace(tip=update.new))
        run.team.history.announce(
            f"Your commits on {update.source} are now in {branch.name}, at {update.new[:10]}."
        )


def _how_to_insist(branch: TeamBranch) -> str:
    return f"To have the next run start from there: {_pull_and_push(branch)}"


def _pull_and_push(branch: TeamBranch) -> str:
    # Tasks may have merged by the time that the user types this, and it must not drop them.
    place = branch.remote.name if branch.remote else "."
    return f"git pull --no-rebase {place} {branch.name} && git push {place} HEAD:{branch.name}"
