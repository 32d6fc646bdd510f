"""The team tools, through the official client."""

import asyncio
from contextlib import asynccontextmanager

import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from crewpost.config import team_file
from crewpost.mcp import http, tools
from crewpost.mcp.stdio import VisitorToolbox
from crewpost.runtime.budget import Budget
from crewpost.runtime.lead_tools import LeadToolbox
from crewpost.runtime.startup import open_run
from crewpost.runtime.tools import MemberToolbox
from crewpost.runtime.worker.job import Job
from crewpost.runtime.worker.worker import SharedParts, Worker


@pytest.fixture
def workers(project):
    project.program("", {"a": {}}, count=2)
    with open_run(team_file.load(str(project.file))) as run:
        budget = Budget(run.team.spending, run.file.defaults.caps, run.clock)
        shared = SharedParts(None, budget, None, None, None, accounts={})
        hired = [Worker(run, spec, shared) for spec in run.file.members]
        yield {f"token-{worker.name}": worker for worker in hired}


@asynccontextmanager
async def connected(workers, token):
    async with (
        http.serve({key: MemberToolbox(worker) for key, worker in workers.items()}, None) as url,
        httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}"}) as web,
        Client(streamable_http_client(url, http_client=web)) as client,
    ):
        yield client


def calls(workers, token, *wanted):
    async def run():
        async with connected(workers, token) as client:
            results = [await client.call_tool(name, arguments) for name, arguments in wanted]
        return [(result.is_error, result.content[0].text) for result in results]

    return asyncio.run(run())


def test_the_token_fixes_who_is_speaking(workers):
    calls(workers, "token-worker-2", ("send", {"to": "human", "text": "hi", "from": "team-lead"}))
    [message] = workers["token-worker-1"].context.team.member().peek()
    assert (message.sender, message.text) == ("worker-2", "hi")


def test_a_wrong_token_is_refused(workers):
    refusals = []

    async def post():
        async with http.serve({}, lambda: refusals.append(1)) as url, httpx2.AsyncClient() as web:
            return await web.post(url, json={}, headers={"Authorization": "Bearer guess"})

    assert (asyncio.run(post()).status_code, refusals) == (401, [1])


def test_an_error_tells_the_model_what_to_do_next(workers):
    unknown, unfit, idle, board = calls(
        workers,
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
    assert board[1].endswith(" (ready)")


def test_p6_a_member_that_lost_its_task_cannot_finish_it(workers):
    worker = workers["token-worker-1"]
    team = worker.context.team

    def claim():
        return team.supervised.claim(worker.name, "1", instead_of=worker.name, is_judged=False)

    worker.give(Job(claim(), None))
    team.member().release(1)
    claim()
    [(failed, text)] = calls(workers, "token-worker-1", ("finish_task", {"outcome": "done"}))
    assert (failed, worker.job.declaration) == (True, None)
    assert "claimed anew" in text


@pytest.mark.parametrize("toolbox", [MemberToolbox, LeadToolbox, VisitorToolbox])
def test_the_tool_list_is_short(toolbox):
    assert len(tools.describe(toolbox).model_dump_json(exclude_none=True, by_alias=True)) < 4_400
