"""The docs' pages, and their shell lines, run as they are printed."""

import os
import re
import signal
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from support.project import until

ROOT = Path(__file__).parents[2]
PAGES = ["README.md", *sorted(f"docs/{page.name}" for page in (ROOT / "docs").glob("*.md"))]
SHOWN = set()
"""Every page and line that a test has taken on with `shows`."""


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def lines_of(page):
    return "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()


def shows(page, pattern=""):
    """The test gets the page's lines that match as `lines`, and fails unless it runs them all."""
    lines = list(dict.fromkeys(line for line in lines_of(page) if re.search(pattern, line)))
    SHOWN.update((page, line) for line in lines)
    return pytest.mark.parametrize("lines", [lines], indirect=True, ids=[Path(page).stem])


class Lines:
    """Each method takes the first line left that holds `words`, and fills in its placeholders."""

    def __init__(self, lines):
        self.left = list(lines)

    def take(self, words="", fill=None):
        line = next(line for line in self.left if words in line)
        self.left.remove(line)
        for placeholder, value in (fill or {}).items():
            assert re.search(placeholder, line), line
            line = re.sub(placeholder, str(value), line)
        return line

    def run(self, words="", fill=None, *, given=""):
        """Returns all that it printed."""
        with self.running(words, fill, given=given) as process:
            return process.finish()

    def export(self, words, monkeypatch, fill=None):
        name = (line := self.take(words, fill)).removeprefix("export ").partition("=")[0]
        script = f'{line}\nprintf %s "${name}"'
        monkeypatch.setenv(name, subprocess.check_output(["bash", "-c", script], text=True))

    @contextmanager
    def running(self, words="", fill=None, *, given=""):
        with tempfile.NamedTemporaryFile() as printed:
            process = _Running(self.take(words, fill), printed, given)
            try:
                yield process
            finally:
                process.interrupt()


class _Running:
    def __init__(self, line, printed, given):
        self._line, self._printed = line, Path(printed.name)
        self._process = subprocess.Popen(
            ["bash", "-o", "pipefail", "-c", line],
            stdin=subprocess.PIPE,
            stdout=printed,
            stderr=printed,
            text=True,
            start_new_session=True,
        )
        with suppress(BrokenPipeError), self._process.stdin as typed:
            typed.write(given)

    def printed(self):
        text = self._printed.read_text()
        assert "Traceback" not in text, text
        return text

    def wait_for(self, text):
        until(lambda: text in self.printed() or self._process.poll() is not None)
        assert text in self.printed(), f"{self._line}\n{self.printed()}"
        return self.printed()

    def finish(self):
        assert self._process.wait(120) == 0, f"{self._line}\n{self.printed()}"
        return self.printed()

    def interrupt(self):
        if self._process.poll() is None:
            os.killpg(self._process.pid, signal.SIGINT)
            try:
                self._process.wait(30)
            except subprocess.TimeoutExpired:
                os.killpg(self._process.pid, signal.SIGKILL)
                raise
