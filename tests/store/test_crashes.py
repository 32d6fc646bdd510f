"""A kill, or a full disk, at every file and database step of an operation."""

import itertools
import os
import sys
import time

import pytest

from crewpost import CrewpostError, Team
from support import faults, native


def sweep(prepare, operate, fault=faults.kill):
    """Yields a team, and how the operation ended, for each step at which it can be stopped."""
    steps = faults.STEPS if fault is faults.kill else faults.WRITES | {"execute", "executemany"}

    def work(name, step):
        team = Team.open(name)
        seen = faults.at_step(step, fault, steps)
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
            assert step > 15, "the sweep saw too few steps to mean anything"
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
def test_p1_p2_on_a_full_disk_a_send_is_delivered_if_and_only_if_it_returned(text):
    for team, ending in sweep(
        send_first, lambda t: t.member("ada").send("bo", text), faults.fill_disk
    ):
        expected = ["first"] if ending == faults.FAILED else ["first", text]
        assert [got for got, _ in drain(team)] == expected


@pytest.mark.parametrize("fault", [faults.kill, faults.fill_disk])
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


@pytest.mark.parametrize("fault", [faults.kill, faults.fill_disk])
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


def test_a_task_is_never_completed_without_its_result():
    def prepare(team):
        team.member("ada").claim(team.tasks.add("Go"))

    for team, _ in sweep(prepare, lambda t: t.member("ada").complete(1, "42")):
        if team.tasks.get(1).status != "completed":
            team.member("ada").complete(1, "42")
        assert team.tasks.get(1).result == "42"


def test_p1_a_send_syncs_the_inbox_before_it_is_marked_placed_and_only_when_asked(monkeypatch):
    def steps(durability):
        monkeypatch.setenv("CREWPOST_DURABILITY", durability)
        team = Team.create(durability)
        team.member().send("team-lead", "first")
        seen = faults.at_step(0, None)
        team.member().send("team-lead", "second")
        sys.setprofile(None)
        return seen

    synced = steps("power")
    after_lock = synced[synced.index("flock") :]
    sync = after_lock.index("fdatasync")
    assert (after_lock[:sync].count("pwrite"), after_lock[sync:].count("executemany")) == (2, 1)
    assert "fdatasync" not in steps("process")
