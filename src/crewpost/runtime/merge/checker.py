"""Runs checks in workspaces of their own, which hold nothing but the tree to be judged."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from typing import NamedTuple

from crewpost.config.schema import DEFAULT_TURN_SECONDS
from crewpost.errors import BadInput
from crewpost.model import stamps
from crewpost.model.attempt import CheckRun
from crewpost.model.merge_plan import Check
from crewpost.model.plaintext import listed
from crewpost.runtime import commands
from crewpost.runtime.command_hosts import CommandHosts
from crewpost.runtime.commands import CommandOwner, Output
from crewpost.runtime.fixed_ports import ServerWatch
from crewpost.runtime.merge.hangs import Patience
from crewpost.runtime.run import Run
from crewpost.runtime.workspaces import RunWorkspace
from crewpost.system.reaper import Reaper
from crewpost.vcs.git import GitFailed
from crewpost.workspace.preparation import Preparation, is_manifest
from crewpost.workspace.workspace import Workspace


class CheckJob(NamedTuple):
    """One check of one commit."""

    check: Check
    commit: str
    base: str
    """The commit of the team's branch that `commit` builds on."""
    member: str
    """The check's `CREWPOST_MEMBER`."""
    stated_seconds: float | None
    patience: Patience = Patience()
    is_second_run: bool = False
    """A failure is being confirmed, so nothing of earlier runs is reused or assumed."""

    @property
    def seconds(self) -> float:
        return self.stated_seconds or DEFAULT_TURN_SECONDS


class CheckResult(NamedTuple):
    """A check's verdict."""

    run: CheckRun
    was_cut_off: bool = False
    """The check seemed to hang, and was ended before its time limit."""
    is_setup_broken: bool = False
    """The set-up has failed twice, and fails without the work too."""
    hosts: CommandHosts | None = None


class _SilenceWatch(CommandOwner):
    """Answers for a check's processes, and moves a deadline on whenever the check prints."""

    def __init__(self, mark: str, reaper: Reaper, seconds: float | None) -> None:
        super().__init__(mark, reaper)
        self._seconds = seconds
        self._deadline: asyncio.Timeout | None = None

    @asynccontextmanager
    async def watching(self) -> AsyncIterator[None]:
        """Raises TimeoutError after too long a silence."""
        try:
            async with asyncio.timeout(self._seconds) as self._deadline:
                yield
        finally:
            self._deadline = None

    def heard(self) -> None:
        if self._seconds and self._deadline and not self._deadline.expired():
            self._deadline.reschedule(asyncio.get_running_loop().time() + self._seconds)


class Checker:
    """A pool of check workspaces. It grows to as many as are ever needed at once."""

    def __init__(self, run: Run, reaper: Reaper) -> None:
        assert run.project
        self._run = run
        self._repository = run.project.repository
        self._reaper = reaper
        self._all: list[RunWorkspace] = []
        self._idle: list[RunWorkspace] = []
        self._last_commit: dict[RunWorkspace, str] = {}
        self._always_rewritten: dict[str, set[str]] = {}
        """The tracked files that each check rewrites even on the team's branch itself."""

    async def check(self, job: CheckJob, output: Output) -> CheckResult:
        if await asyncio.to_thread(lambda: self._run.sandboxes.confine_checks):
            return await self._check(job, output)
        watch = ServerWatch(self._run, job.commit, job.check.command, output)
        result = await watch.undisturbed(partial(self._check, job, output))
        while result is None:
            output.add(b"\n[A member's server could have answered, so the check runs again.]\n")
            anew = job._replace(is_second_run=True)
            result = await watch.undisturbed(partial(self._check, anew, output))
        return result

    async def _check(self, job: CheckJob, output: Output) -> CheckResult:
        async with self._workspace() as workspace:
            result, rewritten = await self._run_in(workspace, job, output)
            while result.hosts and await result.hosts.conclude(has_failed=not result.run.passed):
                result, rewritten = await self._run_in(workspace, job, Output())
            if not result.run.passed:
                await self._refuse_check_without_its_hosts(workspace, job, result)
                return result
            fixed = await self._fixed_by_the_check(workspace, job, rewritten)
        if not fixed:
            return result
        failure = (
            f"changed {listed(fixed)}, so it did not judge the files as they were handed in. "
            "Run the check and keep what it fixes, or restore a file that it always rewrites"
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
        try:
            if reason := await self._prepare(workspace, job, job.commit):
                on_base, lacks_hosts = None, workspace.lacks_hosts
                if job.is_second_run:
                    on_base = await self._prepare(workspace, job, job.base)
                failure = "could not start, since its set-up failed"
                run = self._failed_run(job, failure, on_base or reason, seconds=0)
                run = run.replace(lacks_hosts=lacks_hosts)
                return CheckResult(run, is_setup_broken=on_base is not None), []
            result = await self._run_check(workspace, job, output)
            rewritten = []
            if result.run.passed:
                rewritten = await workspace.call(partial(_rewritten_files, workspace.workspace))
            return result, rewritten
        finally:
            # A server of the set-up's would show this tree's code to the next check.
            await workspace.end_servers()

    async def _prepare(self, workspace: RunWorkspace, job: CheckJob, commit: str) -> str | None:
        """Returns why the set-up failed, if it did."""
        last, self._last_commit[workspace] = self._last_commit.get(workspace), commit
        # Without a set-up, a check may install for itself what the tree's manifests name.
        may_have_installed = job.check.setup is None and workspace.workspace.has_python_layer
        if job.is_second_run or (may_have_installed and await self._manifests_differ(last, commit)):
            await workspace.call(workspace.workspace.forget_setup)
        try:
            await workspace.reset(commit, setup=job.check.setup)
        except GitFailed as failure:
            if failure.is_machine_fault or commit == job.base:
                raise
            return f"The files cannot be checked out. {failure.cause}"
        seconds = max(job.seconds, DEFAULT_TURN_SECONDS)
        return await workspace.set_up(job.check.setup, job.member, seconds)

    async def _manifests_differ(self, last: str | None, commit: str) -> bool:
        compare = self._repository.changes_unless_pruned
        changes = await asyncio.to_thread(compare, last or commit, commit)
        return changes is None or any(map(is_manifest, changes))

    async def _run_check(
        self, workspace: RunWorkspace, job: CheckJob, output: Output
    ) -> CheckResult:
        mark, patience = self._run.mark_of(workspace.workspace.name), job.patience
        owner = _SilenceWatch(mark, self._reaper, patience.silent_seconds)
        place, began = workspace.place(job.member, owner), self._run.clock.monotonic()
        try:
            async with asyncio.timeout(patience.seconds), owner.watching():
                run = await commands.run_check(
                    job.check.command, place, job.seconds, output, now=self._run.team.now()
                )
        except TimeoutError:
            seconds = round(self._run.clock.monotonic() - began, 3)
            failure = "seemed to hang, and was cut off before its time limit"
            run = self._failed_run(job, failure, output.text(), seconds)
            return CheckResult(run, was_cut_off=True)
        finally:
            # The next check must not find a server that this one has left running.
            await owner.end_leftovers()
        return CheckResult(run.replace(commit=job.commit), hosts=place.hosts)

    async def _refuse_check_without_its_hosts(
        self, workspace: RunWorkspace, job: CheckJob, failed: CheckResult
    ) -> None:
        """No task is to blame if the check is refused a host even without the work."""
        if not (job.is_second_run and failed.hosts and failed.hosts.wanted):
            return
        on_base, _ = await self._run_in(workspace, job._replace(commit=job.base), Output())
        if on_base.hosts and on_base.hosts.wanted and not on_base.run.passed:
            raise BadInput(
                f"The check `{job.check.command}` fails even without the tasks' work. "
                f"{on_base.hosts.explanation}.",
                "Add them to `allow`, or to `deny` if the check can do without. "
                "No task was charged an attempt.",
            )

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
        if not own.isdisjoint(rewritten):
            return sorted(own.intersection(rewritten))
        always = self._always_rewritten.setdefault(job.check.command, set())
        if not always.issuperset(rewritten):
            _, on_base = await self._run_in(workspace, job._replace(commit=job.base), Output())
            always.update(on_base)
        return [path for path in rewritten if path not in always]

    def _failed_run(self, job: CheckJob, failure: str, output: str, seconds: float) -> CheckRun:
        return CheckRun(
            id=stamps.new_id(),
            command=job.check.command,
            started=self._run.team.now() - seconds,
            seconds=seconds,
            commit=job.commit,
            failure=failure,
            output=output,
        )


def _rewritten_files(workspace: Workspace) -> list[str]:
    preparation = workspace.preparation or Preparation()
    changed = workspace.checkout.tracked_changes().all
    return [path for path in changed if not preparation.explains_change(workspace.root, path)]
