"""A member's place in a run: what its backend reports to, and asks of."""

import asyncio
import os
from collections.abc import Callable

from crewpost.backends.base import Usage
from crewpost.errors import CrewpostError
from crewpost.protocol import names, payloads
from crewpost.protocol.envelope import Letter
from crewpost.protocol.task import Task
from crewpost.runtime.opening import Run
from crewpost.runtime.teamfile import MemberSpec
from crewpost.runtime.timelimit import TimeLimit
from crewpost.system import processes
from crewpost.system.processes import Process
from crewpost.system.reaper import Reaper
from crewpost.team import presence
from crewpost.team.board import excerpt
from crewpost.team.policy import Action, Policy
from crewpost.team.presence import Activity
from crewpost.team.requests import ALLOWED, DENIED, Ending


class Desk:
    """Implements `backends.base.Host`."""

    def __init__(
        self, run: Run, spec: MemberSpec, reaper: Reaper, on_crash: Callable[[str], None]
    ) -> None:
        self.team = run.team
        self.name = spec.name
        self.mark = presence.run_mark(run.id, spec.name)
        self.limit = TimeLimit()
        self.task: Task | None = None
        self.declared: tuple[str, str] | None = None
        """The outcome and reason that a model gave for its task."""
        self.told_lead: list[str] = []
        self._spec = spec
        self._reaper = reaper
        self._on_crash = on_crash
        protected = [run.file.path, *run.site.folders()]
        self._policy = Policy(spec.allow, spec.deny, workspace=run.file.folder, protected=protected)
        self._asking: dict[str, asyncio.Future[Ending]] = {}
        self._alive: list[Process] = []
        before = self.team.presence.activity(spec.name)
        self.activity = Activity(
            presence.STARTING,
            self.team.store.ledger.now(),
            processes.current(),
            session=before and before.session,
            usage=before and before.usage,
        )
        self._recorded_state = ""

    def enter(self, state: str, detail: str | None = None) -> None:
        if state != self.activity.state:
            self.activity = self.activity._replace(since=self.team.store.ledger.now())
        self.activity = self.activity._replace(state=state, detail=detail)
        if state != self._recorded_state or detail:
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
        os.makedirs(self.team.store.log_folder, exist_ok=True)
        with open(f"{self.team.store.log_folder}/{self.name}.log", "ab") as file:
            file.write(data)

    def report(self, event: str, **details: object) -> None:
        self.team.history.record(event, self.name, self.task and self.task.id, **details)

    def used(self, usage: Usage) -> None:
        self.report("usage", **usage._asdict())
        total = dict(self.activity.usage or {})
        for name, amount in (usage._asdict() | {"turns": 1}).items():
            total[name] = total.get(name) if amount is None else (total.get(name) or 0) + amount
        self.activity = self.activity._replace(usage=total)
        self._save()

    def spoke_unprompted(self, text: str) -> None:
        if text:
            self.tell_lead(result=text)

    def crashed(self, reason: str) -> None:
        self._on_crash(reason)

    def forbids(self, action: Action) -> str | None:
        ruling = self._policy.decide(action)
        return None if ruling is None or ruling.allow else self._by_policy(action).reason

    async def ask(self, action: Action) -> Ending:
        try:
            if self._policy.decide(action):
                return self._by_policy(action)
            return await self._ask_person(action)
        except CrewpostError as error:
            return Ending(DENIED, names.SYSTEM, f"The request could not be relayed. {error}")

    def collect_answers(self) -> None:
        for request_id, answer in self._asking.items():
            request = self.team.requests.get(request_id)
            if request and request.ending and not answer.done():
                answer.set_result(request.ending)

    @property
    def is_asking(self) -> bool:
        return bool(self._asking)

    def report_to_lead(self, *, result: str | None = None, failure: str | None = None) -> Letter:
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
        return self.team.mail.letter(self.name, self.team.roster.lead, notice)

    def tell_lead(self, *, result: str | None = None, failure: str | None = None) -> None:
        self.team.mail.post(self.report_to_lead(result=result, failure=failure))

    def _by_policy(self, action: Action) -> Ending:
        ruling = self._policy.decide(action)
        assert ruling
        outcome = ALLOWED if ruling.allow else DENIED
        details = {"tool": action.tool, "on": action.target[:500], "rule": ruling.rule}
        self.report("policy_ruled", outcome=outcome, **details)
        return Ending(outcome, "policy", f"The team's rule {ruling.rule!r} denies this.")

    async def _ask_person(self, action: Action) -> Ending:
        request = self.team.requests.ask(
            self.name,
            "permission_request",
            self._spec.answer_timeout,
            agent_id=self.name,
            tool_name=action.tool,
            tool_use_id=action.call_id,
            description=action.description,
            input=action.input,
            permission_suggestions=[],
        )
        answer: asyncio.Future[Ending] = asyncio.get_running_loop().create_future()
        self._asking[request.id] = answer
        try:
            with self.limit.paused():
                return await answer
        except asyncio.CancelledError:
            self.team.requests.withdraw(request, f"{self.name} no longer asks.")
            raise
        finally:
            del self._asking[request.id]

    def _save(self) -> None:
        self.activity = self.activity._replace(process=self._alive[0] if self._alive else None)
        announce = self.activity.state != self._recorded_state
        self.team.presence.record(self.name, self.activity, announce=announce)
        self._recorded_state = self.activity.state
