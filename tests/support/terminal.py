"""A program on a real terminal, under a tmux server of the test's own."""

import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

from support import agents
from support.project import until


class Terminal:
    def __init__(self, command, folder):
        # A socket's path is limited to about 100 bytes, which a test's own folder exceeds.
        self._sockets = tempfile.TemporaryDirectory(dir="/tmp")
        self._program = [agents.required("tmux"), "-f", "/dev/null"]
        self._program += ["-S", f"{self._sockets.name}/tmux"]
        skip_first_dialogs(folder)
        line = f"{command}; echo EXITED-WITH $?; sleep 600"
        self._tmux("new-session", "-d", "-x", 200, "-y", 60, "-c", folder, line)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._tmux("kill-server")
        self._sockets.cleanup()

    def screen(self, pane="%0"):
        return self._tmux("capture-pane", "-p", "-J", "-S", "-200", "-t", pane)

    def variables(self):
        """With these, a program acts as if it ran inside this tmux."""
        return {"TMUX": f"{self._program[-1]},0,0", "TMUX_PANE": "%0"}

    def wait_for(self, text, seconds=30):
        try:
            until(lambda: text in self.screen(), seconds)
        except AssertionError:
            raise AssertionError(f"{text!r} did not appear in:\n{self.screen()}") from None

    def type(self, line):
        self._tmux("send-keys", "-t", "%0", "-l", line)
        self.wait_for(line)
        time.sleep(0.5)  # or Enter is taken as part of a paste
        self.press("Enter")

    def leave(self, command="/exit"):
        """The first Enter may only pick the command from a menu."""
        self.type(command)

        def has_ended():
            time.sleep(0.5)
            return "EXITED-WITH" in self.screen() or self.press("Enter")

        until(has_ended)

    def confirm(self, subject):
        """Say yes to Claude Code's dialog, which ignores keys for a moment after it appears."""
        self.wait_for("Do you want to proceed?")
        assert subject in self.screen()

        def is_gone():
            self.press("Enter")
            time.sleep(0.3)
            return "Do you want to proceed?" not in self._tmux("capture-pane", "-p", "-t", "%0")

        until(is_gone)

    def press(self, key):
        self._tmux("send-keys", "-t", "%0", key)

    def _tmux(self, *words):
        environment = os.environ | {"TERM": "xterm-256color", "SHELL": "/bin/sh"}
        return subprocess.check_output(
            [*self._program, *map(str, words)], text=True, env=environment
        )


def skip_first_dialogs(folder):
    """Answer what each CLI asks on its first start in a folder."""
    (claude := Path(os.environ["CLAUDE_CONFIG_DIR"])).mkdir(exist_ok=True)
    state = claude / ".claude.json"
    answers = {
        "hasCompletedOnboarding": True,
        "theme": "dark",
        "customApiKeyResponses": {"approved": ["dummy"], "rejected": []},
        "projects": {str(folder): {"hasTrustDialogAccepted": True}},
    }
    state.write_text(
        json.dumps((json.loads(state.read_text()) if state.exists() else {}) | answers)
    )
    if (gemini := Path.home() / ".gemini").exists():
        (gemini / "trustedFolders.json").write_text(json.dumps({str(folder): "TRUST_FOLDER"}))
