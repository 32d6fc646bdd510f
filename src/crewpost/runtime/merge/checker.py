"""Runs checks in workspaces of their own, which hold nothing but the tree to be judged."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from typing import NamedTuple

from crewpost.config.schema import DEFAULT_TURN_SECONDS
from crewpost.model import stamps
from crewpost.model.attempt import CheckRun
from crewpost.model.merge_plan import Check
from crewpost.model.plaintext import listed
from crewpost.runtime import commands
from crewpost.runtime.commands import CommandOwner, Output
from crewpost.runtime.run import Run
from crewpost.runtime.workspaces import RunWorkspace
from crewpost.system.reaper import Reaper
from crewpost.workspace.preparation import fingerprint
from crewpost.workspace.workspace import Workspace

# A check that takes this many times as long as it ever has is taken to hang.
_HANG_FACTOR = 10
_SHORTEST_LIMIT_SECONDS = 300.0


class CheckJob(NamedTuple):
    """One check of one commit."""

    check: Check
    commit: str
    base: str
    """The commit of the team's branch that `commit` builds on."""
    member: str
    """The check's `CREWPOST_MEMBER`."""
    stated_seconds: float | None
    is_second_run: bool = False
    """A failure is being confirmed, so nothing of earlier runs is reused or assumed."""


class CheckResult(NamedTuple):
    """A check's verdict."""

    run: CheckRun
    has_setup_failed: bool = False


class Checker:
    """A pool of check workspaces. It grows to as many as are ever needed at once."""

    def __init__(self, run: Run, reaper: Reaper) -> None:
        assert run.project
        self._run = run
        self._repository = run.project.repository
        self._reaper = reaper
        self._all: list[RunWorkspace] = []
        self._idle: list[RunWorkspace] = []
        self._longest_pass: dict[str, float] = {}
        self._always_rewritten: dict[str, set[str]] = {}
        """The tracked files that each check rewrites even on the team's branch itself."""

    def time_limit(self, job: CheckJob) -> float:
        stated = job.stated_seconds or DEFAULT_TURN_SECONDS
        longest = self._longest_pass.get(job.check.command)
        if longest is None or job.is_second_run:
            return stated
        return min(stated, max(_SHORTEST_LIMIT_SECONDS, round(_HANG_FACTOR * longest)))

    async def check(self, job: CheckJob, output: Output) -> CheckResult:
        async with self._workspace() as workspace:
            result, rewritten = await self._run_in(workspace, job, output)
            if not result.run.passed:
                return result
            longest = self._longest_pass.get(job.check.command, 0)
            self._longest_pass[job.check.command] = max(longest, result.run.seconds)
            fixed = await self._fixed_by_the_check(workspace, job, rewritten)
        if not fixed:
            return result
        failure = (
            f"changed {listed(fixed)}, so it did not judge the files as they were handed in. "
            "Run the check, and keep what it fixes"
        )
        return CheckResult(result.run.replace(failure=failure))

    async def close(self) -> None:
        await asyncio.gather(*(workspace.remove() for workspace in self._all))

    @asynccontextmanager
    async def _workspace(self) -> AsyncIterator[RunWorkspace]:
        if not self._idle:
            # No member's name has a dot.
            name = f"crewpost.check-{len(self._all) + 1}"
            self._all.append(RunWorkspace(self._run, name, self._reaper))
            self._idle.append(self._all[-1])
        workspace = self._idle.pop()
        try:
            yield workspace
        finally:
            self._idle.append(workspace)

    async def _run_in(
        self, workspace: RunWorkspace, job: CheckJob, output: Output
    ) -> tuple[CheckResult, list[str]]:
        """Also returns the tracked files that a check which passed has changed."""
        command, setup = job.check
        if job.is_second_run:
            await workspace.call(workspace.workspace.forget_setup)
        await workspace.reset(job.commit, setup=setup)
        setup_seconds = max(job.stated_seconds or 0, DEFAULT_TURN_SECONDS)
        if reason := await workspace.set_up(setup, job.member, setup_seconds):
            return CheckResult(self._not_run(job, reason), has_setup_failed=True), []

        owner = CommandOwner(self._run.mark_of(workspace.workspace.name), self._reaper)
        place, seconds = workspace.place(job.member, owner), self.time_limit(job)
        try:
            run = await commands.run_check(
                command, place, seconds, output, now=self._run.team.now()
            )
        finally:
            # The next check must not find a server that this one has left running.
            await owner.end_leftovers()
        rewritten = []
        if run.passed:
            rewritten = await workspace.call(partial(_rewritten_files, workspace.workspace))
        return CheckResult(run.replace(commit=job.commit)), rewritten

    async def _fixed_by_the_check(
        self, workspace: RunWorkspace, job: CheckJob, rewritten: list[str]
    ) -> list[str]:
        """The files that the check changed because of the work, as a formatter does."""
        if not rewritten:
            return []
        changes = await asyncio.to_thread(self._repository.changes, job.base, job.commit)
        if not changes:
            return []
        own = {change.path for change in changes}
        always = self._always_rewritten.setdefault(job.check.command, set())
        if own.isdisjoint(rewritten) and not always.issuperset(rewritten):
            _, on_base = await self._run_in(workspace, job._replace(commit=job.base), Output())
            always.update(on_base)
        return [path for path in rewritten if path in own or path not in always]

    def _not_run(self, job: CheckJob, reason: str) -> CheckRun:
        return CheckRun(
            id=stamps.new_id(),
            command=job.check.command,
            started=self._run.team.now(),
            seconds=0,
            commit=job.commit,
            failure="could not start, since its set-up failed",
            output=reason,
        )


def _rewritten_files(workspace: Workspace) -> list[str]:
    by_setup = workspace.preparation.touched if workspace.preparation else {}
    changed = workspace.checkout.tracked_changes().all
    return [path for path in changed if by_setup.get(path) != fingerprint(workspace.root / path)]
