"""What a hook does when there may be news: record the session, brief it, and bring it its mail."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial

from crewpost.backends import prompts
from crewpost.errors import Conflict, CrewpostError
from crewpost.hooks import binding as bindings
from crewpost.hooks import quick, vendors
from crewpost.hooks.binding import Binding
from crewpost.model import envelope, jsontext
from crewpost.model.envelope import Message
from crewpost.store.locks import FileLocks
from crewpost.store.selection import backend_from_environment
from crewpost.system.processes import Seen

# Claude Code replaces a hook's text of over 10,000 characters with a preview.
_ROOM = 9_000
_LONGEST = 5_000
_MOST_BLOCKS = 8
"""Claude Code overrules a hook that keeps its turn going more often."""
_LOOK_SECONDS = 0.2
_REWAKE = 2
"""The status with which a waiting hook gives Claude Code its standard error."""


def handle(vendor: str, event: str, given: bytes, bookmark: str) -> int:
    facts = jsontext.decode(given)
    session_id, agent = facts["session_id"], bindings.agent_process()
    if facts.get("agent_id"):
        return 0  # a subagent must not be handed its session's mail
    if event == quick.WAIT:
        # A Claude Code that cannot be woken, or will not stay, would lose what it was handed.
        wakeable = "CLAUDE_CODE_SESSION_ID" in os.environ and not bindings.is_headless(agent)
        return _wait(vendor, session_id, agent, bookmark) if wakeable else 0
    if event == "SessionEnd":
        for path in (bookmark, f"{bookmark}.seat", f"{bookmark}.stops"):
            with suppress(FileNotFoundError):
                os.unlink(path)
        with _news(session_id, agent, ended=True):
            return 0
    ends_turn = event == vendors.all_vendors()[vendor].turn_end
    if ends_turn and _is_past_last_block(bookmark, again=bool(facts.get("stop_hook_active"))):
        return 0
    with _news(session_id, agent) as (binding, seen), suppress(Conflict):
        if binding:
            show = partial(_answer, event, ends_turn and not _goes_on_for_context(vendor, facts))
            _deliver(binding, show, starting=event == "SessionStart", wakes=ends_turn)
        if not (binding and ends_turn):  # which leaves minor news for the next prompt
            os.makedirs(os.path.dirname(bookmark), 0o700, exist_ok=True)
            with open(bookmark, "wb") as file:
                file.write(seen)
    if vendor == "codex" and event == "SessionStart" and binding and os.fork() == 0:
        # Codex has no waiting hook, so the waiter leaves the hook behind.
        os.setsid()
        for descriptor in range(3):
            os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
        os._exit(_wait(vendor, session_id, agent, bookmark))
    return 0


def _is_past_last_block(bookmark: str, *, again: bool) -> bool:
    """Counts the ends of one turn, a byte for each. What is left is the waiting hook's to bring."""
    os.makedirs(os.path.dirname(bookmark), 0o700, exist_ok=True)
    with open(f"{bookmark}.stops", "ab" if again else "wb") as tally:
        tally.write(b".")
        return tally.tell() > _MOST_BLOCKS


def _goes_on_for_context(vendor: str, facts: jsontext.Record) -> bool:
    """A recent Claude Code tells the model a block's reason twice, and context once.

    Before 2.1.163 it drops context at a turn's end. Only later ones give a `prompt_id`.
    """
    return vendor == "claude" and "prompt_id" in facts


def _answer(event: str, block: bool, text: str) -> None:
    context = {"hookSpecificOutput": {"hookEventName": event, "additionalContext": text}}
    reply = {"decision": "block", "reason": text} if block else context
    sys.stdout.buffer.write(jsontext.encode(reply))
    sys.stdout.flush()


def _wait(vendor: str, session_id: str, agent: Seen, bookmark: str) -> int:
    """Stay with an idle session until it has mail. Each has at most one such process."""
    folder, name = os.path.split(bookmark)
    os.makedirs(folder, 0o700, exist_ok=True)
    seat = FileLocks(folder).take(name)
    if seat is None:
        return 0
    seen, nudged = b"", set[str]()
    with seat:
        while agent.process and agent.process.alive and os.path.exists(f"{bookmark}.seat"):
            time.sleep(_LOOK_SECONDS)
            if not (seen and quick.is_unchanged(seen)):
                with suppress(CrewpostError), _news(session_id, agent) as (binding, now):
                    if binding and vendor == "codex":
                        _nudge_codex(binding, nudged)
                    elif binding and _deliver(binding, _to_stderr, wakes=True):
                        return _REWAKE
                    seen = now
    return 0


def _nudge_codex(binding: Binding, nudged: set[str]) -> None:
    """The prompt's own hook brings the mail, which so is never taken for the user's words."""
    unread = binding.team.mail.peek(binding.name)
    if new := {message.id for message in unread if envelope.is_worth_a_turn(message)} - nudged:
        words = ["queue", f"--thread={binding.session.id}", "--message=You have team mail."]
        with suppress(OSError, subprocess.SubprocessError):
            subprocess.run(["codex", *words], timeout=30, check=True)
            nudged |= new


@contextmanager
def _news(
    session_id: str, agent: Seen, ended: bool = False
) -> Iterator[tuple[Binding | None, bytes]]:
    """The session's member, if it is one, and the bookmark as of before anything was read."""
    store_backend = backend_from_environment()
    seen = quick.look(store_backend.watched_paths())
    binding = bindings.find(session_id, agent)
    if binding is None:
        yield None, seen
        return
    with closing(binding.team) as team:
        seen = quick.look(team.mail.watched_paths(binding.name))
        team.presence.sessions.record(binding.name, binding.session._replace(ended=ended))
        team.back_up()
        yield binding, seen


def _deliver(
    binding: Binding, show: Callable[[str], None], *, starting: bool = False, wakes: bool = False
) -> bool:
    """With `wakes`, showing anything costs a turn. Returns whether something was shown."""
    team, name = binding.team, binding.name
    # A lead alone in the team that Claude Code makes for every session needs no briefing.
    briefed = starting and len(team.roster.members) > 1
    parts = [prompts.briefed(team.member(name).briefing())] if briefed else []
    unread = [] if binding.session.polls else team.mail.peek(name)
    if wakes and not any(map(envelope.is_worth_a_turn, unread)):
        return False
    with ExitStack() as stack:
        mail: list[Message] = []
        if unread:
            ids = envelope.portion(unread, _ROOM - sum(map(len, parts)), _LONGEST)
            taking = team.mail.receive(name, wanted=lambda m: m.id in ids, for_session=True)
            mail = stack.enter_context(taking)
        if mail:
            mail = [m._replace(waited=m.waited or starting) for m in envelope.folded(mail)]
            parts.append(prompts.for_session(list(map(_shortened, mail)), team.name, name))
            parts += ["More mail follows with your next step."] * (len(ids) < len(unread))
        if parts:
            show("\n\n".join(parts))
    return bool(parts)


def _shortened(message: Message) -> Message:
    if len(message.text) <= _LONGEST:
        return message
    rest = f"\n[Cut short. Read all of it with `crewpost why {message.id}`.]"
    return message._replace(text=message.text[:_LONGEST] + rest)


def _to_stderr(text: str) -> None:
    sys.stderr.buffer.write(text.encode(errors="replace"))
    sys.stderr.flush()
