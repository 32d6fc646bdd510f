"""An ACP agent whose model is the night's witness. A job takes three model calls."""

import http.client
import json
import os
import queue
import re
import signal
import socket
import subprocess
import sys
import threading
import uuid
from urllib.parse import urlsplit


class Cancelled(Exception):
    """The client has cancelled the prompt."""


class ProviderError(Exception):
    """The provider has answered with this HTTP status."""


def emit(**message):
    os.write(1, json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")


def update(kind, /, **fields):
    emit(method="session/update", params={"update": {"sessionUpdate": kind, **fields}})


def tell_witness(line):
    with socket.create_connection(("127.0.0.1", int(os.environ["NIGHT_WITNESS_PORT"]))) as witness:
        witness.sendall(f"{line}\n".encode())
        return witness.makefile().readline().split()


class Agent:
    """One session. After an outage it goes on with the step that it had reached."""

    def __init__(self):
        self.answers = queue.Queue()
        self.cancelled = threading.Event()
        self.tool_server = None
        self._job = None
        self._steps = []
        self._has_succeeded = False

    def take_turn(self, request_id, prompt):
        if stated := re.search(r"Here is your next task.*?Job ([\w .-]+)", prompt, re.DOTALL):
            self._job = stated[1].split()
            self._steps = [self._do_job, self._finish_task]
        try:
            while self._steps:
                self._call_model()
                self._steps[0]()
                del self._steps[0]
            self._call_model()
        except Cancelled:
            emit(id=request_id, result={"stopReason": "cancelled"})
        except ProviderError as error:
            emit(id=request_id, error={"code": error.args[0], "message": "Try again later."})
        else:
            update("agent_message_chunk", content={"type": "text", "text": "Done."})
            emit(id=request_id, result={"stopReason": "end_turn"})

    def _call_model(self):
        if self.cancelled.is_set():
            raise Cancelled
        status, tokens = map(int, tell_witness("model"))
        if status != 200:
            raise ProviderError(status)
        update("usage_update", used=tokens, size=100_000)

    def _ask(self, title, kind, arguments):
        call = {"toolCallId": uuid.uuid4().hex, "title": title, "kind": kind, "rawInput": arguments}
        options = [{"optionId": each, "kind": each} for each in ("allow_once", "reject_once")]
        asked = {"toolCall": call, "options": options}
        emit(id=call["toolCallId"], method="session/request_permission", params=asked)
        outcome = self.answers.get()["outcome"]
        if outcome["outcome"] == "cancelled":
            raise Cancelled
        if outcome["optionId"] != "allow_once":
            tell_witness(f"refused {self._job[0]} {title}")

    def _do_job(self):
        command = ["bash", f"{os.environ['NIGHT_PROGRAMS']}/job.sh", *self._job]
        self._ask("Bash", "execute", {"command": " ".join(command)})
        status = subprocess.call(command, stdin=subprocess.DEVNULL, stdout=sys.stderr)
        if status == -signal.SIGKILL and self._job[1] == "crashes-once":
            os._exit(1)
        self._has_succeeded = status == 0

    def _finish_task(self):
        arguments = {"outcome": "done"}
        if not self._has_succeeded:
            arguments = {"outcome": "failed", "reason": "The job has failed."}
        self._ask("mcp__crewpost__finish_task", "other", arguments)
        call = {"name": "finish_task", "arguments": arguments}
        body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call})
        headers = {header["name"]: header["value"] for header in self.tool_server["headers"]}
        headers["Content-Type"] = "application/json"
        headers["Accept"] = "application/json, text/event-stream"
        url = urlsplit(self.tool_server["url"])
        connection = http.client.HTTPConnection(url.netloc)
        connection.request("POST", url.path, body, headers)
        connection.getresponse().read()
        connection.close()


def main():
    agent = Agent()
    for message in map(json.loads, sys.stdin):
        match message.get("method"):
            case None:
                agent.answers.put(message["result"])
            case "initialize":
                capabilities = {"mcpCapabilities": {"http": True}}
                emit(id=message["id"], result={"agentCapabilities": capabilities})
            case "session/new":
                [agent.tool_server] = message["params"]["mcpServers"]
                emit(id=message["id"], result={"sessionId": uuid.uuid4().hex})
            case "session/prompt":
                agent.cancelled.clear()
                turn = message["id"], message["params"]["prompt"][0]["text"]
                threading.Thread(target=agent.take_turn, args=turn, daemon=True).start()
            case "session/cancel":
                agent.cancelled.set()


main()
