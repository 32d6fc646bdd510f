"""The task board: what there is to do, and in which order. `claims` has who does it."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from crewpost.errors import BadInput, Conflict, NotFound, StoreError, choices
from crewpost.model import envelope, graph, limits, names, paths, payloads
from crewpost.model.events import Event
from crewpost.model.plaintext import excerpt
from crewpost.model.task import COMPLETED, DEFAULT_ATTEMPTS, DELETED, IN_PROGRESS, PENDING, Task
from crewpost.model.work import DEFAULT_ROUNDS, OPEN
from crewpost.store.contract import Change, Store
from crewpost.team import membership as rosters
from crewpost.team.mail.mailbox import Mail
from crewpost.team.tasks.shortlist import Shortlist

TaskRef = Task | str | int


class NewTask(NamedTuple):
    subject: str
    description: str = ""
    after: Sequence[TaskRef] = ()
    """Ids of tasks on the board."""
    key: str | None = None
    after_keys: Sequence[str] = ()
    """Keys of tasks that are added in the same call."""
    group: str | None = None
    max_attempts: int = DEFAULT_ATTEMPTS
    check: str | None = None
    timeout: float | None = None
    definition: str | None = None
    paths: Sequence[str] = ()
    reviewer: str | None = None
    max_rounds: int = DEFAULT_ROUNDS


def id_of(task: TaskRef) -> str:
    return task.id if isinstance(task, Task) else str(task).strip().removeprefix("#")


class Board:
    def __init__(self, store: Store, mail: Mail) -> None:
        self._store = store
        self._mail = mail
        self._shortlist: Shortlist | None = None

    def shortlist(self, *, fresh: bool = False) -> Shortlist:
        recent = self._shortlist
        if fresh or not (recent and recent.is_recent):
            recent = self._shortlist = Shortlist(lambda: self.by_id(0 if fresh else 1))
        return recent

    def by_id(self, max_age: float = 0) -> dict[str, Task]:
        """Every record by id, hidden ones included: the input to `protocol.graph`."""
        return self._store.tasks.all(max_age)

    def all(self) -> list[Task]:
        """In the order of their ids."""
        return [task for task in self.by_id().values() if not task.hidden]

    def wiped(self) -> list[Task]:
        """Tasks that left the board without being deleted. Claude Code wipes a finished list."""
        present = self.by_id(max_age=1)
        gone = (task_id for task_id in self._store.ledger.task_ids() if task_id not in present)
        return [task for task in map(self._recall, gone) if task and not task.hidden]

    def ready(self) -> list[Task]:
        """Pending tasks with no owner and no open blocker, by id."""
        return graph.ready(self.by_id())

    def critical_path(self) -> list[Task]:
        """The longest chain of unfinished tasks."""
        return graph.critical_path(self.by_id())

    def draw(self, form: str = "text") -> str:
        """The dependencies, as `text`, `mermaid` or `dot`."""
        from crewpost.model.drawing import FORMATS

        if form not in FORMATS:
            raise BadInput(f"{form!r} is not a format.", choices(form, FORMATS, "formats"))
        return FORMATS[form](self.by_id())

    def get(self, task: TaskRef) -> Task:
        """As it is now. Raises NotFound."""
        found = self._store.tasks.get(self._id(task))
        if found is None or found.status == DELETED:
            raise _no_such(task)
        return found

    def state(self, task: Task) -> str:
        return graph.state(task, self._store.tasks.get)

    def inputs(self, task: Task) -> dict[str, str | None]:
        """The result of each blocker, under its key or else its id."""
        # From the ledger, which still has them once Claude Code has wiped a finished list.
        blockers = [self._recall(blocker) for blocker in task.blocked_by]
        return {blocker.key or blocker.id: blocker.result for blocker in blockers if blocker}

    def add(
        self,
        subject: str,
        description: str = "",
        *,
        after: Sequence[TaskRef] = (),
        group: str | None = None,
        paths: Sequence[str] = (),
        reviewer: str | None = None,
        by: str = names.HUMAN,
    ) -> Task:
        """`group` keeps the task for one member, or for members of one role."""
        new = NewTask(subject, description, after, paths=paths)
        new = new._replace(
            group=self._member_or_role(group), reviewer=self._member_or_role(reviewer)
        )
        return self.add_many([new], by=by)[0]

    def add_many(self, new: Sequence[NewTask], *, by: str = names.HUMAN) -> list[Task]:
        for spec in new:
            check_words(spec.subject, spec.description)
        self._store.roster.read()
        with self._store.tasks.exclusive():
            if self._store.tasks.count() + len(new) > limits.TASKS:
                raise BadInput(
                    f"A board holds at most {limits.TASKS:,} tasks.", "Delete finished ones."
                )
            blockers = [self._existing(task.after) for task in new]
            added = self._store.tasks.create(lambda first: _number(new, blockers, first, by))
            for task, earlier in zip(added, blockers, strict=True):
                self._relink(task.id, added=earlier)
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
        if unknown := fields.keys() - (set(NewTask._fields) - {"after_keys"}):
            raise TypeError(f"a task has no editable field {min(unknown)!r}")
        with self._store.tasks.exclusive():
            before = self.get(task)
            if after is not None:
                kept = tuple(
                    blocker for blocker in map(id_of, after) if blocker in before.blocked_by
                )
                added = self._existing([ref for ref in after if id_of(ref) not in kept])
                graph.refuse_cycle(before.id, added, self._store.tasks.get)
                fields["blocked_by"] = tuple(dict.fromkeys(kept + added))

            def change(current: Task) -> Change:
                edited = current._replace(**fields)
                check_words(edited.subject, edited.description)
                return moved(edited, "task_edited", by, changed=sorted(fields))

            edited = self.change(task, change)
            was, now = set(before.blocked_by), set(edited.blocked_by)
            self._relink(edited.id, added=now - was, removed=was - now)
        return edited

    def assign(
        self, task: TaskRef, member: str, *, by: str = names.HUMAN, notify: bool = True
    ) -> Task:
        """Keep a task for one member, and tell that member."""
        owner = rosters.resolve(member, self._store.roster.read())

        def change(current: Task) -> Change:
            refuse_finished(current)
            if current.status == IN_PROGRESS and current.owner not in (None, owner):
                raise Conflict(
                    f"{current.owner} is working on task {current.id}.",
                    f"Take it back first, with `crewpost tasks release {current.id}`.",
                )
            notice = payloads.build(
                "task_assignment",
                task_id=current.id,
                subject=excerpt(current.subject),
                description=excerpt(current.description),
                assigned_by=by,
            )
            assigned = moved(current._replace(owner=owner), "task_assigned", by, owner=owner)
            return assigned._replace(letters=[self._mail.compose(by, owner, notice)] * notify)

        assigned = self.change(task, change)
        self._mail.flush_outbox()
        return assigned

    def retry(self, task: TaskRef, *, by: str = names.HUMAN) -> Task:
        """Put a failed task back on the board, with all its attempts."""

        def change(current: Task) -> Change:
            if not current.failed:
                raise Conflict(
                    f"Task {current.id} has not failed.", "Only a failed task can be retried."
                )
            work = (
                current.work and current.work._replace(stage=OPEN, rounds=0, attempts=-1)._asdict()
            )
            reopened = current._replace(owner=None, attempts=0, error=None, work_record=work)
            return moved(reopened, "task_retried", by)

        return self.change(task, change)

    def delete(self, task: TaskRef, *, by: str = names.HUMAN) -> Task:
        """Tasks that waited for it wait no longer."""
        with self._store.tasks.exclusive():
            deleted = self.change(
                task, lambda current: moved(current._replace(status=DELETED), "task_deleted", by)
            )
            self._relink(deleted.id, removed=deleted.blocked_by)
            for dependant in deleted.blocks:
                self._store.tasks.update(
                    dependant,
                    lambda other: Change(
                        other._replace(blocked_by=_without(other.blocked_by, deleted.id))
                    ),
                )
        return deleted

    def change(self, task: TaskRef, change: Callable[[Task], Change]) -> Task:
        def checked(current: Task) -> Change:
            if current.hidden:
                raise _no_such(task)
            return change(current)

        self._store.roster.read()
        changed = self._store.tasks.update(self._id(task), checked)
        if changed is None:
            raise _no_such(task)
        if shortlist := self._shortlist:
            shortlist.note(changed)
        return changed

    def _id(self, task: TaskRef) -> str:
        """A team file's key serves as well."""
        if (stated := id_of(task)).isdecimal():
            return stated
        return next((each.id for each in self.all() if each.key == stated), stated)

    def _member_or_role(self, name: str | None) -> str | None:
        if name is None or name in map((roster := self._store.roster.read()).role, roster.members):
            return name
        return rosters.resolve(name, roster)

    def _recall(self, task_id: str) -> Task | None:
        recalled = self._store.ledger.recall_task(task_id) if task_id.isdecimal() else None
        return recalled or self._store.tasks.get(task_id)

    def _existing(self, tasks: Sequence[TaskRef]) -> tuple[str, ...]:
        if isinstance(tasks, str | Task):
            raise TypeError("`after` takes a list of tasks or ids")
        return tuple(dict.fromkeys(self.get(task).id for task in tasks))

    def _relink(self, task_id: str, added: Iterable[str] = (), removed: Iterable[str] = ()) -> None:
        """Claude Code records a dependency on both tasks. We read only `blockedBy`."""

        def link(other: Task) -> Change:
            blocks = (*_without(other.blocks, task_id), task_id)
            return Change(other._replace(blocks=blocks), durable=False)

        def unlink(other: Task) -> Change:
            return Change(other._replace(blocks=_without(other.blocks, task_id)), durable=False)

        for blockers, change in (added, link), (removed, unlink):
            for blocker in blockers:
                with suppress(StoreError):  # the task itself is stored, and must be reported so
                    self._store.tasks.update(blocker, change)


def moved(task: Task, event: str, actor: str, **details: object) -> Change:
    return Change(task, [Event(event, actor, task.id, {"subject": task.subject[:200], **details})])


def refuse_finished(task: Task) -> None:
    if task.status == COMPLETED:
        raise Conflict(f"Task {task.id} is completed.", "Add a new task for further work.")
    if task.failed:
        raise Conflict(f"Task {task.id} has failed.", f"Run `crewpost tasks retry {task.id}`.")


def _number(
    new: Sequence[NewTask], blockers: list[tuple[str, ...]], first: int, by: str
) -> list[Change]:
    ids = [str(first + index) for index in range(len(new))]
    by_key = {task.key: task_id for task, task_id in zip(new, ids, strict=True)}
    try:
        inner = {i: [by_key[key] for key in t.after_keys] for i, t in zip(ids, new, strict=True)}
    except KeyError as error:
        raise NotFound(f"No new task has the key {error}.", "Add it in the same call.") from None
    blocks: dict[str, list[str]] = {task_id: [] for task_id in ids}
    for task_id, earlier in inner.items():
        for blocker in dict.fromkeys(earlier):
            blocks[blocker].append(task_id)
    changes = []
    # Blockers are stored first. A missing one holds nothing up, and a kill may come midway.
    for task_id in graph.in_order(inner) if any(inner.values()) else ids:
        index = int(task_id) - first
        spec = new[index]
        blocked_by = tuple(dict.fromkeys((*blockers[index], *inner[task_id])))
        task = Task(
            task_id,
            spec.subject,
            spec.description,
            PENDING,
            None,
            blocked_by,
            tuple(blocks[task_id]),
            record={},
            key=spec.key,
            group=spec.group,
            max_attempts=spec.max_attempts,
            check=spec.check,
            timeout=spec.timeout,
            definition=spec.definition,
            paths=tuple(map(paths.check, spec.paths)),
            reviewer=spec.reviewer,
            max_rounds=spec.max_rounds,
        )
        changes.append(moved(task, "task_added", by))
    return changes


def check_words(subject: str, description: str) -> None:
    if not subject.strip():
        raise BadInput("A task needs a subject.", "Say in a line what is to be done.")
    envelope.check_text(subject, "The subject")
    envelope.check_text(description, "The description")


def _without(ids: tuple[str, ...], unwanted: str) -> tuple[str, ...]:
    return tuple(task_id for task_id in ids if task_id != unwanted)


def _no_such(task: TaskRef) -> NotFound:
    return NotFound(f"There is no task {id_of(task)[:40]!r}.", "See `crewpost tasks list`.")
