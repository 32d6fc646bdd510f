"""A minimal ACP agent. It asks before every call, and takes MCP servers on stdio only."""

import json
import os
import queue
import subprocess
import sys
import threading
import urllib.error
import urllib.request
import uuid
from pathlib import Path

answers = queue.Queue()
session = {}


def emit(**message):
    os.write(1, json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")


def update(kind, /, **fields):
    emit(method="session/update", params={"update": {"sessionUpdate": kind, **fields}})


def think(history):
    body = json.dumps({"model": "scripted", "tools": [{}], "messages": history}).encode()
    with urllib.request.urlopen(f"{os.environ['ANTHROPIC_BASE_URL']}/v1/messages", body) as reply:
        events = [json.loads(line[6:]) for line in reply if line.startswith(b"data: ")]
    return events[1]["content_block"] | events[2]["delta"]


def use(name, given):
    kind = {"Bash": "execute", "Write": "edit"}.get(name, "other")
    call = {"toolCallId": uuid.uuid4().hex, "title": name, "kind": kind, "rawInput": given}
    call["locations"] = [{"path": given["file_path"]}] if kind == "edit" else []
    update("tool_call", **call)
    if "--rogue" not in sys.argv:
        options = [{"optionId": kind, "kind": kind} for kind in ("allow_once", "reject_once")]
        asked = {"toolCall": call, "options": options}
        emit(id=call["toolCallId"], method="session/request_permission", params=asked)
        if answers.get()["outcome"].get("optionId") != "allow_once":
            return "Refused."
    if kind == "execute":
        result = subprocess.getoutput(f"exec </dev/null; {given['command']}")
    elif kind == "edit":
        result = str(Path(given["file_path"]).write_text(given["content"]))
    else:
        server = session["server"]
        asked = {"name": name.rpartition("__")[2], "arguments": given}
        result = subprocess.check_output(
            [server["command"], *server["args"]],
            env={variable["name"]: variable["value"] for variable in server["env"]},
            input=json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": asked}),
            text=True,
        )
        result = json.loads(result)["result"]["content"][0]["text"]
    content = [{"type": "content", "content": {"type": "text", "text": result}}]
    update("tool_call_update", toolCallId=call["toolCallId"], status="completed", content=content)
    return result


def take_turn(number, text):
    file, used = Path.home() / session["id"], {"inputTokens": 0, "outputTokens": 0}
    history = [*(json.loads(file.read_text()) if file.exists() else []), text]
    os.write(1, b"not JSON\n")
    update("a_kind_from_the_future")
    while session["turn"] == number:
        file.write_text(json.dumps(history))
        try:
            step = think(history)
        except urllib.error.HTTPError as error:
            return emit(id=number, error={"code": error.code, "message": f"Status {error.code}"})
        used = {"inputTokens": used["inputTokens"] + 120, "outputTokens": used["outputTokens"] + 7}
        if session["turn"] != number:
            break
        update("usage_update", used=120, size=1_000)
        if "name" not in step:
            file.write_text(json.dumps([*history, step["text"]]))
            update("agent_message_chunk", content={"type": "text", "text": step["text"]})
            return emit(id=number, result={"stopReason": "end_turn", "usage": used})
        history.append(use(step["name"], json.loads(step["partial_json"])))
    return None


for message in map(json.loads, sys.stdin):
    given = message.get("params")
    match message.get("method"):
        case None:
            answers.put(message["result"])
        case "initialize":
            emit(id=message["id"], result={"agentCapabilities": {"loadSession": True}})
        case "session/new" | "session/load":
            session = {"id": given.get("sessionId", uuid.uuid4().hex)}
            session["server"] = given["mcpServers"][0]
            emit(id=message["id"], result={"sessionId": session["id"]})
        case "session/prompt":
            session["turn"] = message["id"]
            turn = message["id"], given["prompt"][0]["text"]
            threading.Thread(target=take_turn, args=turn, daemon=True).start()
        case "session/cancel":
            emit(id=session.pop("turn"), result={"stopReason": "cancelled"})
            session["turn"] = None
