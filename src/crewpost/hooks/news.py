"""Looks for a session's news, and shows the session its briefing and its mail."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager

from crewpost.backends import prompts
from crewpost.hooks import binding as bindings
from crewpost.hooks import bookmarks
from crewpost.hooks.binding import Binding
from crewpost.model import envelope
from crewpost.model.envelope import Message
from crewpost.store.selection import backend_from_environment
from crewpost.system.processes import ProcessInfo

# Claude Code replaces a hook's text of over 10,000 characters with a preview.
_TEXT_LENGTH = 9_000
_MESSAGE_LENGTH = 5_000


@contextmanager
def look(
    session_id: str, agent: ProcessInfo, *, ended: bool = False
) -> Iterator[tuple[Binding | None, bytes]]:
    """Records the session if it is a member, and yields that member and the session's bookmark.

    The bookmark is taken before anything is read, so that no later change is missed.
    """
    seen = bookmarks.describe(backend_from_environment().watched_paths())
    binding = bindings.find(session_id, agent)
    if binding is None:
        yield None, seen
        return
    with closing(binding.team) as team:
        seen = bookmarks.describe(team.mail.watched_paths(binding.name))
        team.presence.sessions.record(binding.name, binding.session.replace(ended=ended))
        team.back_up()
        yield binding, seen


def deliver(
    binding: Binding, show: Callable[[str], None], *, starting: bool = False, wakes: bool = False
) -> bool:
    """Returns whether anything was shown. With `wakes`, showing anything costs the model a turn."""
    team, name = binding.team, binding.name
    # A lead that is alone in the team that Claude Code makes for every session needs no briefing.
    needs_briefing = starting and len(team.roster.members) > 1
    parts = [prompts.briefed(team.member(name).briefing())] if needs_briefing else []
    unread = [] if binding.session.polls else team.mail.peek(name)
    if wakes and not any(map(envelope.is_worth_a_turn, unread)):
        return False

    ids = envelope.portion(unread, _TEXT_LENGTH - sum(map(len, parts)), _MESSAGE_LENGTH)
    with ExitStack() as stack:
        mail: list[Message] = []
        if ids:
            receiving = team.mail.receive(name, wanted=lambda m: m.id in ids, for_session=True)
            mail = stack.enter_context(receiving)
        if mail:
            shown = [_as_shown(message, starting=starting) for message in envelope.folded(mail)]
            parts.append(prompts.for_session(shown, team.name, name))
            if len(ids) < len(unread):
                parts.append("More mail follows with your next step.")
        if parts:
            show("\n\n".join(parts))
    return bool(parts)


def _as_shown(message: Message, *, starting: bool) -> Message:
    text = message.text
    if len(text) > _MESSAGE_LENGTH:
        text = text[:_MESSAGE_LENGTH]
        text += f"\n[Cut short. Read all of it with `crewpost why {message.id}`.]"
    return message._replace(text=text, waited=message.waited or starting)
