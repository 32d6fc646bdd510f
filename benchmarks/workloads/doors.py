"""Each feature through each door, on a small team and on one of awkward shapes."""

import json
import os
import statistics
import subprocess
import urllib.request
from contextlib import ExitStack

from crewpost import Team
from crewpost.team.tasks.new_tasks import NewTask
from workloads import PROGRAM, clock
from workloads.server import served


def everything(side):
    """Milliseconds for each, by name. The side is like `files large`."""
    store, size = side.split()
    with ExitStack() as stack:
        if store == "postgres":
            stack.enter_context(served())
        large = size == "large"
        team, oldest = _fill(scale=1_000 if large else 1)
        text = "Größe 大小 🙂 " * (15_000 if large else 1)
        os.environ["CREWPOST_TEAM"] = "bench"
        timings = {}
        for door in (_library, _commands, _tools, _page):
            for name, call in door(stack, team, text, oldest):
                each = []
                for _ in range(5):
                    clock(each, call)
                timings[name] = statistics.median(each)
        return timings


def _fill(scale):
    """At 1,000: 200 teams, 200,000 messages, a chain of 2,000 tasks, and one after 2,000 more."""
    for number in range(scale // 5):
        Team.create(f"other-{number}").close()
    team = Team.create("bench")
    ada, bo = team.join("ada"), team.join("bo")
    oldest = ada.send("bo", "The one needle.").id
    for _ in range(100):
        ada.send_many([("bo", f"Message {n} " + "x" * 150) for n in range(2 * scale)])
        with bo.receive():
            pass
    keys = range(2 * scale + 20)
    chain = [NewTask("Deep", key=f"d{n}", after_keys=[f"d{n - 1}"] * bool(n)) for n in keys]
    wide = [NewTask("Wide", key=f"w{n}") for n in keys]
    team.tasks.add_many([*chain, *wide, NewTask("Last", after_keys=[task.key for task in wide])])
    return team, oldest


def _library(_stack, team, text, oldest):
    ada, bo = team.member("ada"), team.member("bo")

    def exchange():
        ada.send("bo", text)
        with bo.receive() as messages:
            assert [message.text for message in messages] == [text]

    def ask():
        team.requests.approve(team.requests.submit_plan("bo", "A plan.", None).id)
        with bo.receive():
            pass

    yield "Library: send and receive", exchange
    yield "Library: claim and complete", lambda: bo.complete(bo.claim())
    yield "Library: ask and approve", ask
    yield "Library: the receipt of the oldest message", lambda: team.receipts.of(oldest)
    yield "Library: status", team.status


def _commands(_stack, _team, text, oldest):
    def command(line, given=""):
        words = [*PROGRAM, *line.split()]
        return subprocess.run(words, input=given.encode(), check=True, capture_output=True).stdout

    def exchange():
        command("send bo --stdin", text)
        assert text.encode() in command("read --as bo")

    yield "CLI: `send` and `read`", exchange
    yield "CLI: `why` for the oldest message", lambda: command(f"why {oldest}")
    for line in (
        *("tasks claim --as ada", "tasks graph", "status", "inbox", "read bo --all --limit 5"),
        *("log --search needle", "teams list", "doctor --team bench", "teams export backup"),
    ):
        yield f"CLI: `{line}`", lambda line=line: command(line)


def _tools(stack, _team, text, _oldest):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 1, "text": True}
    server = stack.enter_context(subprocess.Popen([*PROGRAM, "mcp", "--as", "bo"], **pipes))

    def ask(method, **params):
        print(
            json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}), file=into
        )
        return json.loads(server.stdout.readline())["result"]

    def call(name, **arguments):
        assert not ask("tools/call", name=name, arguments=arguments)["isError"]

    into, client = server.stdin, {"name": "bench", "version": "1"}
    ask("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=client)
    print('{"jsonrpc": "2.0", "method": "notifications/initialized"}', file=into)
    yield "MCP: `send` and `read`", lambda: (call("send", to="bo", text=text), call("read"))
    yield "MCP: `board`", lambda: call("board")
    yield (
        "MCP: `claim_task` and `finish_task`",
        lambda: (call("claim_task"), call("finish_task", outcome="done")),
    )


def _page(stack, _team, text, _oldest):
    server = stack.enter_context(
        subprocess.Popen([*PROGRAM, "web", "--json"], stdout=subprocess.PIPE)
    )
    stack.callback(server.kill)
    link = json.loads(server.stdout.readline())["url"]

    def fetch(path, body=None):
        with urllib.request.urlopen(link.replace("/?", path), body) as answer:
            return answer.read()

    def send():
        form = {"action": "send", "to": "ada", "text": text, "key": os.urandom(8).hex()}
        fetch("/actions?team=bench&", json.dumps(form).encode())

    yield "Page: the overview", lambda: fetch("/?team=bench&")
    yield "Page: search the mail", lambda: fetch("/parts/mail?team=bench&search=needle&")
    yield "Page: send", send
