"""The page of a team that is known only from a Claude Code stream. It offers no actions."""

import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress

from starlette.requests import HTTPConnection, Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route

from crewpost.model import limits, stamps, task_file
from crewpost.model.jsontext import Record
from crewpost.observe import BrokenLine, Observer
from crewpost.system import tailing
from crewpost.web import rendering
from crewpost.web.address import Address, Links
from crewpost.web.live.board import BoardIndex
from crewpost.web.rendering import View
from crewpost.web.views import board, graph
from crewpost.web.views.mail import ShownMessage

_MOST_MAIL = 1_000


class ObservedSite:
    """Follows one stream or transcript, and shows its team as `observe --final` would give it."""

    def __init__(self, address: Address, path: str) -> None:
        self._links = Links(address, None)
        self._mutex = threading.Lock()
        self._observer = Observer()
        self._team: Record | None = None
        self._deleted_team: Record | None = None
        self._mail: deque[ShownMessage] = deque(maxlen=_MOST_MAIL)
        self._message_count = 0
        self._revision = 0
        self._is_caught_up = False
        self._problem: str | None = None
        lines = tailing.follow(path, limits.LINE_BYTES)
        threading.Thread(target=self._follow, args=[lines], daemon=True).start()

    def routes(self) -> list[BaseRoute]:
        return [Route("/", self._page)]

    def revision(self, _: HTTPConnection) -> str:
        return str(self._revision)

    def _page(self, request: Request) -> Response:
        search = request.query_params.get("search", "").strip()
        with self._mutex:
            team, is_deleted = self._team or self._deleted_team, self._team is None
            messages = [message for message in reversed(self._mail) if message.has_all(search)]
            unshown = self._message_count - len(self._mail)
        index = BoardIndex()
        for record in team["tasks"] if team else ():
            index.put(record["id"], task_file.read(record["id"], record, {}))
        facts = {
            "observed": team,
            "is_deleted": is_deleted,
            "problem": self._problem,
            "counts": index.counts(),
            "columns": board.columns(index, None, most=len(index.tasks)),
            "graph": graph.lay_out(*graph.subjects_of(index)),
            "messages": messages,
            "unshown": unshown,
            "search": search,
        }
        return rendering.respond(request, View("pages/observed", facts), link=self._links)

    def _follow(self, lines: Iterator[bytes | tailing.CaughtUp | tailing.Rewritten]) -> None:
        try:
            for line in lines:
                with self._mutex:
                    if isinstance(line, tailing.Rewritten):
                        self._start_over()
                    elif isinstance(line, tailing.CaughtUp):
                        self._publish(line.unfinished)
                    else:
                        self._read(line)
        except OSError as error:
            self._problem = f"The file cannot be read any longer: {error.strerror}."
            self._revision += 1

    def _start_over(self) -> None:
        self._observer.start_over()
        self._mail.clear()
        self._deleted_team, self._message_count, self._is_caught_up = None, 0, False

    def _read(self, line: bytes) -> None:
        before = self._observer.team if b"TeamDelete" in line else None
        self._deleted_team = before or self._deleted_team
        with suppress(BrokenLine):
            for event in self._observer.feed(line):
                if event["type"] == "team:message:received":
                    self._note_message(event)

    def _note_message(self, event: Record) -> None:
        self._message_count += 1
        message = ShownMessage(
            number=self._message_count,
            sender=event["from"] or "this session",
            recipients=[event["to"] or "everyone"],
            text=str(event["content"]),
            # A stream has no times, so only what comes while it is followed has one.
            time=stamps.iso(time.time()) if self._is_caught_up else None,
        )
        self._mail.append(message)

    def _publish(self, unfinished_line: bytes) -> None:
        """The stream may go on, so a copy of the observer is brought to its end."""
        ended = Observer(self._observer.save())
        with suppress(BrokenLine):
            ended.feed(unfinished_line)
        ended.finish()
        self._team, self._is_caught_up = ended.team, True
        self._revision += 1
