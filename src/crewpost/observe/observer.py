"""Turns the lines of a stream into the events of a team."""

import time
from collections.abc import AsyncIterable, AsyncIterator, Callable
from contextlib import suppress

import msgspec

from crewpost.errors import BadInput
from crewpost.model import stamps
from crewpost.model.jsontext import Record
from crewpost.observe import lines, recognizer, reducer
from crewpost.observe.correlation import PendingCalls
from crewpost.observe.recognizer import Call
from crewpost.observe.state import State

_REMEMBERED = 20_000
"""A repeat of one of the last so many calls and messages is passed over."""


class BrokenLine(BadInput):
    """A line cannot be read. The observer can go on with the next line."""


class _Saved(msgspec.Struct):
    """What an observer needs in order to go on in another process."""

    state: State
    pending: list[Call]
    seen: list[str]
    session: str | None


class Observer:
    """Follows one Claude Code session, and tells what happens in its team."""

    def __init__(
        self,
        saved: bytes | None = None,
        *,
        clock: Callable[[], float] = time.monotonic,
        patience: float = 30.0,
        supplementary: bool = False,
    ) -> None:
        """A call whose result takes over `patience` seconds is given up.

        With `supplementary`, each team call and its result also yield a `team_*` message.
        """
        before = _Saved(State(), [], [], None)
        try:
            if saved:
                before = msgspec.json.decode(saved, type=_Saved)
        except msgspec.DecodeError as error:
            raise BadInput(
                f"The saved state of the observer cannot be read: {error}.",
                "Start without a saved state.",
            ) from None
        self._state, self._session = before.state, before.session
        self._seen = dict.fromkeys(before.seen)
        self._calls = PendingCalls(clock)
        for call in before.pending:
            self._calls.add(call)
        self._patience = patience
        self._supplementary = supplementary

    @property
    def team(self) -> Record | None:
        """`name`, `role`, `members` and `tasks`. None until the stream shows a team."""
        state = self._state
        members, tasks = list(state.members.values()), list(state.tasks.values())
        shown = {"name": state.name, "role": state.role, "members": members, "tasks": tasks}
        return msgspec.to_builtins(shown) if state.shown else None

    def save(self) -> bytes:
        pending = [call for call, _ in self._calls.pending.values()]
        return msgspec.json.encode(_Saved(self._state, pending, list(self._seen), self._session))

    def feed(self, line: bytes | str) -> list[Record]:
        """Raises BrokenLine."""
        try:
            data = line if isinstance(line, bytes) else line.encode(errors="backslashreplace")
            parsed = lines.read(data) if data.strip() else lines.Line()
            is_of_a_subagent = parsed.parent_tool_use_id or parsed.sidechain
            events = [] if is_of_a_subagent else self._apply(parsed)
        except (ValueError, TypeError, AttributeError, RecursionError) as error:
            raise BrokenLine(f"The line cannot be read: {error}.") from None
        if self._calls.pending:
            self._calls.drop_older_than(self._patience)
        for event in events:
            event["sessionId"] = self._session
        return events

    def finish(self) -> list[Record]:
        """The stream has ended, so nobody takes another task."""
        return [event | {"sessionId": self._session} for event in reducer.settle(self._state, [])]

    def start_over(self) -> list[Record]:
        """Forgets all that was read. A team that was shown is reported as deleted."""
        deleted = {"type": "team:deleted", "teamName": self._state.name, "sessionId": self._session}
        events = [deleted] if self._state.shown else []
        self._state, self._session, self._seen = State(), None, {}
        self._calls.pending.clear()
        return events

    async def events(self, stream: AsyncIterable[bytes | str]) -> AsyncIterator[Record]:
        """Broken lines are passed over. Use `feed` to hear of them."""
        async for line in stream:
            with suppress(BrokenLine):
                for event in self.feed(line):
                    yield event
        for event in self.finish():
            yield event

    def _apply(self, line: lines.Line) -> list[Record]:
        self._session = line.session_id or line.transcript_session or self._session
        content = line.message.content if isinstance(line.message, lines.Body) else ""
        events: list[Record] = []
        if line.team and line.agent and not self._state.shown and self._is_new(line.uuid or ""):
            self._state.me = line.agent
            events += reducer.show(self._state, line.team)
        if line.type == "assistant" and isinstance(content, list):
            events += self._called(content)
        elif line.type == "user" and isinstance(content, str):
            events += self._mail(line, content)
        elif line.type == "user" and isinstance(content, list):
            for block in content:
                if block.type == "text" and b"<teammate-message " in bytes(block.text):
                    events += self._mail(line, lines.value(block.text))
                    continue
                call = self._calls.take(block.tool_use_id)
                if call and self._is_new(call.id):
                    events += self._answered(call, block, line)
        elif line.type == "result" and self._is_new(line.uuid or "result"):
            events += reducer.settle(self._state, [])
        return events

    def _called(self, content: list[lines.Block]) -> list[Record]:
        uses = [block for block in content if block.type == "tool_use"]
        calls = [
            call
            for call in map(recognizer.recognize, uses)
            if call and call.id not in self._seen and call.id not in self._calls.pending
        ]
        events = []
        for call in calls:
            self._calls.add(call)
            events += self._supplement(call)
        # A message's blocks come on separate lines, so its words alone settle nothing.
        if self._state.finishing and any(block.id not in self._seen for block in uses):
            events += reducer.settle(self._state, calls)
        return events

    def _answered(self, call: Call, block: lines.Block, line: lines.Line) -> list[Record]:
        result = _result(block, line)
        failed = bool(block.is_error) or result.get("success") is False
        changes = () if failed else reducer.apply(self._state, call, result)
        return [*self._supplement(call, result=result, isError=failed), *changes]

    def _mail(self, line: lines.Line, text: str) -> list[Record]:
        if "<teammate-message " not in text:
            return []
        if not self._is_new(stamps.derived_id(f"{line.uuid}{text}".encode())):
            return []
        return [*reducer.settle(self._state, []), *reducer.receive(self._state, text)]

    def _supplement(self, call: Call, **more: object) -> list[Record]:
        if not self._supplementary:
            return []
        metadata = {"toolName": call.tool, "teamToolUseId": call.id, "input": call.input, **more}
        return [{"type": call.category, "role": "system", "metadata": metadata}]

    def _is_new(self, key: str) -> bool:
        if key in self._seen:
            return False
        if len(self._seen) >= 2 * _REMEMBERED:
            self._seen = dict.fromkeys(list(self._seen)[_REMEMBERED:])
        self._seen[key] = None
        return True


def _result(block: lines.Block, line: lines.Line) -> Record:
    """The structured result, or else the JSON that the model was shown."""
    found = lines.value(line.tool_use_result) or lines.value(line.transcript_result)
    if found is None:
        shown = lines.value(block.content)
        text = shown[0].get("text") if isinstance(shown, list) and shown else shown
        with suppress(ValueError, TypeError):
            found = msgspec.json.decode(text)
    return found if isinstance(found, dict) else {}
