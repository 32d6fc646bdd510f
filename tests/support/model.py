"""A scripted model behind the vendors' HTTP APIs, on loopback.

Each member has its own script, found by the name in its briefing. A step is a `Say`, a `Call` or
a `Refuse`, or a function that returns one. When a script runs out, the model says "ok".
`shell`, `write` and `team_tool` make steps that take the form of whichever agent is asking.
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


class Together(NamedTuple):
    """Several calls in one answer. Only Anthropic's API is scripted for this."""

    calls: list[Call]


class Refuse(NamedTuple):
    status: int


class Raw(NamedTuple):
    """An HTTP reply as given. A body that is text is sent as an event stream."""

    status: int
    body: dict | str
    headers: tuple = ()


class Tokens(NamedTuple):
    """The usage of one model call. `input` includes `cached`, and `output` includes `thoughts`."""

    input: int = TOKENS_IN
    output: int = TOKENS_OUT
    cached: int = 0
    thoughts: int = 0


class Script(NamedTuple):
    """JavaScript, from which most of Codex's models call their tools."""

    code: str


class Portable(NamedTuple):
    """One call, as each agent names it. The first three are named for the API that they speak."""

    anthropic: Call
    openai: Call
    gemini: Call
    opencode: Call | None = None
    qwen: Call | None = None
    copilot: Call | None = None


def shell(command):
    return Portable(
        Call("Bash", {"command": command}),
        Call("exec_command", {"cmd": command, "login": False}),
        Call("run_shell_command", {"command": command}),
        Call("bash", {"command": command}),
        Call("run_shell_command", {"command": command, "is_background": False}),
        Call("bash", {"command": command, "description": "Run a command"}),
    )


def write(path, line):
    path, text = str(path), f"{line}\n"
    given = {"file_path": path, "content": text}
    return Portable(
        Call("Write", given),
        Call("apply_patch", f"*** Begin Patch\n*** Add File: {path}\n+{line}\n*** End Patch"),
        Call("write_file", given),
        Call("write", {"filePath": path, "content": text}),
        Call("write_file", given),
        Call("create", {"path": path, "file_text": text}),
    )


def replace(path, old, new):
    """Replaces one whole line."""
    path = str(path)
    given = {"file_path": path, "old_string": old, "new_string": new}
    patch = f"*** Begin Patch\n*** Update File: {path}\n@@\n-{old}\n+{new}\n*** End Patch"
    return Portable(
        Call("Edit", given),
        Call("apply_patch", patch),
        Call("replace", given | {"instruction": "Replace the line."}),
        Call("edit", {"filePath": path, "oldString": old, "newString": new}),
        Call("edit", given),
        Call("edit", {"path": path, "old_str": old, "new_str": new}),
    )


def read(path):
    path = str(path)
    return Portable(
        Call("Read", {"file_path": path}),
        shell(f"cat {path}").openai,
        Call("read_file", {"file_path": path}),
        Call("read", {"filePath": path}),
        Call("read_file", {"file_path": path}),
        Call("view", {"path": path}),
    )


def team_tool(tool, /, **arguments):
    return Portable(
        Call(f"mcp__crewpost__{tool}", arguments),
        Call(f"mcp__crewpost.{tool}", arguments),
        Call(f"mcp_crewpost_{tool}", arguments),
        Call(f"crewpost_{tool}", arguments),
        Call(f"mcp__crewpost__{tool}", arguments),
        Call(f"crewpost-{tool}", arguments),
    )


def done(result):
    return [team_tool("finish_task", outcome="done"), Say(result)]


def sends_back(reason):
    return team_tool("finish_task", outcome="failed", reason=reason), Say("")


def held(gate, step):
    """The model thinks until the event is set."""
    return lambda: gate.wait(60) and step


class ScriptedModel(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = defaultdict(list)
        self.keys = set()
        self.tokens_of = lambda request: Tokens()
        self.refusal_of = lambda request: None
        """What this returns, if anything, is the answer in place of the script's next step."""
        self.side_answer_of = lambda request: Say("ok")
        """The answer to a call that an agent makes for itself, as for a title."""
        self._all = []
        self._scripts = defaultdict(deque)
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def script(self, member, *steps):
        self._scripts[member].extend(steps)

    def heard(self, member, request=-1):
        """Every string in the member's conversation, by default at its latest."""
        body = self.requests[member][request]
        return "\n".join(_strings([body.get(key) for key in ("messages", "input", "contents")]))

    def call_count(self):
        """All the calls that were made, those for a title or the like included."""
        return len(self._all)

    def everything(self):
        return "\n".join(_strings(self._all))

    def times_heard(self, member, text):
        return self.heard(member).count(text) if self.requests[member] else 0

    def next_step(self, request):
        self._all.append(request)
        briefing = re.search(r"You are ([\w-]+), a member", json.dumps(request))
        wants_a_form = "format" in (request.get("text") or {})
        if wants_a_form or not (briefing and tools_of(request)):
            return self.side_answer_of(request)
        self.requests[briefing[1]].append(request)
        if refusal := self.refusal_of(request):
            return refusal
        script = self._scripts[briefing[1]]
        step = script.popleft() if script else Say("ok")
        return step() if callable(step) else step


def tools_of(request):
    """The tools that a request offers, by name. Codex offers them as part of its input."""
    offered = list(request.get("tools") or ())
    for item in request.get("input") or ():
        offered += item.get("tools") or ()
    tools = {}
    for tool in offered:
        for member in tool.get("tools") or [tool.get("function", tool)]:
            tools[member.get("name")] = member
    return tools


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        api = next((api for part, api in _APIS.items() if part in self.path), None)
        if api is None or "count" in self.path:
            self._respond(404, "application/json", "{}")
            return
        for header in ("Authorization", "X-Api-Key", "X-Goog-Api-Key"):
            if key := self.headers[header]:
                self.server.keys.add(key.removeprefix("Bearer "))
        step = self.server.next_step(request)
        if isinstance(step, Portable):
            # The agents that share the chat API each have a path of their own.
            agent = self.path.split("/")[1] if api is _chat else api.__name__.lstrip("_")
            step = getattr(step, agent)
        tokens = self.server.tokens_of(request)
        if isinstance(step, Raw) and isinstance(step.body, str):
            self._respond(step.status, "text/event-stream", step.body, step.headers)
        elif isinstance(step, Raw):
            self._respond(step.status, "application/json", json.dumps(step.body), step.headers)
        elif isinstance(step, Refuse):
            error = {"type": "api_error", "message": "As scripted."}
            error |= {"code": step.status} if api is _gemini else {}
            self._respond(step.status, "application/json", json.dumps({"error": error}))
        elif ":generateContent" in self.path:
            self._respond(200, "application/json", json.dumps(next(api(step, request, tokens))))
        else:
            body = "".join(map(_sent, api(step, request, tokens)))
            if api is _chat:
                body += "data: [DONE]\n\n"
            self._respond(200, "text/event-stream", body)

    def do_GET(self):
        """The root is a page for an agent to fetch."""
        self._respond(200 if self.path == "/" else 404, "text/html", "<p>A page.</p>")

    def log_message(self, *_):
        pass

    def _respond(self, status, kind, body, headers=()):
        with suppress(OSError):  # the agent was stopped while it waited
            self.send_response(status)
            self.send_header("Content-Type", kind)
            for name, value in headers:
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body.encode())


def _sent(event):
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n"


def _openai(step, request, tokens):
    if isinstance(step, Say):
        content = [{"type": "output_text", "text": step.text}]
        item = {"type": "message", "id": _id("msg"), "role": "assistant", "content": content}
    else:
        item = {"call_id": _id("call"), **_codex_call(step, tools_of(request))}
    usage = {
        "input_tokens": tokens.input,
        "input_tokens_details": {"cached_tokens": tokens.cached},
        "output_tokens": tokens.output,
        "output_tokens_details": {"reasoning_tokens": tokens.thoughts},
        "total_tokens": tokens.input + tokens.output,
    }
    response = {"id": _id("resp"), "usage": usage}
    yield {"type": "response.created", "response": {"id": response["id"]}}
    yield {"type": "response.output_item.done", "item": item}
    yield {"type": "response.completed", "response": response}


def _codex_call(step, offered):
    """A model that is offered `exec` calls every tool that it is not offered from a script."""
    if isinstance(step, Script):
        return {"type": "custom_tool_call", "name": "exec", "input": step.code}
    namespace, _, name = step.tool.rpartition(".")
    arguments = json.dumps(step.arguments)
    if "exec" in offered and name not in offered:
        call = f"await tools.{step.tool.replace('.', '__')}({arguments})"
        shown = "result.output ?? result.content?.map(part => part.text).join('\\n') ?? result"
        return _codex_call(Script(f"const result = {call}; text({shown})"), offered)
    if name == "apply_patch" and name in offered:
        return {"type": "custom_tool_call", "name": name, "input": step.arguments}
    if name == "apply_patch":
        return _codex_call(shell(f"apply_patch <<'EOF'\n{step.arguments}\nEOF\n").openai, offered)
    call = {"name": name, "arguments": arguments, "namespace": namespace or None}
    return {"type": "function_call", **call}


def _chat(step, request, tokens):
    if isinstance(step, Say):
        delta, stop = {"content": step.text}, "stop"
    else:
        function = {"name": step.tool, "arguments": json.dumps(step.arguments)}
        call = {"index": 0, "id": _id("call"), "type": "function", "function": function}
        delta, stop = {"tool_calls": [call]}, "tool_calls"
    head = {"id": _id("chat"), "object": "chat.completion.chunk", "model": request["model"]}
    usage = {
        "prompt_tokens": tokens.input,
        "prompt_tokens_details": {"cached_tokens": tokens.cached},
        "completion_tokens": tokens.output,
        "completion_tokens_details": {"reasoning_tokens": tokens.thoughts},
        "total_tokens": tokens.input + tokens.output,
    }
    yield head | {"choices": [{"index": 0, "delta": {"role": "assistant", **delta}}]}
    yield head | {"choices": [{"index": 0, "delta": {}, "finish_reason": stop}]}
    yield head | {"choices": [], "usage": usage}


def _gemini(step, request, tokens):
    if isinstance(step, Say):
        part = {"text": step.text}
    else:
        part = {"functionCall": {"name": step.tool, "args": step.arguments}}
    yield {
        "candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}],
        "usageMetadata": {
            "promptTokenCount": tokens.input,
            "cachedContentTokenCount": tokens.cached,
            "candidatesTokenCount": tokens.output - tokens.thoughts,
            "thoughtsTokenCount": tokens.thoughts,
        },
    }


def _anthropic_block(step, index):
    if isinstance(step, Say):
        opening = {"type": "text", "text": ""}
        content = {"type": "text_delta", "text": step.text}
    else:
        opening = {"type": "tool_use", "id": _id("toolu"), "name": step.tool, "input": {}}
        content = {"type": "input_json_delta", "partial_json": json.dumps(step.arguments)}
    yield {"type": "content_block_start", "index": index, "content_block": opening}
    yield {"type": "content_block_delta", "index": index, "delta": content}
    yield {"type": "content_block_stop", "index": index}


def _anthropic(step, request, tokens):
    stop = "end_turn" if isinstance(step, Say) else "tool_use"
    usage = {"input_tokens": tokens.input - tokens.cached, "output_tokens": 0}
    usage["cache_read_input_tokens"] = tokens.cached
    head = {"id": _id("msg"), "type": "message", "role": "assistant", "model": request["model"]}
    yield {"type": "message_start", "message": head | {"content": [], "usage": usage}}
    for index, block in enumerate(step.calls if isinstance(step, Together) else [step]):
        yield from _anthropic_block(block, index)
    yield {
        "type": "message_delta",
        "delta": {"stop_reason": stop},
        "usage": {"output_tokens": tokens.output},
    }
    yield {"type": "message_stop"}


_APIS = {"/chat/": _chat, "/messages": _anthropic, "/responses": _openai, "/models/": _gemini}


def _id(prefix):
    return f"{prefix}_{uuid.uuid4().hex[:12]}"


def _strings(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)
