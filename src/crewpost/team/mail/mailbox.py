"""Sending and receiving. Delivery is at least once, and a repeat says that it is one."""

import threading
import time
from collections.abc import AsyncIterator, Callable, Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, asynccontextmanager, contextmanager
from typing import NamedTuple

from crewpost.errors import Conflict, CrewpostError, NotAllowed, StoreError
from crewpost.model import envelope, names, payloads, stamps
from crewpost.model.envelope import Message, OutgoingMessage
from crewpost.model.jsontext import Record
from crewpost.model.payloads import Payload
from crewpost.model.plaintext import excerpt
from crewpost.store.contract import MessageFilter, Store
from crewpost.store.contract import TakenMail as TakenMail
from crewpost.team import membership
from crewpost.team.liveness.presence import Presence, inbox_lock

POLL_SECONDS = 1.0
"""How often a waiting reader looks anyway, in case a notification was missed."""


class Draft(NamedTuple):
    """A message that is yet to be sent."""

    to: str
    text: str | Payload
    key: str | None = None
    """A sender's drafts to one recipient with the same key are stored once."""
    summary: str | None = None
    automatic: bool = False
    """The message is a reply that nobody chose to send, and gets no automatic reply in turn."""
    offline_tag: str = envelope.PENDING_ACTION
    """What the model sees before the text, in brackets, if the recipient is not running."""


class Receipt(NamedTuple):
    """What a sender learns of a message that has been stored."""

    id: str
    to: str
    offline: bool
    """The recipient is known not to be running. The message waits for it."""
    duplicate: bool
    """The key was used before, so this is the earlier message's receipt."""

    def to_json(self) -> Record:
        return self._asdict()


class Mail:
    """Sends and receives the mail of one team."""

    def __init__(
        self, store: Store, presence: Presence, on_taken: Callable[[str, list[Message]], None]
    ) -> None:
        """`on_taken` is given each inbox's mail as it is taken, before its reader sees it."""
        self.store = store
        self._presence = presence
        self._on_taken = on_taken

    def send(self, sender: str, drafts: Iterable[Draft | tuple[str, str]]) -> list[Receipt]:
        """All drafts are checked before any is sent, and all are committed at once."""
        roster, ledger = self.store.roster.read(), self.store.ledger
        timestamp, color = stamps.iso(ledger.now()), roster.color(sender)
        is_offline: dict[str, bool] = {}
        composed: list[tuple[OutgoingMessage, str | None]] = []
        for given in drafts:
            draft = given if isinstance(given, Draft) else Draft(*given)
            recipient = membership.resolve(draft.to, roster)
            if recipient not in is_offline:
                is_offline[recipient] = self._presence.is_gone(recipient, roster)
            message = envelope.compose(
                sender,
                recipient,
                draft.text,
                timestamp=timestamp,
                key=draft.key,
                summary=draft.summary,
                color=color,
                automatic=draft.automatic,
                tag=draft.offline_tag if is_offline[recipient] else "",
            )
            composed.append((message, draft.key))

        receipts = []
        new: dict[str, OutgoingMessage] = {}
        with ledger.transaction():
            for message, key in composed:
                to = message.recipient
                is_duplicate = key is not None and (
                    message.id in new or ledger.mail.has_message(to, message.id)
                )
                if not is_duplicate:
                    new[message.id] = message
                receipts.append(Receipt(message.id, to, is_offline[to], is_duplicate))
            ledger.mail.post(list(new.values()))
        # After a failure the caller will send again, which stores a message without a key twice.
        unkeyed = [message.id for message, key in composed if key is None]
        self._deliver(list(is_offline), withdraw=unkeyed)
        return receipts

    @property
    def team_name(self) -> str:
        return self.store.roster.read().team

    def idle_notice(
        self,
        sender: str,
        task_id: str | None = None,
        *,
        result: str | None = None,
        failure: str | None = None,
    ) -> OutgoingMessage:
        """How a member's turn or task ended, as Claude Code's teammates tell it to their lead."""
        status = "failed" if failure else "resolved"
        notice = payloads.build(
            envelope.IDLE_NOTICE,
            sender=sender,
            idle_reason="failed" if failure else "available",
            completed_task_id=task_id,
            completed_status=status if task_id else None,
            failure_reason=excerpt(failure, 20_000) if failure else None,
            result=excerpt(result) if result else None,
        )
        return self.compose(sender, self.store.roster.read().overseer_of(sender), notice)

    def watch_all(self, notify: Callable[[str], None]) -> AbstractContextManager[object]:
        """Calls `notify`, from any thread, with an inbox that may have changed, or "" for tasks."""
        return self.store.inboxes.watch(notify)

    def inboxes_with_mail(self) -> Collection[str]:
        """The inboxes that may hold unread mail."""
        return self.store.inboxes.with_mail()

    def others(self, sender: str) -> list[str]:
        """The members that the sender's broadcast reaches."""
        return [name for name in self.store.roster.read().members if name != sender]

    def compose(self, sender: str, recipient: str, body: str | Payload) -> OutgoingMessage:
        """A message to commit along with another change. Call `flush_outbox` afterwards."""
        now = stamps.iso(self.store.ledger.now())
        color = self.store.roster.read().color(sender)
        return envelope.compose(sender, recipient, body, timestamp=now, color=color)

    def post(self, message: OutgoingMessage) -> None:
        """Commits a message to the outbox. Call `flush_outbox` afterwards."""
        self.store.ledger.mail.post([message])

    def flush_outbox(self) -> None:
        """Delivers every message that is committed and is not yet in its inbox."""
        self._deliver(self.store.ledger.mail.outbox_recipients())

    def peek(
        self, name: str, timeout: float = 0, wanted: MessageFilter | None = None
    ) -> list[Message]:
        def look() -> TakenMail:
            return TakenMail(list(filter(wanted, self.store.inboxes.peek(name))), [])

        self._require_team()
        return self._wait(name, timeout, look).messages

    def watched_paths(self, name: str) -> list[str]:
        """Local files, one of which changes when the member has news."""
        return self.store.watched_paths(name)

    def unread(self) -> dict[str, list[Message] | None]:
        """Each inbox's unread mail. An inbox that cannot be read has None, and hides no other."""
        found: dict[str, list[Message] | None] = {}
        for name in self.store.inboxes.names():
            try:
                found[name] = self.store.inboxes.peek(name)
            except CrewpostError:
                found[name] = None
        return found

    @contextmanager
    def receive(
        self,
        name: str,
        timeout: float = 0,
        wanted: MessageFilter | None = None,
        *,
        for_session: bool = False,
    ) -> Iterator[list[Message]]:
        with self.consume(name, for_session=for_session):
            taken = self._wait(name, timeout, lambda: self.take(name, wanted))
            yield list(taken.messages)
            self.mark_handled(name, taken)

    @asynccontextmanager
    async def receive_async(self, name: str, timeout: float = 0) -> AsyncIterator[list[Message]]:
        import asyncio

        loop, changed = asyncio.get_running_loop(), asyncio.Event()
        deadline = loop.time() + timeout
        with self.consume(name), self._watch(name, lambda: loop.call_soon_threadsafe(changed.set)):
            while True:
                changed.clear()
                taken = await asyncio.to_thread(self.take, name)
                left = deadline - loop.time()
                if taken.messages or left <= 0:
                    break
                poll = loop.call_later(min(left, POLL_SECONDS), changed.set)
                await changed.wait()
                poll.cancel()
            yield list(taken.messages)
            await asyncio.to_thread(self.mark_handled, name, taken)

    def consume(self, name: str, *, for_session: bool = False) -> AbstractContextManager[object]:
        """Makes the caller the inbox's one consumer, which alone may `take` and `mark_handled`.

        `for_session` is for the hooks of the member's own session.
        """
        peek = "You can look without taking, with `crewpost read --peek`."
        caller = self._presence.marked_member()
        if caller not in (None, name):
            raise NotAllowed(f"This process belongs to {caller}, not to {name}.", peek)
        sessions, roster = self._presence.sessions, self.store.roster.read()
        if not for_session and roster.is_native(name):
            sessions.discover(roster)
        session = None if for_session else sessions.of(name, roster)
        if session and session.alive and (session.polls or not session.is_above):
            raise Conflict(f"A running agent session reads the inbox of {name}.", peek)
        lock = self.store.locks.take(inbox_lock(name))
        if lock is None:
            raise Conflict(f"Another reader, or a run, is taking the mail of {name}.", peek)
        return lock

    def take(self, name: str, wanted: MessageFilter | None = None) -> TakenMail:
        self._require_team()
        taken = self.store.inboxes.take(name, wanted)
        self._on_taken(name, taken.messages)
        return taken

    def mark_handled(self, name: str, taken: TakenMail) -> None:
        is_native = self.store.roster.read().is_native(name)
        self.store.inboxes.mark_handled(name, taken, prune=not is_native)

    def _require_team(self) -> None:
        """Raises NotFound if the team has been deleted."""
        self.store.roster.read()

    def _deliver(self, recipients: Sequence[str], withdraw: Sequence[str] = ()) -> None:
        failures: dict[str, CrewpostError] = {}
        for name in recipients:
            try:
                self.store.inboxes.deliver(name, withdraw)
            except CrewpostError as error:
                failures[name] = error
        if failures:
            first = next(iter(failures.values()))
            others = " The other recipients have theirs." if len(failures) < len(recipients) else ""
            raise StoreError(
                f"Mail did not reach {', '.join(failures)}. {first.cause}{others}", first.remedy
            ) from first

    def _wait(self, name: str, timeout: float, look: Callable[[], TakenMail]) -> TakenMail:
        deadline = time.monotonic() + timeout
        taken = look()
        if taken.messages or timeout <= 0:
            return taken
        changed = threading.Event()
        with self._watch(name, changed.set):
            while True:
                changed.clear()
                taken = look()
                left = deadline - time.monotonic()
                if taken.messages or left <= 0:
                    return taken
                changed.wait(min(left, POLL_SECONDS))

    def _watch(self, name: str, wake: Callable[[], object]) -> AbstractContextManager[object]:
        stem = names.file_stem(name)

        def notify(changed: str) -> None:
            if changed == stem:
                wake()

        return self.store.inboxes.watch(notify)
