"""A team's folder of inboxes."""

from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager, suppress

from crewpost.errors import CrewpostError, NotFound
from crewpost.model import names
from crewpost.model.envelope import Message
from crewpost.store.contract import MessageFilter, RosterStore, TakenMail
from crewpost.store.files import entries, json_files
from crewpost.store.files.inbox import Inbox
from crewpost.store.files.team_files import TeamFiles
from crewpost.store.files.watch import FolderWatch


class FileInboxes:
    """The inboxes of a local team, by name."""

    def __init__(self, files: TeamFiles, roster: RosterStore) -> None:
        self._files = files
        self._roster = roster
        self._inboxes: dict[str, Inbox] = {}
        self._watch = FolderWatch(files.inbox_folder)

    def names(self) -> list[str]:
        stems = set(json_files.stems_in(self._files.inbox_folder))
        stems.update(map(names.file_stem, self._files.ledger.mail.outbox_recipients()))
        owners: dict[str, str] = {}
        # The inboxes of a deleted team go by the names of their files.
        with suppress(NotFound):
            for member in self._roster.read().members:
                owners.setdefault(names.file_stem(member), member)
        return sorted(owners.get(stem, stem) for stem in stems)

    def with_mail(self) -> Collection[str]:
        return self.names()

    def deliver(self, name: str, withdraw: Sequence[str] = ()) -> None:
        self._inbox(name).deliver(withdraw)

    def peek(self, name: str, *, handled_too: bool = False) -> list[Message]:
        inbox = self._inbox(name)
        return entries.every_message(inbox.file.read().entries) if handled_too else inbox.peek()

    def take(self, name: str, wanted: MessageFilter | None = None) -> TakenMail:
        return self._inbox(name).take(wanted)

    def mark_handled(self, name: str, taken: TakenMail, *, prune: bool) -> None:
        if taken.messages:
            self._inbox(name).mark_handled(taken, prune=prune)

    def back_up_unread(self, name: str) -> None:
        self._inbox(name).back_up_unread()

    def archive(self, name: str) -> None:
        self._inbox(name).archive()

    def prune(self, name: str, message_ids: Collection[str]) -> None:
        self._inbox(name).prune(message_ids)

    def remove(self, name: str) -> None:
        self._inbox(name).remove()

    def watch(self, notify: Callable[[str], None]) -> AbstractContextManager[object]:
        return self._watch.subscribe(notify)

    def damaged_files(self) -> list[str]:
        damaged = []
        for name in self.names():
            file = self._inbox(name).file
            with suppress(CrewpostError):
                if file.read().is_damaged:
                    damaged.append(file.path)
        return damaged

    def take_over_folder(self, folder: str) -> None:
        """Takes the mail from a folder of inboxes under another spelling of the team's name."""
        import shutil

        for name in json_files.stems_in(folder):
            self._inbox(name).take_over_file(f"{folder}/{name}.json")
        shutil.move(folder, self._files.salvage_path(folder))

    def close(self) -> None:
        self._watch.close()

    def _inbox(self, name: str) -> Inbox:
        if name not in self._inboxes:
            self._inboxes[name] = Inbox(name, self._files, self._roster)
        return self._inboxes[name]
