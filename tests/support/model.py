"""A scripted model behind the vendors' HTTP APIs, on loopback.

Each member has its own script, found by the name in its briefing. A step is a `Say`, a `Call` or
a `Refuse`, or a function that returns one. When a script runs out, the model says "ok".
"""

import json
import re
import threading
import uuid
from collections import defaultdict, deque
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

TOKENS_IN, TOKENS_OUT = 120, 7


class Say(NamedTuple):
    text: str


class Call(NamedTuple):
    tool: str
    arguments: dict


class Refuse(NamedTuple):
    status: int


def shell(command):
    return Call("Bash", {"command": command})


def team_tool(tool, /, **arguments):
    return Call(f"mcp__crewpost__{tool}", arguments)


def done(result):
    return [team_tool("finish_task", outcome="done"), Say(result)]


class ScriptedModel(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = defaultdict(list)
        self._scripts = defaultdict(deque)
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def script(self, member, *steps):
        self._scripts[member].extend(steps)

    def heard(self, member):
        """Every string in the member's latest conversation."""
        latest = self.requests[member][-1:]
        return "\n".join(_strings([request["messages"] for request in latest]))

    def next_step(self, request):
        briefing = re.search(r"You are ([\w-]+), a member", json.dumps(request))
        if not (briefing and request.get("tools")):
            return Say("ok")  # a side call, for a title or the like
        self.requests[briefing[1]].append(request)
        script = self._scripts[briefing[1]]
        step = script.popleft() if script else Say("ok")
        return step() if callable(step) else step


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        step = self.server.next_step(request)
        if isinstance(step, Refuse):
            error = {"type": "error", "error": {"type": "api_error", "message": "As scripted."}}
            self._respond(step.status, "application/json", json.dumps(error))
        else:
            events = _anthropic(step, request)
            body = "".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in events)
            self._respond(200, "text/event-stream", body)

    def log_message(self, *_):
        pass

    def _respond(self, status, kind, body):
        with suppress(OSError):  # the agent was stopped while it waited
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.end_headers()
            self.wfile.write(body.encode())


def _anthropic(step, request):
    if isinstance(step, Say):
        opening, stop = {"type": "text", "text": ""}, "end_turn"
        content = {"type": "text_delta", "text": step.text}
    else:
        opening = {"type": "tool_use", "id": _id("toolu"), "name": step.tool, "input": {}}
        content = {"type": "input_json_delta", "partial_json": json.dumps(step.arguments)}
        stop = "tool_use"
    usage = {"input_tokens": TOKENS_IN, "output_tokens": 0}
    head = {"id": _id("msg"), "type": "message", "role": "assistant", "model": request["model"]}
    yield {"type": "message_start", "message": head | {"content": [], "usage": usage}}
    yield {"type": "content_block_start", "index": 0, "content_block": opening}
    yield {"type": "content_block_delta", "index": 0, "delta": content}
    yield {"type": "content_block_stop", "index": 0}
    yield {
        "type": "message_delta",
        "delta": {"stop_reason": stop},
        "usage": {"output_tokens": TOKENS_OUT},
    }
    yield {"type": "message_stop"}


def _id(prefix):
    return f"{prefix}_{uuid.uuid4().hex[:12]}"


def _strings(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)
