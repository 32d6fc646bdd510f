"""Matching an inbox's entries with the ledger's rows. Nothing here does I/O."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from crewpost.model import envelope, jsontext
from crewpost.model.envelope import Message
from crewpost.model.jsontext import Record
from crewpost.store.ledger import TAKEN, Queue

# What stays in the file of handled mail, for whoever looks at it with `cat`.
KEPT_ENTRIES = 10
_KEPT_CHARACTERS = 16 * 1024


def ledger_ids(unread: list[Record], queue: Queue, known: Callable[[str], bool]) -> list[str]:
    """Each entry's id in the ledger. Equal entries are numbered: `ID`, `ID~2`."""
    # A backlog is mostly our own, whose ids need no check.
    ids = [
        key
        if type(key := entry.get("msg_id")) is str and key in queue
        else envelope.identity(entry)
        for entry in unread
    ]
    if len(distinct := set(ids)) == len(ids) and distinct <= queue.keys():
        return ids
    seen: Counter[str] = Counter()
    for index, identity in enumerate(ids):
        while True:
            seen[identity] += 1
            ids[index] = identity if seen[identity] == 1 else f"{identity}~{seen[identity]}"
            if ids[index] in queue or not known(ids[index]):
                break
    return ids


def messages(unread: list[Record], ids: list[str], queue: Queue) -> list[Message]:
    found = []
    for entry, key in zip(unread, ids, strict=True):
        row = queue.get(key)
        repeat = bool(row and row[TAKEN])
        # An id that its sender chose, seen a second time, is a repeat and not a new message.
        if "~" in key and (stated := envelope.stated_id(entry)) and stated != key:
            key, repeat = stated, True
        found.append(envelope.read(entry, key, repeat))
    return found


def every_message(entries: Sequence[object]) -> list[Message]:
    return [envelope.read(e, envelope.identity(e)) for e in entries if isinstance(e, dict)]


def absent(entries: Sequence[object], ids: Iterable[str]) -> set[str]:
    """The ids that no entry has, read or unread."""
    present = {envelope.identity(entry) for entry in entries if isinstance(entry, dict)}
    return {key for key in ids if key not in present and key.rpartition("~")[0] not in present}


def lacking(entries: list[object], rows: list[tuple[int, str, str]]) -> list[str]:
    """The entries of the rows that the inbox does not hold."""
    if not rows:
        return []
    present = Counter(envelope.identity(entry) for entry in entries if isinstance(entry, dict))
    missing = []
    for _, key, entry in rows:
        identity = key if key in present else key.rpartition("~")[0]
        present[identity] -= 1
        if present[identity] < 0:
            missing.append(entry)
    return missing


def after_handling(
    entries: list[object], handled: list[Message], prune: bool
) -> tuple[list[object], list[Record]]:
    """The inbox with these messages marked read, and the older entries that pruning drops."""
    fresh = _match([message.entry for message in handled], envelope.unread(entries))
    older = [entry for entry in entries if type(entry) is dict and entry.get("read") is True]
    history = older + fresh
    cut = len(history) - _short_tail(history) if prune else 0
    dropped = set(map(id, history[:cut]))
    marked = {id(entry): entry | {"read": True} for entry in history[max(cut, len(older)) :]}
    kept = [marked.get(id(entry), entry) for entry in entries if id(entry) not in dropped]
    return kept, older[:cut]


def without_old_notices(entries: list[object], most: int) -> tuple[list[object], list[object]]:
    """The entries that stay, and the idle notices that go if all of them exceed `most` bytes.

    The newest notices stay, up to half of `most`, so that the file is seldom rewritten for this.
    """
    size, old = 0, set()
    for index, entry in reversed(list(enumerate(entries))):
        if isinstance(entry, dict) and envelope.read(entry, "").kind == envelope.IDLE_NOTICE:
            size += len(jsontext.encode(entry))
            if size > most // 2:
                old.add(index)
    if size <= most:
        return entries, []
    kept = [entry for index, entry in enumerate(entries) if index not in old]
    return kept, [entries[index] for index in sorted(old)]


def _match(taken: list[Record], unread: list[Record]) -> list[Record]:
    """The unread entries that are the taken ones, though another writer may have rewritten them."""
    if unread[: len(taken)] == taken:
        return unread[: len(taken)]
    left = Counter(map(envelope.identity, taken))
    matched = []
    for entry in unread:
        if left[identity := envelope.identity(entry)] > 0:
            left[identity] -= 1
            matched.append(entry)
    return matched


def _short_tail(history: list[Record]) -> int:
    size = 0
    for count, entry in enumerate(reversed(history[-KEPT_ENTRIES:])):
        size += len(str(entry.get("text") or entry.get("content")))
        if size > _KEPT_CHARACTERS:
            return count
    return min(len(history), KEPT_ENTRIES)
