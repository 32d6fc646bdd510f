import json
import os
import subprocess
import sys

import pytest

from crewpost import Team
from support.project import PROGRAM, crewpost, crewpost_json


def test_mail_from_a_shell():
    assert crewpost_json("teams", "create", "review")["members"] == ["team-lead"]
    crewpost("join", "ada")
    text = "two\r\nlines \x1b[2J é\n"
    sent = crewpost_json("send", "ada@review", "--stdin", "--key", "k", input=text)
    assert (sent["to"], sent["offline"]) == ("ada", False)
    assert "used before" in crewpost("send", "ada", "again", "--key", "k").stderr
    assert "\\x0d\n  lines \\x1b[2J" in crewpost("read", "--peek", "--as", "ada").stdout
    [message] = crewpost_json("read", "--as", "ada")
    assert (message["id"], message["from"], message["text"]) == (sent["id"], "human", text)
    assert (message["kind"], message["redelivered"]) == ("text", False)
    assert crewpost_json("read", "--as", "ada") == []
    assert crewpost_json("read", "--as", "ada", "--timeout", "0.1", status=3) == []
    assert "ada handled 1 message" in crewpost("why", sent["id"]).stdout

    crewpost("teams", "delete", "review")
    found = crewpost("log", "--team", "review", "--search", "LINES two", "--json").stdout
    assert json.loads(found)["text"] == text


def test_options_may_stand_anywhere_after_the_command(team, ada):
    crewpost("send", "ada", "--team", "crew", "between", "--json")
    crewpost("send", "--team", "crew", "ada", "--", "--dashes")
    assert [message.text for message in ada.peek()] == ["between", "--dashes"]
    assert json.loads(crewpost("tasks", "--json", "list").stdout) == []


def test_the_board_from_a_shell(team, ada):
    assert crewpost_json("tasks", "add", "Schema")["id"] == "1"
    assert crewpost_json("tasks", "add", "API", "--after", "1")["blockedBy"] == ["1"]
    assert [task["id"] for task in crewpost_json("tasks", "list", "--ready")] == ["1"]
    assert crewpost_json("tasks", "claim", "--as", "ada")["owner"] == "ada"
    assert crewpost_json("tasks", "claim", status=3) is None
    assert "waits for #1 (ada)" in crewpost("status").stdout
    crewpost("tasks", "renew", "1", "--ttl", "60", "--as", "ada")
    crewpost("tasks", "done", "1", "--as", "ada", "--fence", "2", status=1)
    assert crewpost_json("tasks", "done", "1", "--as", "ada", "--result", "42")["result"] == "42"
    assert crewpost_json("tasks", "show", "2")["inputs"] == {"1": "42"}
    assert "t1 --> t2" in crewpost("tasks", "graph", "--format", "mermaid").stdout
    assert crewpost_json("tasks", "edit", "2", "--not-after", "1")["blockedBy"] == []
    assert crewpost_json("tasks", "assign", "2", "ada")["owner"] == "ada"
    assert crewpost_json("tasks", "release", "2")["owner"] is None
    assert crewpost_json("tasks", "fail", "2", "--reason", "No.")["failed"]
    assert not crewpost_json("tasks", "retry", "2")["failed"]
    assert [task["id"] for task in crewpost_json("tasks", "critical-path")] == ["2"]
    crewpost("tasks", "delete", "2")
    assert crewpost("tasks", "list").stdout.split() == ["#1", "completed", "ada", "Schema"]


@pytest.mark.parametrize(
    ("words", "status", "says"),
    [
        ("sned ada hi", 2, "Did you mean 'send'?"),
        ("send ada", 2, "TEXT or --stdin"),
        ("read --timeout nan", 2, "--timeout"),
        ("send adda hi", 1, "Did you mean 'ada'?"),
        ("send ada@crow hi", 1, "Did you mean 'crew'?"),
        ("read --as nobody", 1, "no member"),
        ("tasks show ../config", 1, "no task"),
        ("approve nothing", 1, "no request"),
        ("why nothing", 1, "crewpost log"),
        ("run absent.toml", 1, "absent.toml: No such file"),
    ],
)
def test_a_mistake_gets_its_status_and_a_remedy(ada, words, status, says):
    assert says in crewpost(*words.split(), status=status).stderr


def test_too_much_on_standard_input_is_refused(ada):
    refused = crewpost("send", "ada", "--stdin", input="é" * (1 << 20), status=1)
    assert "1 MiB" in refused.stderr


def test_p3_mail_that_could_not_be_printed_stays_unread(ada):
    ada.send("human", "hello")
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run([*PROGRAM, "read"], stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (done.returncode, done.stderr) == (1, b"")
    assert [message.redelivered for message in Team.open().member().peek()] == [True]


@pytest.mark.parametrize("words", ["send ada hi", "read --as ada", "status", "tasks add Go"])
def test_an_everyday_command_imports_nothing_heavy(ada, words):
    command = [sys.executable, "-X", "importtime", "-m", "crewpost", *words.split()]
    traced = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in traced.splitlines()}
    assert "sqlite3" in imported
    assert not imported & {"asyncio", "dataclasses", "msgspec", "psutil", "rich", "watchdog"}
    assert "crewpost.team.permissions.policy" not in imported
    if words.startswith(("send", "read")):
        assert "crewpost.model.lifecycle" not in imported
