"""Who gets which task, and whom mail wakes."""

from collections.abc import Iterator

from crewpost.errors import Conflict, NotFound
from crewpost.model import graph, names, stamps
from crewpost.model.roster import Roster
from crewpost.model.task import Task
from crewpost.runtime.pool import Crew
from crewpost.runtime.worker.conversation import MOST_IDLE_TURNS
from crewpost.runtime.worker.worker import Job, Worker
from crewpost.team.liveness import presence
from crewpost.team.tasks.claims import fits

_LULL_SECONDS = 300


class Dispatcher:
    def __init__(self, crew: Crew) -> None:
        self._crew = crew
        self._team = crew.run.team
        self.tasks_started = 0
        self.board_is_stale = False

    def dispatch(self) -> None:
        free = []
        for worker in self._crew:
            if worker.available and (reason := worker.desk.exhausted):
                worker.desk.enter(presence.IDLE, reason)
            elif worker.available:
                free.append(worker)
        if not free:
            return
        roster, covered = self._team.roster, self._covered()
        # A task is not offered again while a member is still on it, whatever the board says.
        held = {job.task.id for worker in self._crew if (job := worker.job) and job.task}
        for task in self._startable():
            # What was sent back goes to its author, who knows it, if that one is free.
            last = (task.work and task.work.author) or task.holder
            liked = sorted(free, key=lambda worker: worker.name != last) if last else free
            offers = ((w, name) for w in liked if (name := _takes_as(w, task, roster, covered)))
            if task.id not in held and (offer := next(offers, None)) and self._give(task, *offer):
                free.remove(offer[0])
                if not free:
                    return
        for worker in free:
            if _mail_wakes(worker) and (mail := worker.inbox.take()).messages:
                worker.give(Job(None, mail))
            else:
                worker.desk.enter(presence.IDLE)

    def has_work(self) -> bool:
        """Whether a member has a job, or will have one once it has started or rested."""
        roster, covered, tasks = self._team.roster, self._covered(), list(self._startable())

        def is_needed(worker: Worker) -> bool:
            if worker.conversation.awaits_team:
                return worker.inbox.wakes
            if worker.job or not worker.is_staying or worker.agent.wanted_by_person:
                return True
            takes = (_takes_as(worker, task, roster, covered) for task in tasks)
            return not worker.desk.exhausted and (_mail_wakes(worker) or any(takes))

        return any(map(is_needed, self._crew))

    def _startable(self) -> Iterator[Task]:
        tasks = self._team.tasks.by_id(max_age=float("inf"))
        return (task for task in graph.startable(tasks) if not graph.obstacle(task, tasks))

    def _covered(self) -> list[Worker]:
        """The members whose tasks go to their fallback for now."""
        workers = self._crew.workers.values()
        return [w for w in workers if w.spec.fallback and (w.rate_limited or w.ended)]

    def _give(self, task: Task, worker: Worker, name: str) -> bool:
        try:
            claimed = self._team.claims.claim(worker.name, task, supervised=True, instead_of=name)
        except (Conflict, NotFound):
            self.board_is_stale = True
            return False
        checked = claimed._replace(check=claimed.check or worker.spec.check)
        worker.give(Job(checked, worker.inbox.take()))
        self.tasks_started += 1
        for other in self._crew:
            other.conversation.turns_left = MOST_IDLE_TURNS
        return True


def _takes_as(worker: Worker, task: Task, roster: Roster, covered: list[Worker]) -> str | None:
    """The member in whose right the worker may take the task: itself, or one that it covers."""
    if (worker.spec.leads or roster.made_by_claude_code) and not (task.owner or task.group):
        return None  # a lead does not do the work, and Claude Code's lead shares it out itself
    if task.needs_worktree and not worker.spec.worktree:
        return None
    if fits(task, worker.name, roster):
        return worker.name
    mine = (other for other in covered if other.spec.fallback in (worker.name, worker.spec.group))
    return next((other.name for other in mine if fits(task, other.name, roster)), None)


def _mail_wakes(worker: Worker) -> bool:
    if worker.inbox.wakes and worker.conversation.turns_left < MOST_IDLE_TURNS:
        # The person's words are no runaway, and nor is mail that comes after a long silence.
        lull = stamps.iso(worker.desk.activity.since + _LULL_SECONDS)
        new = [m for m in worker.desk.team.mail.peek(worker.name) if not m.redelivered]
        if any(message.sender == names.HUMAN or message.timestamp > lull for message in new):
            worker.conversation.turns_left = MOST_IDLE_TURNS
    return worker.inbox.wakes and worker.conversation.turns_left > 0
