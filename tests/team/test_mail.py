import asyncio
import os
import threading
import time

import pytest

from crewpost import BadInput, Conflict, Draft, NotFound, Team
from crewpost.system import processes
from crewpost.team.mail import mailbox
from support import faults, native


def drain(member, timeout=0):
    with member.receive(timeout) as messages:
        return messages


def texts(messages):
    return [message.text for message in messages]


def test_p2_a_send_to_no_member_names_the_members_and_writes_nothing(team, ada):
    team.join("tester", role="reviewer")
    before = native.files()
    with pytest.raises(NotFound, match=r"Did you mean 'tester'\? .*ada, human, team-lead, tester"):
        ada.send("testr", "hello")
    with pytest.raises(NotFound):
        ada.send("reviewer", "hello")
    with pytest.raises(NotFound):
        ada.send_many([("tester", "fine"), ("../tester", "not fine")])
    assert native.files() == before


def test_p3_mail_is_acknowledged_only_after_it_was_handled(ada, bo):
    ada.send("bo", "important")
    assert [m.redelivered for m in bo.peek() + bo.peek()] == [False, False]
    with pytest.raises(RuntimeError), bo.receive():
        raise RuntimeError
    assert [(m.text, m.redelivered) for m in drain(bo)] == [("important", True)]
    assert drain(bo) == []


def test_p3_a_send_with_a_used_key_is_stored_once_even_after_it_was_read(team, ada, bo):
    first = ada.send("bo", "once", key="k")
    assert texts(drain(bo)) == ["once"]
    again = ada.send("bo", "once", key="k")
    assert (again.id, first.duplicate, again.duplicate) == (first.id, False, True)
    team.member().send_many([Draft("bo", "another sender's", "k")] * 2)
    assert texts(drain(bo)) == ["another sender's"]


def test_p4_order_is_the_files_and_not_the_timestamps(ada, bo):
    native.append("bo", "cy", "one", timestamp="2030-01-01T00:00:00Z")
    ada.send("bo", "two")
    native.append("bo", "cy", "three", timestamp="2020-01-01T00:00:00Z")
    assert texts(drain(bo)) == ["one", "two", "three"]


@pytest.mark.parametrize("native_writers", [0, 4])
def test_p4_eight_senders_and_a_reader_lose_and_repeat_nothing(team, bo, native_writers):
    def write(number):
        sender = team.join(f"w{number}")
        for count in range(50):
            if number < native_writers:
                native.append("bo", sender.name, str(count))
            else:
                sender.send("bo", str(count))

    waits = [faults.in_child(lambda n=number: write(n)) for number in range(8)]
    got = []
    while len(got) < 400 and (more := drain(bo, timeout=20)):
        got += more
    assert [wait() for wait in waits] == [0] * 8
    assert drain(bo) == []
    assert not any(message.redelivered for message in got)
    for number in range(8):
        assert [m.text for m in got if m.sender == f"w{number}"] == [str(n) for n in range(50)]


def test_p5_a_second_consumer_is_refused_and_may_peek(ada, bo):
    ada.send("bo", "mine")
    rival = Team.open("crew").member("bo")
    with bo.receive():
        with pytest.raises(Conflict, match="--peek"):
            drain(rival)
        assert texts(rival.peek()) == ["mine"]


@pytest.mark.skipif(not os.path.exists("/proc/self/ns/pid"), reason="Linux only")
def test_p5_no_one_takes_the_mail_of_a_lead_that_claude_code_is_running(team, ada):
    lead = {
        "pid": os.getpid(),
        "pidSpace": f"{os.uname().nodename}#{os.readlink('/proc/self/ns/pid')}",
        "procStart": processes.current().started.partition(":")[2],
    }
    native.edit(native.config(), leadSessionId="s", leadProcess=lead)
    assert not ada.send("team-lead", "for Claude").offline
    with pytest.raises(Conflict, match="running agent session"):
        drain(team.member("team-lead"))
    native.edit(native.config(), leadProcess=lead | {"procStart": "1"})
    assert ada.send("team-lead", "for a pid that was reused").offline
    assert len(drain(team.member("team-lead"))) == 2


def test_a_broadcast_reaches_everyone_else(team, ada, bo):
    assert [receipt.to for receipt in ada.broadcast("all")] == ["team-lead", "bo"]
    assert team.status()["unread"] == {"bo": 1, "team-lead": 1}


def test_the_user_can_always_be_mailed_and_case_does_not_matter(team, ada):
    assert ada.send("Human", "hello").to == "human"
    assert texts(drain(team.member())) == ["hello"]


def test_a_waiting_reader_is_woken_and_not_by_its_poll(ada, bo, monkeypatch):
    monkeypatch.setattr(mailbox, "POLL_SECONDS", 600)
    for send in (lambda: ada.send("bo", "wake"), lambda: native.append("bo", "cy", "wake")):
        threading.Timer(0.3, send).start()
        began = time.monotonic()
        assert texts(drain(bo, timeout=60)) == ["wake"]
        assert time.monotonic() - began < 30


def test_waiting_asynchronously_leaves_the_loop_free(ada, bo, monkeypatch):
    monkeypatch.setattr(mailbox, "POLL_SECONDS", 600)

    async def wait(timeout):
        async with bo.receive_async(timeout) as messages:
            return texts(messages)

    async def both():
        assert await wait(0.05) == []
        waiting = asyncio.create_task(wait(600))
        await asyncio.sleep(0.2)
        ada.send("bo", "wake")
        return await asyncio.wait_for(waiting, 30)

    assert asyncio.run(both()) == ["wake"]
    assert bo.peek() == []


def test_a_message_may_be_one_mebibyte_and_no_more(ada, bo):
    ada.send("bo", "é" * (1 << 19))
    with pytest.raises(BadInput, match="1 MiB"):
        ada.send("bo", "é" * (1 << 19) + "!")
    with pytest.raises(BadInput, match="Unicode"):
        ada.send("bo", "\udcff")
    assert texts(drain(bo)) == ["é" * (1 << 19)]


def test_odd_text_from_others_is_read_and_logged(team, bo):
    native.append("bo", "cy\ud83d", "cut \ud83d\0")
    assert texts(drain(bo)) == ["cut \ud83d\0"]
    assert [event["text"] for event in team.history.events(search="CUT")] == ["cut \ud83d\0"]


@pytest.mark.parametrize(
    ("words", "found"),
    [
        ("PARSER ready", 1),
        ("ÉCLAIR", 1),
        ("100%", 1),
        ('"hi"', 1),
        ("準備", 1),
        ("parser éclair", 0),
    ],
)
def test_the_log_is_searched_by_all_the_words_in_any_case(team, ada, bo, words, found):
    ada.send_many(
        [("bo", "The parser is ready."), ("bo", 'éclair 100% "hi" 準備完了'), ("bo", "100")]
    )
    assert len(list(team.history.events(search=words))) == found


def test_p12_every_transition_is_an_event_in_order(team, ada, bo):
    start = team.history.last_seq()
    sent = ada.send("bo", "hello")
    drain(bo)
    task = team.tasks.add("Go")
    team.tasks.edit(task, subject="Go on")
    bo.release(bo.claim())
    bo.fail(bo.claim(), "no")
    team.tasks.retry(task)
    team.tasks.assign(task, "ada")
    ada.complete(ada.claim())
    team.tasks.delete(task)
    request = team.requests.ask("ada", "permission_request", 60, tool_name="Bash", input={})
    team.requests.approve(request.id)
    assert " ".join(event["type"] for event in team.history.events(after=start)) == (
        "message mail_taken mail_handled task_added task_edited task_claimed task_released "
        "task_claimed task_failed task_retried task_assigned message task_claimed task_completed "
        "task_deleted request_opened message request_ended message"
    )
    story = [event["type"] for event in team.history.about(sent.id)]
    assert story == ["message", "mail_taken", "mail_handled"]
