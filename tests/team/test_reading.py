"""`read` beside other writers and readers, and what its options select."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from crewpost.model.records import ReadCursor
from crewpost.team.mail import reading
from support import history, native
from support.project import crewpost, crewpost_json


def texts(team, name, viewer, **options):
    with reading.read(team.mail, name, viewer, reading.Query(**options)) as messages:
        return [message.text for message in messages]


def test_p3_p4_the_read_command_beside_busy_senders_keeps_the_promises(each_store, team):
    team.join("reader-0")
    senders = [team.join(f"{letter}-0") for letter in "abc"]
    notes, enough = [], threading.Event()

    def send(sender):
        for number in itertools.count():
            sender.send("reader-0", str(number))
            notes.append(("sent", sender.name, number))
            if enough.wait(0.002):
                return

    def read():
        for message in crewpost_json("read", "--as", "reader-0"):
            letter = message["from"], int(message["text"])
            notes.append(("handled", "reader-0", *letter, True, message["redelivered"]))

    with ThreadPoolExecutor() as pool:
        sending = [pool.submit(send, sender) for sender in senders]
        try:
            for _ in range(8):
                read()
        finally:
            enough.set()
    for each in sending:
        each.result()
    read()
    assert len(notes) > 100
    assert list(history.broken_promises(notes)) == []


def at_statement(monkeypatch, team, number, act):
    """Calls `act` before the ledger's query of that number. Returns whether it has been called."""
    database, counter, acted = team.store.ledger.database, itertools.count(), []
    fetch = database.fetch

    def interrupted(query, **parameters):
        if next(counter) == number:
            acted.append(act())
        return fetch(query, **parameters)

    monkeypatch.setattr(database, "fetch", interrupted)
    return lambda: bool(acted)


@pytest.mark.parametrize("everything", [False, True])
@pytest.mark.parametrize("change", ["sent", "handled"])
def test_a_look_shows_each_message_once_whatever_happens_between_its_queries(
    each_store, team, ada, bo, monkeypatch, everything, change
):
    def act():
        if change == "sent":
            return ada.send("bo", f"late {number}")
        with bo.receive() as messages:
            return messages

    for number in itertools.count():
        with bo.receive():
            pass
        team.store.ledger.records.put(ReadCursor(team.now() - 1), "bo/human")
        ada.send("bo", f"early {number}")
        with monkeypatch.context() as patch:
            has_acted = at_statement(patch, team, number, act)
            shown = texts(team, "bo", "human", mark=False, everything=everything)
        assert f"early {number}" in shown
        assert len(shown) == len(set(shown))
        if not has_acted():
            break
    assert number > 2


def test_mail_from_a_clock_that_runs_ahead_is_shown_once(team, ada):
    assert texts(team, "ada", "ada") == []
    native.append("ada", "bo", "Hello.", timestamp="2999-01-01T00:00:00.000Z")
    assert [texts(team, "ada", "ada") for _ in range(3)] == [["Hello."], [], []]


def idle(**fields):
    return {"type": "idle_notification", "from": "ada", "idleReason": "available", **fields}


def test_an_idle_notice_with_a_summary_is_shown(team):
    native.append("team-lead", "ada", idle(summary="[to bo] The schema changed."))
    native.append("team-lead", "ada", idle())
    assert "The schema changed." in crewpost("read", "--as", "team-lead").stdout


@pytest.mark.parametrize("history_too", [False, True])
def test_a_limit_counts_the_messages_that_are_shown(team, history_too):
    for text in ("zero", "one", "two"):
        native.append("team-lead", "bo", text, timestamp="2026-02-06T10:00:00.000Z")
    for second in range(10, 60):
        native.append("team-lead", "ada", idle(), timestamp=f"2026-02-06T10:00:{second}.000Z")
    read = ["read", "--as", "team-lead"]
    if history_too:
        crewpost(*read)
    shown = crewpost_json(*read, "--limit", 3, *(["--all"] if history_too else []))
    assert [message["kind"] for message in shown] == ["text", "text", "idle_notification"]
    assert [message["text"] for message in shown[:2]] == ["one", "two"]
    assert [message["text"] for message in crewpost_json(*read)] == (
        [] if history_too else ["zero"]
    )
