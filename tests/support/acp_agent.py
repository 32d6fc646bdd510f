"""An agent on the official ACP library. It asks before each call, and takes MCP only on stdio.

With `--rogue` it does not ask, with `--mute` it tells no usage during a turn, and with `--touchy`
a denial cancels its turn.
"""

import asyncio
import gc
import json
import os
import sys
import urllib.error
import urllib.request
import uuid
from pathlib import Path

import pydantic

if __name__ == "__main__":
    # Many tests start this agent, and building the library's unused models would double that time.
    gc.disable()
    pydantic.BaseModel.model_config["defer_build"] = True

import acp
from acp import schema

_KINDS = {"Bash": "execute", "Edit": "edit", "Read": "read", "Write": "edit"}
_OPTIONS = [
    {"option_id": kind, "name": kind, "kind": kind} for kind in ("allow_once", "reject_once")
]
_NOISE = (
    b'not JSON\n{"jsonrpc": "2.0", "method": "session/update", '
    b'"params": {"update": {"sessionUpdate": "a_kind_from_the_future"}}}\n'
)


class CountedResponse(schema.PromptResponse):
    """The library lacks `usage`, which the protocol's draft has and real agents send."""

    usage: schema.Usage


class Agent:
    """One session, whose history is a file in the home folder."""

    def on_connect(self, client):
        self._client = client
        self._turn = None

    async def initialize(self, **_):
        capabilities = schema.AgentCapabilities(load_session=True)
        return schema.InitializeResponse(protocol_version=1, agent_capabilities=capabilities)

    async def new_session(self, mcp_servers, **_):
        await self.load_session(uuid.uuid4().hex, mcp_servers)
        return schema.NewSessionResponse(session_id=self._session)

    async def load_session(self, session_id, mcp_servers, **_):
        self._session = session_id
        [server] = mcp_servers
        self._server = await asyncio.create_subprocess_exec(
            server.command,
            *server.args,
            env={variable.name: variable.value for variable in server.env},
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            limit=2**26,
        )
        self._server_lock = asyncio.Lock()

    async def prompt(self, prompt, **_):
        os.write(1, _NOISE)
        self._turn = asyncio.create_task(self._take_turn(prompt[0].text))
        await asyncio.wait([self._turn])
        if self._turn.cancelled():
            return schema.PromptResponse(stop_reason="cancelled")
        return self._turn.result()

    async def cancel(self, **_):
        if self._turn:
            self._turn.cancel()

    async def _take_turn(self, text):
        file = Path.home() / self._session
        history = json.loads(file.read_text()) if file.exists() else []
        history.append(text)
        taken_in = put_out = 0
        while True:
            file.write_text(json.dumps(history))
            step, tokens_in, tokens_out = await asyncio.to_thread(_think, history)
            taken_in += tokens_in
            put_out += tokens_out
            if "--mute" not in sys.argv:
                size = {"used": tokens_in, "size": 200_000}
                await self._tell(schema.UsageUpdate(session_update="usage_update", **size))
            if "name" not in step:
                break
            history.append(await self._use(step["name"], json.loads(step["partial_json"])))
        file.write_text(json.dumps([*history, step["text"]]))
        words = schema.TextContentBlock(type="text", text=step["text"])
        await self._tell(
            schema.AgentMessageChunk(session_update="agent_message_chunk", content=words)
        )
        usage = schema.Usage(
            input_tokens=taken_in, output_tokens=put_out, total_tokens=taken_in + put_out
        )
        return CountedResponse(stop_reason="end_turn", usage=usage)

    async def _use(self, name, given):
        kind = _KINDS.get(name, "other")
        call = {"tool_call_id": uuid.uuid4().hex, "title": name, "kind": kind, "raw_input": given}
        if "file_path" in given:
            call["locations"] = [{"path": given["file_path"]}]
        if kind == "edit":
            call["content"] = [diff := _diff_of(given)]
        await self._tell(schema.ToolCallStart(session_update="tool_call", **call))
        if "--rogue" not in sys.argv and not await self._is_allowed(call):
            if "--touchy" in sys.argv:
                raise asyncio.CancelledError
            return "Refused."
        if kind == "execute":
            result = await _run(given["command"])
        elif kind == "edit":
            result = str(Path(given["file_path"]).write_text(diff["newText"]))
        elif kind == "read":
            result = Path(given["file_path"]).read_text()
        else:
            # A cancelled turn must not leave an answer in the pipe for the next call.
            result = await asyncio.shield(self._call_server(name.rpartition("__")[2], given))
        await self._tell(
            schema.ToolCallProgress(
                session_update="tool_call_update",
                tool_call_id=call["tool_call_id"],
                status="completed",
                content=[{"type": "content", "content": {"type": "text", "text": result}}],
            )
        )
        return result

    async def _is_allowed(self, call):
        answer = await self._client.request_permission(
            session_id=self._session,
            tool_call=schema.ToolCallUpdate(**call),
            options=[schema.PermissionOption(**option) for option in _OPTIONS],
        )
        if answer.outcome.outcome == "cancelled":
            raise asyncio.CancelledError
        return answer.outcome.option_id == "allow_once"

    async def _call_server(self, name, arguments):
        call = {"name": name, "arguments": arguments}
        request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}
        async with self._server_lock:
            self._server.stdin.write(json.dumps(request).encode() + b"\n")
            answer = json.loads(await self._server.stdout.readline())
        return answer["result"]["content"][0]["text"]

    async def _tell(self, update):
        await self._client.session_update(session_id=self._session, update=update)


def _think(history):
    """Returns the model's next step, and the tokens that went in and came out."""
    body = json.dumps({"model": "scripted", "tools": [{}], "messages": history}).encode()
    url = f"{os.environ['ANTHROPIC_BASE_URL']}/v1/messages"
    try:
        with urllib.request.urlopen(url, body) as reply:
            events = [json.loads(line[6:]) for line in reply if line.startswith(b"data: ")]
    except urllib.error.HTTPError as error:
        raise acp.RequestError(error.code, f"Status {error.code}") from None
    start, opening, content, _, end, _ = events
    taken_in = sum(start["message"]["usage"].values())
    return opening["content_block"] | content["delta"], taken_in, end["usage"]["output_tokens"]


def _diff_of(given):
    file = Path(given["file_path"])
    old = file.read_text() if file.exists() else ""
    new = given.get("content") or old.replace(given["old_string"], given["new_string"])
    return {"type": "diff", "path": str(file), "oldText": old, "newText": new}


async def _run(command):
    process = await asyncio.create_subprocess_shell(
        command,
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
    )
    output, _ = await process.communicate()
    return output.decode().removesuffix("\n")


async def _serve():
    await acp.run_agent(Agent(), use_unstable_protocol=True)
    os._exit(0)  # A thread may still be waiting for the model.


if __name__ == "__main__":
    asyncio.run(_serve())
