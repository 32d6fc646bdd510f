"""What one member may do: its policy, its mode, its plan, and its requests for more."""

import asyncio
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from crewpost.backends import permission_prompts, prompts
from crewpost.backends.permission_prompts import Terms
from crewpost.config.members import MemberSpec
from crewpost.errors import CrewpostError
from crewpost.model import flows, names
from crewpost.model.events.base import Event
from crewpost.model.events.permissions import ModeSet, PolicyRuled, RulesAdded, UpdateIgnored
from crewpost.model.flows import ALLOWED, DENIED, Machine
from crewpost.model.jsontext import Record
from crewpost.runtime import permission_requests
from crewpost.runtime.permission_requests import Asker
from crewpost.runtime.run import Run
from crewpost.runtime.worker.time_limit import TimeLimit
from crewpost.sandbox.needs import Confinement
from crewpost.sandbox.variables import TEMPORARY_FOLDER
from crewpost.team.permissions.answers import NETWORK, PLAN, TOOL, Decision
from crewpost.team.permissions.modes import MODES
from crewpost.team.permissions.policy import SANDBOX, Action, Policy, PolicyDecision, SandboxHolds
from crewpost.team.permissions.requests import Request


class PermissionBroker:
    """Answers one member's calls by its policy, or asks the user. It is a `backends.base.Gate`."""

    def __init__(
        self, run: Run, spec: MemberSpec, limit: TimeLimit, record: Callable[[Event], None]
    ) -> None:
        self._team = run.team
        self._file = run.file
        self._spec = spec
        self._limit = limit
        self._record = record
        last = self._team.hosts.last_run()
        file = last.file if last else None
        folder = run.folder_of(spec)
        copies = [file, os.path.join(folder, os.path.basename(file))] if file else []
        protected = [*copies, *run.directory.folders()]
        self._confinement = run.sandboxes.protection_of(spec).confinement
        self._asks = self._confinement is Confinement.NONE or spec.asks_in_sandbox
        is_inside = self._confinement is Confinement.SANDBOX
        sandbox_holds: SandboxHolds = "nothing"
        if not self._asks:
            sandbox_holds = "everything" if is_inside else "commands"
        self.policy = Policy(
            spec.allow,
            spec.deny,
            workspace=folder,
            protected=protected,
            temporary=TEMPORARY_FOLDER if is_inside else run.temporary_folder(spec.name),
            sandbox_holds=sandbox_holds,
        )
        self._asker = Asker(run.team, spec.name, run.first_seq, record, self._answer_to)
        self.calls_judged = 0
        """Rises whenever the member begins a call or a job."""
        self.read_only = spec.read_only
        self._reviewed_check: str | None = None
        self._asking: dict[str, asyncio.Future[Decision]] = {}
        self._allowed_once: list[tuple[str, str]] = []
        self._granted = self._team.requests.grants_of(spec.name)
        """The mode and permission updates that it was sent. They outlast a restart."""
        for update in self._granted.updates:
            self.policy.add_update(update)
        self._plan = Machine(flows.PLAN, flows.WORKING)
        self._plan_request: Request | None = None
        self._plan_mode: str | None = None
        self._planned_task: str | None = None
        self._reset_plan()

    @property
    def mode(self) -> str:
        if self.read_only or self._plan.state != flows.WORKING:
            return "plan"
        granted = self._granted.mode
        return self._plan_mode or ("default" if granted == "plan" else granted)

    @property
    def plan_state(self) -> str:
        return flows.WORKING if self.read_only else self._plan.state

    @contextmanager
    def reviewing(self, check: str | None) -> Iterator[None]:
        """A reviewer may run the check unasked. One that needs a plan for changes only reads."""
        self.read_only = self._spec.read_only or self._plan.state != flows.WORKING
        self._reviewed_check = check
        try:
            yield
        finally:
            self.read_only = self._spec.read_only
            self._reviewed_check = None

    @property
    def briefing(self) -> str:
        """What a model is told about its permissions at the start."""
        if self._spec.read_only:
            return prompts.READ_ONLY
        is_unattended = not self._file.answer_seconds(self._spec, TOOL)
        allow, deny = self.policy.allow_rules, self.policy.deny_rules
        return permission_prompts.rules(
            Terms(self._confinement, self._asks, allow, deny, is_unattended)
        )

    def allows(self, action: Action) -> bool:
        verdict = self.policy.decide(action, self.mode)
        return verdict is not None and verdict.allow

    def forbids(self, action: Action) -> str | None:
        if action.destination is None:
            self.calls_judged += 1
        verdict = self.policy.decide(action, self.mode)
        return None if verdict is None or verdict.allow else self._ruled(action, verdict).reason

    def assumes_folder(self, action: Action) -> bool:
        return self._asks and self.policy.assumes_folder(action)

    def is_harmless(self, action: Action) -> bool:
        return self.policy.is_harmless(action)

    def allow_once(self, action: Action) -> None:
        self._allowed_once.append((action.kind, action.target))

    async def ask(self, action: Action) -> Decision:
        try:
            if verdict := self.policy.decide(action, self.mode):
                return self._ruled(action, verdict)
            if self.read_only:
                return Decision(DENIED, "policy", prompts.READ_ONLY)
            if action.kind == "run" and action.target == self._reviewed_check:
                return self._ruled(action, PolicyDecision(True, "the check"))
            if (action.kind, action.target) in self._allowed_once:
                self._allowed_once.remove((action.kind, action.target))
                return Decision(ALLOWED, names.SYSTEM)
            by_host = permission_requests.kind_of(action) == NETWORK
            decision = await (self._ask_hosts(action) if by_host else self._ask_tool(action))
            # The mode or the rules may have tightened while it waited.
            if decision.allow and (reason := self.forbids(action)):
                return Decision(DENIED, "policy", reason)
            return decision
        except CrewpostError as error:
            return Decision(DENIED, names.SYSTEM, f"The request could not be relayed. {error}")

    def set_mode(self, mode: str) -> None:
        self._remember(mode=mode)
        self._plan_mode = None
        if mode == "plan":
            self._reset_plan()
        elif not self._spec.plan:  # Only a plan meets the team file's demand for a plan.
            self.withdraw_plan()
            self._plan.make("waive")
        self._record(ModeSet(mode=mode))

    def update(self, update: Record) -> None:
        """Apply one of Claude Code's permission updates."""
        if update.get("type") == "setMode" and update.get("mode") in MODES:
            self.set_mode(update["mode"])
        elif rules := self.policy.add_update(update):
            self._remember(updates=(*self._granted.updates, update))
            self._record(RulesAdded(behavior=update["behavior"], rules=rules))
        else:
            self._record(UpdateIgnored(update=update))

    def turn_to(self, task_id: str | None) -> None:
        """A plan holds for the task that it was made for, and for further attempts at that."""
        self.calls_judged += 1
        if task_id is None or task_id != self._planned_task:
            self._planned_task = task_id
            self._reset_plan()

    def submit_plan(self, plan: str) -> None:
        self.withdraw_plan()
        if self._plan.can("submit"):
            self._plan_request = self._team.requests.submit_plan(
                self._spec.name, plan, self._file.answer_seconds(self._spec, PLAN)
            )
        self._plan.make("submit")

    async def plan_answer(self) -> Decision | None:
        """Returns once the granted mode is in force. None if the plan was dropped meanwhile."""
        request = self._plan_request
        assert request
        decision = await self._answer_to(request)
        if request is not self._plan_request:
            return None
        self._plan_request = None
        self._plan.make("approve" if decision.allow else "reject")
        if decision.allow and decision.mode in MODES and decision.mode not in ("plan", "default"):
            self._plan_mode = decision.mode
        return decision

    def withdraw_plan(self) -> None:
        if request := self._plan_request:
            self._plan_request = None
            self._plan.make("reject")
            self._team.requests.withdraw(request, f"{self._spec.name} no longer asks.")

    @property
    def is_asking(self) -> bool:
        return bool(self._asking)

    def collect_answers(self) -> None:
        for request_id, answer in self._asking.items():
            request = self._team.requests.get(request_id)
            if request and request.decision and not answer.done():
                answer.set_result(request.decision)

    def _reset_plan(self) -> None:
        self.withdraw_plan()
        self._plan_mode = None
        needed = self._spec.plan or self._granted.mode == "plan"
        self._plan.make("require" if needed else "waive")

    def _ruled(self, action: Action, verdict: PolicyDecision) -> Decision:
        # Each call is in the transcript, and so many connections would flood the log.
        if not (verdict.allow and (verdict.rule == SANDBOX or action.destination)):
            outcome, on = ALLOWED if verdict.allow else DENIED, action.target[:500]
            self._record(PolicyRuled(outcome=outcome, tool=action.tool, on=on, rule=verdict.rule))
        if verdict.allow:
            return Decision(ALLOWED, "policy")
        if verdict.rule == "plan mode":
            reason = prompts.READ_ONLY if self.read_only else prompts.PLAN_FIRST
            return Decision(DENIED, "policy", reason)
        return self._with_advice(action, self._asker.deny_by_policy(action, self.policy, verdict))

    def _with_advice(self, action: Action, decision: Decision) -> Decision:
        """Whoever answers a request gives their own advice."""
        if decision.allow or decision.by != names.SYSTEM or not self._spec.backend.is_model:
            return decision
        reason = permission_prompts.denial(action, decision.reason, self.policy.allow_rules)
        return decision.replace(reason=reason)

    async def _put(self, action: Action) -> Decision:
        seconds = self._file.answer_seconds(self._spec, permission_requests.kind_of(action))
        return self._with_advice(action, await self._asker.ask(action, self.policy, seconds))

    async def _ask_tool(self, action: Action) -> Decision:
        decision = await self._put(action)
        for update in decision.updates or ():
            self.update(update)
        return decision

    async def _ask_hosts(self, action: Action) -> Decision:
        """A host that was allowed stays allowed."""
        notes: list[str] = []
        for part in action.parts:
            if self.policy.decide(part, self.mode):
                continue
            decision = await self._put(part)
            if not decision.allow:
                return decision.replace(note="\n".join(notes))
            if decision.note:
                notes.append(decision.note)
            self.update(permission_requests.host_grant(part.target))
        return Decision(ALLOWED, names.SYSTEM, note="\n".join(notes))

    async def _answer_to(self, request: Request) -> Decision:
        answer: asyncio.Future[Decision] = asyncio.get_running_loop().create_future()
        self._asking[request.id] = answer
        try:
            self.collect_answers()
            with self._limit.paused():
                return await answer
        finally:
            del self._asking[request.id]

    def _remember(self, **granted: object) -> None:
        self._granted = self._granted.replace(**granted)
        self._team.requests.record_grants(self._spec.name, self._granted)
