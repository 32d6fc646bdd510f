"""The task board: what there is to do, and in which order. `claims` has who does it."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, suppress
from functools import partial
from typing import Any

from crewpost.errors import BadInput, Conflict, NotFound, StoreError, choices
from crewpost.model import contest, envelope, graph, lifecycle, limits, names, paths, payloads
from crewpost.model.attempt import Outcome
from crewpost.model.events import tasks as events
from crewpost.model.plaintext import excerpt
from crewpost.model.task import State, Task, status_in
from crewpost.store.contract import Change, Store
from crewpost.team import membership
from crewpost.team.liveness.presence import Presence
from crewpost.team.mail.mailbox import Mail
from crewpost.team.tasks import new_tasks
from crewpost.team.tasks.attempts import Attempts
from crewpost.team.tasks.new_tasks import NewTask, TaskRef, check_words, id_of
from crewpost.team.tasks.shortlist import Shortlist
from crewpost.team.tasks.transitions import SHOWN_LENGTH, Transition, event_about

_EDITABLE = frozenset(NewTask._fields) - {"after", "after_keys"}


class Board:
    """A team's tasks."""

    def __init__(self, store: Store, mail: Mail, presence: Presence, attempts: Attempts) -> None:
        self._store = store
        self._mail = mail
        self._presence = presence
        self._attempts = attempts
        self._shortlist: Shortlist | None = None

    # Looking

    def by_id(self, max_age: float = 0) -> dict[str, Task]:
        """Every task, hidden ones included, as `model.graph` takes them.

        What other processes have changed in the last `max_age` seconds may be missing.
        """
        return self._store.tasks.all(max_age)

    def all(self) -> list[Task]:
        """The tasks in the order of their ids."""
        return [task for task in self.by_id().values() if not task.hidden]

    def get(self, task: TaskRef) -> Task:
        """The task as it is now. Raises NotFound."""
        found = self._store.tasks.get(self.id_for(task))
        if found is None or found.state is State.DELETED:
            raise _no_such_task(task)
        return contest.candidate_of(found, _candidate_in(task))

    def id_for(self, task: TaskRef) -> str:
        """A task's key serves as well as its id. Raises NotFound for an unknown key."""
        stated = id_of(task)
        if stated.isdecimal():
            return stated
        for each in self.all():
            if each.key == stated:
                return each.id
        raise _no_such_task(task)

    def ready(self) -> list[Task]:
        """The pending tasks that have no owner and no open blocker, by id."""
        return graph.ready(self.by_id())

    def wiped(self) -> list[Task]:
        """The tasks that left the board undeleted, as when Claude Code wipes a finished list."""
        present = self.by_id(max_age=1)
        gone = (task_id for task_id in self._store.ledger.tasks.ids() if task_id not in present)
        return [task for task in map(self._recall, gone) if task and not task.hidden]

    def unknown_to_the_ledger(self) -> list[Task]:
        """The tasks of which only Claude Code's files tell, as after the loss of the ledger."""
        known = set(self._store.ledger.tasks.ids())
        return [task for task in self.all() if task.id not in known]

    def critical_path(self) -> list[Task]:
        """The longest chain of unfinished tasks."""
        return graph.critical_path(self.by_id())

    def draw(self, form: str = "text") -> str:
        """The dependencies, as `text`, `mermaid` or `dot`."""
        from crewpost.model.drawing import FORMATS

        if form not in FORMATS:
            raise BadInput(f"{form!r} is not a format.", choices(form, FORMATS, "formats"))
        return FORMATS[form](self.by_id())

    def standing(self, task: Task) -> str:
        return graph.standing(task, self._store.tasks.get)

    def inputs(self, task: Task) -> dict[str, str | None]:
        """The result of each blocker, under its key or else its id."""
        # The ledger still has the results once Claude Code has wiped a finished list.
        blockers = [self._recall(blocker) for blocker in task.blocked_by]
        return {blocker.key or blocker.id: blocker.result for blocker in blockers if blocker}

    def shortlist(self, *, fresh: bool = False) -> Shortlist:
        if fresh or self._shortlist is None or not self._shortlist.is_recent:
            self._shortlist = Shortlist(partial(self.by_id, 0 if fresh else 1))
        return self._shortlist

    def exclusive(self) -> AbstractContextManager[object]:
        """Keeps other crewpost processes off the board, so that several steps become one."""
        return self._store.tasks.exclusive()

    # Adding and editing

    def add(
        self,
        subject: str,
        description: str = "",
        *,
        after: Sequence[TaskRef] = (),
        group: str | None = None,
        paths: Sequence[str] = (),
        reviewer: str | None = None,
        candidates: int = 1,
        by: str = names.HUMAN,
        may_join_later: bool = False,
    ) -> Task:
        """`group` keeps the task for one member, or for the members of one role.

        With `may_join_later`, the group and the reviewer need not be in the team yet.
        """
        new = NewTask(
            subject,
            description,
            after,
            group=self._member_or_role(group, may_join_later),
            paths=paths,
            reviewer=self._member_or_role(reviewer, may_join_later),
            candidates=candidates,
        )
        self._refuse_unfinishable(new, by)
        return self.add_many([new], by=by)[0]

    def add_many(self, new: Sequence[NewTask], *, by: str = names.HUMAN) -> list[Task]:
        for each in new:
            check_words(each.subject, each.description)
        roster, run = self._store.roster.read(), self._presence.hosts.latest_run()
        if run and run.reviewer:
            new = new_tasks.under_team_reviewer(new, run.reviewer, roster)

        def build(first: int) -> list[Change]:
            tasks = new_tasks.numbered(new, blockers, first)
            if run and run.check:
                tasks = [task.replace(has_team_check=True) for task in tasks]
            return [Change(task, [event_about(task, events.TaskAdded, by)]) for task in tasks]

        with self._store.tasks.exclusive():
            if self._store.tasks.count() + len(new) > limits.TASKS:
                raise BadInput(
                    f"A board holds at most {limits.TASKS:,} tasks.", "Delete finished tasks."
                )
            blockers = [tuple(each.id for each in self._blockers(task.after)) for task in new]
            added = self._store.tasks.create(build)
            for task, earlier in zip(added, blockers, strict=True):
                self._update_blocks(task.id, added=earlier)
        self._shortlist = None
        return added

    def edit(
        self,
        task: TaskRef,
        *,
        after: Sequence[TaskRef] | None = None,
        by: str = names.HUMAN,
        **fields: Any,
    ) -> Task:
        """Set `subject`, `description` or another field of `NewTask`. `after` replaces blockers."""
        if unknown := fields.keys() - _EDITABLE:
            raise TypeError(f"a task has no editable field {min(unknown)!r}")
        if "paths" in fields:
            fields["paths"] = tuple(map(paths.check, fields["paths"]))

        def decide(current: Task) -> Transition:
            edited = current.replace(**fields)
            check_words(edited.subject, edited.description)
            event = event_about(edited, events.TaskEdited, by, changed=sorted(fields))
            return Transition(edited, [event])

        with self._store.tasks.exclusive():
            before = self.get(task)
            if after is not None:
                fields["blocked_by"] = self._new_blockers(before, after)
            edited = self.change(task, decide)
            old, new = set(before.blocked_by), set(edited.blocked_by)
            self._update_blocks(edited.id, added=new - old, removed=old - new)
        return edited

    def set_team_check(self, has_check: bool) -> None:
        """Notes on each task that is not completed whether the team has a check for all tasks."""

        def decide(current: Task) -> Transition:
            return Transition(current.replace(has_team_check=has_check), durable=False)

        for task in self.all():
            is_settled = task.completed or task.state is State.UNREADABLE
            if task.has_team_check != has_check and not is_settled:
                with suppress(NotFound):
                    self.change(task, decide)

    # Moves that need no claim

    def assign(
        self, task: TaskRef, member: str, *, by: str = names.HUMAN, notify: bool = True
    ) -> Task:
        """Keep a task for one member, and tell that member."""
        roster = self._store.roster.read()
        owner = membership.resolve(member, roster)

        def decide(current: Task) -> Transition:
            assigned = lifecycle.assign(current, owner, roster)
            notice = payloads.build(
                "task_assignment",
                task_id=current.id,
                subject=excerpt(current.subject),
                description=excerpt(current.description),
                assigned_by=by,
            )
            messages = [self._mail.compose(by, owner, notice)] if notify else []
            event = event_about(assigned, events.TaskAssigned, by, owner=owner)
            return Transition(assigned, [event], messages)

        assigned = self.change(task, decide)
        self._mail.flush_outbox()
        return assigned

    def retry(self, task: TaskRef, reason: str = "", *, by: str = names.HUMAN) -> Task:
        """Put a failed or cancelled task back on the board, with all its attempts.

        The next attempt is told the `reason`. The tasks that were cancelled along with this task
        come back too, unless they also wait for another cancelled task.
        """

        def decide(words: str, current: Task) -> Transition:
            who = "The user" if by == names.HUMAN else by
            advice = f"{who} reopened the task, and says: {words}" if words else ""
            reopened = lifecycle.retry(current, advice)
            shown = excerpt(words, SHOWN_LENGTH) or None
            event = event_about(reopened, events.TaskRetried, by, reason=shown)
            return Transition(reopened, [event])

        reason = envelope.check_text(reason, "The reason").strip()
        with self._store.tasks.exclusive():
            before = self.get(task)
            dependants = self.reopened_with(before)
            if before.state is State.CANCELLED:
                _refuse_cancelled(graph.cancelled_blockers(before, self._store.tasks.get))
            reopened = self.change(task, partial(decide, reason))
            for dependant in dependants:
                self.change(dependant, partial(decide, ""))
        return reopened

    def reopened_with(self, task: Task) -> list[Task]:
        """The tasks that a retry of this one would also put back on the board."""
        if task.state is not State.CANCELLED:
            return []
        return graph.reopened_with(task.id, self.by_id())

    def cancel(self, task: TaskRef, *, by: str = names.HUMAN) -> Task:
        """Drop a task that is no longer wanted, and the tasks that wait for it.

        Any work stays on its branch.
        """

        def decide(because_of: str | None, current: Task) -> Transition:
            cancelled = lifecycle.cancel(current, because_of=because_of)
            event = event_about(cancelled, events.TaskCancelled, by, because_of=because_of)
            return Transition(cancelled, [event], outcome=Outcome.CANCELLED)

        self._presence.require_authority(by, "cancel a task")
        with self._store.tasks.exclusive():
            cancelled = self.change(task, partial(decide, None))
            for dependant in graph.dependants(cancelled.id, self.by_id()):
                if dependant.state is State.PENDING and not dependant.hidden:
                    self.change(dependant, partial(decide, cancelled.id))
        return cancelled

    def cancelled_with(self, task: Task) -> list[Task]:
        """The tasks that were cancelled because they waited for this one."""
        cancelled = (each for each in self.all() if each.state is State.CANCELLED)
        return [each for each in cancelled if each.cancelled_with == task.id]

    def accept(self, task: TaskRef, *, by: str = names.HUMAN) -> Task:
        """Put a task's work into the merge queue, which merges it without its check or review."""

        def decide(current: Task) -> Transition:
            accepted = lifecycle.accept(current, by, self._store.ledger.now())
            return Transition(accepted, [event_about(accepted, events.TaskAccepted, by)])

        self._presence.require_authority(by, "accept a task's work")
        return self.change(task, decide)

    def delete(self, task: TaskRef, *, by: str = names.HUMAN) -> Task:
        """Remove a task. The tasks that waited for it wait no longer.

        Only the user or the lead may remove a task that has a check, a reviewer or work.
        """

        def decide(current: Task) -> Transition:
            if current.needs_a_run and by != names.SYSTEM:
                self._presence.require_authority(by, f"delete task {current.id}")
            deleted = lifecycle.delete(current)
            event = event_about(deleted, events.TaskDeleted, by)
            return Transition(deleted, [event], outcome=Outcome.CANCELLED)

        def unblock(other: Task) -> Change:
            return Change(other.replace(blocked_by=_without(other.blocked_by, deleted.id)))

        with self._store.tasks.exclusive():
            deleted = self.change(task, decide)
            self._update_blocks(deleted.id, removed=deleted.blocked_by)
            for dependant in deleted.blocks:
                self._store.tasks.update(dependant, unblock)
        return deleted

    def correct_files(self, tasks: Iterable[Task]) -> None:
        """Rewrite the files whose status shows a move that the rules did not allow."""

        def decide(current: Task) -> Transition:
            if current.status == status_in(current.record):
                # The file was read while another process was between the ledger and that file.
                raise Conflict(f"The file of task {current.id} is right.")
            shown = {"said": status_in(current.record), "status": current.status}
            event = event_about(current, events.TaskFileCorrected, names.SYSTEM, **shown)
            return Transition(current, [event])

        for task in tasks:
            if task.status != status_in(task.record):
                with suppress(Conflict, NotFound):
                    self.change(task, decide)

    def change(self, task: TaskRef, decide: Callable[[Task], Transition]) -> Task:
        """The one way in which a task changes. `decide` runs under the task's lock."""

        def change(current: Task) -> Change:
            if current.hidden:
                raise _no_such_task(task)
            transition = decide(contest.candidate_of(current, _candidate_in(task)))
            transition = transition._replace(task=contest.with_candidate(current, transition.task))
            return Change(
                transition.task,
                transition.events,
                transition.messages,
                self._attempts.changed_by(current, transition),
                transition.durable,
            )

        self._store.roster.read()
        changed = self._store.tasks.update(self.id_for(task), change)
        if changed is None:
            raise _no_such_task(task)
        if self._shortlist:
            self._shortlist.note(changed)
        return contest.candidate_of(changed, _candidate_in(task))

    def _recall(self, task_id: str) -> Task | None:
        recalled = self._store.ledger.tasks.get(task_id) if task_id.isdecimal() else None
        return recalled or self._store.tasks.get(task_id)

    def _member_or_role(self, name: str | None, may_join_later: bool) -> str | None:
        roster = self._store.roster.read()
        if name is None or roster.members_called(name):
            return name
        try:
            return membership.resolve(name, roster)
        except NotFound:
            if not may_join_later:
                raise
            return membership.check_new_name(name)

    def _refuse_unfinishable(self, new: NewTask, by: str) -> None:
        blockers = self._blockers(new.after)
        _refuse_cancelled([each.id for each in blockers if each.state is State.CANCELLED])
        if new.reviewer is None and new.candidates == 1:
            return
        roster, hosts = self._store.roster.read(), self._presence.hosts
        # A lead adds its tasks first, and starts the members for them afterwards.
        lifecycle.refuse_unfinishable(new.as_task("0"), roster, more_may_join=by == roster.lead)
        run = hosts.latest_run()
        if run and not run.worktrees and hosts.running():
            raise BadInput(
                "A reviewer or several candidates need worktrees, and the team's run has none.",
                'Leave those out, or run the team with workspace = "worktree".',
            )

    def _blockers(self, tasks: Sequence[TaskRef]) -> list[Task]:
        if isinstance(tasks, str | Task):
            raise TypeError("`after` takes a list of tasks or ids")
        return list({blocker.id: blocker for blocker in map(self.get, tasks)}.values())

    def _new_blockers(self, task: Task, after: Sequence[TaskRef]) -> tuple[str, ...]:
        kept = [blocker for blocker in map(id_of, after) if blocker in task.blocked_by]
        others = [blocker for blocker in after if id_of(blocker) not in kept]
        added = [blocker.id for blocker in self._blockers(others)]
        graph.refuse_cycle(task.id, added, self._store.tasks.get)
        return tuple(dict.fromkeys(kept + added))

    def _update_blocks(
        self, task_id: str, added: Iterable[str] = (), removed: Iterable[str] = ()
    ) -> None:
        """Claude Code records a dependency on both tasks. crewpost reads only `blockedBy`."""

        def add(blocker: Task) -> Change:
            blocks = (*_without(blocker.blocks, task_id), task_id)
            return Change(blocker.replace(blocks=blocks), durable=False)

        def remove(blocker: Task) -> Change:
            return Change(blocker.replace(blocks=_without(blocker.blocks, task_id)), durable=False)

        for blockers, change in (added, add), (removed, remove):
            for blocker in blockers:
                # The task itself is stored by now, and must be reported as stored.
                with suppress(StoreError):
                    self._store.tasks.update(blocker, change)


def _refuse_cancelled(blockers: Sequence[str]) -> None:
    if blockers:
        raise Conflict(
            f"The blocker {blockers[0]} was cancelled, so this task could never start.",
            f"Drop that blocker, or run `crewpost tasks retry {blockers[0]}` first.",
        )


def _candidate_in(task: TaskRef) -> int:
    return task.candidate if isinstance(task, Task) else 0


def _without(ids: tuple[str, ...], unwanted: str) -> tuple[str, ...]:
    return tuple(task_id for task_id in ids if task_id != unwanted)


def _no_such_task(task: TaskRef) -> NotFound:
    return NotFound(f"There is no task {id_of(task)[:40]!r}.", "See `crewpost tasks list`.")
