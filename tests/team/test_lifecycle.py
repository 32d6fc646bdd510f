"""A task's life against a model of it, under random moves from every interface.

The moves come from the command line, the library, an agent's tools, an edit of the task's file as
Claude Code makes it, and a run. The model is written from the docs, and shares no code with the
lifecycle's table.
"""

import itertools
import json
from dataclasses import dataclass

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule
from hypothesis.stateful import run_state_machine_as_test as run_machine

from crewpost import BadInput, Conflict, CrewpostError, Team
from crewpost.cli import main
from crewpost.mcp.stdio import VisitorToolbox
from crewpost.model.attempt import Outcome
from crewpost.model.task import Work
from crewpost.team.tasks.new_tasks import NewTask
from support import native
from support.project import crewpost, crewpost_json, member_text

ATTEMPTS, ROUNDS = 2, 3
OPEN = ("pending", "working", "review", "reviewing", "queued")
_numbers = itertools.count()


@dataclass
class Expected:
    has_reviewer: bool
    state: str = "pending"
    is_in_a_run: bool = False
    has_work: bool = False
    attempts: int = 0
    rounds: int = 0

    def fail_attempt(self):
        self.attempts += 1
        self.state = "failed" if self.attempts >= ATTEMPTS else "pending"


class Life(RuleBasedStateMachine):
    """One task. `ada` writes, by hand or in a run, and `bo` reviews."""

    capsys = None

    @initialize(has_reviewer=st.booleans())
    def add(self, has_reviewer):
        self.team = Team.create(f"team-{next(_numbers)}")
        self.ada, _ = self.team.join("ada"), self.team.join("bo")
        self.team.tasks.add("Go", reviewer="bo" if has_reviewer else None)
        self.term = self.team.merge_queue.take()
        self.expected = Expected(has_reviewer)

    def teardown(self):
        if hasattr(self, "team"):
            self.team.close()

    @property
    def task(self):
        return self.team.tasks.get("1")

    def attempt(self, move, is_allowed):
        """Returns whether the move was made. A refused move changes nothing, and says why."""
        if is_allowed:
            move()
            return True
        before = self.task
        with pytest.raises(CrewpostError, match="ask 1"):
            move()
        assert self.task == before
        return False

    def command(self, *words):
        if main.main(["tasks", *words, "1", "--team", self.team.name]):
            raise Conflict(self.capsys.readouterr().err)

    # A member by hand

    @rule(way=st.sampled_from(["library", "command", "tool"]))
    def claim(self, way):
        moves = {
            "library": lambda: self.ada.claim("1"),
            "command": lambda: self.command("claim", "--as", "ada"),
            "tool": lambda: VisitorToolbox(self.ada).claim_task("1"),
        }
        expected = self.expected
        needs_a_run = expected.has_reviewer or expected.has_work
        if self.attempt(moves[way], expected.state == "pending" and not needs_a_run):
            expected.state, expected.is_in_a_run = "working", False

    @rule(way=st.sampled_from(["library", "command"]), ending=st.sampled_from(["done", "failed"]))
    def finish(self, way, ending):
        moves = {
            ("library", "done"): lambda: self.ada.complete("1"),
            ("library", "failed"): lambda: self.ada.fail("1"),
            ("command", "done"): lambda: self.command("done", "--as", "ada"),
            ("command", "failed"): lambda: self.command("fail", "--as", "ada"),
        }
        expected = self.expected
        is_holding = expected.state == "working" and not expected.is_in_a_run
        if self.attempt(moves[way, ending], is_holding):
            expected.state = ending
            expected.attempts += 1

    # The user

    @rule()
    def mark_as_done(self):
        expected = self.expected
        is_allowed = expected.state == "pending" and not expected.has_work
        if self.attempt(lambda: self.command("done"), is_allowed):
            expected.state = "done"
            expected.attempts += 1

    @rule()
    def release(self):
        after = {"pending": "pending", "working": "pending", "reviewing": "review"}
        if self.attempt(lambda: self.command("release"), self.expected.state in after):
            self.expected.state = after[self.expected.state]

    @rule(by_command=st.booleans())
    def cancel(self, by_command):
        move = (lambda: self.command("cancel")) if by_command else lambda: self.team.tasks.cancel(1)
        if self.attempt(move, self.expected.state in (*OPEN, "failed")):
            self.expected.state = "cancelled"

    @rule(by_command=st.booleans(), reason=st.sampled_from(["", "Use a set."]))
    def retry(self, by_command, reason):
        def move():
            if by_command:
                self.command("retry", "--reason", reason)
            else:
                self.team.tasks.retry(1, reason)

        expected = self.expected
        if self.attempt(move, expected.state in ("failed", "cancelled")):
            expected.state, expected.attempts, expected.rounds = "pending", 0, 0
            assert reason in self.task.error if reason else self.task.error is None

    @rule()
    def send_back(self):
        expected = self.expected
        if expected.state == "merged":
            return  # That needs a repository.
        is_handed_in = expected.state in ("review", "reviewing", "queued")
        if self.attempt(lambda: self.command("reject", "--reason", "Too slow."), is_handed_in):
            expected.state = "pending"
            assert "Too slow." in self.task.error
            assert self.task.work.rounds == expected.rounds

    @rule()
    def accept(self):
        expected = self.expected
        is_at_rest = expected.state in ("pending", "review", "reviewing", "queued", "failed")
        if self.attempt(lambda: self.team.tasks.accept(1), expected.has_work and is_at_rest):
            expected.state = "queued"

    # Claude Code

    @rule()
    def complete_in_the_file(self):
        expected = self.expected
        if expected.state not in OPEN:
            return
        path = native.task_file(1, self.team.name)
        path.write_text(json.dumps(native.load(path) | {"status": "completed", "owner": "ada"}))
        is_judged = expected.state == "working" and expected.is_in_a_run
        if expected.has_work or expected.has_reviewer or is_judged:
            self.team.tasks.correct_files([self.task])
        else:
            expected.state = "done"

    # A run

    @rule()
    def start(self):
        expected = self.expected
        member = "bo" if expected.state == "review" else "ada"

        def claim():
            self.team.supervised.claim(member, self.task, instead_of=member, is_judged=True)

        if self.attempt(claim, expected.state in ("pending", "review")):
            expected.state = "reviewing" if member == "bo" else "working"
            expected.is_in_a_run = True

    @rule(outcome=st.sampled_from([Outcome.HANDED_IN] * 3 + [Outcome.CRASHED, Outcome.CUT_SHORT]))
    def end_work(self, outcome):
        expected = self.expected
        if expected.state != "working" or not expected.is_in_a_run:
            return
        work = (self.task.work or Work("branch")).replace(commit="work", author="ada")
        expected.has_work = True
        if outcome is Outcome.HANDED_IN:
            self.team.supervised.hand_in(self.task, work, "Done.")
            expected.state = "review" if expected.has_reviewer else "queued"
            return
        self.team.supervised.set_back(self.task, outcome, "It ended.", work)
        expected.state = "pending"
        if outcome is Outcome.CRASHED:
            expected.fail_attempt()

    @rule(approves=st.booleans())
    def end_review(self, approves):
        expected = self.expected
        if expected.state == "reviewing" and approves:
            self.team.supervised.approve(self.task, "Good.")
            expected.state = "queued"
        elif expected.state == "reviewing":
            self.team.supervised.send_back(self.task, "No.")
            expected.rounds += 1
            expected.state = "failed" if expected.rounds >= ROUNDS else "pending"

    @rule(passes=st.booleans())
    def judge(self, passes):
        expected, queue = self.expected, self.team.merge_queue
        if expected.state == "queued" and passes:
            queue.merge(self.term, self.task, "commit", "branch")
            expected.state = "merged"
            expected.attempts += 1
        elif expected.state == "queued":
            queue.send_back(self.term, self.task, Outcome.CHECK_FAILED, "It failed.")
            expected.fail_attempt()

    @invariant()
    def every_interface_shows_the_expected_state(self):
        task, expected = self.task, self.expected
        assert (task.state, task.attempts) == (expected.state, expected.attempts)
        assert (task.work is not None) == expected.has_work
        status = "in_progress" if expected.state in OPEN[1:] else "pending"
        status = "completed" if expected.state in ("done", "merged") else status
        assert native.load(native.task_file(1, self.team.name))["status"] == status
        assert f" ({self.team.tasks.standing(task)}" in VisitorToolbox(self.ada).board("1")
        assert task.author != "bo"


def test_random_moves_from_every_interface_agree_with_the_model(monkeypatch, capsys):
    monkeypatch.setattr(Life, "capsys", capsys)
    monkeypatch.setenv("CREWPOST_DURABILITY", "process")
    run_machine(Life, settings=settings(max_examples=40, stateful_step_count=50))


def test_cancelling_takes_the_dependants_along_and_a_retry_brings_them_back(team):
    first = team.tasks.add("First")
    team.tasks.add("Third", after=[team.tasks.add("Second", after=[first])])
    assert "cancelled too: #2, #3" in crewpost("tasks", "cancel", 1).stdout
    with pytest.raises(Conflict, match="could never start"):
        team.tasks.add("Fourth", after=[first])
    crewpost("tasks", "retry", 1)
    assert [task["state"] for task in crewpost_json("tasks", "list")] == ["pending"] * 3


def test_a_task_whose_only_author_is_its_reviewer_is_refused(team, ada):
    with pytest.raises(BadInput, match="ada is also its reviewer"):
        team.tasks.add("Go", reviewer="ada")
    team.join("bo")
    assert team.tasks.add("Go", reviewer="ada").reviewer == "ada"


@pytest.mark.parametrize("retried", [(1, 2), (2, 1)])
def test_a_task_comes_back_only_with_the_last_of_its_cancelled_blockers(team, retried):
    both = team.tasks.add("Both", after=[team.tasks.add("One"), team.tasks.add("Two")])
    team.tasks.add("Last", after=[both])
    team.tasks.cancel(1)
    team.tasks.cancel(2)
    with pytest.raises(Conflict, match="could never start"):
        team.tasks.retry(both)
    team.tasks.retry(retried[0])
    assert [team.tasks.get(each).state for each in (3, 4)] == ["cancelled"] * 2
    assert "open again too: #3, #4" in crewpost("tasks", "retry", retried[1]).stdout
    assert [task.state for task in team.tasks.all()] == ["pending"] * 4


def test_a_member_with_a_role_is_no_author_of_a_task_that_is_for_anyone(project):
    reviewer = member_text("judge", "command", command=["true"], role="reviewer")
    project.program("", {"a": {}}, member=reviewer)
    project.run()
    refusal = crewpost("tasks", "add", "Go", "--reviewer", "worker", status=1).stderr
    assert "worker is also its reviewer" in refusal
    project.program("", {"b": {"reviewer": "worker"}}, member=reviewer)
    assert "is also its reviewer" in crewpost("run", project.file, status=1).stderr


def test_a_failed_task_that_its_file_completes_is_nobodys(team):
    team.member("human").fail(team.tasks.add("Go"), "No.")
    path = native.task_file(1)
    path.write_text(json.dumps(native.load(path) | {"status": "completed"}))
    assert (team.tasks.get(1).state, team.tasks.get(1).author) == ("done", None)


def test_no_edit_of_its_file_takes_a_task_out_of_a_merge_that_has_begun(team, ada):
    claimed = team.supervised.claim("ada", team.tasks.add("Go"), instead_of="ada", is_judged=True)
    team.supervised.hand_in(claimed, Work("branch", commit="work", author="ada"), "Done.")
    team.merge_queue.begin_landing(team.merge_queue.take(), team.tasks.get(1), "commit")
    path = native.task_file(1)
    path.write_text(json.dumps(native.load(path) | {"status": "deleted"}))
    assert team.tasks.get(1).state == "queued"


def test_a_file_that_was_read_in_the_middle_of_a_change_is_not_reported_as_wrong(team):
    task = team.tasks.add("Go")
    team.tasks.correct_files([task.replace(record=task.record | {"status": "in_progress"})])
    assert [event["type"] for event in team.history.about("1")] == ["task_added"]


def test_a_key_serves_for_an_id_in_blockers_and_in_why(team):
    team.tasks.add_many([NewTask("First", key="first"), NewTask("Second", after_keys=["first"])])
    crewpost("tasks", "edit", 2, "--not-after", "frist", status=1)
    assert crewpost_json("tasks", "edit", 2, "--not-after", "first")["blockedBy"] == []
    assert "added #1 First" in crewpost("why", "first").stdout


def test_the_user_is_told_how_to_take_back_a_task_that_a_member_holds(team, ada):
    ada.claim(team.tasks.add("Go"))
    for verb in ("done", "fail", "retry"):
        assert "`crewpost tasks release 1`" in crewpost("tasks", verb, 1, status=1).stderr


def test_a_task_whose_history_was_cleaned_up_says_so(team, ada):
    ada.complete(ada.claim(team.tasks.add("Go")))
    assert "cleanup" not in crewpost("tasks", "show", 1).stdout
    crewpost("cleanup", "--older-than", "0.001s")
    assert "`cleanup` has deleted" in crewpost("tasks", "show", 1).stdout
    assert "`cleanup` has deleted" in crewpost("why", 1, status=1).stderr
