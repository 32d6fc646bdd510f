"""Claims that members make themselves. Each raises the task's fence, which shuts out the last."""

from collections.abc import Iterable
from contextlib import suppress

from crewpost.errors import BadInput, Conflict, NotFound
from crewpost.model import graph, lifecycle, limits, names
from crewpost.model.attempt import Outcome
from crewpost.model.events import tasks as events
from crewpost.model.jsontext import Record
from crewpost.model.lifecycle import Situation
from crewpost.model.plaintext import excerpt
from crewpost.model.task import CLAIMED, Claim, State, Task
from crewpost.store.contract import Store
from crewpost.team.liveness.presence import Presence
from crewpost.team.mail.mailbox import Mail
from crewpost.team.tasks.board import Board
from crewpost.team.tasks.new_tasks import TaskRef
from crewpost.team.tasks.transitions import SHOWN_LENGTH, Transition, event_about


class Claims:
    """Taking, finishing and giving up tasks."""

    def __init__(self, store: Store, board: Board, mail: Mail, presence: Presence) -> None:
        self._store = store
        self._board = board
        self._mail = mail
        self._presence = presence

    def claim_next(self, member: str, *, ttl: float | None = None) -> Task | None:
        """The first task that is assigned to the member, or else ready and open to it."""
        roster = self._store.roster.read()
        for fresh in (False, True):
            self.free_abandoned(self._board.shortlist(fresh=fresh).owned())
            shortlist = self._board.shortlist()
            for task in shortlist.startable(member):
                if not lifecycle.is_open_to(task, member, roster):
                    continue
                try:
                    return self.claim(member, task, ttl=ttl)
                except (Conflict, NotFound):
                    shortlist.note(self._store.tasks.get(task.id) or lifecycle.delete(task))
        return None

    def claim(self, member: str, task: TaskRef, *, ttl: float | None = None) -> Task:
        """Without `ttl`, the claim lasts until it is ended, or its member is dead."""
        return self.take(task, Claim(member, self._store.ledger.now(), self._expiry(ttl)))

    def take(self, task: TaskRef, claim: Claim, *, instead_of: str | None = None) -> Task:
        """With `instead_of`, the claimant stands in for the member whom the task is for."""

        def decide(current: Task) -> Transition:
            now = claim.replace(at=self._store.ledger.now())
            claimed = lifecycle.claim(current, now, self._situation(current), instead_of=instead_of)
            details: Record = {"fence": claimed.fence, "review": claimed.state is State.REVIEWING}
            details["candidate"] = claimed.candidate or None
            event = event_about(claimed, events.TaskClaimed, claim.member, **details)
            return Transition(claimed, [event], durable=not claim.supervised)

        self._presence.sessions.record_if_dead(claim.member)
        try:
            return self._board.change(task, decide)
        except Conflict:
            if not self.free_abandoned([self._board.get(task)]):
                raise
        return self._board.change(task, decide)

    def renew(self, member: str, task: TaskRef, ttl: float, fence: int | None = None) -> Task:
        def decide(current: Task) -> Transition:
            expires, now = self._expiry(ttl), self._store.ledger.now()
            renewed = lifecycle.renew(current, member, _fence(task, fence), expires, now)
            return Transition(renewed, [event_about(renewed, events.TaskRenewed, member)])

        return self._board.change(task, decide)

    def complete(
        self, member: str, task: TaskRef, result: str | None = None, fence: int | None = None
    ) -> Task:
        if result is not None and len(result) > limits.LINE_BYTES:
            raise BadInput("The result is over the limit of 64 MiB.", "Give a file's path instead.")

        def decide(current: Task) -> Transition:
            situation = self._situation(current)
            done = lifecycle.complete(current, member, result, situation, _fence(task, fence))
            if current.needs_a_run:
                self._presence.require_authority(member, f"finish task {current.id} unchecked")
            shown = excerpt(result, SHOWN_LENGTH) if result else result
            event = event_about(done, events.TaskCompleted, member, result=shown)
            return Transition(done, [event], outcome=Outcome.DONE, report=result)

        return self._board.change(task, decide)

    def fail(self, member: str, task: TaskRef, reason: str, fence: int | None = None) -> Task:
        def decide(current: Task) -> Transition:
            situation = self._situation(current)
            failed = lifecycle.fail(current, member, reason, situation, _fence(task, fence))
            details = {"reason": excerpt(reason, SHOWN_LENGTH), "attempts": failed.attempts}
            event = event_about(failed, events.TaskFailed, member, **details)
            return Transition(failed, [event], outcome=Outcome.GAVE_UP, reason=reason)

        return self._board.change(task, decide)

    def release(
        self, member: str, task: TaskRef, fence: int | None = None, *, by: str | None = None
    ) -> Task:
        """Give a task up. The lead and the user may also take a task from its member."""
        roster = self._store.roster.read()

        def decide(current: Task) -> Transition:
            released = lifecycle.release(current, member, _fence(task, fence), roster)
            owner = current.claimant or current.owner
            event = event_about(released, events.TaskReleased, by or member, owner=owner)
            return Transition(released, [event], reason=f"{by or member} released the task.")

        return self._board.change(task, decide)

    def free_abandoned(self, tasks: Iterable[Task]) -> list[Task]:
        """Release the tasks whose lease has run out or whose member is dead, and tell the lead."""
        freed = []
        for task in [task for task in tasks if task.state in CLAIMED]:
            if self._abandonment(task):
                with suppress(Conflict, NotFound):
                    freed.append(self._board.change(task, self._free))
        if freed:
            self._mail.flush_outbox()
        return freed

    def _free(self, task: Task) -> Transition:
        reason = self._abandonment(task)
        if reason is None:
            raise Conflict(f"Task {task.id} is not abandoned.")
        roster = self._store.roster.read()
        freed = lifecycle.release(task, names.HUMAN, None, roster)
        details = {"owner": task.claimant, "reason": reason}
        event = event_about(freed, events.TaskReleased, names.SYSTEM, **details)
        text = f"Task {excerpt(task.label, 200)} is back on the board: {reason}."
        notice = self._mail.compose(names.SYSTEM, roster.overseer_of(names.SYSTEM), text)
        return Transition(freed, [event], [notice], reason=reason)

    def _abandonment(self, task: Task) -> str | None:
        """Why the task's claim is void, if it is."""
        member, claim = task.claimant, task.claim
        if member is None:
            return None
        if claim and claim.expires is not None and claim.expires <= self._store.ledger.now():
            return f"the lease of {member} ran out"
        if claim and claim.supervised and self._presence.has_lost_its_host(member):
            return f"the host of {member} has fallen silent"
        if not self._presence.is_gone(member, self._store.roster.read()):
            return None
        # Someone who claims by hand under a stopped member's name is not that dead process.
        ended = self._presence.last_life_ended(member)
        if ended and claim and not claim.supervised and claim.at > ended:
            return None
        return f"its owner {member} is no longer running"

    def _situation(self, task: Task) -> Situation:
        overlapping = None
        if task.paths and task.state is State.PENDING:
            overlapping = graph.overlapping(task, graph.under_way(self._board.by_id()))
        run = self._presence.hosts.latest_run()
        return Situation(
            self._store.roster.read(),
            graph.open_blockers(task, self._store.tasks.get),
            overlapping.id if overlapping else None,
            has_team_check=bool(run and run.check),
        )

    def _expiry(self, ttl: float | None) -> float | None:
        if ttl is None:
            return None
        if not 0 <= ttl < 1e9:
            raise BadInput(f"A lease cannot last {ttl} seconds.", "Leave `ttl` out for no limit.")
        return self._store.ledger.now() + ttl


def _fence(task: TaskRef, stated: int | None) -> int | None:
    """The task that `claim` returned carries the fence of that claim."""
    if stated is None and isinstance(task, Task) and task.claim and not task.claim.supervised:
        return task.fence
    return stated
