"""`crewpost mcp`, through the official client."""

import asyncio
import json
import os
import subprocess

import pytest
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client

from support.model import Say, team_tool
from support.project import PROGRAM


def session(*calls):
    """Each call is `(tool, arguments)`, or a function to run at that point."""

    async def run():
        arguments = [*PROGRAM[1:], "mcp", "--as", "ada"]
        server = StdioServerParameters(command=PROGRAM[0], args=arguments, env=dict(os.environ))
        async with Client(stdio_client(server)) as client:
            return [
                call() if callable(call) else (await client.call_tool(*call)).content[0].text
                for call in calls
            ]

    return asyncio.run(run())


def test_a_client_takes_a_task_and_finishes_it(team, ada):
    task = team.tasks.add("Review")
    claimed, twice, _, _ = session(
        ("claim_task", {}),
        ("claim_task", {}),
        ("send", {"to": "team-lead", "text": "On it."}),
        ("finish_task", {"outcome": "done", "reason": "Looks right."}),
    )
    assert (json.loads(claimed)["id"], "finish_task first" in twice) == (task.id, True)
    assert team.tasks.get(task).result == "Looks right."
    assert team.member("team-lead").peek()[0].sender == "ada"


def test_p3_mail_stays_unread_until_the_client_is_known_to_have_it(team, ada, bo):
    bo.send("ada", "Hello.")
    read, unread, _, later = session(("read", {}), ada.peek, ("roster", {}), ada.peek)
    assert (json.loads(read)[0]["text"], len(unread), later) == ("Hello.", 1, [])


@pytest.mark.agents
def test_gemini_gets_its_mail_although_it_refuses_a_bare_list(team, ada, bo, gemini, home):
    file = home / ".gemini/settings.json"
    arguments = [*PROGRAM[1:], "mcp", "--as", "ada"]
    server = {"command": PROGRAM[0], "args": arguments, "trust": True}
    settings = {"mcpServers": {"crewpost": server}}
    file.write_text(json.dumps(json.loads(file.read_text()) | settings))
    bo.send("ada", "The parser is ready.")
    gemini.script("ada", team_tool("read"), team_tool("read"), Say("Read."))
    subprocess.run(
        ["gemini", "--prompt", "You are ada, a member of the team."],
        env=os.environ | {"GEMINI_CLI_TRUST_WORKSPACE": "true"},
        stdin=subprocess.DEVNULL,
        check=True,
    )
    assert "The parser is ready." in gemini.heard("ada")
    assert "expected record" not in gemini.heard("ada")
    assert ada.peek() == []


def test_mail_comes_in_portions_that_no_client_cuts_short(team, ada, bo):
    bo.send_many([("ada", letter * 4_000) for letter in "abc"])
    portions = map(json.loads, (text.split("\n\n")[0] for text in session(*[("read", {})] * 2)))
    assert [[m["text"][0] for m in portion] for portion in portions] == [["a", "b"], ["c"]]


def test_a_client_submits_a_plan_and_answers_a_shutdown(team, ada):
    *_, answer, _, _ = session(
        ("submit_plan", {"plan": "Read it."}),
        lambda: team.requests.deny(team.requests.open()[0].id, "Run it too."),
        ("read", {"wait": 5}),
        lambda: team.shutdowns.request("ada"),
        ("answer_shutdown", {"approve": True}),
    )
    assert "Run it too." in answer
    assert "ada" not in team.roster.members
