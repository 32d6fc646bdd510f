"""The shell lines of the guides, each in the scene that its page describes."""

import os
import re
import runpy
import shutil
import threading
import urllib.request
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import psycopg
import pytest

from crewpost import Team
from support import agents, native, pages, stream
from support.model import Call, Say, done, held, shell, team_tool, write
from support.pages import PAGES, ROOT, lines_of, shows
from support.postgres import Server
from support.project import (
    crewpost,
    member_text,
    requests,
    state_of,
    tasks_text,
    until,
)
from support.terminal import Terminal

pytestmark = pytest.mark.usefixtures("in_project")

NOT_FOR_A_TEST = (
    "scripts/test",  # is running this
    "apt-get install",  # changes the machine
    "uv pip compile",  # changes the checkout
    "scripts/benchmark",  # takes 20 minutes
    ".venv/bin/python benchmarks/",
)


def test_every_shell_line_in_the_docs_has_its_test():
    for module in (ROOT / "tests").rglob("test_*.py"):
        if re.search(r"\bshows\(", module.read_text()):
            runpy.run_path(module)
    printed = {(page, line) for page in PAGES for line in lines_of(page)}
    assert [pair for pair in printed - pages.SHOWN if not pair[1].startswith(NOT_FOR_A_TEST)] == []


@shows("docs/team-file.md")
def test_the_survey_runs_from_a_clone_and_from_an_installation(lines):
    Path("one.py").write_text("x = 1\n")
    lines.run("scripts/survey", {"^": f"{ROOT}/", r"\[FOLDER]": "."})
    assert "`.py`" in Path("survey-report.md").read_text()
    Path("survey-report.md").unlink()
    crewpost("teams", "delete", "survey", "--force")
    lines.run("init")
    assert "6 of 6 tasks completed" in lines.run("run")
    assert "`.py`" in Path("survey-report.md").read_text()


def fetch(printed):
    with urllib.request.urlopen(re.search(r"http://127\S+", printed)[0]) as page:
        return page.read().decode()


@pytest.mark.agents
@shows("docs/goals.md", "--goal.*--check")
def test_a_goal_has_its_rules_and_its_check(lines, project, claude):
    test = "import pathlib\ndef test_it(): pathlib.Path('checked').touch()"
    claude.script("team-lead", write(project / "test_it.py", test), shell("pytest -q --co"))
    claude.script("team-lead", *done("Done."))
    lines.run()
    assert "test_it.py::test_it" in claude.heard("team-lead")
    assert Path("checked").exists()


@pytest.mark.agents
@shows("docs/standing.md")
def test_a_team_stays_up(lines, project, codex):
    project.write(member_text("idler", "command", command=["true"]))
    lines.run("run")
    lines.run("spawn")
    codex.script("reviewer", held(gate := threading.Event(), Say("Late.")), *done("RIGHT-BRANCH"))
    lines.run("tasks add")
    until(lambda: codex.requests["reviewer"])
    with lines.running("follow") as follower:
        lines.run("--interrupt")
        follower.wait_for("RIGHT-BRANCH")
        gate.set()
        assert "Stop, wrong branch." in codex.heard("reviewer")
        until(lambda: state_of("reviewer") == "idle")
        with Terminal(lines.take("attach", {" *#.*": ""}), project.folder) as terminal:
            terminal.wait_for("RIGHT-BRANCH")
        until(lambda: state_of("reviewer") == "idle")
        codex.script("reviewer", team_tool("answer_shutdown", approve=True))
        lines.run("stop reviewer")
        follower.finish()
    lines.run("stop")
    assert (state_of("reviewer"), state_of("idler")) == (None, "stopped")


@pytest.mark.agents
@shows("docs/sandbox.md")
def test_a_team_is_left_alone_in_the_sandbox(lines, project, repository, claude, tmp_path):
    (tmp_path / "bin/npm").symlink_to(agents.required("npm"))
    project.file.write_text(pages.blocks("docs/sandbox.md", "toml")[0])
    repository.commit(**{"package.json": '{"scripts": {"test": "node parser.test.js"}}'})
    claude.script("dev", shell("touch parser.test.js"), *done("Added."))
    assert "sandbox cannot run" not in lines.run("doctor")
    assert "In the sandbox: dev. Checks run in the sandbox." in lines.run("run")


@shows("docs/permissions.md", "^(?!.*#.* plans again|.*--mode)")
def test_requests_are_answered_in_four_ways(lines, project, acp):
    project.write(member_text("ada", "acp") + tasks_text({"a": {}}))
    commands = ["touch once", "touch replaced", *["echo x >> always"] * 2, "touch denied"]
    acp.script("ada", *map(shell, commands), *done("Done."))
    run = project.start()
    assert until(requests)[0].id in lines.run("requests")
    for words in ("approve", "--always", "deny"):
        lines.run(words, {"ID": until(requests)[0].id})
        if words == "approve":
            lines.run("--input", {"ID": until(requests)[0].id})
    project.finish(run)
    assert [Path(name).exists() for name in ("once", "replaced", "denied")] == [True, False, False]
    assert Path("always").read_text() == "x\nx\n"
    assert "Use the staging database." in acp.heard("ada")


@shows("docs/permissions.md", "plans again|--mode")
def test_a_plan_is_sent_back_and_then_approved(lines, project, acp):
    project.write(member_text("ada", "acp", plan=True) + tasks_text({"a": {}}))
    acp.script("ada", Say("A plan."), Say("A better one."), write(project / "made", "x"))
    acp.script("ada", *done("Done."))
    run = project.start()
    for words in ("deny", "approve"):
        lines.run(words, {"ID": until(requests)[0].id})
    project.finish(run)
    assert ("Cover the empty case." in acp.heard("ada"), Path("made").exists()) == (True, True)


@shows("docs/mail.md", "^crewpost")
def test_a_message_gets_its_receipts(lines, team, monkeypatch):
    reviewer = team.join("reviewer")
    with lines.running("send") as sender:
        with reviewer.receive(timeout=30) as [message]:
            assert message.text == "Is the diff safe?"
        sender.finish()
    assert "handled" in lines.run("why", {"ID": message.id})
    monkeypatch.setenv("CREWPOST_MEMBER", "reviewer")
    lines.run("ack", {"ID": message.id})
    assert [message.text for message in team.member("human").peek()] == ["Yes."]


@shows("docs/mail.md", "^export")
def test_the_notify_command_gets_the_text(lines, project, tmp_path, monkeypatch):
    # A desktop's notifier needs a desktop. This one writes down what it was called with.
    (notifier := tmp_path / "bin/notify-send").write_text('#!/bin/sh\necho "$1: $2" >> ~/called\n')
    notifier.chmod(0o755)
    lines.export("NOTIFY", monkeypatch)
    project.write(member_text("w", "command", command=["false"]) + tasks_text({"a": {}}))
    project.run(status=1)
    until(lambda: (called := Path.home() / "called").exists() and called.read_text())
    assert re.match(r"crewpost: \S", (Path.home() / "called").read_text())


@shows("docs/guarantees.md")
def test_a_dry_cleanup_needs_no_teams_name(lines, team):
    Team.create("other")
    assert "Would delete 0 events" in lines.run()


@shows("docs/hosts.md", "^(su|export|crewpost)")
def test_a_server_is_set_up_shared_by_two_hosts_and_backed_up(lines, project, monkeypatch):
    with Server(role=False, certified=True) as server:
        as_admin = f"PATH={server.programs}:$PATH PGHOST={server.folder} PGPORT={server.port}"
        for words in ("createuser", "createdb", "psql"):
            admin = {"^su postgres": f"{as_admin} PGUSER=admin PGDATABASE=postgres sh"}
            lines.run(words, admin, given="chosen\nchosen\n")
        (Path.home() / ".postgresql").mkdir()
        shutil.copy(server.folder / "data/server.crt", Path.home() / ".postgresql/root.crt")
        monkeypatch.setenv("PGPASSWORD", "chosen")
        lines.export("STORE", monkeypatch, {"db.example.com": f"127.0.0.1:{server.port}"})

        members = (member_text(n, "command", command=["echo", n]) for n in ("builder", "reviewer"))
        tasks = {"a": {"for": "builder"}, "b": {"for": "reviewer", "after": ["a"]}}
        project.write("".join(members) + tasks_text(tasks), "release")
        with lines.running("--only builder", {"^": "CREWPOST_HOST=one "}) as one:
            one.wait_for("builder completed")
            assert "2 of 2" in lines.run("--only reviewer", {"^": "CREWPOST_HOST=two "})
            one.finish()
        assert "No " in lines.run("requests")
        lines.run("teams export")
        with psycopg.connect(os.environ["CREWPOST_STORE"]) as connection:
            assert connection.pgconn.ssl_in_use
        monkeypatch.delenv("CREWPOST_STORE")
    lines.run("teams import")
    assert [task.result for task in Team.open("release").tasks.all()] == ["builder", "reviewer"]


class PushService(BaseHTTPRequestHandler):
    def do_POST(self):
        text = self.rfile.read(int(self.headers["Content-Length"])).decode()
        self.server.pushed = self.headers["Click"], text
        self.send_response(200)
        self.end_headers()


@shows("docs/page.md")
def test_a_team_has_a_page_and_calls_a_phone(lines, project, in_project, monkeypatch, tmp_path):
    project.write(member_text("ada", "command", command=["false"]))
    Path("stream.ndjson").write_text("\n".join(stream.a_teams_life()[:-2]))
    for words in ("--stay", "web", "--observe"):
        with lines.running(words) as web:
            link = re.search(r"http://\S+", web.wait_for("http://"))[0]
            assert "<html" in fetch(link)

    (tmp_path / "bin/curl").symlink_to(agents.required("curl"))
    with HTTPServer(("127.0.0.1", 0), PushService) as service:
        local = {"https://ntfy.example.com": f"http://127.0.0.1:{service.server_port}"}
        lines.export("NOTIFY", monkeypatch, local)
        printed = lines.run("--detach", {"8123": 0})
        crewpost("tasks", "add", "Fail")
        service.handle_request()
    link, text = service.pushed
    assert (link.startswith("https://crew.example.com/?token="), link in printed) == (True, True)
    assert "ada failed #1" in text


@shows("docs/watching.md", "^crewpost (status|log|telemetry)")
def test_a_team_is_watched(lines, team, ada, receiver):
    with (
        lines.running("status") as status,
        lines.running("log") as log,
        lines.running("telemetry") as telemetry,
        lines.running("--otlp"),
    ):
        status.wait_for("ada")
        ada.complete(ada.claim(team.tasks.add("Watched")), "THE-RESULT")
        status.wait_for("1 of 1 task completed")
        log.wait_for("THE-RESULT")
        telemetry.wait_for('"task_completed"')
        until(lambda: receiver["/v1/traces"])


@pytest.mark.agents
@shows("docs/watching.md", r"crewpost observe")
def test_a_session_is_observed(lines, claude, ada, monkeypatch):
    for flag in ("EXPERIMENTAL_AGENT_TEAMS", "ENABLE_TODO_TOOLS", "ENABLE_TASKS"):
        monkeypatch.setenv(f"CLAUDE_CODE_{flag}", "1")
    claude.script("team-lead", Call("TaskCreate", {"subject": "OBSERVED", "description": "So."}))
    claude.script("team-lead", Call("SendMessage", {"to": "ada", "message": "Begin."}))
    # Under -p it makes no team, but can lead one. It then stays, for its teammates.
    leads = "--agent-id=team-lead@crew --agent-name=team-lead --team-name=crew"
    with lines.running("claude -p", {r"\.\.\.": f"'You are team-lead, a member.' {leads}"}) as pipe:
        pipe.wait_for("OBSERVED")
        pipe.wait_for("Begin.")
    shutil.copy(next(native.claude_folder().glob("projects/*/*.jsonl")), "transcript.jsonl")
    with lines.running("--follow") as follower:
        follower.wait_for("OBSERVED")
        until(Path("saved.json").exists)
    assert "OBSERVED" in lines.run("--final")
