"""Gives free members their next job: a task, a review, or their mail."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from crewpost.errors import Conflict, NotFound
from crewpost.model import lifecycle, names, scheduling, stamps
from crewpost.model.attempt import Outcome
from crewpost.model.graph import Tasks
from crewpost.model.scheduling import Offer, Taker
from crewpost.model.task import State
from crewpost.runtime.pool import WorkerPool
from crewpost.runtime.worker.job import Job
from crewpost.runtime.worker.worker import Worker

_LULL_SECONDS = 300


class Scheduler:
    """Carries out the choices of `model.scheduling` for one run."""

    def __init__(self, pool: WorkerPool) -> None:
        self._pool = pool
        self._run = pool.run
        self._team = pool.run.team
        self.tasks_started = 0
        self.board_is_stale = False
        """A claim was refused, so another process has changed the board."""
        self._ranking: list[str] = []
        self._ranked_count: int | None = None

    def note_rescan(self) -> None:
        """The board has been read anew, and its dependencies may have changed."""
        self.board_is_stale = False
        self._ranked_count = None

    def dispatch(self) -> None:
        self._decide_contests()
        free: dict[str, Worker] = {}
        # A member whose model is failing for another member is the last to be given a task.
        failing = {worker.wait.account for worker in self._pool if worker.wait.current}
        for worker in sorted(self._pool, key=lambda each: each.wait.account in failing):
            if worker.available and worker.context.exhausted:
                worker.show_idle()
            elif worker.available:
                free[worker.name] = worker
        if not free:
            return
        refused: set[tuple[str, int]] = set()
        while offer := self._first_refused(free, refused):
            refused.add((offer.task.id, offer.task.candidate))
        self._take_from_waiting(list(free.values()))
        for worker in free.values():
            mail = worker.inbox.take() if _mail_wakes(worker) else None
            if mail and mail.messages:
                worker.give(Job(None, mail))
            else:
                worker.show_idle()

    def has_work(self) -> bool:
        """Whether a member has a job, or will have one once it has started or rested."""

        def is_needed(worker: Worker) -> bool:
            if worker.conversation.awaits_team:
                return worker.inbox.wakes
            if worker.job or not worker.is_staying or worker.agent.wanted_by_user:
                return True
            if worker.context.exhausted:
                return False
            return self.has_work_for(worker)

        return any(map(is_needed, self._pool))

    def has_work_for(self, worker: Worker) -> bool:
        return _mail_wakes(worker) or any(self._offers([worker], set()))

    def _take_from_waiting(self, free: list[Worker]) -> None:
        """A member that waits for its provider keeps its task until another member can do it."""
        for waiting in self._pool:
            task = waiting.job.task if waiting.job and waiting.wait.gives_way else None
            if task is None:
                continue
            released = lifecycle.set_back(task, Outcome.CUT_SHORT, "")
            for worker, taker in zip(free, self._as_takers(free), strict=True):
                may_take = scheduling.may_take(released, taker, self._team.roster)
                if may_take and _can_relieve(worker, waiting):
                    waiting.abandon_job(f"{waiting.name} waits for its model's provider")
                    free.remove(worker)
                    break

    def _first_refused(
        self, free: dict[str, Worker], refused: set[tuple[str, int]]
    ) -> Offer | None:
        """Hands tasks to the free workers, and takes those out of `free`, until a claim fails."""
        for offer in self._offers(list(free.values()), refused):
            if not self._give(offer, free[offer.member]):
                return offer
            del free[offer.member]
        return None

    def _offers(self, workers: Sequence[Worker], refused: set[tuple[str, int]]) -> Iterator[Offer]:
        tasks = self._team.tasks.by_id(max_age=float("inf"))
        # A task is not offered again while a member is still on it, whatever the board says.
        jobs = (worker.job.task for worker in self._pool if worker.job)
        held = {(task.id, task.candidate) for task in jobs if task}
        takers, everyone = self._as_takers(workers), self._as_takers(self._pool)
        roster = self._team.roster
        return scheduling.offers(tasks, self._rank(tasks), takers, roster, held | refused, everyone)

    def _as_takers(self, workers: Iterable[Worker]) -> list[Taker]:
        absent = [w for w in self._pool.workers.values() if w.wait.gives_way or w.ended]
        return [_as_taker(worker, absent) for worker in workers]

    def _decide_contests(self) -> None:
        tasks = self._team.tasks.by_id(max_age=float("inf")).values()
        for task in [task for task in tasks if task.state is State.COMPETING]:
            roster, presence = self._team.roster, self._team.presence
            elsewhere = [name for name in roster.members if name not in self._pool.workers]
            everyone = self._as_takers(self._pool) + [
                Taker(name, name == roster.lead, has_worktree=True)
                for name in filter(presence.is_supervised, elsewhere)
            ]
            if scheduling.is_decidable(task, everyone, roster):
                with suppress(Conflict, NotFound):
                    self._team.supervised.decide_contest(task)
                self._pool.changed.set()

    def _rank(self, tasks: Tasks) -> list[str]:
        # Ranking walks the whole graph, so it is done again only if the board has new tasks.
        if len(tasks) != self._ranked_count:
            self._ranking, self._ranked_count = scheduling.rank(tasks), len(tasks)
        return self._ranking

    def _give(self, offer: Offer, worker: Worker) -> bool:
        check = self._run.check_of(offer.task)
        try:
            claimed = self._team.supervised.claim(
                worker.name,
                offer.task,
                instead_of=offer.in_the_right_of,
                is_judged=check is not None or worker.spec.worktree,
            )
        except (Conflict, NotFound):
            self.board_is_stale = True
            return False
        worker.give(
            Job(claimed.replace(check=check.command if check else None), worker.inbox.take())
        )
        self.tasks_started += 1
        for other in self._pool:
            other.conversation.idle_turns.note_task_started()
        return True


def _as_taker(worker: Worker, absent: Sequence[Worker]) -> Taker:
    own_names = worker.spec.known_as
    stands_in_for = tuple(other.name for other in absent if other.spec.fallback in own_names)
    spec = worker.spec
    return Taker(spec.name, spec.leads, spec.worktree, spec.backend_name, stands_in_for)


def _can_relieve(worker: Worker, waiting: Worker) -> bool:
    is_fallback = waiting.spec.fallback in worker.spec.known_as
    has_other_model = worker.wait.account is not waiting.wait.account
    sees_the_work = worker.spec.worktree or not waiting.spec.worktree
    return (is_fallback or has_other_model) and sees_the_work and not worker.wait.is_failing


def _mail_wakes(worker: Worker) -> bool:
    if worker.inbox.wakes and worker.conversation.idle_turns.are_begun:
        # The user's words are no runaway, and nor is mail that comes after a long silence.
        lull = stamps.iso(worker.context.activity.current.since + _LULL_SECONDS)
        new = [m for m in worker.context.team.mail.peek(worker.name) if not m.redelivered]
        if any(message.sender == names.HUMAN or message.timestamp > lull for message in new):
            worker.conversation.idle_turns.reset()
    return worker.inbox.wakes and not worker.conversation.idle_turns.spent
