"""Pushes a proposal, and opens or updates its pull request. A push only ever adds commits."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from crewpost.errors import BadInput, Conflict, NotAllowed
from crewpost.forge import address, tokens
from crewpost.forge.base import Forge
from crewpost.forge.discovery import open_forge
from crewpost.forge.errors import ForgeError
from crewpost.forge.items import PullRequest, PullState
from crewpost.model import names
from crewpost.model.events.teams import PullRequestPushed
from crewpost.model.jsontext import Record
from crewpost.model.records import PullRequestRecord
from crewpost.pull_requests import description, proposal, pushing, team_proposal
from crewpost.pull_requests.proposal import Proposal, Target
from crewpost.pull_requests.task_proposal import TaskProposer
from crewpost.report.changes import Changes
from crewpost.team.team import Team
from crewpost.vcs.remote import RefUpdate
from crewpost.vcs.team_branch import TeamBranch


class Choices(NamedTuple):
    """What the user has said about the pull request. Each has a default."""

    task: str | None = None
    remote: str | None = None
    base: str | None = None
    branch: str | None = None
    title: str | None = None
    with_users_commits: bool = False
    """The user's unpushed commits, on which the team has built, may be published too."""


class Published(NamedTuple):
    """What `crewpost pr --json` prints."""

    url: str | None
    """None only in a dry run, if there is no pull request yet."""
    number: int | None
    created: bool
    pushed: bool
    branch: str
    base: str
    commit: str
    tasks: list[str]
    title: str
    body: str
    notes: tuple[str, ...]

    def to_json(self) -> Record:
        return self._asdict()


class Publisher:
    """Keeps one pull request in step with the team's work."""

    def __init__(self, team: Team, forge: Forge, remote: str, choices: Choices, by: str) -> None:
        assert forge.connection.token
        self.team = team
        self.forge = forge
        self._token = forge.connection.token
        self._choices = choices
        self._by = by
        self.repository = self.changes().repository
        self._remote = pushing.open_remote(self.repository, remote, forge)
        last = team.hosts.latest_run()
        self._team_branch = TeamBranch(self.repository, team.name, last.remote if last else None)
        self._task = team.tasks.get(choices.task).id if choices.task else None
        own_name = self._team_branch.name + (f".pr-{self._task}" if self._task else "")
        self.branch = self._valid_branch(choices.branch or own_name)

    def changes(self) -> Changes:
        return Changes.open(self.team, [self._token.value])

    def record(self) -> PullRequestRecord | None:
        return self.team.store.ledger.records.get(PullRequestRecord, self.branch)

    def keep(self, record: PullRequestRecord) -> None:
        self.team.store.ledger.records.put(record, self.branch)

    def publish(self, *, dry_run: bool = False, may_open: bool = True) -> Published:
        existing = self.forge.open_pull_request_from(self.branch)
        if existing is None and not may_open:
            raise Conflict(
                f"The pull request of {self.branch} is no longer open, so nothing was pushed.",
                "To propose the work anew, run `crewpost pr`.",
            )
        target = self._target(existing)
        proposed = self._propose(target, dry_run=dry_run)
        if existing is None:
            self._refuse_nothing_new(proposed, target)
        proposal.refuse_private_work(self.team, self.repository, proposed.commit, target)

        changes, tasks = self.changes(), proposed.tasks
        is_whole = self._task is None
        report = description.report_of(
            self.team, changes, proposed, target, with_unfinished=is_whole
        )
        body = description.body(report, tasks, existing.body if existing else "")
        usual_title = description.title(tasks, self.team.name, changes.redactor)
        title = self._choices.title or (existing.title if existing else usual_title)
        pull = existing
        if not dry_run:
            self._push(proposed.commit, target)
            pull = self._open_or_edit(existing, target, title, body)
            self._remember(pull, proposed.commit, target)
            # The user has agreed to the commits that are there now, and not to any later ones.
            self._choices = self._choices._replace(with_users_commits=False)
        return Published(
            url=pull.url if pull else None,
            number=pull.number if pull else None,
            created=existing is None,
            pushed=proposed.commit != target.tip,
            branch=self.branch,
            base=target.base,
            commit=proposed.commit,
            tasks=[task.id for task in tasks],
            title=title,
            body=body,
            notes=proposed.notes,
        )

    def _target(self, existing: PullRequest | None) -> Target:
        base = self._choices.base or (existing.base if existing else self._usual_base())
        remote = self._remote.name
        if self.branch in (base, self.forge.default_branch()):
            raise BadInput(
                f"{self.branch} cannot be the branch of a pull request into {base}.",
                "Give --branch a name that is new.",
            )
        base_tip = self._remote.fetch(f"refs/heads/{self._valid_branch(base)}")
        if base_tip is None:
            raise Conflict(
                f"{remote} has no branch {base}, into which the pull request would go.",
                f"Run `git push {remote} {base}`, or name another branch with --base.",
            )
        tip = self._remote.fetch(f"refs/heads/{self.branch}")
        return Target(remote, base, base_tip, self.branch, tip, self._merged_into(base, existing))

    def _merged_into(self, base: str, existing: PullRequest | None) -> str | None:
        """The last commit of the team's branch that a merged pull request has held."""
        record = self.record()
        if record is None or self._task:
            return None
        last = None if existing and existing.url == record.url else self._recorded_pull(record)
        if last is None or last.state is not PullState.MERGED or last.base != base:
            return record.merged.get(base)
        # The pull request may have been merged just before the last push arrived.
        missed_a_push = self.repository.contains(record.commit, last.commit)
        return last.commit if missed_a_push else record.commit

    def _recorded_pull(self, record: PullRequestRecord) -> PullRequest | None:
        """None if the pull request was deleted, or is on another forge than this one."""
        try:
            pull = self.forge.pull_request(record.number)
        except ForgeError as error:
            if error.status == 404:
                return None
            raise
        return pull if pull.url == record.url else None

    def _usual_base(self) -> str:
        return self.changes().users_branch or self.forge.default_branch()

    def _valid_branch(self, name: str) -> str:
        if not self.repository.git.run("check-ref-format", f"refs/heads/{name}").ok:
            raise BadInput(f"{name[:100]!r} is not a valid name of a branch.", "Choose another.")
        return name

    def _propose(self, target: Target, *, dry_run: bool) -> Proposal:
        if self._task is None:
            return team_proposal.propose(
                self.team,
                self._team_branch,
                target,
                dry_run=dry_run,
                with_users_commits=self._choices.with_users_commits,
            )
        # With several hosts, this fetches the task's commit.
        self._team_branch.find_tip()
        record = self.record()
        proposer = TaskProposer(self.team, self.repository, target)
        return proposer.propose(self.team.tasks.get(self._task), record.fixes if record else ())

    def _refuse_nothing_new(self, proposed: Proposal, target: Target) -> None:
        """The trees are compared, since a squash or a rebase on the forge makes new commits."""
        is_merged = proposed.commit == target.merged
        if is_merged or self.repository.has_work_of(target.base_tip, proposed.commit):
            raise Conflict(
                f"There is nothing to propose: {target.remote}/{target.base} has all of that work.",
                "See `crewpost report`.",
            )

    def _push(self, commit: str, target: Target) -> None:
        if commit == target.tip:
            return
        if target.tip and not self.repository.contains(commit, target.tip):
            raise target.not_ours()
        if not self._remote.push([RefUpdate(f"refs/heads/{self.branch}", target.tip, commit)]):
            raise Conflict(
                f"Someone pushed to {self.branch} just now, so nothing was pushed.", "Try again."
            )

    def _open_or_edit(
        self, existing: PullRequest | None, target: Target, title: str, body: str
    ) -> PullRequest:
        if existing is None:
            return self.forge.create_pull_request(self.branch, target.base, title, body)
        if (existing.title, existing.body, existing.base) == (title, body, target.base):
            return existing
        new_base = None if existing.base == target.base else target.base
        return self.forge.edit_pull_request(
            existing.number, body=body, title=self._choices.title, base=new_base
        )

    def _remember(self, pull: PullRequest, commit: str, target: Target) -> None:
        record = self.record() or PullRequestRecord(url=pull.url, number=pull.number, commit=commit)
        # The fixes for one task's pull request are part of that task's next pull request too.
        if record.url != pull.url and self._task is None:
            record = record.replace(fixes=())
        if target.merged:
            record = record.replace(merged=record.merged | {target.base: target.merged})
        self.keep(record.replace(url=pull.url, number=pull.number, commit=commit))
        if commit != target.tip:
            pushed = PullRequestPushed(
                actor=self._by, url=pull.url, branch=self.branch, commit=commit
            )
            self.team.history.record(pushed)


@contextmanager
def open_publisher(team: Team, choices: Choices, *, by: str) -> Iterator[Publisher]:
    """From here on, no program that this process starts inherits the forge's token."""
    team.presence.require_authority(by, "open a pull request")
    if by != names.HUMAN and team.presence.activity(by):
        raise NotAllowed(f"{by} may not open a pull request.", "Leave that to the user.")
    repository = Changes.open(team).repository
    remote = address.choose_remote(repository.git, choices.remote)
    with open_forge(str(repository.root), remote) as forge:
        if forge.connection.token is None:
            raise ForgeError(
                f"No token was found for {forge.address.site}.", forge.connection.login_advice
            )
        tokens.withhold(forge.connection.token)
        publisher = Publisher(team, forge, remote, choices, by)
        lock = team.store.locks.take(f"pull-request-{zlib.crc32(publisher.branch.encode()):08x}")
        if lock is None:
            raise Conflict(
                f"Another `crewpost pr` is looking after {publisher.branch}.",
                "Wait until it has ended, or stop it.",
            )
        with lock:
            yield publisher
