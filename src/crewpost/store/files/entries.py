"""Matches the entries of an inbox file with the ledger's queue. Nothing here does I/O."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from crewpost.model import envelope, jsontext
from crewpost.model.envelope import Message
from crewpost.model.jsontext import Record
from crewpost.store.ledger.mail import EncodedMessage, Queue

KEPT_ENTRIES = 10
"""So many handled messages stay in the file, for whoever looks at it with `cat`."""
_KEPT_CHARACTERS = 16 * 1024


def ledger_ids(unread: list[Record], queue: Queue, is_logged: Callable[[str], bool]) -> list[str]:
    """Each entry's id in the ledger. Entries with the same identity are numbered: `ID`, `ID~2`."""
    identities = [envelope.identity(entry) for entry in unread]
    distinct = set(identities)
    if len(distinct) == len(identities) and distinct <= queue.keys():
        return identities

    ids = []
    uses: Counter[str] = Counter()
    for identity in identities:
        while True:
            uses[identity] += 1
            candidate = identity if uses[identity] == 1 else f"{identity}~{uses[identity]}"
            # An id that is logged but not queued belongs to a message that was handled before.
            if candidate in queue or not is_logged(candidate):
                break
        ids.append(candidate)
    return ids


def as_messages(unread: list[Record], ids: list[str], queue: Queue) -> list[Message]:
    messages = []
    for entry, ledger_id in zip(unread, ids, strict=True):
        stated_id = envelope.stated_id(entry) if "~" in ledger_id else None
        if stated_id and stated_id != ledger_id:
            # An id that its sender chose, seen a second time, is a repeat and not a new message.
            messages.append(envelope.read(entry, stated_id, redelivered=True))
        else:
            was_taken = ledger_id in queue and bool(queue[ledger_id].was_taken)
            messages.append(envelope.read(entry, ledger_id, was_taken))
    return messages


def every_message(entries: Sequence[object]) -> list[Message]:
    return [envelope.read(entry, envelope.identity(entry)) for entry in _objects(entries)]


def absent(entries: Sequence[object], ids: Iterable[str]) -> set[str]:
    """The ids that no entry has, whether read or unread."""
    present = set(map(envelope.identity, _objects(entries)))
    return {each for each in ids if each not in present and _unnumbered(each) not in present}


def missing_from(entries: Sequence[object], queued: list[EncodedMessage]) -> list[EncodedMessage]:
    """Those of the queued messages that the entries do not include."""
    if not queued:
        return []
    present = Counter(map(envelope.identity, _objects(entries)))
    missing = []
    for message in queued:
        identity = message.id if message.id in present else _unnumbered(message.id)
        present[identity] -= 1
        if present[identity] < 0:
            missing.append(message)
    return missing


def after_handling(
    entries: list[object], handled: list[Message], *, prune: bool
) -> tuple[list[object], list[Record]]:
    """The inbox with these messages marked as read, and the older entries that pruning drops."""
    newly_read = _same_entries([message.entry for message in handled], envelope.unread(entries))
    read_before = [entry for entry in _objects(entries) if entry.get("read") is True]
    history = read_before + newly_read
    dropped_count = len(history) - _count_to_keep(history) if prune else 0

    # Two entries may be equal, so they are told apart by the identity of the objects.
    dropped = set(map(id, history[:dropped_count]))
    to_mark = history[max(dropped_count, len(read_before)) :]
    marked = {id(entry): entry | {"read": True} for entry in to_mark}
    kept = [marked.get(id(entry), entry) for entry in entries if id(entry) not in dropped]
    return kept, read_before[:dropped_count]


def without_old_notices(entries: list[object], limit: int) -> tuple[list[object], list[object]]:
    """The entries that stay, and the idle notices that go if all notices exceed `limit` bytes.

    The newest notices stay, up to half of the limit, so that the file is seldom rewritten for this.
    """
    size, old = 0, set()
    for index, entry in reversed(list(enumerate(entries))):
        if isinstance(entry, dict) and envelope.read(entry, "").kind == envelope.IDLE_NOTICE:
            size += len(jsontext.encode(entry))
            if size > limit // 2:
                old.add(index)
    if size <= limit:
        return entries, []
    kept = [entry for index, entry in enumerate(entries) if index not in old]
    return kept, [entries[index] for index in sorted(old)]


def _objects(entries: Sequence[object]) -> list[Record]:
    return [entry for entry in entries if isinstance(entry, dict)]


def _unnumbered(ledger_id: str) -> str:
    return ledger_id.rpartition("~")[0]


def _same_entries(taken: list[Record], unread: list[Record]) -> list[Record]:
    """The unread entries that are the taken ones, though another writer may have rewritten them."""
    if unread[: len(taken)] == taken:
        return unread[: len(taken)]
    unmatched = Counter(map(envelope.identity, taken))
    matched = []
    for entry in unread:
        identity = envelope.identity(entry)
        if unmatched[identity] > 0:
            unmatched[identity] -= 1
            matched.append(entry)
    return matched


def _count_to_keep(history: list[Record]) -> int:
    size = 0
    for count, entry in enumerate(reversed(history[-KEPT_ENTRIES:])):
        size += len(str(entry.get("text") or entry.get("content")))
        if size > _KEPT_CHARACTERS:
            return count
    return min(len(history), KEPT_ENTRIES)
