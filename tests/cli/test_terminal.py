"""`run` on a real terminal."""

import os
import pty
import re
import select
import subprocess
import sys

import pytest

from support.model import done, shell
from support.project import PROGRAM, tasks_text, until

LOGIN = "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"


class Terminal:
    def __init__(self, *arguments):
        self._master, slave = pty.openpty()
        command = [sys.executable, "-c", LOGIN, *PROGRAM, *arguments]
        self.process = subprocess.Popen(command, stdin=slave, env=os.environ | {"TERM": "xterm"})
        os.close(slave)
        self._unseen = ""

    def expect(self, text):
        """Returns what was shown up to the text."""

        def arrived():
            if text not in self._unseen and select.select([self._master], [], [], 0)[0]:
                self._unseen += os.read(self._master, 1 << 16).decode(errors="replace")
            return text in self._unseen

        until(arrived)
        before, _, self._unseen = self._unseen.partition(text)
        return before

    def type(self, keys):
        os.write(self._master, keys.encode())

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self._master)


@pytest.mark.parametrize("colour", [True, False])
def test_no_color_is_obeyed_on_a_narrow_terminal(project, monkeypatch, colour):
    monkeypatch.setenv("COLUMNS", "30")
    monkeypatch.setenv("NO_COLOR", "" if colour else "1")
    project.program("time.sleep(1)", {"a": {}})
    with Terminal("run", project.file) as terminal:
        shown = terminal.expect("1 of 1 task completed in")
    assert bool(re.search(r"\x1b\[(\d+;)*[39]\dm", shown)) == colour


def test_the_live_display_shows_who_does_what_and_ctrl_c_ends_it(project):
    project.program('wait_for("never")', {"a": {"subject": "[red]Build\x1b[2J"}})
    with Terminal("run", project.file) as terminal:
        terminal.expect("0 of 1 task completed, 1 running")
        terminal.expect("#1 [red]Build\\x1b[2J")
        terminal.type("\x03")
        terminal.expect("Interrupted. The same command carries on")
        assert terminal.process.wait(30) == 1


@pytest.mark.agents
def test_the_user_answers_at_the_prompt_and_typing_ahead_is_no_answer(project, claude):
    project.write('[members.ada]\nbackend = "claude"\n' + tasks_text({"a": {}}))
    claude.script("ada", shell("touch no"), shell("touch yes"), *done("Done."))
    with Terminal("run", project.file) as terminal:
        terminal.type("y\n")
        assert "Bash: touch no" in terminal.expect("Allow?")
        terminal.type("perhaps\n")
        terminal.expect("Allow?")
        terminal.type("n Not that one.\n")
        assert "Bash: touch yes" in terminal.expect("Allow?")
        terminal.type("y\n")
        terminal.expect("1 of 1 task completed in")
        assert terminal.process.wait(30) == 0
    assert [(project / name).exists() for name in ("no", "yes")] == [False, True]
    assert "Not that one." in claude.heard("ada")
