"""Who holds a task. Every claim raises the task's fence, so a late holder cannot finish it."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

from crewpost.errors import BadInput, ClaimLost, Conflict, NotFound
from crewpost.model import graph, limits, names
from crewpost.model.envelope import OutgoingMessage
from crewpost.model.plaintext import excerpt
from crewpost.model.roster import Roster
from crewpost.model.task import COMPLETED, DELETED, FAILED_OWNER, IN_PROGRESS, PENDING, Task
from crewpost.model.work import APPROVED, IN_REVIEW, Work
from crewpost.store.contract import Change, Store
from crewpost.team.liveness.presence import Presence
from crewpost.team.mail.mailbox import Mail
from crewpost.team.tasks.board import Board, TaskRef, moved, refuse_finished


def fits(task: Task, member: str, roster: Roster) -> bool:
    if task.owner:
        return task.owner == member
    if task.work_record and (work := task.work) and work.stage in (IN_REVIEW, APPROVED):
        return task.reviewer in (member, roster.role(member), None) and member != work.author
    if task.reviewer == member:
        return False
    return task.group is None or task.group in (member, roster.role(member))


class Claims:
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
            for task in (t for t in shortlist.startable(member) if fits(t, member, roster)):
                try:
                    return self.claim(member, task, ttl=ttl)
                except (Conflict, NotFound):
                    shortlist.note(self._store.tasks.get(task.id) or task._replace(status=DELETED))
        return None

    def claim(
        self,
        member: str,
        task: TaskRef,
        *,
        ttl: float | None = None,
        supervised: bool = False,
        instead_of: str | None = None,
    ) -> Task:
        """Without `ttl`, it lasts until it is finished or released, or its member is dead.

        With `instead_of`, the member stands in for the one whom the task is for.
        """

        def change(current: Task) -> Change:
            self._refuse_claim(current, instead_of or member)
            if not supervised:
                self._refuse_unchecked(current, member)
            claimed = current._replace(
                status=IN_PROGRESS,
                owner=member,
                fence=current.fence + 1,
                holder=member,
                claimed_at=self._store.ledger.now(),
                expires=self._expiry(ttl),
                supervised=supervised,
                assigned=current.owner == member,
            )
            change = moved(claimed, "task_claimed", member, fence=claimed.fence)
            return change._replace(durable=not supervised)

        self._presence.sessions.bury(member)
        try:
            return self._board.change(task, change)
        except Conflict:
            if not self.free_abandoned([self._board.get(task)]):
                raise
        return self._board.change(task, change)

    def renew(self, member: str, task: TaskRef, ttl: float, fence: int | None = None) -> Task:
        def change(current: Task) -> Change:
            _require_holder(current, member, _fence(task, fence))
            return moved(current._replace(expires=self._expiry(ttl)), "task_renewed", member)

        return self._board.change(task, change)

    def confirm(self, member: str, task: Task) -> None:
        """Raises ClaimLost unless the claim that gave `task` still stands."""
        _require_holder(self._board.get(task), member, task.fence)

    def complete(
        self,
        member: str,
        task: TaskRef,
        result: str | None = None,
        fence: int | None = None,
        letters: Sequence[OutgoingMessage] = (),
    ) -> Task:
        if result is not None and len(result) > limits.LINE_BYTES:
            raise BadInput("The result is over the limit of 64 MiB.", "Give a file's path instead.")

        def change(current: Task) -> Change:
            self._require_finisher(current, member, _fence(task, fence))
            done = current._replace(
                status=COMPLETED,
                owner=member,
                result=result,
                error=None,
                attempts=current.attempts + 1,
            )
            shown = result and excerpt(result, 2_000)
            return moved(done, "task_completed", member, result=shown)._replace(letters=letters)

        return self._board.change(task, change)

    def fail(
        self,
        member: str,
        task: TaskRef,
        reason: str,
        fence: int | None = None,
        letters: Sequence[OutgoingMessage] = (),
        *,
        final: bool = True,
    ) -> Task:
        """Unless `final`, a task that has attempts left goes back on the board."""

        def change(current: Task) -> Change:
            self._require_finisher(current, member, _fence(task, fence))
            tried = _handed_back(current)._replace(attempts=current.attempts + 1, error=reason)
            event = "task_attempt_failed"
            if final or tried.attempts >= tried.max_attempts:
                tried, event = tried._replace(owner=FAILED_OWNER), "task_failed"
            details = {"reason": excerpt(reason, 2_000), "attempts": tried.attempts}
            return moved(tried, event, member, **details)._replace(letters=letters)

        return self._board.change(task, change)

    def release(
        self, member: str, task: TaskRef, fence: int | None = None, *, by: str | None = None
    ) -> Task:
        """Give a task up. The lead and the person may also take one from its owner."""
        leads = self._store.roster.read().leads(member)

        def change(current: Task) -> Change:
            refuse_finished(current)
            assignee = current.status == PENDING and current.owner == member
            if not (leads or assignee):
                _require_holder(current, member, _fence(task, fence))
            released = current._replace(status=PENDING, owner=None)
            return moved(released, "task_released", by or member, owner=current.owner)

        return self._board.change(task, change)

    def hand_back(self, task: Task, reason: str) -> Task:
        """Undo a claim whose work was cut short. The attempt is not counted."""

        def change(current: Task) -> Change:
            _require_holder(current, task.owner or "", task.fence or None)
            details = {"owner": current.owner, "reason": reason}
            return moved(_handed_back(current), "task_released", names.SYSTEM, **details)

        return self._board.change(task, change)

    def note_work(self, task: Task, work: Work) -> None:
        def change(current: Task) -> Change:
            _require_holder(current, task.owner or "", task.fence)
            return Change(current._replace(work_record=work._asdict()))

        self._board.change(task, change)

    def pass_on(self, task: Task, work: Work, feedback: str | None = None) -> None:
        """From its author to its reviewer, or back. No attempt is counted."""

        def change(current: Task) -> Change:
            _require_holder(current, member := task.owner or "", task.fence)
            passed = current._replace(
                status=PENDING, owner=None, error=feedback, work_record=work._asdict()
            )
            to = work.author if feedback else task.reviewer
            return moved(passed, "task_passed", member, to=to, reason=feedback)

        self._board.change(task, change)

    def recover(self, task: Task, reason: str) -> Task:
        """For a claim whose holder was killed: keep an ending that reached only the ledger."""
        saved = self._store.ledger.recall_task(task.id)
        if not (
            saved and saved.fence == task.fence and (saved.status == COMPLETED or saved.failed)
        ):
            return self.hand_back(task, reason)
        return self._board.change(
            task, lambda current: Change(current._replace(status=saved.status, owner=saved.owner))
        )

    def free_abandoned(self, tasks: Iterable[Task]) -> list[Task]:
        """Release the tasks whose lease has run out or whose owner is dead, and tell the lead."""
        freed = []
        for task in [task for task in tasks if task.status == IN_PROGRESS]:
            if self._abandonment(task):
                with suppress(Conflict, NotFound):
                    freed.append(self._board.change(task, self._free))
        if freed:
            self._mail.flush_outbox()
        return freed

    def _free(self, task: Task) -> Change:
        reason = self._abandonment(task) if task.status == IN_PROGRESS else None
        if reason is None:
            raise Conflict(f"Task {task.id} is not abandoned.")
        roster = self._store.roster.read()
        lead = roster.lead if roster.lead in roster.members else names.HUMAN
        notice = f"Task {excerpt(task.label, 200)} is back on the board: {reason}."
        freed = task._replace(status=PENDING, owner=None)
        change = moved(freed, "task_released", names.SYSTEM, owner=task.owner, reason=reason)
        return change._replace(letters=[self._mail.compose(names.SYSTEM, lead, notice)])

    def _abandonment(self, task: Task) -> str | None:
        if task.leased and task.expires is not None and task.expires <= self._store.ledger.now():
            return f"the lease of {task.owner} ran out"
        if task.leased and task.supervised and self._presence.has_lost_its_host(str(task.owner)):
            return f"the host of {task.owner} has fallen silent"
        if task.owner is None or not self._presence.is_gone(task.owner, self._store.roster.read()):
            return None
        # Someone who claims by hand under a stopped member's name is not that dead process.
        ended = self._presence.last_life_ended(task.owner)
        if ended and task.leased and not task.supervised and task.claimed_at > ended:
            return None
        return f"its owner {task.owner} is no longer running"

    def _refuse_claim(self, task: Task, member: str) -> None:
        refuse_finished(task)
        if task.owner and (task.owner != member or task.status == IN_PROGRESS):
            raise Conflict(f"Task {task.id} is owned by {task.owner}.", "Claim another task.")
        if not fits(task, member, self._store.roster.read()):
            raise Conflict(
                f"Task {task.id} is for {task.group}.",
                f"To change that, run `crewpost tasks assign {task.id} {member}`.",
            )
        self._refuse_blocked(task)
        if task.paths and (other := graph.obstacle(task, self._board.by_id())):
            raise Conflict(
                f"Task {task.id} names files that task {other.id} is changing.",
                "Wait for that one.",
            )

    def _refuse_unchecked(self, task: Task, member: str) -> None:
        if task.check and not self._store.roster.read().leads(member):
            raise Conflict(
                f"Task {task.id} has a check, which only a run carries out.",
                "Leave it to a member of the run, or to the person.",
            )

    def _refuse_blocked(self, task: Task) -> None:
        if blockers := graph.open_blockers(task, self._store.tasks.get):
            raise Conflict(
                f"Task {task.id} waits for task {', '.join(blockers)}.", "Finish that first."
            )

    def _require_finisher(self, task: Task, member: str, fence: int | None) -> None:
        """The holder; or, if no one has begun the task, its assignee, the lead or the person."""
        if task.status == PENDING and not task.failed and fence is None:
            leads = self._store.roster.read().leads(member) and task.holder != member
            if task.owner == member or (task.owner is None and leads):
                self._refuse_blocked(task)
                self._refuse_unchecked(task, member)
                return
        _require_holder(task, member, fence)

    def _expiry(self, ttl: float | None) -> float | None:
        if ttl is not None and not 0 <= ttl < 1e9:
            raise BadInput(f"A lease cannot last {ttl} seconds.", "Leave it out for no limit.")
        return None if ttl is None else self._store.ledger.now() + ttl


def _require_holder(task: Task, member: str, fence: int | None) -> None:
    look = f"Stop, and see `crewpost tasks show {task.id}`."
    if task.status == COMPLETED or task.failed:
        raise ClaimLost(
            f"Task {task.id} has {'failed' if task.failed else 'been completed'}.", look
        )
    if task.status != IN_PROGRESS or task.owner != member:
        owned = f"{task.owner} does" if task.owner not in (None, member) else "it is not claimed"
        raise ClaimLost(f"{member} does not hold task {task.id}: {owned}.", look)
    if fence is not None and fence != task.fence:
        raise ClaimLost(f"Task {task.id} was claimed anew after claim number {fence}.", look)
    if fence is None and task.leased and task.supervised:
        raise ClaimLost(
            f"A run holds task {task.id} for {member}, and will check and finish it.",
            "A program finishes its task by exiting, and a model with its `finish_task` tool.",
        )


def _fence(task: TaskRef, stated: int | None) -> int | None:
    if stated is None and isinstance(task, Task) and task.leased:
        return task.fence
    return stated


def _handed_back(task: Task) -> Task:
    return task._replace(status=PENDING, owner=task.owner if task.assigned else None)
