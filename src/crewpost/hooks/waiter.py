"""The process that stays with an idle session, and wakes the session when it has mail."""

import os
import subprocess
import sys
import time
from contextlib import suppress

from crewpost.errors import CrewpostError
from crewpost.hooks import bookmarks, news
from crewpost.hooks.binding import Binding
from crewpost.model import envelope
from crewpost.store.locks import FileLocks
from crewpost.system.processes import ProcessInfo

_LOOK_SECONDS = 0.2
_REWAKE = 2
"""The exit status with which a waiting hook gives Claude Code its standard error."""


def lock_file(bookmark: str) -> str:
    """A session has one waiter at most, which ends when this file is removed."""
    folder, name = os.path.split(bookmark)
    return FileLocks(folder).path_of(name)


def wait(vendor: str, session_id: str, agent: ProcessInfo, bookmark: str) -> int:
    """Returns the hook's exit status."""
    bookmarks.make_folder(bookmark)
    folder, name = os.path.split(bookmark)
    lock = FileLocks(folder).take(name)
    if lock is None:
        return 0
    seen = b""
    announced: set[str] = set()
    with lock:
        while agent.process and agent.process.alive and os.path.exists(lock_file(bookmark)):
            time.sleep(_LOOK_SECONDS)
            if seen and bookmarks.is_unchanged(seen):
                continue
            with suppress(CrewpostError), news.look(session_id, agent) as (binding, seen_now):
                if binding and vendor == "codex":
                    _prompt_codex(binding, announced)
                elif binding and news.deliver(binding, _to_standard_error, wakes=True):
                    return _REWAKE
                seen = seen_now
    return 0


def wait_in_background(vendor: str, session_id: str, agent: ProcessInfo, bookmark: str) -> None:
    """For a CLI that has no waiting hook. The waiter outlives the hook that starts it."""
    if os.fork() == 0:
        os.setsid()
        for descriptor in range(3):
            os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
        os._exit(wait(vendor, session_id, agent, bookmark))


def _prompt_codex(binding: Binding, announced: set[str]) -> None:
    """The prompt's own hook brings the mail, so that mail is never taken for the user's words."""
    unread = binding.team.mail.peek(binding.name)
    new = {message.id for message in unread if envelope.is_worth_a_turn(message)} - announced
    if new:
        words = ["queue", f"--thread={binding.session.id}", "--message=You have team mail."]
        with suppress(OSError, subprocess.SubprocessError):
            subprocess.run(["codex", *words], timeout=30, check=True)
            announced.update(new)


def _to_standard_error(text: str) -> None:
    sys.stderr.buffer.write(text.encode(errors="replace"))
    sys.stderr.flush()
