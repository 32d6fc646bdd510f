"""What each hook does when there may be news for its session."""

import os
import sys
from contextlib import suppress
from functools import partial

from crewpost.errors import Conflict
from crewpost.hooks import binding as bindings
from crewpost.hooks import bookmarks, news, vendors, waiter
from crewpost.model import jsontext
from crewpost.model.jsontext import Record
from crewpost.system.processes import ProcessInfo

_MOST_BLOCKS = 8
"""Claude Code overrules a hook that keeps its turn going more often than this."""


def handle(vendor: str, event: str, given: bytes, bookmark: str, *, waits: bool) -> int:
    """Returns the hook's exit status. `given` is the hook's standard input."""
    call = jsontext.decode(given)
    session_id, agent = call["session_id"], bindings.agent_process()
    if call.get("agent_id"):
        # A subagent must not be handed its session's mail.
        return 0
    if waits:
        # A Claude Code that cannot be woken, or will not stay, would lose what it was handed.
        can_be_woken = "CLAUDE_CODE_SESSION_ID" in os.environ and not bindings.is_headless(agent)
        return waiter.wait(vendor, session_id, agent, bookmark) if can_be_woken else 0
    if event == "SessionEnd":
        _end(session_id, agent, bookmark)
    else:
        _bring_news(vendor, event, call, agent, bookmark)
    return 0


def _end(session_id: str, agent: ProcessInfo, bookmark: str) -> None:
    for path in (bookmark, waiter.lock_file(bookmark), _tally_file(bookmark)):
        with suppress(FileNotFoundError):
            os.unlink(path)
    # Looking is what records the session's end.
    with news.look(session_id, agent, ended=True):
        pass


def _bring_news(vendor: str, event: str, call: Record, agent: ProcessInfo, bookmark: str) -> None:
    session_id, is_starting = call["session_id"], event == "SessionStart"
    ends_turn = event == vendors.all_vendors()[vendor].turn_end
    if ends_turn and _is_past_last_block(bookmark, again=bool(call.get("stop_hook_active"))):
        return
    with news.look(session_id, agent) as (binding, seen), suppress(Conflict):
        if binding:
            blocks = ends_turn and not _goes_on_for_context(vendor, call)
            show = partial(_answer, event, blocks=blocks)
            news.deliver(binding, show, starting=is_starting, wakes=ends_turn)
        # The end of a turn leaves minor news unread, which the next prompt's hook must still find.
        if not (binding and ends_turn):
            bookmarks.save(bookmark, seen)
    if vendor == "codex" and is_starting and binding:
        waiter.wait_in_background(vendor, session_id, agent, bookmark)


def _tally_file(bookmark: str) -> str:
    return f"{bookmark}.stops"


def _is_past_last_block(bookmark: str, *, again: bool) -> bool:
    """Counts how often one turn has tried to end. Past the limit, the waiter brings the mail."""
    bookmarks.make_folder(bookmark)
    with open(_tally_file(bookmark), "ab" if again else "wb") as tally:
        tally.write(b".")
        return tally.tell() > _MOST_BLOCKS


def _goes_on_for_context(vendor: str, call: Record) -> bool:
    """A recent Claude Code tells the model a block's reason twice, and context once.

    Before 2.1.163, Claude Code drops context at a turn's end. Only later ones give a `prompt_id`.
    """
    return vendor == "claude" and "prompt_id" in call


def _answer(event: str, text: str, *, blocks: bool) -> None:
    context = {"hookSpecificOutput": {"hookEventName": event, "additionalContext": text}}
    reply = {"decision": "block", "reason": text} if blocks else context
    sys.stdout.buffer.write(jsontext.encode(reply))
    sys.stdout.flush()
