"""The example that each command's help gives."""

import json
import subprocess
from pathlib import Path

import pytest

from crewpost import Team
from support import stream
from support.model import Say, done, shell, team_tool
from support.pages import shows
from support.project import crewpost, member_text, state_of, tasks_text, until
from support.terminal import Terminal

pytestmark = pytest.mark.usefixtures("in_project")

AN_ID = r"\S+-\w{7,}\b"


def examples(*commands):
    return shows("docs/reference.md", rf"^crewpost ({'|'.join(commands)})\b")


@examples("tasks accept", "tasks reject", "land", "diff", "report")
def test_the_morning_after(lines, project, repository):
    worker = member_text("w", "command", command=["sh", "-c", "touch made-$$"])
    tasks = tasks_text({"a": {}, "b": {"check": "false", "attempts": 1}})
    project.write(f'workspace = "worktree"\n{worker}{tasks}')
    project.run(status=1)
    assert "Task 2 failed" in lines.run("report")
    lines.run("--format html")
    assert "Task 2 failed" in (project / "report.html").read_text()
    assert "new file" in lines.run("diff")
    assert "Accepted and merged #2" in lines.run("accept")
    assert "Rejected #1" in lines.run("reject")
    assert "Merged 3 commits" in lines.run("land")
    assert len(list(project.folder.glob("made-*"))) == 1


@examples("tasks (?!accept|reject)\\S+", "why")
def test_the_board(lines, team, ada):
    team.join("builder")
    team.tasks.add("Design the schema")
    Path("TODO.md").write_text("- [ ] Add an export\n")
    for words, said in [
        ("import", "Would add 1 task"),
        ("add", "#2"),
        ("--for builder", "#3"),
        ("list", "Design the schema"),
        ("show", "ready"),
        ("graph", "-->"),
        ("critical-path", "Write the API"),
        ("edit", "#2"),
        ("claim", "#1"),
        ("renew", "#1"),
        ("release", "#1"),
    ]:
        assert said in lines.run(words)
    ada.claim(1)
    lines.run("fail")
    lines.run("retry")
    ada.claim(1)
    lines.run("done")
    lines.run("assign")
    assert (team.tasks.get(1).result, team.tasks.get(2).owner) == ("See schema.sql", "ada")
    assert "Cancelled #2" in lines.run("cancel")
    lines.run("delete")
    assert [task.id for task in team.tasks.all()] == ["1", "3"]
    assert "Write the API" in lines.run("why")


@examples("send", "broadcast", "request", "read", "ack", "inbox", "log", "cleanup")
def test_mail(lines, team, ada, monkeypatch):
    builder, reviewer = team.join("builder"), team.join("reviewer")
    with lines.running("request") as asker:
        with reviewer.receive(timeout=30) as [question]:
            reviewer.send(question.sender, "The schema is safe, says ada.")
        assert "is safe" in asker.finish()
    lines.run("send")
    lines.run("broadcast")
    ready, frozen = builder.peek()
    assert (ready.text, frozen.text) == ("The schema is ready.", "Main is frozen.")
    assert "Main is frozen." in lines.run("read --as")
    assert "builder@crew" in lines.run("inbox")
    assert "says ada" in lines.run("log")
    lines.run("cleanup")
    monkeypatch.setenv("CREWPOST_MEMBER", "builder")
    lines.run("ack", {AN_ID: ready.id})
    assert "Done." in [message.text for message in team.member("human").peek()]


@examples("teams", "join", "mcp", "hook", "brief", "notes")
def test_a_team_is_made_used_copied_and_deleted(lines):
    lines.run("create")
    assert "review" in lines.run("teams list")
    lines.run("add-member")
    crewpost("teams", "cleanup", "review", "ada", "--force")
    lines.run("join")
    lines.run("notes add")
    assert "Dates are UTC." in lines.run("notes list")
    assert "ada" in lines.run("brief")
    lines.run("remove")
    crewpost("teams", "delete", "review", "--force")
    crewpost("teams", "create", "review")
    crewpost("join", "ada")
    crewpost("notes", "add", "Dates are local.")
    lines.run("--replaces")
    client = {"name": "test", "version": "1"}
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}
    call = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}
    assert "serverInfo" in lines.run("mcp", given=json.dumps(call) + "\n")
    assert lines.run("hook", given='{"session_id": "of-no-team"}') == ""
    assert "review" in lines.run("resume")
    lines.run("cleanup")
    lines.run("export")
    lines.run("import")
    lines.run("delete")
    assert Team.names() == ["copy"]
    assert [note.text for note in Team.open("copy").notes.all()] == ["Dates are UTC."]


@pytest.mark.agents
@examples("init", "schema", "completion", "doctor", "config", "observe")
def test_setting_up(lines, claude):
    lines.run("init")
    assert 'backend = "claude"' in Path("team.toml").read_text()
    lines.run("schema")
    assert "members" in json.loads(Path("team.schema.json").read_text())["properties"]
    lines.run("completion")
    script = ". ~/.bash_completion; complete -p crewpost"
    assert "-F" in subprocess.check_output(["bash", "-c", script], text=True)
    assert "No problems." in lines.run("doctor")
    assert "default_team" in lines.run("config")
    Path("session.jsonl").write_text("\n".join(stream.a_teams_life()) + "\n")
    with lines.running("observe") as observer:
        observer.wait_for("Written.")


@pytest.mark.agents
@examples(
    *("run team", "status", "requests", "approve", "deny", "spawn", "stop", "follow", "attach"),
    *("mode", "members", "web", "telemetry"),
)
def test_a_run_is_steered(lines, project, claude, codex, receiver):
    builders = member_text("builder", "claude", count=2)
    project.write(builders + tasks_text({"a": {"for": "builder-1"}}), "release")
    claude.script("builder-1", *(shell(f"touch {name}") for name in ("one", "two", "three")))
    claude.script("builder-1", *done("BUILT"))

    def asked():
        return until(Team.open("release").requests.open)[0].id

    with lines.running("run") as run:
        run.wait_for("touch one")
        assert asked() in lines.run("requests")
        lines.run("approve", {AN_ID: asked()})
        lines.run("deny", {AN_ID: asked()})
        assert asked() in lines.run("status")
        lines.run("spawn")
        assert "reviewer" in lines.run("members")
        codex.script("reviewer", team_tool("answer_shutdown", approve=True))
        lines.run("stop")
        assert "acceptEdits" in lines.run("mode")
        with lines.running("follow") as follower, lines.running("telemetry"):
            follower.wait_for("touch three")
            crewpost("approve", asked())
            run.finish()
            until(lambda: receiver["/v1/traces"])
    assert [Path(name).exists() for name in ("one", "two", "three")] == [True, False, True]
    with lines.running("web") as web:
        web.wait_for("http://127.0.0.1:")
    project.start("--stay")
    until(lambda: state_of("builder-1", "release") == "idle")
    with Terminal(lines.take("attach"), project.folder) as terminal:
        terminal.wait_for("BUILT")


@pytest.mark.agents
@examples("run --goal", "run tasks", "ask", "lead")
def test_a_model_leads_answers_and_is_continued(lines, project, repository, claude):
    claude.script("team-lead", *done("THE-REPORT"))
    assert "THE-REPORT" in lines.run("--goal")
    (project / "tasks.md").write_text("- [x] Add CSV export\n- [ ] Document it\n")
    assert "Document it" in lines.run("tasks.md", {"$": " --dry-run"})
    (project / "shared").write_text("CHANGED\n")
    claude.script("claude", *done("It is.\nVOTE: yes"))
    assert "yes" in lines.run("ask").splitlines()[-1]
    claude.script("team-lead", Say("EARLIER-ANSWER"))
    with Terminal("claude 'You are team-lead, a member.'", project.folder) as terminal:
        terminal.wait_for("EARLIER-ANSWER")
        terminal.leave()
    with Terminal(lines.take("lead", {" *#.*": ""}), project.folder) as terminal:
        terminal.wait_for("EARLIER-ANSWER")
        assert "review" in Team.names()
