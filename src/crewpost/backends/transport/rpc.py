"""JSON-RPC in both directions with a long-lived program."""

import asyncio
import itertools
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any

from crewpost.backends.base import Crashed, Host, TurnFailed
from crewpost.backends.transport.lines import JsonLines
from crewpost.model.events.members import EventUnknown, LineIgnored
from crewpost.model.jsontext import Record

_NO_SUCH_METHOD = -32601
_BAD_PARAMETERS = -32602


class RpcError(TurnFailed):
    """The program answered a request with an error."""

    def __init__(self, error: Any) -> None:
        details = error if isinstance(error, dict) else {"message": error}
        super().__init__(f"{details.get('message')} {details.get('data') or ''}".strip())
        self.code: int = details["code"] if isinstance(details.get("code"), int) else 0
        self.data: Record = details["data"] if isinstance(details.get("data"), dict) else {}


class Rpc:
    """Starts the program, sends it requests, and serves its requests with `handlers`."""

    def __init__(
        self,
        host: Host,
        on_notice: Callable[[str, Record], None],
        handlers: Mapping[str, Callable[[Record], Awaitable[Record]]],
    ) -> None:
        self._host = host
        self._on_notice = on_notice
        self._handlers = handlers
        self._lines = JsonLines(host, self._receive, self._ended)
        self._ids = itertools.count(1)
        self._awaited: dict[object, asyncio.Future[Record]] = {}
        self._serving: dict[object, asyncio.Task[None]] = {}
        self._crash: Crashed | None = None

    async def start(
        self, command: Sequence[str], folder: str, environment: Mapping[str, str]
    ) -> None:
        await self._lines.start(command, folder, environment)

    async def stop(self) -> None:
        serving = list(self._serving.values())
        self.cancel_served()
        await self._lines.stop()
        await asyncio.gather(*serving, return_exceptions=True)

    async def call(self, method: str, **parameters: object) -> Record:
        return await self.expect(self.send(method, **parameters))

    def send(self, method: str, **parameters: object) -> int:
        """Sends a request. Its answer is ignored, unless `expect` is awaited at once."""
        number = next(self._ids)
        self._write({"id": number, "method": method, "params": parameters})
        return number

    def notify(self, method: str, **parameters: object) -> None:
        self._write({"method": method, "params": parameters})

    async def expect(self, key: object) -> Record:
        """Returns what `settle` is given for this key. Raises Crashed if the program ends first."""
        if self._crash:
            raise self._crash
        outcome: asyncio.Future[Record] = asyncio.get_running_loop().create_future()
        self._awaited[key] = outcome
        try:
            return await outcome
        finally:
            del self._awaited[key]

    def settle(self, key: object, outcome: Record | Exception) -> None:
        awaited = self._awaited.get(key)
        if awaited and not awaited.done():
            if isinstance(outcome, Exception):
                awaited.set_exception(outcome)
            else:
                awaited.set_result(outcome)

    def cancel_served(self, request_id: object = None) -> None:
        """Stop working on one of the program's requests, or on all."""
        for served_id, task in self._serving.items():
            if request_id in (None, served_id):
                task.cancel()

    def _receive(self, message: Record) -> None:
        if "method" not in message:
            self.settle(message["id"], _outcome_of(message))
        elif "id" not in message:
            self._on_notice(message["method"], message.get("params") or {})
        elif message["method"] in self._handlers:
            self._serving[message["id"]] = asyncio.create_task(self._serve(message))
        else:
            self._host.record(EventUnknown(kind=str(message["method"])[:100]))
            self._refuse(message, _NO_SUCH_METHOD, "crewpost does not support this.")

    async def _serve(self, request: Record) -> None:
        try:
            result = await self._handlers[request["method"]](request["params"])
            self._write({"id": request["id"], "result": result})
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            self._host.record(LineIgnored(line=request["method"], reason=repr(error)))
            self._refuse(request, _BAD_PARAMETERS, f"crewpost could not read this: {error!r}")
        finally:
            self._serving.pop(request["id"], None)

    def _refuse(self, request: Record, code: int, reason: str) -> None:
        self._write({"id": request["id"], "error": {"code": code, "message": reason}})

    def _write(self, message: Record) -> None:
        self._lines.send({"jsonrpc": "2.0", **message})

    def _ended(self, crash: Crashed) -> None:
        self._crash = crash
        for key in list(self._awaited):
            self.settle(key, crash)
        self._host.crashed(str(crash))


def _outcome_of(answer: Record) -> Record | RpcError:
    if answer.get("error"):
        return RpcError(answer["error"])
    result = answer.get("result")
    return result if isinstance(result, dict) else {}
