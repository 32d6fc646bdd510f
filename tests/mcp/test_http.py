"""The team tools, through the official client."""

import asyncio
import json
from contextlib import asynccontextmanager

import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from crewpost.mcp import http
from crewpost.runtime import teamfile
from crewpost.runtime.desk import Desk
from crewpost.runtime.opening import open_run
from crewpost.runtime.toolbox import Toolbox


@pytest.fixture
def desks(project):
    project.program("", {"a": {}}, count=2)
    with open_run(teamfile.load(str(project.file))) as run:
        yield {f"token-{spec.name}": Desk(run, spec, None, None) for spec in run.file.members}


@asynccontextmanager
async def connected(desks, token):
    async with (
        http.serve({key: Toolbox(desk) for key, desk in desks.items()}) as url,
        httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}"}) as web,
        Client(streamable_http_client(url, http_client=web)) as client,
    ):
        yield client


def calls(desks, token, *wanted):
    async def run():
        async with connected(desks, token) as client:
            results = [await client.call_tool(name, arguments) for name, arguments in wanted]
        return [(result.is_error, result.content[0].text) for result in results]

    return asyncio.run(run())


def test_the_token_fixes_who_is_speaking(desks):
    calls(desks, "token-worker-2", ("send", {"to": "human", "text": "hi", "from": "team-lead"}))
    [message] = desks["token-worker-1"].team.member().peek()
    assert (message.sender, message.text) == ("worker-2", "hi")


def test_a_wrong_token_is_refused(desks):
    async def post():
        async with http.serve({}) as url, httpx2.AsyncClient() as web:
            return await web.post(url, json={}, headers={"Authorization": "Bearer guess"})

    assert asyncio.run(post()).status_code == 401


def test_an_error_tells_the_model_what_to_do_next(desks):
    unknown, unfit, idle, board = calls(
        desks,
        "token-worker-1",
        ("send", {"to": "worker2", "text": "hi"}),
        ("finish_task", {"outcome": "maybe"}),
        ("finish_task", {"outcome": "done"}),
        ("board", {}),
    )
    assert [failed for failed, _ in (unknown, unfit, idle, board)] == [True, True, True, False]
    assert "Did you mean 'worker-2'?" in unknown[1]
    assert "call again" in unfit[1]
    assert "You have no task" in idle[1]
    assert json.loads(board[1])[0]["state"] == "ready"


def test_p6_a_member_that_lost_its_task_cannot_finish_it(desks):
    desk = desks["token-worker-1"]
    desk.task = desk.team.claims.claim(desk.name, 1, supervised=True)
    desk.team.member().release(1)
    desk.team.claims.claim(desk.name, 1, supervised=True)
    [(failed, text)] = calls(desks, "token-worker-1", ("finish_task", {"outcome": "done"}))
    assert (failed, desk.declared) == (True, None)
    assert "claimed anew" in text
