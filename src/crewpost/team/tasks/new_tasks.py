"""What a task is made from, and how a batch of new tasks gets its ids."""

from collections.abc import Sequence
from typing import NamedTuple

from crewpost.errors import BadInput, NotFound
from crewpost.model import envelope, graph, limits, paths
from crewpost.model.roster import Roster
from crewpost.model.task import DEFAULT_ATTEMPTS, DEFAULT_ROUNDS, Source, Task

TaskRef = Task | str | int


class NewTask(NamedTuple):
    """A task that is not yet on the board."""

    subject: str
    description: str = ""
    after: Sequence[TaskRef] = ()
    """Blockers that are on the board."""
    key: str | None = None
    after_keys: Sequence[str] = ()
    """The keys of blockers that are added in the same call."""
    group: str | None = None
    max_attempts: int = DEFAULT_ATTEMPTS
    check: str | None = None
    timeout: float | None = None
    definition: str | None = None
    paths: Sequence[str] = ()
    reviewer: str | None = None
    max_rounds: int = DEFAULT_ROUNDS
    candidates: int = 1
    source: Source | None = None

    def as_task(self, task_id: str) -> Task:
        """The task, without its blockers."""
        if not 1 <= self.candidates <= limits.CANDIDATES:
            raise BadInput(
                f"A task cannot have {self.candidates} candidates.",
                f"Give a number from 1 to {limits.CANDIDATES}.",
            )
        return Task(
            task_id,
            self.subject,
            self.description,
            key=self.key,
            group=self.group,
            max_attempts=self.max_attempts,
            check=self.check,
            timeout=self.timeout,
            definition=self.definition,
            paths=tuple(map(paths.check, self.paths)),
            reviewer=self.reviewer,
            max_rounds=self.max_rounds,
            candidates=self.candidates,
            source=self.source,
        )


def takes_team_reviewer(task: Task | NewTask, reviewer: str, roster: Roster) -> bool:
    """A task does not if it has a reviewer of its own, or is for the lead or for that reviewer."""
    return task.reviewer is None and task.group not in (roster.lead, reviewer)


def under_team_reviewer(new: Sequence[NewTask], reviewer: str, roster: Roster) -> list[NewTask]:
    return [
        task._replace(reviewer=reviewer) if takes_team_reviewer(task, reviewer, roster) else task
        for task in new
    ]


def id_of(task: TaskRef) -> str:
    return task.id if isinstance(task, Task) else str(task).strip().removeprefix("#")


def check_words(subject: str, description: str) -> None:
    if not subject.strip():
        raise BadInput("A task needs a subject.", "Say in a line what is to be done.")
    envelope.check_text(subject, "The subject")
    envelope.check_text(description, "The description")


def numbered(new: Sequence[NewTask], blockers: Sequence[tuple[str, ...]], first: int) -> list[Task]:
    """The tasks with ids from `first` on. `blockers` has each one's blockers on the board.

    A task comes after its blockers in the list. A missing blocker holds nothing up, and a kill may
    come when only some of the tasks are stored.
    """
    ids = [str(first + index) for index in range(len(new))]
    id_of_key = {task.key: task_id for task, task_id in zip(new, ids, strict=True)}
    new_blockers: dict[str, list[str]] = {}
    blocks: dict[str, list[str]] = {task_id: [] for task_id in ids}
    for task, task_id in zip(new, ids, strict=True):
        new_blockers[task_id] = []
        for key in dict.fromkeys(task.after_keys):
            if key not in id_of_key:
                raise NotFound(
                    f"No new task has the key {key!r}.", "Add that task in the same call."
                )
            new_blockers[task_id].append(id_of_key[key])
            blocks[id_of_key[key]].append(task_id)

    tasks = []
    for task_id in graph.in_order(new_blockers) if any(new_blockers.values()) else ids:
        index = int(task_id) - first
        blocked_by = (*blockers[index], *new_blockers[task_id])
        made = new[index].as_task(task_id)
        tasks.append(made.replace(blocked_by=blocked_by, blocks=tuple(blocks[task_id])))
    return tasks
