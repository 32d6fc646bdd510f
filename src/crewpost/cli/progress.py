"""Shows a run as it goes, from its log, and puts its requests to the user at the terminal."""

import asyncio
import os
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import TYPE_CHECKING, TextIO

from crewpost.cli import output
from crewpost.errors import CrewpostError
from crewpost.model import names
from crewpost.model.events.catalog import as_sentence
from crewpost.model.jsontext import Record
from crewpost.runtime.run import Run
from crewpost.system import posix
from crewpost.team import settings
from crewpost.team.mail import escalation

if TYPE_CHECKING:
    from crewpost.cli.live import LiveBoard

_REFRESH_SECONDS = 0.1
_QUIET = frozenset(
    {"task_added", "task_edited", "mail_taken", "mail_handled", "mail_collected", "usage"}
    | {"turn_started", "task_reviewed", "member_joined", "member_said", "tool_called", "run_ended"}
    | {"tool_returned", "model_called", "member_held_up", "task_queued"}
)
_IN_FULL = frozenset(
    {"notice", "request_opened", "file_salvaged", "run_started", "ignored_files_kept"}
    | {"queue_paused"}
)


class Progress:
    """The lines that a run prints, and its questions."""

    def __init__(self, run: Run, stream: TextIO, verbose: bool, link: str | None = None) -> None:
        """`link` is that of the run's page. With a page, the user may be away from a terminal."""
        self._link = link
        self._run = run
        self._team = run.team
        self._stream = stream
        self._verbose = verbose
        self._seen = run.first_seq
        self._live: LiveBoard | None = None
        self._can_ask = stream.isatty() and posix.owns_terminal(0)
        self._waiting: list[str] = []
        """Open requests, oldest first."""
        self._asked: str | None = None
        self._choices = ""
        self._last_check: str | None = None
        self._lead = next((member for member in run.file.members if member.leads), None)

    @asynccontextmanager
    async def shown(self) -> AsyncIterator[None]:
        if self._stream.isatty():
            from crewpost.cli.live import LiveBoard

            self._live = LiveBoard(self._team, self._stream)
        self._catch_up()
        models = [
            member
            for member in self._run.file.members
            if member.backend.is_model and not member.read_only
        ]
        if models and not any(member.answer_timeout for member in models):
            self._print("This run is unattended: whatever needs your answer is denied at once.")
        elif models and not self._can_ask:
            self._print(
                "There is nobody to ask here: this is not a terminal. A request that no rule "
                f"answers waits for `crewpost approve ID --team {self._team.name}` from another "
                f"terminal, and is denied after {output.duration(models[0].answer_timeout)}."
            )
        follower = asyncio.create_task(self._follow())
        try:
            yield
        finally:
            follower.cancel()
            self._can_ask = False
            self._catch_up()
            if self._live:
                self._live.hide()

    async def _follow(self) -> None:
        while True:
            await asyncio.sleep(_REFRESH_SECONDS)
            with suppress(CrewpostError):  # the supervisor meets the same fault, and reports it
                self._catch_up()

    def _catch_up(self) -> None:
        if self._asked:
            request = self._team.requests.get(self._asked)
            if request and not request.decision and self._can_ask:
                return  # other lines wait, so that the question stays in view
            self._stop_asking()
            self._print("")
        lines = []
        for event in self._team.history.events(after=self._seen):
            self._seen = event["seq"]
            lines += self._lines(event)
        if lines:
            self._print("\n".join(lines))
        if self._waiting and self._can_ask:
            self._ask(self._waiting[0])
        elif self._live:
            self._live.refresh()

    def _lines(self, event: Record) -> list[str]:
        kind = event["type"]
        yours = kind == "request_opened" and not self._is_for_lead(event)
        if yours:
            self._waiting.append(event["id"])
        elif kind == "request_ended" and event["id"] in self._waiting:
            self._waiting.remove(event["id"])
        if self._is_worth_a_notification(event):
            self._notify(f"{self._team.name}: {as_sentence(event)}")
        if not self._verbose and _is_routine(event):
            return []
        if kind == "task_checked":
            # Each task of a batch has an event for the same run of the check.
            if event["check"] == self._last_check:
                return []
            self._last_check = event["check"]
        text = as_sentence(event)
        text = text.replace("\n", "\n    ") if kind in _IN_FULL else output.brief(text, 160)
        lines = [f"{time.strftime('%H:%M:%S')}  {text}"]
        if yours:
            remedy = f"crewpost approve {event['id']} --team {self._team.name}"
            if self._link or not self._can_ask:
                self._notify(f"{remedy}\n{text}")
            if self._can_ask:
                return []
            lines.append(f"          {remedy}")
        return lines

    def _is_worth_a_notification(self, event: Record) -> bool:
        if not self._link:
            return not self._can_ask and _needs_the_user(event)
        is_question = (event["type"], event.get("to")) == ("message", names.HUMAN)
        is_question = is_question and event["kind"] == "text"
        return is_question or event["type"] == "task_failed" or _needs_the_user(event)

    def _notify(self, text: str) -> None:
        with suppress(CrewpostError):
            escalation.notify_user(settings.get("escalation.notify").value, text, self._link)

    def _is_for_lead(self, opened: Record) -> bool:
        return bool(self._lead and self._lead.answers(opened["kind"], opened["actor"]))

    def _ask(self, request_id: str) -> None:
        request = self._team.requests.get(request_id)
        assert request
        self._choices = f"y or n, a for always {request.always}" if request.always else "y or n"
        if self._live:
            self._live.hide()
        self._asked = request_id
        # What was typed before the question appeared is no answer to it.
        posix.discard_typed_input(0)
        self._print(f"\n{request.asker} asks ({request_id}):\n{output.indented(request.subject)}")
        self._prompt()
        asyncio.get_running_loop().add_reader(0, self._read_answer)

    def _prompt(self) -> None:
        self._write(f"Allow? {self._choices}, and after n a reason if you like: ")

    def _read_answer(self) -> None:
        assert self._asked
        try:
            typed = os.read(0, 4096).decode(errors="replace")
        except OSError:
            typed = ""
        word, _, reason = typed.strip().partition(" ")
        try:
            if not typed:
                self._can_ask = False
                self._print(f"\nAnswer with `crewpost approve {self._asked}` instead.")
            elif word.lower() in ("y", "yes", "a", "always") and not reason:
                self._team.requests.approve(self._asked, always=word[0] in "aA")
            elif word.lower().rstrip(",") in ("n", "no"):
                self._team.requests.deny(self._asked, reason)
            else:
                self._prompt()
                return
        except CrewpostError as error:
            self._print(str(error))
        self._stop_asking()

    def _stop_asking(self) -> None:
        self._asked = None
        asyncio.get_running_loop().remove_reader(0)

    def _print(self, text: str) -> None:
        self._write(f"{text}\n")

    def _write(self, text: str) -> None:
        # A closed pipe or terminal must not end work that no one was watching anyway.
        with suppress(OSError):
            if self._live and self._live.visible:
                self._live.print_above(text)
            else:
                output.write(text, self._stream)
                self._stream.flush()


def _needs_the_user(event: Record) -> bool:
    match event:
        case {"type": "member_stalled"} | {"type": "member_state", "state": "failed"}:
            return True
        case {"type": "member_held_up"} | {"type": "member_state", "cause": "mail_loop"}:
            return True
        case {"type": "run_ended", "ok": False} | {"type": "queue_paused"}:
            return True
    return False


def _is_routine(event: Record) -> bool:
    if event["type"] == "message":
        return bool(event["kind"] != "text")
    if event["type"] == "task_checked":
        return not (event["failure"] or event["flaky"])
    if event["type"] == "permission_denied":
        # The other denials are shown by their request's end, or by their rule.
        return bool(event["cause"] != "unattended")
    if event["type"] == "member_state":
        return not event["detail"]
    if event["type"] == "conversation_replaced":
        return not event["reason"]
    return event["type"] in _QUIET
