"""A team that is only overheard, in the form of the page's picture."""

import threading
import time
from collections import deque
from contextlib import suppress

from crewpost.model import limits, stamps, task_file
from crewpost.model.jsontext import Record
from crewpost.model.plaintext import excerpt, safe
from crewpost.model.task import State
from crewpost.observe import BrokenLine, Observer
from crewpost.system import tailing
from crewpost.web import board

_STATES = {"active": "busy", "idle": "idle", "shutdown": "stopped"}


class ObservedView:
    def __init__(self, path: str) -> None:
        self._lines = tailing.follow(path, limits.LINE_BYTES)
        self._observer = Observer()
        self._team: Record | None = None
        self._mail: deque[Record] = deque(maxlen=1_000)
        self._mutex = threading.Lock()
        threading.Thread(target=self._follow, daemon=True).start()

    def picture(self, _: str | None) -> Record:
        with self._mutex:
            team = self._observer.team or self._team
            deleted = team is not None and self._observer.team is None
        if team is None:
            return {"teams": [], "problem": "The stream has shown no team yet."}
        tasks = {each["id"]: task_file.read(each["id"], each, {}) for each in team["tasks"]}
        doing = {t.owner: safe(t.label[:200]) for t in tasks.values() if t.state is State.WORKING}
        members = [
            {
                "name": member["name"],
                "state": "stopped" if deleted else _STATES[member["status"]],
                "role": member["agentType"],
                "task": doing.get(member["name"]),
            }
            for member in team["members"]
        ]
        return {
            "teams": [],
            "team": team["name"] or "A team",
            "observed": True,
            "requests": [],
            "members": members,
            "board": board.picture(tasks),
            "timeline": [],
            "mail": self.search(None, ""),
        }

    def search(self, _: str | None, words: str) -> list[Record]:
        wanted = words.casefold().split()
        with self._mutex:
            mail = [(m, f"{m['from']} {m['to']} {m['text']}".casefold()) for m in self._mail]
        return [letter for letter, text in mail[::-1] if all(word in text for word in wanted)][:50]

    def _follow(self) -> None:
        live = False
        for line in self._lines:
            if not isinstance(line, bytes):
                live = True
                continue
            with self._mutex, suppress(BrokenLine):
                # The page goes on showing a team after its deletion.
                self._team = (b"TeamDelete" in line and self._observer.team) or self._team
                for event in self._observer.feed(line):
                    if event["type"] == "team:message:received":
                        text = safe(excerpt(str(event["content"]), 2_000))
                        head = {"from": event["from"] or "this session", "to": event["to"] or "all"}
                        heard = stamps.iso(time.time()) if live else None
                        self._mail.append(head | {"text": text, "time": heard})
