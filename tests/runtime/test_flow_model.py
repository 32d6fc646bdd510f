"""The flows against a model of them, under repeated, reordered and lost answers, and crashes."""

import asyncio
import itertools
import json
from contextlib import ExitStack, suppress

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule
from hypothesis.stateful import run_state_machine_as_test as run_machine

from crewpost import Conflict
from crewpost.config import team_file
from crewpost.runtime.budget import Budget
from crewpost.runtime.startup import open_run
from crewpost.runtime.worker.worker import SharedParts, Worker
from crewpost.team.permissions.policy import Action
from support import native
from support.project import member_text

EDIT = Action("edit", "file", "Write", {})
SENDERS = st.sampled_from(["team-lead", "team-lead", "human", "ada", "bo"])
_numbers = itertools.count()


def answer_to(request, yes):
    kind = request.kind.replace("request", "response")
    verdict = {"subtype": "success" if yes else "error", "allow": yes, "approved": yes}
    return {"type": kind, "requestId": request.id, **verdict}


class Flows(RuleBasedStateMachine):
    """A real worker's gate, inbox and shutdown on a real store. No agent is started."""

    file = None

    def __init__(self):
        super().__init__()
        self.loop, self.stack = asyncio.new_event_loop(), ExitStack()
        named = self.file._replace(name=f"team-{next(_numbers)}")
        self.run = self.stack.enter_context(open_run(named))
        self.team = self.run.team
        self.team.join("bo")
        self.requests, self.expected, self.waiters = [], {}, {}
        self.in_transit, self.shutdowns = [], {}
        self.start()

    def start(self):
        budget = Budget(self.team.spending, self.file.defaults.caps, self.run.clock)
        shared = SharedParts(None, budget, None, None, lambda: None, {})
        self.worker = Worker(self.run, self.file.members[0], shared)
        self.worker.agent.running = True
        self.worker.inbox.open()
        self.gate, self.shutdown = self.worker.context.gate, self.worker.context.shutdown
        self.plan, self.may_edit, self.leaving = None, False, False

    def teardown(self):
        self.end_waiters()
        self.worker.inbox.close()
        self.team.close()
        self.stack.close()
        self.loop.close()

    def on_loop(self, step):
        async def stepped():
            step()
            for _ in range(5):
                await asyncio.sleep(0)

        self.loop.run_until_complete(stepped())

    def await_answer(self, waiting):
        waiter = self.loop.create_task(waiting)
        self.on_loop(lambda: None)
        [request] = [r for r in self.team.requests.open() if r.id not in self.expected]
        self.requests.append(request)
        self.expected[request.id], self.waiters[request.id] = None, waiter
        return request.id

    def end_waiters(self):
        self.on_loop(lambda: [waiter.cancel() for waiter in self.waiters.values()])

    def settle(self, request_id, outcome):
        if self.expected[request_id] is None:
            self.expected[request_id] = outcome
            if request_id == self.plan:
                self.plan, self.may_edit = None, outcome == "allowed"

    @precondition(lambda self: not self.may_edit and not self.plan)
    @rule()
    def submit_a_plan(self):
        self.gate.submit_plan("A plan.")
        self.plan = self.await_answer(self.gate.plan_answer())

    @rule(network=st.booleans())
    def ask(self, network):
        target = f"host-{next(_numbers)}"
        self.await_answer(
            self.gate.ask(Action("net" if network else "read", f"/{target}", "T", {}))
        )

    @precondition(lambda self: self.requests)
    @rule(pick=st.integers(0, 99), yes=st.booleans(), sender=SENDERS)
    def write_an_answer(self, pick, yes, sender):
        self.in_transit.append((self.requests[-1 - pick % len(self.requests)], yes, sender))

    @precondition(lambda self: self.in_transit)
    @rule(pick=st.integers(0, 99), again_later=st.booleans(), as_chat=st.booleans())
    def deliver_any_answer(self, pick, again_later, as_chat):
        index = pick % len(self.in_transit)
        request, yes, sender = self.in_transit[index] if again_later else self.in_transit.pop(index)
        if as_chat:
            self.team.member(sender).send("ada", json.dumps(answer_to(request, yes)))
        else:
            native.append("ada", sender, answer_to(request, yes), team=self.team.name)
            if sender in ("team-lead", "human"):
                self.settle(request.id, "allowed" if yes else "denied")
        self.on_loop(self.worker.inbox.poll)

    @precondition(lambda self: self.requests)
    @rule(pick=st.integers(0, 99), yes=st.booleans())
    def answer_by_command_and_lose_the_mail(self, pick, yes):
        request = self.requests[-1 - pick % len(self.requests)]
        was_open, answered = self.expected[request.id] is None, False
        with suppress(Conflict):
            answered = bool(
                (self.team.requests.approve if yes else self.team.requests.deny)(request.id)
            )
        assert answered == was_open
        self.settle(request.id, "allowed" if yes else "denied")
        native.inbox("ada", self.team.name).write_text("[]")
        self.on_loop(self.gate.collect_answers)

    @rule(number=st.integers(0, 2), sender=SENDERS)
    def request_a_shutdown(self, number, sender):
        asked = {"type": "shutdown_request", "requestId": f"s-{number}", "grace": 10_000}
        native.append("ada", sender, asked, team=self.team.name)
        self.on_loop(self.worker.inbox.poll)
        if sender in ("team-lead", "human"):
            self.shutdowns.setdefault(f"s-{number}", None)

    @rule(approve=st.booleans())
    def answer_a_shutdown(self, approve):
        unanswered = [key for key, answer in self.shutdowns.items() if answer is None]
        answered = False
        with suppress(Conflict):
            self.shutdown.answer(approve=approve)
            answered = True
        assert answered == (bool(unanswered) and not self.leaving)
        if answered:
            self.shutdowns |= dict.fromkeys(unanswered, approve)
            self.leaving = approve

    @rule()
    def crash(self):
        self.end_waiters()
        self.gate.withdraw_plan()
        for request_id in self.expected:
            self.settle(request_id, "withdrawn")
        self.shutdowns = {k: answer for k, answer in self.shutdowns.items() if answer is not None}
        self.worker.inbox.close()
        self.start()

    @invariant()
    def each_request_ends_once_with_its_first_rightful_answer(self):
        ended = [e["id"] for e in self.team.history.events() if e["type"] == "request_ended"]
        assert sorted(ended) == sorted(key for key, outcome in self.expected.items() if outcome)
        for request_id, outcome in self.expected.items():
            ending, waiter = self.team.requests.get(request_id).decision, self.waiters[request_id]
            assert (ending and ending.outcome) == outcome
            assert waiter.done() == bool(outcome)
            if outcome in ("allowed", "denied"):
                assert waiter.result().allow == (outcome == "allowed")

    @invariant()
    def nothing_changes_without_an_approved_plan(self):
        assert (self.gate.forbids(EDIT) is None) == self.may_edit

    @invariant()
    def each_shutdown_has_at_most_one_answer(self):
        ended = [e for e in self.team.history.events() if e["type"] == "shutdown_ended"]
        answers = sorted((k, answer) for k, answer in self.shutdowns.items() if answer is not None)
        assert sorted((event["id"], event["approved"]) for event in ended) == answers
        assert (self.shutdown.state == "leaving") == self.leaving


def test_p7_p9_the_flows_agree_with_their_model(project, acp, monkeypatch):
    monkeypatch.setenv("CREWPOST_DURABILITY", "process")
    project.write(member_text("ada", "acp", plan=True))
    monkeypatch.setattr(Flows, "file", team_file.load(str(project.file)))
    run_machine(Flows, settings=settings(max_examples=40, stateful_step_count=40))
