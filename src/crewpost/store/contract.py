"""What a store must do. `tests/store/test_contract.py` holds each store to this.

A store has a ledger, whose SQL all stores share, and three parts for the records that members see:
the roster, the inboxes and the tasks. Each method is atomic. A method that changes a record takes
the change as a function and runs it under the record's lock, so that the rules stay in `team`.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

from crewpost.errors import Conflict, NotFound
from crewpost.model.attempt import Attempt
from crewpost.model.envelope import Message, OutgoingMessage
from crewpost.model.events.base import Event
from crewpost.model.finding import Finding
from crewpost.model.roster import Roster
from crewpost.model.task import Task
from crewpost.store.ledger import Ledger

RosterChange = Callable[[Roster], tuple[Roster, list[Event]]]
"""Gives the next roster, and the events that are committed along with it."""
MessageFilter = Callable[[Message], bool]


class Change(NamedTuple):
    """A task's next state, with the events and mail that are committed along with it."""

    task: Task
    events: Sequence[Event] = ()
    messages: Sequence[OutgoingMessage] = ()
    attempts: Sequence[Attempt] = ()
    durable: bool = True
    """False if a power cut would make the change void anyway, so that it need not be synced."""


class TakenMail(NamedTuple):
    """Messages that a reader has taken and has not yet handled."""

    messages: list[Message]
    seqs: list[int]
    """The messages' sequence numbers in the ledger."""

    @property
    def ids(self) -> list[str]:
        return [message.id for message in self.messages]


class RosterStore(Protocol):
    """Who the members of a team are."""

    def read(self) -> Roster:
        """Raises NotFound once the team is deleted, even if its name is in use again."""

    def update(self, change: RosterChange) -> Roster: ...

    def back_up(self) -> None:
        """Brings the ledger's copy up to date with what other programs wrote."""


class InboxStore(Protocol):
    """The inboxes of a team, each under the name of its reader."""

    def deliver(self, name: str, withdraw: Sequence[str] = ()) -> None:
        """Moves this recipient's messages from the ledger's outbox to the inbox.

        If that fails, the messages whose ids are in `withdraw` will never be delivered.
        """

    def names(self) -> list[str]:
        """The names that have an inbox, whether or not they belong to members."""

    def with_mail(self) -> Collection[str]:
        """The inboxes that may hold unread mail."""

    def peek(self, name: str, *, handled_too: bool = False) -> list[Message]:
        """The unread messages, in order. This changes nothing."""

    def take(self, name: str, wanted: MessageFilter | None = None) -> TakenMail:
        """Hands out unread messages. They stay unread, and are marked as repeats from now on."""

    def mark_handled(self, name: str, taken: TakenMail, *, prune: bool) -> None:
        """With `prune`, old handled messages may also leave the inbox."""

    def back_up_unread(self, name: str) -> None:
        """Queues in the ledger the unread messages that other programs put into the inbox."""

    def archive(self, name: str) -> None:
        """Copies the whole inbox to the ledger's log."""

    def prune(self, name: str, message_ids: Collection[str]) -> None:
        """Moves these handled messages to the ledger's log."""

    def remove(self, name: str) -> None:
        """Moves the whole inbox to the ledger. Its unread mail returns with the next reader."""

    def watch(self, notify: Callable[[str], None]) -> AbstractContextManager[object]:
        """Calls `notify`, from any thread, with the name of an inbox that may have changed.

        A call is only a hint. A store that can tell when a task changes gives the name "" for that.
        """


class TaskStore(Protocol):
    """The task board of a team."""

    def all(self, max_age: float = 0) -> dict[str, Task]:
        """The tasks by id, in numeric order.

        What other processes have changed in the last `max_age` seconds may be missing.
        """

    def get(self, task_id: str) -> Task | None: ...

    def count(self) -> int: ...

    def back_up(self) -> None:
        """Brings the ledger's copies up to date with what other programs wrote."""

    def exclusive(self) -> AbstractContextManager[object]:
        """Keeps other crewpost writers off the board, so that several steps are one. It nests."""

    def create(self, build: Callable[[int], Sequence[Change]]) -> list[Task]:
        """Stores the tasks that `build` numbers from the first free id, in the order given."""

    def update(self, task_id: str, change: Callable[[Task], Change]) -> Task | None:
        """Returns None if there is no such task. The state `deleted` removes the task."""


class NamedLocks(Protocol):
    """Locks that one process has at a time. A lock is released when its process dies."""

    def take(self, name: str) -> AbstractContextManager[object] | None:
        """Returns None if the lock is taken. Leaving the returned context releases the lock.

        A process that is cut off, and loses a lock to another, can use the store no more.
        """

    def is_taken(self, name: str) -> bool: ...


class Store(Protocol):
    """What is stored of one team. A later team with the same name has another store."""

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
    def locks(self) -> NamedLocks: ...
    @property
    def log_folder(self) -> str:
        """A private folder on this machine for the output of members' programs."""

    def delete(self) -> None:
        """Removes the team. Its history, unread mail included, stays in the ledger."""

    def watched_paths(self, member: str) -> list[str]:
        """Local files, one of which changes when the member has news."""

    def damaged(self) -> list[str]:
        """The files of the roster and the inboxes of which only a part can be read."""

    def missing_roster(self) -> Finding | None:
        """Why the team's members are not known, if its stored roster is gone."""

    def examine(self) -> Iterable[Finding]:
        """Finds damage to what is stored. This changes nothing."""

    def close(self) -> None: ...


class StoreBackend(Protocol):
    """Keeps the stores of all teams: in local files, or on a server."""

    @property
    def host(self) -> str:
        """This machine's name among those that share the backend, or "" if none can share it."""

    def names(self) -> Iterable[str]: ...

    def is_stray(self, name: str) -> bool:
        """Whether one of the `names` stands only for mail that was sent outside any team."""

    def wait_out_outages(
        self, should_wait: Callable[[], bool], on_reconnect: Callable[[float], None]
    ) -> None:
        """From now on, a call waits for an absent server for as long as `should_wait` says so.

        `on_reconnect` is told for how many seconds the outage has held this process up.
        """

    def create(self, roster: Roster, event: Event) -> Store:
        """Raises Conflict if the name, or another spelling of it, is in use."""

    def import_ledger(self, roster: Roster, fill: Callable[[Ledger, Roster], None]) -> None:
        """Makes the ledger that `restore` will find for this name, either whole or not at all.

        `fill` is given the empty ledger, and the roster as this backend would keep it.
        """

    def open(self, name: str) -> Store | None: ...

    def open_task_list(self, name: str) -> Store | None:
        """Opens tasks that belong to no team, under an empty roster."""

    def restore(self, name: str, *, unless_deleted: bool = False) -> bool:
        """Brings a team that is gone back from its ledger, and returns whether there was one.

        With `unless_deleted`, a team that the user deleted stays deleted.
        """

    def examine(self) -> Iterable[Finding]:
        """Finds what belongs to no team. This changes nothing."""

    def watched_paths(self) -> list[str]:
        """Local files, one of which changes when a team appears."""

    def past_ledger(self, name: str) -> Ledger | None:
        """The ledger of the last team that had this name."""

    def removed_rosters(self) -> Iterable[Roster]:
        """The rosters of the teams that Claude Code has removed, and that can be restored."""

    def every_ledger(self, name: str | None) -> Iterable[tuple[Ledger, str]]:
        """The ledger and log folder of every team that has ever had this name, or any name."""

    def locks(self, name: str) -> NamedLocks:
        """The locks belong to the name, so that a lock can be held while its team is replaced."""

    def private_folder(self, name: str) -> str:
        """A folder on this machine for a team's name, whether or not the team exists."""

    def environment(self) -> dict[str, str]:
        """Variables that lead a child process to this backend, and that hide its password."""

    def folders(self) -> Sequence[str]:
        """The local folders to which the backend writes."""


def commit(ledger: Ledger, changes: Sequence[Change]) -> list[Task]:
    """Writes changes to the ledger in one transaction, and returns the tasks as they are stored."""
    tasks = [change.task.replace(record=change.task.to_record()) for change in changes]
    attempts = [attempt for change in changes for attempt in change.attempts]
    messages = [message for change in changes for message in change.messages]
    with ledger.transaction(durable=any(change.durable for change in changes)):
        ledger.tasks.put(tasks)
        ledger.record(*(event for change in changes for event in change.events))
        if attempts:
            ledger.attempts.put(attempts)
        if messages:
            ledger.mail.post(messages)
    return tasks


def name_taken(name: str) -> Conflict:
    return Conflict(
        f"There is a team named {name!r} already.",
        f"Choose another name, or run `crewpost teams delete {name}`.",
    )


def team_gone(name: str) -> NotFound:
    return NotFound(f"The team {name!r} was deleted or replaced.", "See `crewpost teams list`.")
