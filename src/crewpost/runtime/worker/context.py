"""A member's place in a run: what its backend reports to, and asks of."""

from collections.abc import Callable
from contextlib import suppress

from crewpost.backends.base import Usage
from crewpost.config.members import MemberSpec
from crewpost.model import payloads
from crewpost.model.envelope import OutgoingMessage
from crewpost.model.jsontext import Record
from crewpost.model.plaintext import excerpt
from crewpost.model.task import Task
from crewpost.runtime import budget as budgets
from crewpost.runtime.budget import Budget, OverBudget
from crewpost.runtime.startup import Run
from crewpost.runtime.worker.permissions import Gate
from crewpost.runtime.worker.shutdown import Departure
from crewpost.runtime.worker.time_limit import TimeLimit
from crewpost.system import processes
from crewpost.system.processes import Process
from crewpost.system.reaper import Reaper
from crewpost.team import usage
from crewpost.team.liveness import presence
from crewpost.team.liveness.presence import Activity

_SILENT_SECONDS = 600.0


class Desk:
    """Implements `backends.base.Host`."""

    def __init__(
        self,
        run: Run,
        spec: MemberSpec,
        reaper: Reaper,
        budget: Budget,
        on_crash: Callable[[str], None],
    ) -> None:
        self.team = run.team
        self.spec = spec
        self.name = spec.name
        self.folder = run.folder_of(spec)
        self.mark = presence.run_mark(run.id, spec.name)
        self.limit = TimeLimit()
        self.gate = Gate(run, spec, self.limit, self.report)
        self.departure = Departure(run.team, spec.name)
        self.task: Task | None = None
        self.declared: tuple[str, str] | None = None
        """The outcome and reason that a model gave for its task."""
        self.asked_lead = False
        self.told_lead: list[str] = []
        self._reaper = reaper
        self._budget = budget
        self._on_crash = on_crash
        self._notes: list[str] = []
        self._alive: list[Process] = []
        self._heard = 0.0
        self._is_stalled = False
        before = self.team.presence.activity(spec.name)
        self.activity = Activity(
            presence.STARTING,
            self.team.store.ledger.now(),
            processes.current(),
            session=before.session if before and before.host == self.team.hosts.here else None,
            usage=before and before.usage,
            host=self.team.hosts.here,
            patience=_SILENT_SECONDS if spec.backend.is_model else None,
        )
        self._recorded: tuple[str, str | None] | None = None

    def enter(self, state: str, detail: str | None = None) -> None:
        if state != self.activity.state:
            self.activity = self.activity._replace(since=self.team.store.ledger.now())
        self.activity = self.activity._replace(state=state, detail=detail)
        if (state, detail) != self._recorded:
            self._save()

    def process_started(self, process: Process) -> None:
        self._reaper.adopt(process)
        self._alive.append(process)
        self._save()

    def process_ended(self, process: Process) -> None:
        self._reaper.forget(process)
        self._alive.remove(process)

    def session_started(self, session: str | None) -> None:
        if session != self.activity.session:
            self.activity = self.activity._replace(session=session)
            self._save()

    def log(self, data: bytes) -> None:
        # A full disk is reported by what cannot do without it.
        with suppress(OSError), open(self.team.log_of(self.name), "ab") as file:
            file.write(data)

    def heard(self) -> None:
        self._heard = self.team.store.ledger.now()

    def beat(self) -> None:
        if self.activity.patience and self._heard > self.activity.heard:
            self._save()
        watched = self.activity.patience and self.activity.state == presence.BUSY
        stall = (
            self.team.presence.stall(self.activity) if watched and not self.gate.is_asking else None
        )
        if stall and not self._is_stalled:
            self.report("member_stalled", reason=stall)
        self._is_stalled = bool(stall)

    def note(self, text: str) -> None:
        self._notes.append(text)

    @property
    def has_notes(self) -> bool:
        return bool(self._notes)

    def take_notes(self) -> list[str]:
        notes, self._notes = self._notes, []
        return notes

    def report(self, event: str, **details: object) -> None:
        self.team.history.record(event, self.name, self.task and self.task.id, **details)

    @property
    def exhausted(self) -> str | None:
        """Which cap, the team's or its own, forbids another turn."""
        own = budgets.reached(self.name, self.spec.caps, self.activity.usage)
        return self._budget.exhausted or own

    def count_turn(self) -> None:
        """Before the turn, so that members who start together cannot pass a cap together."""
        if reason := self.exhausted:
            raise OverBudget(reason)
        self._spend({"turns": 1})
        self.report("turn_started")

    def used(self, usage: Usage) -> None:
        self.report("usage", **usage._asdict())
        self._spend(usage._asdict())

    def spoke_unprompted(self, text: str) -> None:
        if text:
            self.tell_lead(result=text)

    def crashed(self, reason: str) -> None:
        self._on_crash(reason)

    def report_to_lead(
        self, *, result: str | None = None, failure: str | None = None
    ) -> OutgoingMessage:
        """How a turn ended. The lead gets the final text once, so not if it was mailed already."""
        repeated = result in self.told_lead
        notice = payloads.build(
            "idle_notification",
            sender=self.name,
            idle_reason="failed" if failure else "available",
            completed_task_id=self.task and self.task.id,
            completed_status=self.task and ("failed" if failure else "resolved"),
            failure_reason=failure and excerpt(failure, 20_000),
            result=excerpt(result) if result and not repeated else None,
        )
        return self.team.mail.compose(self.name, self.team.overseer_of(self.name), notice)

    def tell_lead(self, *, result: str | None = None, failure: str | None = None) -> None:
        self.team.mail.post(self.report_to_lead(result=result, failure=failure))

    def _spend(self, more: Record) -> None:
        self._budget.spend(more)
        self.activity = self.activity._replace(usage=usage.plus(self.activity.usage, more))
        self._save()

    def _save(self) -> None:
        process = self._alive[0] if self._alive else None
        self.activity = self.activity._replace(process=process, heard=self._heard)
        shown = self.activity.state, self.activity.detail
        self.team.presence.record(self.name, self.activity, announce=shown != self._recorded)
        self._recorded = shown
