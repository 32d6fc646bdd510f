"""At each stated limit it works, and past it it refuses: in 1.5 GiB of memory and 30 s of CPU."""

import json
import os
import resource

import pytest

from crewpost import Team
from crewpost.model import limits
from support import native
from support.project import crewpost


def capped(*words, **options):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (3 << 29,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (30,) * 2)

    return crewpost(*words, preexec_fn=cap, **options)


def test_a_message(team):
    capped("send", "human", "--stdin", input=(text := "é" * (limits.MESSAGE_BYTES // 2)))
    assert json.loads(capped("read", "--json").stdout)[0]["text"] == text
    with open("/dev/zero") as endless:
        assert "1 MiB" in capped("send", "human", "--stdin", stdin=endless, status=1).stderr


def test_a_file(team):
    entry = json.dumps({"from": "cy", "text": "x" * 1_000_000, "timestamp": "", "read": True})
    native.inbox("human").write_text(f"[{','.join([entry] * 266)}]")
    capped("send", "human", "It still fits.")
    os.truncate(native.inbox("human"), limits.FILE_BYTES + 1)
    assert "256 MiB" in capped("send", "human", "Too much.", status=1).stderr
    native.inbox("human").unlink()


@pytest.mark.parametrize("opening", ["[", '{"a":'])
def test_nesting(team, opening):
    native.inbox("human").write_text(opening * 2_000_000)
    assert json.loads(capped("status", "--json").stdout)["damaged"]


def test_a_line(home):
    line = '{"type": "user", "message": {"content": "%s"}}\n'
    lengths = limits.LINE_BYTES - 100, 3 * limits.LINE_BYTES
    (home / "stream").write_text("".join(line % ("x" * length) for length in lengths))
    assert capped("observe", home / "stream").stderr.startswith("crewpost: Line 2 was skipped")
    (home / "stream").unlink()


def test_members(project):
    table = '[members.m]\nbackend = "command"\ncommand = ["true"]\ncount = %d\n'
    project.write(table % (limits.MEMBERS - 1) + '[[tasks]]\nsubject = "One"')
    capped("run", project.file)
    assert "1,000 members" in capped("join", "another", status=1).stderr
    project.write(table % 10**9)
    assert "1000" in capped("run", project.file, status=1).stderr


def test_tasks(team):
    for number in range(1, limits.TASKS + 1):
        record = {"subject": "Go", "blockedBy": [str(number - 1)]}
        native.task_file(number).write_text(json.dumps(record))
    assert len(json.loads(capped("tasks", "critical-path", "--json").stdout)) == limits.TASKS
    assert "100,000 tasks" in capped("tasks", "add", "One more", status=1).stderr
    assert Team.open().member().claim().id == "1"
