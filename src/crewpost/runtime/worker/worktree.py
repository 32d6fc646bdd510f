"""A task's way through a member's own workspace: begun, saved, and handed in or reviewed."""

import os
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from functools import partial

from crewpost.backends import prompts
from crewpost.errors import BadInput, Conflict, CrewpostError, NotFound
from crewpost.model.attempt import Outcome
from crewpost.model.events.tasks import IgnoredFilesKept, ResultDiscarded
from crewpost.model.plaintext import listed
from crewpost.model.task import State, Task, Work
from crewpost.runtime import commands
from crewpost.runtime.merge.queue import MergeQueue
from crewpost.runtime.worker import reviews, starting_point
from crewpost.runtime.worker.context import WorkerContext
from crewpost.runtime.worker.conversation import Conversation
from crewpost.runtime.worker.job import Job, Setback
from crewpost.runtime.worker.starting_point import StartingPoint
from crewpost.runtime.workspaces import RunWorkspace
from crewpost.vcs.git import GitFailed
from crewpost.workspace import package_scripts, saving, spec_copies
from crewpost.workspace.saving import Assignment, Saved
from crewpost.workspace.secrets import without_own_secrets


class Worktree:
    """A member's private workspace. Whatever the member leaves in it is saved."""

    def __init__(
        self,
        context: WorkerContext,
        workspace: RunWorkspace,
        merge_queue: MergeQueue,
        end_leftovers: Callable[[], Awaitable[None]],
    ) -> None:
        self._context = context
        self._team = context.team
        self._workspace = workspace
        self._files = workspace.workspace
        self._branch = workspace.workspace.project.branch
        self._merge_queue = merge_queue
        self._end_leftovers = end_leftovers
        self._setup = context.spec.setup
        self._is_open = False
        self._assignment: Assignment | None = None
        """What the files are work for, from an attempt's start until they are saved."""
        self._attempt: tuple[str, int] | None = None
        self._work: Work | None = None
        """The current task's work, as it is to be recorded when the attempt ends."""
        self._began_from: str | None = None
        self._runnable_checks: set[str] = set()

    def environment(self) -> Mapping[str, str]:
        variables = self._context.run.environment(self._context.name, self._files)
        return variables | self._files.private_git_settings()

    async def open(self) -> None:
        if not self._is_open:
            await self._workspace.reset(await self._tip(), setup=self._setup)
            self._is_open = True

    async def carry_out(self, job: Job, task: Task, conversation: Conversation) -> None:
        self._attempt, self._work = (task.id, task.fence), task.work
        self._began_from = task.work.commit if task.work else None
        with self._context.limit.paused():
            await self._save_mail_work()
        if task.state is State.REVIEWING:
            await self._review(job, task, conversation)
            return
        with self._context.limit.paused():
            start = await self._begin(task, is_new_attempt=True)
        self._context.note(prompts.in_worktree(list(start.conflicts)))
        result = await conversation.attempt(job)
        with self._context.limit.paused():
            await self._hand_in(task, result)

    async def before_mail(self) -> None:
        if self._assignment is None:
            with self._context.limit.paused():
                tip = await self._tip()
            await self._workspace.reset(tip, setup=self._setup)
            branch = self._branch.task_branches.name_for_member(self._context.name)
            kept_folder = f"{self._team.log_folder}/ignored/task-none.{branch.rpartition('.')[2]}"
            await self._assign(
                Assignment(branch=branch, base=tip, start=tip, kept_folder=kept_folder)
            )

    async def before_turn(self) -> None:
        """A lead's one task lasts while all the others merge, and the lead must see their work."""
        task, assignment = self._context.task, self._assignment
        if not (task and assignment and self._context.spec.leads):
            return
        with self._context.limit.paused():
            if await self._tip() != assignment.base:
                await self._save(task)
                start = await self._begin(task, is_new_attempt=False)
                if start.conflicts:
                    self._context.note(prompts.in_worktree(list(start.conflicts)))

    async def put_away(self, task: Task, *, is_cut_short: bool) -> Work | None:
        if self._attempt != (task.id, task.fence):
            return task.work
        has_work = False
        if self._assignment and self._assignment.task == task.id:
            await self._end_leftovers()
            saved = await self._save(task)
            has_work = saved is None
            if saved:
                # The work is safe here, and the next attempt can do without it on another host.
                with suppress(CrewpostError):
                    await self._push(task, saved)
        if self._work is None or task.state is not State.WORKING:
            return self._work
        if not (has_work or self._work.commit):
            return None
        # The branch has what a cut-short attempt left, and the record has what it began with.
        return self._work.replace(commit=self._began_from) if is_cut_short else self._work

    async def close(self) -> None:
        """A workspace whose work could not be saved stays, for the next run to save."""
        await self._save_mail_work()
        if await self._workspace.call(partial(self._files.load, Assignment)) is None:
            await self._workspace.remove()

    # Beginning an attempt

    async def _begin(self, task: Task, *, is_new_attempt: bool) -> StartingPoint:
        # A program that was cut short would do part of its work twice, so it starts again.
        is_program = not self._context.spec.backend.is_model
        starts_again = is_new_attempt and is_program and self._was_cut_short(task)
        find = partial(starting_point.find, self._branch, _label_of(task), self._work, starts_again)
        start = await self._workspace.call(find)
        if start.previous:
            await self._workspace.call(partial(self._files.pin, start.tree))
        self._began_from = start.previous
        earlier = self._work or Work(start.branch)
        unresolved = earlier.unresolved | start.conflicts
        self._work = earlier.replace(
            branch=start.branch, commit=start.previous, unresolved=unresolved
        )
        self._team.supervised.note_work(task, self._work)
        self._team.attempts.update(task, lambda attempt: attempt.replace(base=start.base))

        await self._prepare(task, start)
        checks = {task.check, self._context.run.file.defaults.check}
        assignment = Assignment(
            task=task.id,
            attempt=task.fence,
            branch=start.branch,
            base=start.base,
            start=start.tree,
            previous=start.previous,
            paths=task.paths,
            protect=self._protected_paths(),
            checks=tuple(check for check in checks if check),
            spec_copies=await self._copy_spec(task),
            kept_folder=f"{self._team.log_folder}/ignored/task-{task.id}.{task.fence}",
        )
        await self._assign(assignment)
        return start

    async def _prepare(self, task: Task, start: StartingPoint) -> None:
        context = self._context
        failure = await self._check_out(start.base, start.tree)
        if failure and start.previous:
            # The task's earlier work may be what breaks the set-up.
            broken_by_task, failure = failure, await self._check_out(start.base, start.base)
            if failure is None:
                await self._check_out(start.base, start.tree)
                context.note(prompts.setup_failed(broken_by_task))
                return
        if failure:
            raise BadInput(f"{failure}\n", "Fix the set-up. No task was charged an attempt.")
        # With earlier work, a missing program may be the task's own fault, and the check shows it.
        if task.check and task.check not in self._runnable_checks and not start.previous:
            await self._workspace.call(partial(self._refuse_missing_program, task.check))
            self._runnable_checks.add(task.check)

    def _refuse_missing_program(self, check: str) -> None:
        place, folder = self._workspace.place(self._context.name, self._context), self._files.folder
        commands.refuse_missing_program(check, place)
        if script := package_scripts.first_run_by(check, folder):
            path = package_scripts.search_path(folder, place.environment["PATH"])
            as_npm_runs_it = place._replace(environment={**place.environment, "PATH": path})
            commands.refuse_missing_program(script, as_npm_runs_it)

    async def _check_out(self, head: str, tree: str) -> str | None:
        """Returns why the set-up failed, if it did."""
        try:
            await self._workspace.reset(head, tree, setup=self._setup)
        except GitFailed as failure:
            if failure.is_machine_fault or tree == head:
                raise
            reason = f"The task's earlier work cannot be checked out. {failure.cause}"
            raise Setback(Outcome.REFUSED, reason) from None
        return await self._workspace.set_up(
            self._setup, self._context.name, self._context.spec.timeout
        )

    async def _copy_spec(self, task: Task) -> tuple[str, ...]:
        if task.source is None:
            return ()
        put_in = partial(spec_copies.put_in, self._files, task.source.specs)
        copies = await self._workspace.call(put_in)
        if copies:
            self._context.note(prompts.spec_copied(copies))
        return copies

    async def _assign(self, assignment: Assignment) -> None:
        self._assignment = assignment
        await self._workspace.call(partial(self._files.store, assignment))

    def _was_cut_short(self, task: Task) -> bool:
        if task.work is None:
            return False
        earlier = [each for each in self._team.attempts.of(task.id) if each.number < task.fence]
        earlier = [
            each for each in earlier if not task.candidate or each.candidate == task.candidate
        ]
        return bool(earlier) and earlier[-1].outcome is Outcome.CUT_SHORT

    def _protected_paths(self) -> tuple[str, ...]:
        last = self._team.hosts.last_run()
        team_file = [os.path.basename(last.file)] if last and last.file else []
        return (*self._context.run.file.defaults.protect, *team_file)

    # Ending an attempt

    async def _hand_in(self, task: Task, result: str) -> None:
        assert self._assignment
        base = self._assignment.base
        await self._end_leftovers()
        saved = await self._save(task)
        assert saved
        assert self._work
        # After a conflict the member tells how it resolved that, and not what the task did.
        describes_task = not (self._work.reserved and self._work.result)
        if describes_task:
            self._work = self._work.replace(result=saved.secrets.redact(result))
        await self._push(task, saved)

        where = f"\nThe work is on the branch {saved.branch}." if saved.commit else ""
        if objections := await self._objections(saved):
            raise Setback(Outcome.REFUSED, "\n".join(objections) + where)
        if task.candidate and saved.commit:
            count = partial(self._branch.repository.changed_lines, base, saved.commit)
            self._work = self._work.replace(changed_lines=await self._workspace.call(count))
        if task.reviewer or task.candidate:
            # Work that fails anyway is neither reviewed nor chosen.
            failed = await self._merge_queue.check_before_review(task, saved.commit or base, base)
            if failed:
                raise Setback(Outcome.CHECK_FAILED, commands.explain_check(failed) + where)
        work = self._work.replace(unresolved={})
        try:
            self._team.supervised.hand_in(task, work, result)
        except (Conflict, NotFound) as lost:
            self._context.record(ResultDiscarded(reason=lost.cause, result=result))

    async def _objections(self, saved: Saved) -> list[str]:
        # A model has been told of each conflict, and may well keep a file as it is.
        if saved.findings.objections or self._context.spec.backend.is_model:
            return saved.findings.objections
        assert self._work
        conflicts, repository = self._work.unresolved, self._branch.repository

        def unchanged() -> list[str]:
            tree = saved.snapshot.tree
            return [p for p, blob in conflicts.items() if repository.object_at(tree, p) == blob]

        left = await self._workspace.call(unchanged) if conflicts else []
        return [f"There are still conflicts in {listed(left)}."] if left else []

    async def _save(self, task: Task | None) -> Saved | None:
        """None if an earlier call, whose caller was cancelled, has saved the files already."""
        assignment = self._assignment
        assert assignment

        def save_once() -> Saved | None:
            return saving.save(self._files, assignment) if self._files.load(Assignment) else None

        saved = await self._workspace.call(save_once)
        self._assignment = None
        if saved and (saved.snapshot.kept or saved.snapshot.dropped):
            files, dropped = listed(saved.snapshot.kept), listed(saved.snapshot.dropped)
            kept = IgnoredFilesKept(folder=assignment.kept_folder, files=files, dropped=dropped)
            self._context.record(kept)
        if saved and task and self._work:
            self._work = self._work.replace(
                branch=saved.branch,
                commit=saved.commit,
                author=self._context.name,
                backend=self._context.spec.backend_name,
                remarks=tuple(saved.findings.remarks),
            )
            self._team.attempts.update(task, lambda attempt: attempt.replace(commit=saved.commit))
        await self._workspace.end_servers_on_fixed_ports("\n".join(assignment.checks))
        return saved

    async def _save_mail_work(self) -> None:
        if self._assignment and self._assignment.task is None:
            await self._end_leftovers()
            await self._save(None)

    async def _push(self, task: Task, saved: Saved) -> None:
        if self._branch.remote and saved.commit and not saved.findings.is_private:
            confirm = partial(self._team.supervised.confirm, task)
            push = partial(self._branch.task_branches.push, saved.branch, saved.commit, confirm)
            await self._workspace.call(push)

    # Reviewing

    async def _review(self, job: Job, task: Task, conversation: Conversation) -> None:
        with self._context.limit.paused():
            commit, review = await self._workspace.call(
                partial(reviews.prepare, self._branch, task)
            )
            await self._workspace.call(partial(self._files.pin, commit))
            for finalist in review.candidates:
                pin = partial(self._files.pin, finalist.commit, finalist.number)
                await self._workspace.call(pin)
            setup_failure = await self._check_out(commit, commit)
            await self._copy_spec(task)
        if setup_failure:
            self._context.note(prompts.setup_failed(setup_failure))
        attempts = self._team.attempts
        review = review._replace(
            passed_check=attempts.passed_check(task), last_review=attempts.last_review(task.id)
        )
        try:
            with self._context.gate.reviewing(task.check):
                remarks = await conversation.attempt(job, review)
        except Setback as setback:
            if setback.outcome is not Outcome.GAVE_UP:
                raise
            await self._discard_review_files(task, commit)
            feedback = without_own_secrets(str(setback))
            self._team.supervised.send_back(task, feedback, reviews.choice(job, review, ""))
        else:
            await self._discard_review_files(task, commit)
            remarks = without_own_secrets(remarks)
            self._team.supervised.approve(task, remarks, reviews.choice(job, review, remarks))

    async def _discard_review_files(self, task: Task, reviewed_commit: str) -> None:
        check = self._context.run.check_of(task)
        with self._context.limit.paused():
            await self._end_leftovers()
            await self._workspace.end_servers_on_fixed_ports(check.command if check else "")
            await self._workspace.reset(reviewed_commit, setup=self._setup)

    async def _tip(self) -> str:
        return await self._workspace.call(self._branch.tip)


def _label_of(task: Task) -> str:
    """What stands for the task in the name of its branch."""
    return f"{task.id}.candidate-{task.candidate}" if task.candidate else task.id
