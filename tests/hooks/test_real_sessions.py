"""The real interactive CLIs under tmux, with the hooks. Only the model is scripted."""

import json
import os
import re
import shlex
import signal
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from itertools import pairwise
from pathlib import Path

import pytest

from crewpost import Team
from support import agents, native
from support.model import Call, Say, held, shell, team_tool
from support.pages import shows
from support.project import (
    PROGRAM,
    crewpost,
    crewpost_json,
    end_processes_under,
    requests,
    state_of,
    until,
)
from support.terminal import Terminal

pytestmark = pytest.mark.agents

OLD, NEW = "claude-2.1.37", "claude"
LIVE = ("running", "busy", "idle")
MANUAL = "--permission-mode default"


@pytest.fixture(params=[OLD, NEW])
def version(request, model, tmp_path, monkeypatch):
    for name, value in agents.set_up(request.param, tmp_path / "bin", model.url).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("CLAUDE_CODE_EXPERIMENTAL_AGENT_TEAMS", "1")
    return request.param


def mail(version, to, text):
    if version == NEW:
        return Call("SendMessage", {"to": to, "message": text, "summary": "Mail"})
    return Call(
        "SendMessage", {"type": "message", "recipient": to, "content": text, "summary": "Mail"}
    )


def lead(project):
    return Terminal(f"{shlex.join(PROGRAM)} lead crew -- {MANUAL}", project.folder)


def own_session(project, model, version):
    """Claude Code as people start it, with a team."""
    if version == OLD:
        model.script("team-lead", Call("TeamCreate", {"team_name": "My_Crew"}))
    model.script("team-lead", Say("READY"))
    return Terminal(
        f"claude {MANUAL} --teammate-mode tmux 'You are team-lead, a member.'", project.folder
    )


@contextmanager
def holding_still(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def old_versions_log(version):
    logs = (native.claude_folder() / "debug").glob("*.txt") if version == OLD else ()
    return "".join(log.read_text() for log in logs)


def times_it_met_the_lock(log):
    """Each time, 2.1.37 shows mail without marking it, and so shows it again."""
    return log.count("markMessagesAsRead FAILED for ada: Error: Lock file is already being held")


def adas_texts():
    """None in the middle of a write, which 2.1.37 makes in place. Our lock would upset it."""
    with suppress(json.JSONDecodeError):
        return [entry["text"] for entry in native.load(native.inbox("ada"))]


def marked_without_reading(log):
    """The texts that came between a read and a mark by 2.1.37, which it never shows."""
    steps = re.findall(r"(readUnreadMessages|markMessagesAsRead): \d+ unread of (\d+) total", log)
    return {
        text
        for (_, at_read), (step, at_mark) in pairwise(steps)
        if step == "markMessagesAsRead"
        for text in until(adas_texts)[int(at_read) : int(at_mark)]
    }


def hears(model, member, text):
    until(lambda: model.times_heard(member, text))


@shows("docs/claude-code.md", "^crewpost (?!join)")
def test_the_standing_pair(lines, project, in_project, model, version, codex):
    lines.run("init")
    with own_session(project, model, version) as terminal:
        terminal.wait_for("READY")
        assert "crewpost init" not in lines.run("spawn")
        team = Team.open().name
        model.script("team-lead", mail(version, "reviewer", "FIRST-DIFF"), Say("ASKED"))
        model.script("reviewer", shell("touch checked"), Say("FIRST-VERDICT"))
        terminal.type("Have it reviewed.")
        crewpost("approve", until(lambda: crewpost_json("requests"))[0]["id"])
        if version == OLD:  # it has put up its own dialog too
            terminal.confirm("touch checked")
        hears(model, "team-lead", "FIRST-VERDICT")
        terminal.leave()
    assert (project / "checked").exists()
    assert model.times_heard("team-lead", "FIRST-VERDICT") == 1
    assert len(model.requests["reviewer"]) == 2
    if version == NEW:
        assert Team.names() == []
        until(lambda: has_ended(team))
        assert f"  {team}  made " in crewpost("teams").stdout

    model.script("team-lead", mail(version, "reviewer", "SECOND-DIFF"), Say("ASKED"))
    model.script("reviewer", Say("SECOND-VERDICT"))
    with Terminal(lines.take("lead", {"TEAM": f"{team} -- {MANUAL}"}), project.folder) as terminal:
        terminal.wait_for("team-lead")
        terminal.type("Once more.")
        hears(model, "team-lead", "SECOND-VERDICT")
        assert "FIRST-DIFF" in model.heard("reviewer")
        assert "FIRST-VERDICT" in lines.run("log")
        model.script("reviewer", team_tool("answer_shutdown", approve=True))
        lines.run("stop")
        assert (state_of("reviewer", team), state_of("team-lead", team) in LIVE) == (None, True)


def has_ended(team):
    return any(event["type"] == "run_ended" for event in Team.history_of(team).events())


def test_the_lead_answers_a_spawned_member_in_its_own_dialog(project, model, version, acp):
    with lead(project) as terminal:
        terminal.wait_for("team-lead")
        assert "running already" in crewpost("lead", "crew", status=1).stderr
        crewpost("spawn", "ada", "--backend", "acp", "--command", "acp-agent", cwd=project.folder)
        model.script("ada", shell("touch from-the-dialog"), Say("MADE-IT"))
        crewpost("send", "ada", "Make it.", "--as", "team-lead")
        terminal.confirm("touch from-the-dialog")
        hears(model, "team-lead", "MADE-IT")
        terminal.leave()
    assert (project / "from-the-dialog").exists()
    assert (state_of("team-lead"), state_of("ada")) == ("dead", "idle")


def test_a_pane_asks_crewpost_and_hears_a_burst_once_but_for_its_own_races(
    project, model, version, team
):
    (native.claude_folder() / "settings.json").write_text(
        '{"permissions": {"defaultMode": "default"}}'
    )
    with Terminal("true", project.folder) as terminal:
        inside = {"env": os.environ | terminal.variables(), "cwd": project.folder}
        native.edit(
            native.config(),
            members=[team.roster.members["team-lead"] | {"cwd": str(project.folder)}],
        )
        model.script("ada", shell("touch asked"), Say("MADE-IT"))
        crewpost("spawn", "ada", "--pane", "--prompt", "Make it.", **inside)
        assert "running already" in crewpost("spawn", "ada", "--pane", status=1, **inside).stderr
        crewpost("approve", until(requests)[0].id)
        until((project / "asked").exists)

        until(lambda: len(model.requests["ada"]) == 2)
        model.script("ada", *(mail(version, "team-lead", f"BACK-{n}.") for n in range(10)))
        burst = [f"BURST-{n}." for n in range(100)]
        receipts = [team.member().send("ada", text) for text in burst]

        def unheard():
            return {text for text in burst if not model.times_heard("ada", text)}

        until(lambda: unheard() == marked_without_reading(old_versions_log(version)))
        until(lambda: "BACK-9." in native.inbox("team-lead").read_text())
        most = max(model.times_heard("ada", text) for text in burst)
        assert most <= 1 + times_it_met_the_lock(old_versions_log(version))
        if version == OLD:  # which keeps what it has read
            assert [text for text in until(adas_texts) if "BURST" in text] == burst
        back = [
            m["text"] for m in crewpost_json("read", "--as", "team-lead") if m["kind"] == "text"
        ]
        assert back == [f"BACK-{n}." for n in range(10)]
        assert team.receipts.wait(receipts[-1].id, "delivered", 10).stage == "delivered"

        agent = team.presence.sessions.recorded("ada").process
        crewpost("stop", "ada", "--grace", 1)
        assert (agent.alive, state_of("ada")) == (False, None)


def test_a_teammate_of_claude_codes_own_is_answered_or_said_to_want_a_signature(
    project, model, version
):
    crewpost("init")
    wanted = {"description": "Help", "prompt": "You are ada, a member.", "name": "ada"}
    old = {"subagent_type": "general-purpose", "team_name": "My_Crew"}
    gate = threading.Event()
    model.script("ada", held(gate, shell("touch asked")), Say("Done."))
    with own_session(project, model, version) as terminal:
        terminal.wait_for("READY")
        model.script(
            "team-lead", Call("Agent", wanted) if version == NEW else Call("Task", wanted | old)
        )
        terminal.type("Get help.")
        until(lambda: model.requests["ada"])
        if version == OLD:
            # 2.1.37 rewrites the roster in place as a turn begins, and meanwhile sends no request.
            until(lambda: "Set member ada in team My_Crew to active" in old_versions_log(version))
        team = Team.open()
        paused = team.presence.sessions.recorded("team-lead").process
        with holding_still(paused.pid):  # or 2.1.358 takes the request before we see it
            gate.set()
            [request] = until(team.requests.open)
            answered = crewpost("approve", request.id, status=int(version == NEW))
        if version == NEW:
            assert "signed" in answered.stderr
            terminal.confirm("touch asked")
        until((project / "asked").exists)
        assert {m["state"] for m in crewpost_json("members")["members"]} <= set(LIVE)


def test_the_lead_is_briefed_after_a_compaction(project, model, version, team, ada):
    crewpost("init")
    with lead(project) as terminal:
        terminal.wait_for("team-lead")
        model.script("team-lead", Say("FIRST"), Say("<summary>Nothing yet.</summary>"))
        terminal.type("Hello.")
        terminal.wait_for("FIRST")
        assert model.times_heard("team-lead", "- ada: ") == 1
        team.tasks.add("ADDED-MEANWHILE")
        terminal.type("/compact")
        terminal.wait_for("ompacted")
        terminal.type("Go on.")
        hears(model, "team-lead", "ADDED-MEANWHILE")


def test_mail_that_comes_as_a_turn_ends_is_heard_once(project, model, version, ada):
    crewpost("init")
    settings = native.claude_folder() / "settings.json"
    # Without the waiting hook, which might get there first.
    settings.write_text(settings.read_text().replace("hook claude wait", "--version"))

    def mails_meanwhile():
        crewpost("send", "ada@crew", "DURING-THE-TURN")
        return Say("FIRST")

    model.script("ada", mails_meanwhile, Say("SECOND"))
    command = f"CREWPOST_TEAM=crew CREWPOST_MEMBER=ada claude {MANUAL} 'You are ada, a member.'"
    with Terminal(command, project.folder) as terminal:
        terminal.wait_for("SECOND")
    assert model.times_heard("ada", "DURING-THE-TURN") == 1


@shows("docs/claude-code.md", "join|MEMBER=")
@pytest.mark.parametrize("vendor", ["codex", "gemini"])
def test_another_vendors_session_gets_its_mail_once(lines, project, model, vendor, team, request):
    request.getfixturevalue(vendor)
    crewpost("init")
    if vendor == "codex":
        with open(Path.home() / ".codex/config.toml", "a") as settings:
            settings.write(
                f'[projects.{json.dumps(str(project.folder))}]\ntrust_level = "trusted"\n'
            )
    lines.run("join", {"TEAM": "crew"})
    crewpost("send", "ada", "BEFORE-THE-START")
    start = lines.take("MEMBER=", {"=TEAM": "=crew", "gemini": vendor})
    with Terminal(start, project.folder) as terminal:
        try:
            if vendor == "codex":
                terminal.wait_for("rust all")
                time.sleep(1)  # it drops keys for a moment
                terminal.press("2")
                terminal.press("Enter")
            terminal.wait_for("6.2" if vendor == "codex" else "Type your message")

            def mails_meanwhile():
                crewpost("send", "ada", "DURING-THE-TURN")
                return Say("FIRST")

            model.script("ada", mails_meanwhile, Say("SECOND"))
            terminal.type("You are ada, a member.")
            terminal.wait_for("SECOND")
            assert state_of("ada") == "running"
            assert "reads the inbox" in crewpost("read", "--as", "ada", status=1).stderr
            crewpost("send", "ada", "WHILE-IDLE")
            if vendor == "gemini":
                terminal.type("Go on.")
            hears(model, "ada", "WHILE-IDLE")
            texts = ["[PENDING ACTION] BEFORE-THE-START", "DURING-THE-TURN", "WHILE-IDLE"]
            assert [model.times_heard("ada", text) for text in texts] == [1, 1, 1]
            terminal.leave("/quit")
        finally:
            if vendor == "codex":
                subprocess.run(["codex", "app-server", "daemon", "stop"], timeout=30)
    until(lambda: state_of("ada") in ("stopped", "dead"))
    end_processes_under(Path.home())  # Codex's daemon leaves a helper running
