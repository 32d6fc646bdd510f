"""What the parts of one worker share, and what its backend reports to."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Protocol

from crewpost.backends import base
from crewpost.config.members import MemberSpec
from crewpost.errors import StoreError
from crewpost.model import stored, usage
from crewpost.model.events import catalog
from crewpost.model.events.base import Event, LogEntry
from crewpost.model.events.members import MemberRetrying, MemberStalled, Step, ToolCalled
from crewpost.model.task import Task
from crewpost.model.usage import Usage
from crewpost.runtime.budget import Budget
from crewpost.runtime.run import Run
from crewpost.runtime.worker import idle_turns
from crewpost.runtime.worker.activity import ActivityReporter
from crewpost.runtime.worker.job import Job
from crewpost.runtime.worker.meter import Meter
from crewpost.runtime.worker.permissions import PermissionBroker
from crewpost.runtime.worker.retries import AgentRetries
from crewpost.runtime.worker.shutdown import Shutdown
from crewpost.runtime.worker.time_limit import TimeLimit
from crewpost.runtime.worker.transcript import Transcript
from crewpost.sandbox.sandbox import Sandbox
from crewpost.system.processes import Process
from crewpost.system.reaper import Reaper


class Listener(Protocol):
    """Whoever acts on what a backend reports."""

    def crashed(self, reason: str) -> None: ...
    def model_answered(self) -> None: ...
    def reached_cap(self) -> None: ...


class WorkerContext:
    """One member's place in a run. It implements `backends.base.Host`."""

    def __init__(
        self,
        run: Run,
        spec: MemberSpec,
        reaper: Reaper,
        budget: Budget,
        listener: Listener,
    ) -> None:
        self.run = run
        self.team = run.team
        self.spec = spec
        self.name = spec.name
        self.mark = run.mark_of(spec.name)
        self.limit = TimeLimit()
        self.gate = PermissionBroker(run, spec, self.limit, self.record)
        self.shutdown = Shutdown(run.team, spec.name)
        confinement = run.sandboxes.protection_of(spec).confinement
        self.activity = ActivityReporter(run.team, spec, run.folder_of(spec), confinement)
        self.meter = Meter(spec, budget, self.activity, self.record, self._charge_attempt)
        self.retries = AgentRetries(run.clock, self.limit, self.activity)
        self.sandbox: Sandbox | None = None
        self._reaper = reaper
        self._listener = listener
        self._job: Job | None = None
        self._transcript = Transcript(None)
        self._notes: list[str] = []
        self._is_stalled = False

    # The job

    @property
    def job(self) -> Job | None:
        return self._job

    @property
    def task(self) -> Task | None:
        return self._job.task if self._job else None

    def begin_job(self, job: Job) -> None:
        self._job = job
        self._transcript = Transcript(job.task.fence if job.task else None)

    def end_job(self) -> None:
        self._job = None
        self._transcript = Transcript(None)

    # Processes

    def process_started(self, process: Process) -> None:
        self._reaper.adopt(process)
        self.activity.process_started(process)

    def process_ended(self, process: Process) -> None:
        self._reaper.forget(process)
        self.activity.process_ended(process)

    def session_started(self, session: str) -> None:
        self.activity.set_session(session)

    def log(self, data: bytes) -> None:
        # A full disk is reported by whatever cannot do without the disk.
        with suppress(OSError), open(self.team.log_of(self.name), "ab") as file:
            file.write(data)

    def heard(self) -> None:
        self.activity.heard()

    def crashed(self, reason: str) -> None:
        self._listener.crashed(reason)

    def beat(self) -> None:
        stall = self.activity.stall()
        is_stalled = stall is not None and not self.gate.is_asking
        if stall and is_stalled and not self._is_stalled:
            self.record(MemberStalled(reason=stall))
        self._is_stalled = is_stalled

    # What the model is to be told next

    def note(self, text: str) -> None:
        self._notes.append(text)

    @property
    def has_notes(self) -> bool:
        return bool(self._notes)

    def take_notes(self) -> list[str]:
        notes, self._notes = self._notes, []
        return notes

    # The log, and the lead

    def record(self, event: Event) -> None:
        if isinstance(event, MemberRetrying):
            self.retries.note_retry(event.reason)
        elif isinstance(event, Step):
            self.retries.note_progress()
        if self._job and isinstance(event, ToolCalled) and not idle_turns.is_mail_tool(event.tool):
            self._job.has_worked = True
        fitted = self._transcript.fit(event) if isinstance(event, Step) else event
        if fitted:
            task_id = self.task.id if self.task else None
            self.team.history.record(fitted.replace(actor=self.name, ref=task_id))

    def report(self, event: str, **details: object) -> None:
        with suppress(KeyError, StoreError):
            self.record(stored.load(catalog.TYPES[event], details))
            return
        task_id = self.task.id if self.task else None
        self.team.history.record_entry(LogEntry(event, self.name, task_id, details))

    def spoke_unprompted(self, text: str) -> None:
        if text:
            self.tell_lead(result=text)

    def tell_lead(self, *, result: str | None = None, failure: str | None = None) -> None:
        """The lead gets a turn's last words once, and so not if the member has mailed them."""
        is_repeat = self._job is not None and result in self._job.sent_to_lead
        task_id = self.task.id if self.task else None
        notice = self.team.mail.idle_notice(
            self.name, task_id, result=None if is_repeat else result, failure=failure
        )
        self.team.mail.post(notice)

    # Spending

    @property
    def exhausted(self) -> str | None:
        """Which cap, the team's or the member's own, forbids another turn."""
        return self.meter.exhausted

    @property
    def is_capped(self) -> bool:
        return self.meter.is_capped

    def now(self) -> float:
        return self.run.clock.now()

    def model_chosen(self, model: str) -> None:
        self.meter.choose_model(model)

    def used(self, usage: base.Usage) -> None:
        self.meter.count_call(usage)
        # A side call may succeed, on another model, while the conversation's model is failing.
        if not usage.is_side_call:
            self.activity.note_call_size(usage.input_tokens + usage.output_tokens)
            self.retries.note_progress()
            self._listener.model_answered()
        self._enforce_caps()

    def billed(self, totals: Sequence[base.Usage]) -> None:
        self.meter.correct(totals)
        self._enforce_caps()

    def _enforce_caps(self) -> None:
        if self.meter.forbids_another_call:
            self._listener.reached_cap()

    def _charge_attempt(self, more: Usage) -> None:
        if self.task:
            self.team.attempts.update(
                self.task, lambda attempt: attempt.replace(usage=usage.total([attempt.usage, more]))
            )
