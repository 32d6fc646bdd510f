"""What the user can do on the page. Each action is the library call behind a command of the CLI."""

import re
from collections.abc import Callable
from contextlib import closing
from typing import Literal

import msgspec
from msgspec import Struct

from crewpost.errors import BadInput, Conflict
from crewpost.model import figures, lifecycle, names
from crewpost.model.jsontext import Record
from crewpost.model.lifecycle import Move
from crewpost.model.plaintext import brief, listed
from crewpost.model.task import Task
from crewpost.runtime import detached
from crewpost.runtime.merge import accepting, delivery, rejecting
from crewpost.team.team import Team
from crewpost.web.operations import Operations

EVERYONE = "*"


class Action(Struct, tag_field="action", kw_only=True):
    """The fields of one of the page's forms."""

    key: str
    """The same for a form that is sent again unchanged, as after a lost answer."""

    def perform(self, team: Team, operations: Operations) -> str:
        """Returns what the user is told."""
        raise NotImplementedError

    def _start(
        self,
        team: Team,
        operations: Operations,
        subject: str,
        title: str,
        work: Callable[[Team], str],
    ) -> str:
        def with_own_connection() -> str:
            # The work holds locks and waits, which must not keep the pages from reading the team.
            with closing(Team.open_board(team.name)) as own:
                return work(own)

        operations.start(self.key, subject, title, with_own_connection)
        return ""


def decode(body: bytes) -> Action:
    try:
        action: Action = msgspec.json.decode(body, type=_AnyAction, strict=False)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise BadInput(f"The form cannot be read: {error}.", "Reload the page.") from None
    return action


# Requests and mail


class Answer(Action, tag="answer"):
    """`approve` and `deny`."""

    id: str
    verdict: Literal["allow", "always", "deny"]
    words: str = ""
    mode: str = ""

    def perform(self, team: Team, operations: Operations) -> str:
        try:
            if self.verdict == "deny":
                request = team.requests.deny(self.id, self.words.strip())
                return f"You denied the request of {request.asker}."
            request = team.requests.approve(
                self.id, always=self.verdict == "always", mode=self.mode or None, note=self.words
            )
            return f"You allowed the request of {request.asker}."
        except Conflict as ended:
            answer = "denial" if self.verdict == "deny" else "approval"
            raise Conflict(f"Your {answer} had no effect. {ended.cause}", ended.remedy) from None


class Send(Action, tag="send"):
    """`send`, `send --interrupt` and `broadcast`."""

    to: str
    text: str
    interrupt: bool = False

    def perform(self, team: Team, operations: Operations) -> str:
        if not self.text.strip():
            raise BadInput("The message is empty.", "Write it first.")
        user = team.member(names.HUMAN)
        if self.to == EVERYONE:
            receipts = user.broadcast(self.text, key=self.key)
            told = f"Sent to {figures.counted(len(receipts), 'member')}."
        else:
            receipts = [user.send(self.to, self.text, key=self.key, interrupt=self.interrupt)]
            told = f"Interrupted {self.to}." if self.interrupt else f"Sent to {self.to}."
        offline = [receipt.to for receipt in receipts if receipt.offline]
        return f"{told} It waits for those not running: {listed(offline)}." if offline else told


class Acknowledge(Action, tag="acknowledge"):
    """`ack`, after a `send` to the message's sender if there is a reply."""

    id: str
    text: str = ""

    def perform(self, team: Team, operations: Operations) -> str:
        progress = team.receipts.of(self.id)
        told = ""
        if self.text.strip():
            reply = Send(key=self.key, to=progress.message.sender, text=self.text)
            told = reply.perform(team, operations)
        team.member(progress.to).acknowledge(self.id)
        return told


class StopMember(Action, tag="stop"):
    """`stop NAME`."""

    name: str
    reason: str = ""
    force: bool = False

    def perform(self, team: Team, operations: Operations) -> str:
        def stop(own: Team) -> str:
            own.shutdowns.stop(self.name, self.reason, force=self.force)
            return f"{self.name} has left {own.name}."

        return self._start(team, operations, f"member {self.name}", f"Stopping {self.name}", stop)


# Tasks


class AddTask(Action, tag="add"):
    """`tasks add`."""

    subject: str
    description: str = ""
    after: str = ""
    group: str = ""
    reviewer: str = ""
    paths: str = ""
    candidates: int = 1

    def perform(self, team: Team, operations: Operations) -> str:
        task = team.tasks.add(
            self.subject,
            self.description,
            after=_task_ids(self.after),
            group=self.group.strip() or None,
            paths=[path.strip() for path in self.paths.splitlines() if path.strip()],
            reviewer=self.reviewer.strip() or None,
            candidates=self.candidates,
        )
        return f"Added {brief(task.label)}"


class EditTask(Action, tag="edit"):
    """`tasks edit`. The form holds only the fields that the user has changed."""

    id: str
    subject: str | None = None
    description: str | None = None
    after: str | None = None

    def perform(self, team: Team, operations: Operations) -> str:
        words = {"subject": self.subject, "description": self.description}
        fields: Record = {name: value for name, value in words.items() if value is not None}
        if self.after is not None:
            fields["after"] = _task_ids(self.after)
        if not fields:
            return "Nothing was changed."
        return f"Edited {brief(team.tasks.edit(self.id, **fields).label)}"


class RetryTask(Action, tag="retry"):
    """`tasks retry`."""

    id: str

    def perform(self, team: Team, operations: Operations) -> str:
        return f"Reopened task {team.tasks.retry(self.id).id}.{_next_run(team)}"


class CancelTask(Action, tag="cancel"):
    """`tasks cancel`."""

    id: str

    def perform(self, team: Team, operations: Operations) -> str:
        task = team.tasks.cancel(self.id)
        dependants = [f"#{each.id}" for each in team.tasks.cancelled_with(task)]
        if dependants:
            return f"Cancelled task {task.id}, and those that waited for it: {listed(dependants)}."
        return f"Cancelled task {task.id}."


class AcceptTask(Action, tag="accept"):
    """`tasks accept`."""

    id: str

    def perform(self, team: Team, operations: Operations) -> str:
        def accept(own: Team) -> str:
            accepting.accept(own, detached.hosting(own, {}), self.id, by=names.HUMAN)
            return f"Task {self.id} is accepted and merged."

        return self._start(team, operations, f"task {self.id}", f"Merging task {self.id}", accept)


class LineComment(Struct):
    """What the user says about one line of a diff."""

    place: str
    """The file and the line's number, in words."""
    code: str
    text: str


class SendBack(Action, tag="send-back"):
    """`tasks reject`, or for a failed task `tasks retry --reason`."""

    id: str
    text: str = ""
    comments: list[LineComment] = []

    def perform(self, team: Team, operations: Operations) -> str:
        paragraphs = [self.text.strip()]
        paragraphs += [
            f"{each.place}\n> {each.code}\n{each.text.strip()}" for each in self.comments
        ]
        reason = "\n\n".join(filter(None, paragraphs))
        if not reason:
            raise BadInput("There is no comment.", "Say what the next attempt must do better.")

        def send_back(own: Team) -> str:
            dependants: list[Task] = []
            if lifecycle.allows(own.tasks.get(self.id), Move.RETRY):
                own.tasks.retry(self.id, reason)
            else:
                settings = detached.hosting(own, {})
                _, dependants = rejecting.reject(own, settings, self.id, reason, by=names.HUMAN)
            told = f"Task {self.id} is open again, and its next attempt gets your comments."
            if dependants:
                ids = listed([f"#{each.id}" for each in dependants])
                told += f" The tasks that build on it are open again too: {ids}."
            return told + _next_run(own)

        title = f"Sending task {self.id} back"
        return self._start(team, operations, f"task {self.id}", title, send_back)


# The branch


class Land(Action, tag="land"):
    """`land`."""

    def perform(self, team: Team, operations: Operations) -> str:
        def land(own: Team) -> str:
            return delivery.land(own, detached.hosting(own, {}), by=names.HUMAN).describe()

        return self._start(team, operations, "branch", "Checking and landing the branch", land)


class Dismiss(Action, tag="dismiss"):
    """Takes the result of a slow action off the pages."""

    operation: str

    def perform(self, team: Team, operations: Operations) -> str:
        operations.dismiss(self.operation)
        return ""


_AnyAction = (
    (Answer | Send | Acknowledge | StopMember)
    | (AddTask | EditTask | RetryTask | CancelTask | AcceptTask | SendBack)
    | (Land | Dismiss)
)


def _task_ids(text: str) -> list[str]:
    return re.findall(r"[^\s,#]+", text)


def _next_run(team: Team) -> str:
    is_idle = team.hosts.latest_run() is not None and not team.hosts.running()
    return " The team takes it up when it next runs." if is_idle else ""
