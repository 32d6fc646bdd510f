"""The local store beside other programs that use, or damage, the same files."""

import json
import os
import resource
import signal
import sqlite3
import stat
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crewpost import BadInput, Conflict, StoreError, Team
from crewpost.store import locks
from crewpost.store.contract import Change
from crewpost.store.files import entries, json_files
from support import faults, native


def drain(member):
    with member.receive() as messages:
        return [message.text for message in messages]


def salvaged(home):
    return [path.read_bytes() for path in home.glob("state/**/salvaged/*")]


def test_p11_every_write_keeps_what_others_wrote(team, ada, bo):
    task = team.tasks.add("Go")
    roster = native.load(native.config())
    roster["members"][1]["theirs"] = 1
    native.edit(native.config(), theirs=2, members=[*roster["members"], "junk"])
    native.edit(native.task_file(task.id), theirs=3, metadata={"priority": "high"})
    native.inbox("bo").write_text('[{"from": "x", "text": "hi", "theirs": 4}, 5]')

    team.join("cy")
    ada.complete(ada.claim())
    ada.send("bo", "more")
    assert drain(bo) == ["hi", "more"]

    roster = native.load(native.config())
    assert (roster["members"][1]["theirs"], roster["theirs"], roster["members"][3]) == (
        1,
        2,
        "junk",
    )
    record = native.load(native.task_file(task.id))
    assert (record["theirs"], record["metadata"]) == (3, {"priority": "high"})
    first, second, _ = native.load(native.inbox("bo"))
    assert (first, second) == ({"from": "x", "text": "hi", "theirs": 4, "read": True}, 5)


@pytest.mark.parametrize("first", ["send", "read"])
def test_p11_a_torn_inbox_is_salvaged_set_aside_and_refilled(home, ada, bo, first):
    native.append("bo", "cy", "theirs")
    ada.send("bo", "ours")
    torn = native.inbox("bo").read_bytes()[:-60]
    native.inbox("bo").write_bytes(torn)
    assert [message.text for message in bo.peek()] == ["theirs", "ours"]
    assert native.inbox("bo").read_bytes() == torn
    if first == "send":
        ada.send("bo", "new")
        native.assert_valid()
    assert drain(bo) == ["theirs", "ours", "new"][: 3 if first == "send" else 2]
    assert salvaged(home) == [torn]


def test_damage_in_the_middle_is_mended_before_claude_code_can_overwrite_our_mail(ada, bo):
    ada.send("bo", "one")
    ada.send("bo", "two")
    native.inbox("bo").write_text(native.inbox("bo").read_text().replace('"one"', "one"))
    ada.send("bo", "three")
    assert sorted(e["text"] for e in native.load(native.inbox("bo"))) == ["one", "three", "two"]


def test_p1_mail_outlives_its_inbox_file(ada, bo):
    ada.send("bo", "one")
    native.inbox("bo").unlink()
    assert drain(bo) == ["one"]


def test_mail_that_claude_code_consumed_is_not_sent_again(ada, bo):
    ada.send("bo", "one")
    native.inbox("bo").write_text("[]")
    ada.send("bo", "two")
    assert drain(bo) == ["two"]


def test_p11_a_damaged_task_or_config_hides_nothing_else(home, team, ada):
    first = team.tasks.add("Ours")
    native.task_file(first.id).write_text('{"id": "1", "subj')
    native.task_file(2).write_text("{")
    team.tasks.add("Waits for the unreadable one", after=[2])
    native.config().write_bytes(native.config().read_bytes()[:-90])
    before = native.files()
    status = Team.open("crew").status()
    assert [member["name"] for member in status["members"]] == ["ada", "team-lead"]
    assert (status["ready"], status["unreadable"]) == (["1"], ["2"])
    assert native.files() == before

    assert ada.claim().subject == "Ours"
    team.join("bo")
    assert len(native.load(native.config())["members"]) == 3
    assert len(salvaged(home)) == 2


@pytest.fixture
def two_folders():
    """The config of `My_Crew` as 2.1.37 lays the team out, with mail waiting for the lead."""
    config = native.config("my-crew")
    config.parent.mkdir(parents=True)
    members = [{"name": name, "agentId": f"{name}@My_Crew"} for name in ("team-lead", "ada")]
    record = {"name": "My_Crew", "createdAt": 1, "leadSessionId": "s", "members": members}
    config.write_text(json.dumps(record))
    native.inbox("team-lead", "My_Crew").parent.mkdir(parents=True)
    native.append("team-lead", "ada", "waiting", team="My_Crew")
    return config


@contextmanager
def slowly_rewritten(path):
    refill = threading.Timer(0.8, path.write_bytes, [path.read_bytes()])
    path.write_bytes(b"")
    refill.start()
    try:
        yield
    finally:
        refill.join()


def test_a_team_opened_while_claude_code_rewrites_its_config_is_that_team(two_folders):
    with slowly_rewritten(two_folders):
        team = Team.open()
    assert [message.text for message in team.member("team-lead").peek()] == ["waiting"]


def test_a_config_that_is_being_rewritten_is_not_taken_for_damaged(home, team):
    with slowly_rewritten(native.config()):
        assert team.store.damaged() == []
    with slowly_rewritten(native.config()):
        assert list(team.store.examine()) == []
    native.edit(native.config(), theirs="unknown to the ledger")
    with slowly_rewritten(native.config()):
        team.join("cy")
    roster = native.load(native.config())
    assert (roster["theirs"], roster["members"][-1]["name"]) == ("unknown to the ledger", "cy")
    assert salvaged(home) == []


def test_an_old_file_that_is_emptied_as_we_read_it_is_read_again(tmp_path, monkeypatch):
    (path := tmp_path / "file.json").write_text("[1]")
    hence, reads = time.time_ns() + 10**10, [b"", b"[1]"]
    with monkeypatch.context() as patch:
        patch.setattr(time, "time_ns", lambda: hence)
        patch.setattr(os, "read", lambda *_: reads.pop(0))
        file = json_files.load(str(path), list)
    assert file.value == [1]


@pytest.mark.parametrize("left", [b"", b"{"])
def test_mail_finds_its_folder_though_the_config_has_lost_the_teams_name(
    two_folders, monkeypatch, left
):
    monkeypatch.setattr("crewpost.store.files.roster._REFILL_SECONDS", 0.3)
    Team.open().close()
    two_folders.write_bytes(left)
    Team.open().member("ada").send("team-lead", "new")
    inbox = native.load(native.inbox("team-lead", "My_Crew"))
    assert [entry["text"] for entry in inbox] == ["waiting", "new"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_an_inbox_saved_on_windows_is_read_and_made_fit_for_claude_code(ada, bo, encoding):
    text = '[\r\n{"from": "cy", "text": "é", "timestamp": "t", "read": false}\r\n]\r\n'
    native.inbox("bo").write_bytes(text.encode(encoding))
    ada.send("bo", "new")
    native.assert_valid()
    assert drain(bo) == ["é", "new"]


def test_two_equal_entries_are_two_messages_and_a_third_is_new_too(bo):
    native.append("bo", "cy", "same")
    native.append("bo", "cy", "same")
    peeked = bo.peek()
    with bo.receive() as first:
        native.append("bo", "cy", "same")
    with bo.receive() as second:
        pass
    assert peeked == first
    assert len({message.id for message in first + second}) == 3
    assert not any(message.redelivered for message in first + second)


def test_p3_an_id_that_comes_again_is_marked_as_a_repeat(bo):
    native.append("bo", "cy", "hello", msg_id="m1")
    drain(bo)
    native.append("bo", "cy", "hello", msg_id="m1")
    assert [(message.id, message.redelivered) for message in bo.peek()] == [("m1", True)]


def test_old_mail_moves_to_the_ledger_and_only_the_new_is_shown(team, ada, bo):
    old = [{"from": "cy", "text": f"old-{n} " + "x" * 1000, "read": True} for n in range(2_000)]
    native.inbox("bo").write_text(json.dumps(old))
    ada.send("bo", "new")
    assert drain(bo) == ["new"]
    assert len(native.load(native.inbox("bo"))) == entries.KEPT_ENTRIES
    assert len(list(team.history.events(search="old-0"))) == 1


def test_the_inbox_of_a_member_that_claude_code_runs_is_never_pruned(team, ada):
    native.edit(native.config(), leadSessionId="a-session")
    ada.send_many([("team-lead", str(n)) for n in range(50)])
    drain(team.member("team-lead"))
    assert [entry["read"] for entry in native.load(native.inbox("team-lead"))] == [True] * 50


@settings(max_examples=15)
@given(st.lists(st.integers(0, 300) | st.integers(3_000, 5_000) | st.just(70_000), max_size=40))
def test_the_inbox_is_valid_after_every_append_whatever_the_sizes(ada, bo, sizes):
    for count, size in enumerate(sizes, 1):
        ada.send("bo", "x" * size)
        unread = [len(e["text"]) for e in native.load(native.inbox("bo")) if not e["read"]]
        assert unread == sizes[:count]
    drain(bo)


def test_a_send_waits_for_claude_codes_lock(ada, bo):
    with native.locked(native.inbox("bo")):
        sender = threading.Thread(target=ada.send, args=["bo", "patient"])
        sender.start()
        time.sleep(0.2)
        assert not native.inbox("bo").exists()
    sender.join()
    assert drain(bo) == ["patient"]


def test_a_stale_lock_is_broken_and_another_tools_lock_file_is_no_obstacle(team, ada, bo):
    lock = Path(f"{native.inbox('bo')}.lock")
    lock.mkdir()
    os.utime(lock, (time.time() - 11,) * 2)
    ada.send("bo", "through")
    assert not lock.exists()
    Path(f"{native.config()}.lock").touch()
    assert team.join("cy").name in team.roster.members


def test_p2_a_send_that_cannot_get_the_lock_fails_and_is_never_delivered(ada, bo, monkeypatch):
    monkeypatch.setattr(locks, "_NATIVE_TIMEOUT", 0.05)
    with native.locked(native.inbox("bo")), pytest.raises(StoreError, match="did not reach bo"):
        ada.send("bo", "refused")
    ada.send("bo", "accepted")
    assert drain(bo) == ["accepted"]


def test_a_paused_holder_does_not_write_under_a_lock_that_was_broken(team, ada):
    task = team.tasks.add("Go")
    lock = Path(f"{native.task_file(task.id)}.lock")

    def paused(current):
        lock.rmdir()
        time.sleep(0.02)
        lock.mkdir()
        return Change(current.replace(owner="ada"))

    with pytest.raises(StoreError, match="broken"):
        team.tasks.change(task, paused)
    assert "owner" not in native.load(native.task_file(task.id))
    assert lock.exists()


def test_a_write_cut_short_by_a_size_limit_leaves_the_old_inbox(team, ada, bo):
    ada.send("bo", "one")
    before = native.inbox("bo").read_bytes()

    def limited():
        team.mail.post(team.mail.compose("ada", "bo", "two"))
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) + 20,) * 2)
        with pytest.raises(StoreError):
            team.mail.flush_outbox()

    assert faults.in_child(limited)() == 0
    assert native.inbox("bo").read_bytes() == before


def test_a_file_past_the_limit_is_refused_unread(bo):
    with open(native.inbox("bo"), "wb") as file:
        file.truncate((256 << 20) + 1)
    with pytest.raises(BadInput, match="256 MiB"):
        bo.peek()


@pytest.mark.parametrize(("mark", "expected"), [("3", "13"), ("junk", "13"), ("20", "21")])
def test_the_next_id_passes_the_files_and_the_high_water_mark(team, mark, expected):
    native.task_file(12).write_text('{"id": "12", "subject": "Theirs", "status": "pending"}')
    native.task_file(12).with_name(".highwatermark").write_text(mark)
    assert team.tasks.add("Ours").id == expected


def test_a_claim_that_claude_code_made_stands(team, ada):
    task = team.tasks.add("Go")
    team.tasks.ready()
    native.edit(native.task_file(task.id), owner="bo", status="in_progress")
    assert ada.claim() is None
    with pytest.raises(Conflict, match="owned by bo"):
        ada.claim(task.id)


def test_results_outlive_claude_codes_wipe_of_a_finished_list(team, ada):
    first = team.tasks.add("First")
    second = team.tasks.add("Second", after=[first])
    ada.complete(ada.claim(), "42")
    native.task_file(first.id).unlink()
    assert team.tasks.inputs(second) == {"1": "42"}


def test_the_ledger_is_private_and_a_newer_one_is_refused(home, team):
    [ledger] = home.glob("state/**/ledger.db")
    assert stat.S_IMODE((home / "state").stat().st_mode) == 0o700
    team.close()
    database = sqlite3.connect(ledger)
    database.execute("PRAGMA user_version = 99")
    database.close()
    with pytest.raises(StoreError, match="Upgrade"):
        Team.open("crew").status()


@pytest.mark.parametrize("ours", [True, False], ids=["we read it", "another reads it"])
def test_p1_mail_that_a_stale_writer_overwrites_comes_again_in_order(team, ada, bo, ours):
    if ours:
        with bo.receive():
            pass
    ada.send("bo", "Before.")
    old_copy = native.inbox("bo").read_text()
    ada.send("bo", "Overwritten.")
    native.inbox("bo").write_text(old_copy)
    native.append("bo", "cy", "Late.")
    ada.send("bo", "After.")
    expected = ["Before.", "Late.", *["Overwritten."] * ours, "After."]
    assert [entry["text"] for entry in native.load(native.inbox("bo"))] == expected
