"""`land`: merges the team's branch into the user's own branch, if the result passes the check."""

from typing import NamedTuple

from crewpost.config.team_file import TeamFile
from crewpost.errors import Conflict
from crewpost.model.attempt import CheckRun
from crewpost.model.events.teams import BranchLanded
from crewpost.model.figures import counted
from crewpost.model.jsontext import Record
from crewpost.model.merge_plan import Check
from crewpost.model.plaintext import brief, listed
from crewpost.runtime import commands
from crewpost.runtime.merge import standalone
from crewpost.runtime.merge.standalone import StandaloneChecker
from crewpost.team.team import Team
from crewpost.vcs import rejected_copies
from crewpost.vcs.users_checkout import UsersCheckout


class Landed(NamedTuple):
    """What `crewpost land --json` prints."""

    branch: str
    into: str
    commit: str
    """Where the user's branch is now."""
    commits: int
    """How many commits the user's branch has gained from the team's."""
    checks: list[str]
    """The checks that the result has passed."""
    failed_checks: list[str]
    """The tasks' own checks that fail on the team's branch too."""

    def to_json(self) -> Record:
        return self._asdict()

    def describe(self) -> str:
        if not self.commits:
            return f"{self.into} has all the work of {self.branch} already."
        commits = counted(self.commits, "commit")
        lines = [
            f"Merged {commits} from {self.branch} into {self.into}, now at {self.commit[:10]}."
        ]
        if self.checks:
            lines.append(f"The result passed {_quoted(self.checks)}.")
        if self.failed_checks:
            lines.append(
                f"The result fails {_quoted(self.failed_checks)}. A task's own check does not "
                "bind the tasks that are merged after that task."
            )
        if not self.checks and not self.failed_checks:
            lines.append("The result was not checked, since the team has no check.")
        return "\n".join(lines)


def _quoted(checks: list[str]) -> str:
    return listed([f"`{brief(check)}`" for check in checks])


def land(team: Team, file: TeamFile, *, by: str, folder: str | None = None) -> Landed:
    """`file` has the settings of the team's last run, and `folder` is where the user is."""
    team.presence.require_authority(by, "land the team's branch")
    with standalone.open_checker(team, file) as checker:
        branch, repository = checker.branch, checker.branch.repository
        checkout = UsersCheckout(repository.worktree_at(folder) if folder else repository)
        into, head = checkout.position()
        if into == branch.name or into.startswith(f"{branch.name}."):
            raise Conflict(
                f"You are on {into}, which is one of the team's own branches.",
                "Switch to the branch that should get the work.",
            )
        tip = branch.tip()
        new_commits = repository.commits_since(head, tip)
        if not new_commits:
            return Landed(branch.name, into, head, 0, [], [])

        result = tip if repository.contains(tip, head) else _merge(checker, into, head, tip)
        # A check may take long, so what would stop the merge afterwards is looked for first.
        checkout.refuse_overwriting(head, result)
        passed, failed = _check(checker, into, result, tip, set(new_commits))
        checkout.fast_forward(into, head, result)
        team.history.record(BranchLanded(actor=by, branch=branch.name, into=into, commit=result))
        return Landed(branch.name, into, result, len(new_commits), passed, failed)


def _merge(checker: StandaloneChecker, into: str, head: str, tip: str) -> str:
    name, repository = checker.branch.name, checker.branch.repository
    wanted = rejected_copies.taken_out_of(repository, head, tip, name)
    tree, conflicts = repository.merge(wanted, tip)
    if conflicts:
        raise Conflict(
            f"{name} conflicts with {into} in {listed(conflicts)}, so nothing was changed.",
            f"Run `git merge {name}`, and resolve the conflicts.",
        )
    return repository.commit(tree, [head, tip], f"Merge branch '{name}' into {into}")


def _check(
    checker: StandaloneChecker, into: str, result: str, tip: str, new_commits: set[str]
) -> tuple[list[str], list[str]]:
    """Returns the commands that passed, and those that failed but do not stop the merge."""
    checks: dict[Check | None, None] = {checker.team_check: None}
    if result != tip or checker.team_check is None:
        for task in checker.run.team.tasks.all():
            if task.work and task.work.merged_as in new_commits:
                checks[checker.run.check_of(task)] = None
    passed, failed = [], []
    for check in filter(None, checks):
        run = checker.check(result, check)
        if run.passed:
            passed.append(check.command)
        # A task's own check need not pass for ever, since later tasks are not held to it.
        elif check == checker.team_check or (result != tip and checker.check(tip, check).passed):
            raise _failed(checker.branch.name, into, run)
        else:
            failed.append(check.command)
    return passed, failed


def _failed(name: str, into: str, run: CheckRun) -> Conflict:
    return Conflict(
        f"With {name}, {into} would fail a check, so nothing was changed. "
        f"{commands.explain_check(run)}\n",
        f"Commit a fix, or have the team make one. To merge anyway, run `git merge {name}`.",
    )
