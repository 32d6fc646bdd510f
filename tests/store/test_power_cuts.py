"""What a power cut could undo is synced in the right order, and a torn tail is repaired.

strace shows the calls that reach the kernel, SQLite's own included.
"""

import re
import subprocess
import sys

import pytest

from support import agents, native

PREPARATION = """
import os
from crewpost import Team
team = Team.open("crew")
ada, bo = team.member("ada"), team.member("bo")
ada.send("bo", "First.")
ada.send("human", "For another.")
held, free = ada.claim(team.tasks.add("Held")), team.tasks.add("Free")
request = team.requests.submit_plan("ada", "A plan.", None)
os.write(1, b"BEGIN")
"""
OPERATIONS = {
    "send": 'ada.send("bo", "Short.")',
    "send by copy": 'ada.send("bo", "Long. " * 2_000)',
    "take": 'team.mail.take("bo")',
    "add": 'team.tasks.add("New")',
    "claim": "bo.claim()",
    "complete": 'ada.complete(held, "Its result.")',
    "answer": "team.requests.approve(request.id)",
    "join": 'team.join("cy")',
}


def calls_of(operation, home):
    """Each as `write`, `sync` or `rename`, with its path."""
    program = f'{PREPARATION}{operation}\nos.write(1, b"END")'
    traced = "trace=write,pwrite64,fsync,fdatasync,rename,renameat"
    strace = [agents.required("strace"), "-y", "-o", home / "trace", "-e", traced]
    subprocess.run([*strace, sys.executable, "-c", program], check=True, capture_output=True)
    trace = (home / "trace").read_text().partition("BEGIN")[2].partition('"END"')[0]
    found = re.findall(
        r'^p?f?(?:data)?(write|sync|rename)\w*\(.*?[<"](/[^>"]*)', trace, re.MULTILINE
    )
    return [(call, path) for call, path in found if not path.endswith((".guard", "-shm"))]


@pytest.mark.parametrize("operation", OPERATIONS)
def test_p1_the_ledger_is_synced_first_and_every_file_before_the_call_returns(
    ada, bo, home, operation
):
    unsynced, commits = set(), 0
    for call, path in calls_of(OPERATIONS[operation], home):
        if call == "sync":
            unsynced.discard(path)
            commits += path.endswith("-wal")
        elif path.endswith("-wal"):
            # A later commit, which marks mail as placed, must not run ahead of the file.
            assert unsynced <= {path}
            unsynced |= set() if commits else {path}
        else:
            assert commits, f"{path} was written before the ledger was synced"
            assert call == "write" or path not in unsynced
            unsynced.add(path if call == "write" else path.rpartition("/")[0])
    assert (commits > 0, unsynced) == (True, set())


def test_nothing_is_synced_unless_that_is_asked_for(ada, bo, home, monkeypatch):
    monkeypatch.setenv("CREWPOST_DURABILITY", "process")
    assert {call for call, _ in calls_of(OPERATIONS["send"], home)} == {"write"}


@pytest.mark.parametrize("filler", [b"", b"\0"], ids=["cut short", "zeroed"])
def test_p1_an_inbox_torn_at_any_byte_loses_no_mail(team, ada, bo, filler, monkeypatch):
    monkeypatch.setattr(
        "crewpost.store.files.json_files._PAUSES_FOR_A_WRITER", ()
    )  # no writer is at work
    for text in ("One.", "Two."):
        ada.send("bo", text)
    whole = native.inbox("bo").read_bytes()
    for length in range(len(whole)):
        native.inbox("bo").write_bytes(whole[:length] + filler * (len(whole) - length))
        assert [message.text for message in team.mail.take("bo").messages] == ["One.", "Two."]
        native.assert_valid()
