"""Workloads for the team tools, beside an empty tool on the same MCP SDK (the side `sdk`)."""

import asyncio
import http.client
import json
import socket
import subprocess
import sys
import time
from pathlib import Path
from urllib.parse import urlsplit

import psutil

# Enough of an ACP agent to start and then sit idle.
IDLE_AGENT = """
read line; echo '{"id": 1, "result": {}}'
read line; echo '{"id": 2, "result": {"sessionId": "idle"}}'
read line
"""


def tool_call(side, count):
    """`send`, whose message is stored before it returns."""
    return _calls(side, count, "send", to="human", text="x" * 200)


def notes_call(side, count):
    """A tool that only reads the ledger."""
    return _calls(side, count, "notes")


def _calls(side, count, tool, **arguments):
    with subprocess.Popen([sys.executable, __file__, side], stdout=subprocess.PIPE) as server:
        connection = http.client.HTTPConnection(urlsplit(server.stdout.readline().decode()).netloc)
        headers = {"Authorization": "Bearer t", "Content-Type": "application/json"}
        headers["Accept"] = "application/json, text/event-stream"
        call = {"name": tool, "arguments": arguments}
        body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call})
        timings = []
        for _ in range(count):
            began = time.perf_counter()
            connection.request("POST", "/mcp", body.encode(), headers)
            answer = connection.getresponse().read()
            timings.append((time.perf_counter() - began) * 1e3)
            assert not json.loads(answer)["result"]["isError"], answer
        server.kill()
    return timings[20:]


def list_bytes(_side):
    from crewpost.mcp import stdio, tools
    from crewpost.runtime.lead_tools import LeadToolbox
    from crewpost.runtime.tools import MemberToolbox

    lists = map(tools.describe, (MemberToolbox, LeadToolbox, stdio.VisitorToolbox))
    return max(len(each.model_dump_json(by_alias=True, exclude_none=True)) for each in lists)


def member_memory(side, count):
    """MB for each further member: in our one server, or as a server process of its own."""
    if side == "sdk":
        with subprocess.Popen([sys.executable, __file__, side], stdout=subprocess.PIPE) as server:
            server.stdout.readline()
            size = psutil.Process(server.pid).memory_info().rss
            server.kill()
        return [size / 1e6]
    return [(_supervisor_bytes(count + 1) - _supervisor_bytes(1)) / count / 1e6]


def _supervisor_bytes(members):
    from crewpost import Team

    command = json.dumps(["sh", "-c", IDLE_AGENT])
    table = f'[members.m]\nbackend = "acp"\ncount = {members}\ncommand = {command}'
    Path("team.toml").write_text(f'name = "of-{members}"\n{table}')
    words = [sys.executable, "-m", "crewpost", "run", "team.toml", "--detach", "--json"]
    supervisor = psutil.Process(json.loads(subprocess.check_output(words))["pid"])
    try:
        activities = Team.open(f"of-{members}").presence.activities
        while sum(each.state == "idle" for each in activities().values()) < members:
            assert supervisor.is_running()
            time.sleep(0.2)
        return supervisor.memory_info().rss
    finally:
        supervisor.terminate()
        psutil.wait_procs([supervisor], 10)


async def _serve_ours():
    from crewpost import Team
    from crewpost.mcp import http as endpoint
    from crewpost.team.toolbox import Toolbox

    async with endpoint.serve({"t": Toolbox(Team.create("bench").join("ada"))}, print) as url:
        print(url, flush=True)
        await asyncio.Event().wait()


async def _serve_empty():
    import mcp.types
    import uvicorn
    from mcp.server import Server

    async def call(*_):
        return mcp.types.CallToolResult(content=[mcp.types.TextContent(text="Sent.")])

    protocol = Server("empty", on_call_tool=call)
    application = protocol.streamable_http_app(stateless_http=True, json_response=True)
    listener = socket.create_server(("127.0.0.1", 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    print(f"http://127.0.0.1:{listener.getsockname()[1]}/mcp", flush=True)
    await uvicorn.Server(uvicorn.Config(application, log_config=None)).serve([listener])


if __name__ == "__main__":
    asyncio.run(_serve_empty() if sys.argv[1] == "sdk" else _serve_ours())
