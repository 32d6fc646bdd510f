"""What a store must do. `tests/store/test_contract.py` holds each store to it.

A store is a ledger, whose SQL every store shares, and three shelves for the records that
members see: roster, inboxes and tasks. Each verb is atomic. A verb that changes a record takes
the change as a function and runs it under the record's lock, so the rules stay in `team`.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

from crewpost.errors import Conflict
from crewpost.model.attempt import Attempt
from crewpost.model.envelope import Message, OutgoingMessage
from crewpost.model.events.base import Event
from crewpost.model.finding import Finding
from crewpost.model.roster import Roster
from crewpost.model.task import Task
from crewpost.store.ledger import Ledger


class Change(NamedTuple):
    """A task's next state, with the events and mail that are committed along with it."""

    task: Task
    events: Sequence[Event] = ()
    messages: Sequence[OutgoingMessage] = ()
    attempts: Sequence[Attempt] = ()
    durable: bool = True
    """False if a power cut would make the change void anyway, so that it need not be synced."""


def commit(ledger: Ledger, changes: Sequence[Change]) -> list[Task]:
    """The ledger's part of storing them."""
    saved = [change.task.replace(record=change.task.to_record()) for change in changes]
    with ledger.transaction(durable=any(change.durable for change in changes)):
        ledger.save_tasks(saved)
        ledger.record(*(event for change in changes for event in change.events))
        if attempts := [attempt for change in changes for attempt in change.attempts]:
            ledger.attempts.put(attempts)
        if messages := [message for change in changes for message in change.messages]:
            ledger.post(messages)
    return saved


def name_taken(name: str) -> Conflict:
    return Conflict(
        f"There is a team named {name!r} already.",
        f"Choose another name, or run `crewpost teams delete {name}`.",
    )


class TakenMail(NamedTuple):
    """Mail that was taken and is not yet acknowledged."""

    messages: list[Message]
    rows: list[int]


class RosterStore(Protocol):
    def read(self) -> Roster:
        """Raises NotFound once the team is deleted, even if its name is in use again."""

    def update(self, change: Callable[[Roster], tuple[Roster, list[Event]]]) -> Roster: ...

    def back_up(self) -> None:
        """Bring the ledger's copy up to date with what others wrote."""


class InboxStore(Protocol):
    def deliver(self, name: str, withdraw: Sequence[str] = ()) -> None:
        """Put into the inbox whatever `Ledger.post` holds for it.

        If that fails, the messages whose ids are in `withdraw` will never be delivered.
        """

    def names(self) -> list[str]:
        """Whose inboxes exist, members or not."""

    def with_mail(self) -> Collection[str]:
        """Those that may hold unread mail."""

    def peek(self, name: str, *, handled_too: bool = False) -> list[Message]:
        """Unread mail, in order. Changes nothing."""

    def take(self, name: str, wanted: Callable[[Message], bool] | None = None) -> TakenMail:
        """Hand out unread mail. It stays unread, and is marked as a repeat from now on."""

    def mark_handled(self, name: str, delivery: TakenMail, *, prune: bool) -> None:
        """Mark taken mail as handled. With `prune`, old handled mail may leave the inbox."""

    def remember(self, name: str) -> None:
        """Copy to the ledger the unread mail that others put there. The inbox is not changed."""

    def archive(self, name: str) -> None:
        """Copy its handled mail to the ledger too."""

    def prune(self, name: str, message_ids: Collection[str]) -> None:
        """Move these handled messages to the ledger."""

    def remove(self, name: str) -> None:
        """Move the whole inbox to the ledger. Its unread mail returns with the next reader."""

    def watch(self, notify: Callable[[str], None]) -> AbstractContextManager[object]:
        """Call `notify`, from any thread, with an inbox that may have changed. Only a hint.

        A store that can tell when the board changes calls it with "" for that.
        """


class TaskStore(Protocol):
    def all(self, max_age: float = 0) -> dict[str, Task]:
        """By id, in numeric order. Others' changes of the last `max_age` seconds may be missing."""

    def get(self, task_id: str) -> Task | None: ...

    def count(self) -> int: ...

    def back_up(self) -> None:
        """Bring the ledger's copies up to date with what others wrote."""

    def restore(self) -> None:
        """Put the ledger's tasks on an empty board."""

    def exclusive(self) -> AbstractContextManager[object]:
        """Keep other crewpost writers off the board, to make several steps one. Reentrant."""

    def create(self, build: Callable[[int], Sequence[Change]]) -> list[Task]:
        """Store, in the order given, tasks that `build` numbers from the first free id."""

    def update(self, task_id: str, change: Callable[[Task], Change]) -> Task | None:
        """None if there is no such task. The status `deleted` removes it."""


class Store(Protocol):
    """One incarnation of a team."""

    @property
    def host(self) -> str: ...
    @property
    def ledger(self) -> Ledger: ...
    @property
    def roster(self) -> RosterStore: ...
    @property
    def inboxes(self) -> InboxStore: ...
    @property
    def tasks(self) -> TaskStore: ...
    @property
    def locks(self) -> "NamedLocks": ...
    @property
    def log_folder(self) -> str:
        """A private folder on this machine for the output of members' programs."""

    def delete(self) -> None:
        """Remove the team. Its history, unread mail included, stays in the ledger."""

    def watched_paths(self, member: str) -> list[str]:
        """Local files, one of which changes when the member has news."""

    def damaged(self) -> list[str]:
        """The roster and inboxes of which only a part can be read."""

    def missing_roster(self) -> Finding | None:
        """Why the team's members are not known, if its stored roster is gone."""

    def examine(self) -> Iterable[Finding]:
        """Damage to what is stored. Changes nothing."""

    def close(self) -> None: ...


class NamedLocks(Protocol):
    """Roles that one live holder has at a time. A seat is freed when its holder dies."""

    def take(self, seat: str, *, vital: bool = True) -> AbstractContextManager[object] | None:
        """None if it is taken. Leave the returned context to free it.

        A holder that is cut off, and loses a `vital` seat to another, can use the store no more.
        """

    def is_taken(self, seat: str) -> bool: ...


class StoreBackend(Protocol):
    """The place that holds teams."""

    @property
    def host(self) -> str:
        """This machine's name among those that share the site. "" if no other can."""

    def names(self) -> Iterable[str]: ...

    def is_stray(self, name: str) -> bool:
        """Whether this one of `names` is only mail that was sent outside any team."""

    def outlast_outages(
        self, patience: Callable[[], bool], on_return: Callable[[float], None]
    ) -> None:
        """From now on a call waits for an absent server while `patience` holds.

        `on_return` is told for how many seconds it has held this process up.
        """

    def create(self, roster: Roster, event: Event) -> Store:
        """Raises Conflict if the name, or another spelling of it, is in use."""

    def adopt(self, roster: Roster, fill: Callable[[Ledger, Roster], None]) -> None:
        """Make the ledger that `restore` will find for this name: whole, or not at all.

        `fill` gets it empty, with the roster as this backend would keep it.
        """

    def open(self, name: str) -> Store | None: ...

    def open_task_list(self, name: str) -> Store | None:
        """Tasks that belong to no team, under an empty roster."""

    def restore(self, name: str, *, unless_deleted: bool = False) -> bool:
        """Bring a team that is gone back from its ledger. False if there is none to bring back.

        With `unless_deleted`, not one that a user deleted.
        """

    def examine(self) -> Iterable[Finding]:
        """What belongs to no team. Changes nothing."""

    def watched_paths(self) -> list[str]:
        """Local files, one of which changes when a team appears."""

    def past_ledger(self, name: str) -> Ledger | None:
        """The ledger of the last team that had this name."""

    def removed_rosters(self) -> Iterable[Roster]:
        """Of the teams that Claude Code has removed, and that `restore` can bring back."""

    def every_ledger(self, name: str | None) -> Iterable[tuple[Ledger, str]]:
        """Of every team that has or had this name, or any name. Each with its log folder."""

    def locks(self, name: str) -> NamedLocks:
        """They belong to the name, so one can be held while its team is replaced."""

    def private_folder(self, name: str) -> str:
        """A folder on this machine for a team's name, whether or not the team exists."""

    def environment(self) -> dict[str, str]:
        """Variables that lead a child process to this site from any folder, and hide passwords."""

    def folders(self) -> Sequence[str]:
        """Local folders that the site writes."""
