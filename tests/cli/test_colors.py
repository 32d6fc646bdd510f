"""Each member's colour: in the files, and on a terminal."""

import os
import pty
import subprocess

import pytest

from support import native
from support.project import PROGRAM, crewpost

GREEN, PLAIN = "\x1b[38;5;2m", "\x1b[39m"


def on_terminal(*arguments, **variables):
    ours, theirs = pty.openpty()
    try:
        subprocess.run(
            [*PROGRAM, *arguments], stdout=theirs, env=os.environ | variables, check=True
        )
        return os.read(ours, 65_536).decode()
    finally:
        os.close(ours)
        os.close(theirs)


def test_members_and_their_messages_have_colours_as_in_claude_code(team, ada, bo):
    team.join("cy")
    members = native.load(native.config())["members"]
    assert [member.get("color") for member in members] == [None, "blue", "green", "yellow"]
    bo.send("team-lead", "Hello.")
    team.requests.submit_plan("ada", "A plan.", None)
    assert [entry["color"] for entry in native.load(native.inbox("team-lead"))] == ["green", "blue"]
    team.member("team-lead").send("ada", "Hello.")
    assert "color" not in native.load(native.inbox("ada"))[0]


def test_a_new_member_gets_a_colour_that_is_free_and_the_others_keep_theirs(team, ada, bo):
    team.shutdowns.clear_up("ada")
    team.join("cy")
    assert [team.roster.color(name) for name in ("bo", "cy")] == ["green", "blue"]


@pytest.mark.parametrize(
    ("command", "colored"),
    [("status", f"bo{PLAIN}"), ("members", f"bo{PLAIN}"), ("read --peek", "From bo")],
)
def test_only_a_terminal_that_wants_colour_gets_it(team, ada, bo, command, colored):
    bo.send("human", "\x1b[31mHello.")
    words = command.split()
    shown = on_terminal(*words)
    assert GREEN + colored in shown
    assert "\x1b[31m" not in shown
    assert "\x1b" not in on_terminal(*words, NO_COLOR="1")
    assert "\x1b" not in crewpost(*words).stdout


@pytest.mark.parametrize("color", ["1m\x1b[2J", ["red"], 7])
def test_a_colour_that_is_not_known_is_left_out(team, color):
    native.edit(native.config(), members=[{"name": "ann", "color": color}])
    native.append("human", "ann", "Hello.", color=color)
    assert "\x1b" not in on_terminal("status") + on_terminal("read")
