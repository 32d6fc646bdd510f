"""A kill, a full disk or an I/O error at every file and database step of an operation."""

import itertools
import json
import os
import time

import pytest

from crewpost import CrewpostError, Team
from crewpost.team.admin import repair, retention
from support import faults, native

ENTRY = {"from": "cy", "text": "theirs", "timestamp": "2027-01-01T00:00:00.000Z", "read": False}
# A broken disk fails at every step at which a full disk does.
FULL_DISK = pytest.param(faults.fill_disk, marks=pytest.mark.thorough)
each_fault = pytest.mark.parametrize("fault", [faults.kill, faults.break_disk, FULL_DISK])


def sweep(prepare, operate, fault=faults.kill):
    """Yields a team, and how the operation ended, for each step at which it can be stopped."""

    def work(name, step):
        team = Team.open(name)
        seen = faults.at_step(step, fault, faults.steps_for(fault))
        try:
            operate(team)
        except (CrewpostError, OSError):
            return faults.FAILED
        return faults.FINISHED if len(seen) < step else faults.SURVIVED

    for step in itertools.count(1):
        team = Team.create(f"step-{step}")
        team.join("ada")
        team.join("bo")
        prepare(team)
        ending = faults.in_child(lambda name=team.name, step=step: work(name, step))()
        assert ending in (faults.FINISHED, faults.FAILED, faults.SURVIVED, faults.KILLED)
        native.assert_valid()
        began = time.monotonic()
        yield team, ending
        assert time.monotonic() - began < 9, "it waited out a dead holder's lock"
        native.assert_valid()
        team.delete()
        team.close()
        if ending == faults.FINISHED:
            assert step > 10, "the sweep saw too few steps to mean anything"
            return


def drain(team):
    with team.member("bo").receive() as messages:
        return [(message.text, message.redelivered) for message in messages]


def send_first(team):
    team.member("ada").send("bo", "first")


@pytest.mark.parametrize("text", ["short", "long " * 2_000], ids=["in place", "by copy"])
def test_p1_a_keyed_send_killed_at_any_step_is_delivered_once_after_a_retry(text):
    def send(team):
        team.member("ada").send("bo", text, key="k")

    for team, _ in sweep(send_first, send):
        send(team)
        team.member("ada").send("bo", "last")
        in_file = [entry["text"] for entry in native.load(native.inbox("bo", team.name))]
        assert in_file == ["first", text, "last"]
        assert drain(team) == [("first", False), (text, False), ("last", False)]


@pytest.mark.parametrize("text", ["short", "long " * 2_000], ids=["in place", "by copy"])
@pytest.mark.parametrize("fault", [faults.fill_disk, faults.break_disk])
def test_p1_p2_on_a_failing_disk_a_send_is_delivered_if_and_only_if_it_returned(text, fault):
    for team, ending in sweep(send_first, lambda t: t.member("ada").send("bo", text), fault):
        expected = ["first"] if ending == faults.FAILED else ["first", text]
        assert [got for got, _ in drain(team)] == expected


@each_fault
@pytest.mark.parametrize("second", ["ours", "theirs"], ids=["in place", "by copy"])
def test_p3_a_reader_stopped_at_any_step_loses_nothing_and_repeats_are_marked(home, fault, second):
    def prepare(team):
        send_first(team)
        if second == "theirs":
            native.append("bo", "cy", second, team.name)
        else:
            team.member("ada").send("bo", second)

    def receive(team):
        with team.member("bo").receive() as messages:
            assert len(messages) == 2
            os.symlink("x", home / f"{team.name}.seen")

    for team, ending in sweep(prepare, receive, fault):
        seen, left = (home / f"{team.name}.seen").is_symlink(), drain(team)
        if not seen:
            assert [text for text, _ in left] == ["first", second]
        elif ending == faults.FINISHED:
            assert left == []
        else:
            assert left in ([], [("first", True), (second, True)], [(second, True)])
        assert drain(team) == []


@each_fault
def test_p6_a_claim_stopped_at_any_step_leaves_one_owner_or_none(fault):
    for team, _ in sweep(lambda t: t.tasks.add("Go"), lambda t: t.member("ada").claim(), fault):
        before = team.tasks.get(1)
        assert (before.status, before.owner) in [("pending", None), ("in_progress", "ada")]
        rival = team.member("bo").claim()
        assert (rival is None) == (before.owner == "ada")
        winner, loser = ("bo", "ada") if rival else ("ada", "bo")
        with pytest.raises(CrewpostError):
            team.member(loser).complete(1)
        assert team.member(winner).complete(1, "42").result == "42"


@each_fault
def test_a_task_is_never_completed_without_its_result(fault):
    def prepare(team):
        team.member("ada").claim(team.tasks.add("Go"))

    for team, _ in sweep(prepare, lambda t: t.member("ada").complete(1, "42"), fault):
        if team.tasks.get(1).status != "completed":
            team.member("ada").complete(1, "42")
        assert team.tasks.get(1).result == "42"


@each_fault
def test_a_task_is_added_with_its_blocker_or_not_at_all(fault):
    def add(team):
        team.tasks.add("Then", after=[1])

    for team, ending in sweep(lambda t: t.tasks.add("First"), add, fault):
        added = [task.blocked_by for task in team.tasks.all()[1:]]
        assert added == [("1",)] or (added == [] and ending in (faults.FAILED, faults.KILLED))
        assert [task.subject for task in team.tasks.ready()] == ["First"]


@each_fault
def test_p7_an_answer_stopped_at_any_step_leaves_one_ending_and_one_answer(fault, monkeypatch):
    # Who may answer is read from /proc, which is no disk.
    monkeypatch.setattr("crewpost.system.processes.lineage", list)

    def approve(team):
        team.requests.approve(team.store.ledger.requests.open()[0].id)

    for team, ending in sweep(
        lambda t: t.requests.submit_plan("bo", "Plan.", None), approve, fault
    ):
        undone = team.requests.open()
        assert not undone or ending in (faults.FAILED, faults.KILLED)
        for request in undone:
            team.requests.deny(request.id)
        [(answer, _)] = drain(team)
        endings = [e["outcome"] for e in team.history.events() if e["type"] == "request_ended"]
        assert (json.loads(answer)["approved"], endings) == (
            (False, ["denied"]) if undone else (True, ["allowed"])
        )


@each_fault
def test_p11_removing_a_member_stopped_at_any_step_keeps_its_mail_and_frees_its_task(
    fault, monkeypatch
):
    monkeypatch.setattr("crewpost.system.processes.lineage", list)

    def prepare(team):
        send_first(team)
        native.append("bo", "cy", "theirs", team.name)
        team.member("bo").claim(team.tasks.add("Go"))

    def remove(team):
        repair.clean_up(team, "bo", force=True)

    for team, _ in sweep(prepare, remove, fault):
        if "bo" in team.roster.members:
            remove(team)
        assert [task.subject for task in team.tasks.ready()] == ["Go"]
        team.join("bo")
        assert [text for text, _ in drain(team)] == ["first", "theirs"]


@each_fault
def test_retention_stopped_at_any_step_keeps_unread_mail(fault, monkeypatch):
    monkeypatch.setattr("crewpost.system.processes.lineage", list)

    def prepare(team):
        for _ in range(12):
            native.append("bo", "cy", "old", team.name, read=True)
        send_first(team)

    def trim(team):
        retention.trim_inboxes(team)
        retention.forget(team, 0)

    for team, _ in sweep(prepare, trim, fault):
        native.inbox("bo", team.name).unlink()  # so that the ledger has to have it too
        assert drain(team) == [("first", False)]


@pytest.mark.parametrize("text", ["short", "long " * 2_000], ids=["in place", "by copy"])
def test_p11_a_sender_whose_lock_is_broken_at_any_step_leaves_the_inbox_valid(text):
    def break_lock_and_write(_step):
        for lock in native.claude_folder().glob("teams/*/inboxes/bo.json.lock"):
            lock.rmdir()
            entries = [*native.load(inbox := lock.with_suffix("")), ENTRY]
            inbox.with_suffix(".new").write_text(json.dumps(entries, indent=8))
            inbox.with_suffix(".new").replace(inbox)

    def prepare(team):
        send_first(team)
        team.mail.take("bo")

    def send(team):
        team.member("ada").send("bo", text, key="k")

    for team, _ in sweep(prepare, send, break_lock_and_write):
        send(team)
        team.member("ada").send("bo", "last")
        native.assert_valid()
        assert [got for got, _ in drain(team) if got != "theirs"] == ["first", text, "last"]
