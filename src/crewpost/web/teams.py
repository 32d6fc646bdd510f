"""The teams on this machine, as the page shows them."""

import threading
from collections import deque

from msgspec import Struct

from crewpost.errors import BadInput, CrewpostError, NotFound
from crewpost.model import colors, envelope, names, stamps
from crewpost.model.events.base import MESSAGE, LogEntry
from crewpost.model.jsontext import Record
from crewpost.model.plaintext import excerpt, safe
from crewpost.team.history import spans
from crewpost.team.history.spans import Span, Spans
from crewpost.team.mail import receipts
from crewpost.team.team import Team
from crewpost.web import board, requests

_RECENT_EVENTS = 20_000
_MOST_MAIL = 50
_LONGEST_SHOWN = 8_000
_MOST_SPANS = 600


class Answer(Struct):
    team: str
    id: str
    allow: bool
    reason: str = ""
    always: bool = False


class Letter(Struct):
    team: str
    to: str
    text: str
    key: str


class TeamViews:
    def __init__(self, first: str | None) -> None:
        self._first = first and Team.open_board(first).name
        self._views: dict[str | None, TeamView] = {}
        self._mutex = threading.Lock()

    def picture(self, name: str | None) -> Record:
        teams = {"teams": Team.names()}
        with self._mutex:
            try:
                return teams | self._view(name).picture()
            except CrewpostError as error:
                self._views.pop(name, None)  # a team of that name may come again
                return teams | {"problem": safe(str(error))}

    def search(self, name: str | None, words: str) -> list[Record]:
        with self._mutex:
            return self._view(name).search(words)

    def act(self, action: Answer | Letter) -> Record:
        team = Team.open(action.team)
        try:
            if isinstance(action, Letter):
                return (
                    team.member(names.HUMAN).send(action.to, action.text, key=action.key).to_json()
                )
            if action.allow:
                return team.requests.approve(action.id, always=action.always).to_json()
            return team.requests.deny(action.id, action.reason).to_json()
        finally:
            team.close()

    def _view(self, name: str | None) -> "TeamView":
        if name not in self._views:
            try:
                team = Team.open_board(name or self._first)
            except BadInput:
                raise NotFound("Choose a team above.") from None
            self._views[name] = TeamView(team)
        return self._views[name]


class TeamView:
    """Reads each event once, and starts from the recent ones."""

    def __init__(self, team: Team) -> None:
        self._team = team
        self._seen = max(team.history.last_seq() - _RECENT_EVENTS, 0)
        self._said: dict[str, str] = {}
        self._mail: deque[LogEntry] = deque(maxlen=_MOST_MAIL)
        self._evidence: dict[str, list[str]] = {}
        self._spans = Spans()
        self._ended: deque[Span] = deque(maxlen=_MOST_SPANS)

    def picture(self) -> Record:
        team = self._team
        if team.roster.made_by_claude_code:
            team.back_up(handled_too=True)
        status = team.status()
        for event in team.history.after(self._seen):
            self._note(event)
        tasks = team.tasks.by_id(max_age=60)
        members = [
            member
            | {
                "task": next(
                    (safe(tasks[i].label[:200]) for i in member["tasks"] if i in tasks), None
                ),
                "detail": member["detail"] and safe(member["detail"][:300]),
                "said": self._said.get(member["name"]),
                "unread": status["unread"].get(member["name"], 0),
            }
            for member in status["members"]
        ]
        return {
            "team": team.name,
            "running": status["running"],
            "requests": [requests.picture(request) for request in team.requests.open()],
            "members": members,
            "usage": status["usage"],
            "warning": status["warning"],
            "board": board.picture(tasks),
            "timeline": self._timeline(),
            "mail": self._letters(list(reversed(self._mail))),
        }

    def search(self, words: str) -> list[Record]:
        return self._letters(self._team.history.latest_mail(words, _MOST_MAIL))

    def _note(self, event: LogEntry) -> None:
        self._seen = event.seq
        if (span := self._spans.feed(event)) and span.kind != spans.TURN:
            self._ended.append(span)
        if event.type == "member_said" or (event.type == "task_completed" and event.data["result"]):
            self._said[event.actor] = safe(
                excerpt(event.data.get("text") or event.data["result"], 300)
            )
        elif event.type == "tool_called":
            tool, target = event.data["tool"], event.data["on"]
            self._said[event.actor] = safe(
                f"> {target if target not in ('', tool) else tool.split('__')[-1]}"[:300]
            )
        elif event.type == MESSAGE and _words(event):
            if len(self._mail) == _MOST_MAIL:
                self._evidence.pop(str(self._mail[0].ref), None)
            self._mail.append(event)
            self._evidence[str(event.ref)] = []
        elif event.type.startswith("mail_"):
            for message_id in self._evidence.keys() & {event.ref, *event.data.get("ids", ())}:
                self._evidence[str(message_id)].append(event.type)

    def _timeline(self) -> list[Record]:
        going = (span for span in self._spans.open.values() if span.kind != spans.TURN)
        return [
            {
                "kind": span.kind,
                "member": span.start.actor,
                "label": safe(str(span.start.data["subject"])[:100]),
                "start": span.start.at,
                "end": span.end and span.end.at,
                "outcome": span.outcome,
            }
            for span in (*self._ended, *going)
        ]

    def _letters(self, events: list[LogEntry]) -> list[Record]:
        unread = self._team.mail.unread()
        waiting = {message.id for mail in unread.values() for message in mail or ()}
        letters = []
        for event in events:
            shown = event.to_json()
            stage = receipts.stage_of(self._evidence.get(str(event.ref), ()), event.ref in waiting)
            head = {key: safe(str(shown[key])) for key in ("id", "from", "to")}
            head["time"] = stamps.iso(stamps.seconds(str(event.data.get("timestamp"))) or event.at)
            text = _words(event) or shown["text"]
            if len(text) > _LONGEST_SHOWN:
                text = f"{text[:_LONGEST_SHOWN]}\n[For all of it, run `crewpost why {event.ref}`.]"
            text = safe(text)
            color = colors.known(event.data.get("color"))
            letters.append(head | {"text": text, "receipt": stage, "color": color})
        return sorted(letters, key=lambda letter: letter["time"], reverse=True)


def _words(event: LogEntry) -> str | None:
    """What a user would read of a message. Control has none."""
    message = envelope.read(event.data, str(event.ref))
    if (payload := message.payload) is None:
        return message.text
    fields = payload.fields
    told = fields.get("failure_reason") or fields.get("result") or fields.get("summary")
    return str(told) if told else None
