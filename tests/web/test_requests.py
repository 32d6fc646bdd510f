"""Answering requests on the page."""

import os
import re
import signal
import threading
from pathlib import Path

import pytest
from playwright.sync_api import expect

from crewpost import Team
from support import agents, native
from support.model import Call, Say, done, held, read, shell, team_tool
from support.project import crewpost, member_text, requests, tasks_text, until
from support.servers import WebServer
from support.site import button, rows_of, tab_to, type_into
from support.terminal import Terminal

NUMBERED = "".join(f"line {n}{' old' if n % 9 == 0 else ''}\n" for n in range(1, 101))
REWRITTEN = NUMBERED.replace("line 50\nline 51\n", "fifty\n")
PATCH = """\
*** Begin Patch
*** Update File: one.txt
@@ line 40
 line 49
-line 50
+fifty
@@
+the end
*** Update File: two.txt
*** Move to: moved.txt
@@
-line 2
+two
*** Add File: three.txt
+all that is left
*** End Patch"""
# Whoever scrolls the page down to Allow must have passed every line.
NOTHING_IS_SCROLLED_AWAY = """card => [...card.querySelectorAll('.code')].every(
    file => file.scrollHeight <= file.clientHeight)"""


def edits_of(vendor, folder):
    """The calls that each bring up one request."""
    one, two, three = (str(folder / f"{name}.txt") for name in ("one", "two", "three"))
    everywhere = {"file_path": two, "old_string": " old", "new_string": " new"}
    if vendor == "codex":
        return [Call("apply_patch", PATCH)]
    if vendor == "gemini":
        return [
            Call("write_file", {"file_path": one, "content": REWRITTEN}),
            Call("replace", everywhere | {"instruction": "Renew.", "allow_multiple": True}),
        ]
    if vendor == "qwen":
        return [
            Call("write_file", {"file_path": one, "content": REWRITTEN}),
            Call("edit", everywhere | {"replace_all": True}),
        ]
    if vendor == "opencode":
        renewal = {"filePath": two, "oldString": " old", "newString": " new", "replaceAll": True}
        return [
            Call("write", {"filePath": one, "content": REWRITTEN}),
            Call("edit", renewal),
            Call("edit", {"filePath": three, "oldString": "line 20\n", "newString": "twenty\n"}),
        ]
    if vendor == "copilot":
        return [
            Call("edit", {"path": one, "old_str": "line 50\nline 51", "new_str": "fifty"}),
            Call("edit", {"path": three, "old_str": "line 20\n", "new_str": "twenty\n"}),
            Call("create", {"path": str(folder / "four.txt"), "file_text": "new\n"}),
        ]
    return [
        Call("Write", {"file_path": one, "content": REWRITTEN}),
        Call("Edit", everywhere | {"replace_all": True}),
        Call("Edit", {"file_path": three, "old_string": "line 20\nline 21", "new_string": ""}),
    ]


def texts_in(folder):
    return {path.name: path.read_text().splitlines() for path in folder.glob("*.txt")}


def assert_shows_the_change(shown, before, after):
    """Each line has its true number, and what is not shown as changed is unchanged."""
    assert shown.keys() == {n for n in before | after if before.get(n) != after.get(n)}
    for name, rows in shown.items():
        old, new = before.get(name, []), after.get(name, [])
        for old_number, new_number, text in rows:
            assert old_number is None or old[old_number - 1] == text
            assert new_number is None or new[new_number - 1] == text
        removed = {old_number for old_number, new_number, _ in rows if new_number is None}
        added = {new_number for old_number, new_number, _ in rows if old_number is None}
        kept = [line for number, line in enumerate(old, 1) if number not in removed]
        assert kept == [line for number, line in enumerate(new, 1) if number not in added]


FURTHER_VENDORS = [
    pytest.param(name, marks=pytest.mark.thorough) for name in ("opencode", "qwen", "copilot")
]


@pytest.mark.agents
@pytest.mark.parametrize("vendor", ["claude", "codex", "gemini", *FURTHER_VENDORS])
def test_an_edit_is_shown_as_what_it_then_does(vendor, project, repository, serve, page, install):
    model = install(vendor)
    project.write('workspace = "worktree"\npolicy.ask = true\n' + member_text("ada", vendor))
    files = {"one.txt": NUMBERED, "two.txt": NUMBERED, "three.txt": NUMBERED.replace("\n", "\r\n")}
    repository.commit(**files)
    project.start("--stay")
    team = Team.open("crew")
    folder = Path(until(lambda: team.presence.activity("ada")).folder)
    edits = edits_of(vendor, folder)
    reads = [read(folder / name) for name in files] if vendor != "codex" else []
    model.script("ada", *reads, *edits, shell("touch last"))
    # The user's own copy differs, and must not be what the request is compared with.
    (project / "one.txt").write_text("mine\n")
    team.tasks.add("Edit")
    page.goto(serve().link)

    for _ in edits:
        [asked] = until(requests)
        card, before = page.locator(f"#request-{asked.id}"), texts_in(folder)
        expect(card.locator(".line").first).to_be_visible()
        diffs = card.locator(".file").all()
        assert card.evaluate(NOTHING_IS_SCROLLED_AWAY)
        shown = {diff.locator(".path").inner_text(): rows_of(diff) for diff in diffs}
        expect(card).to_contain_text("may from now on edit any file in its workspace")
        button(card, "Allow").click()
        until(lambda asked=asked: [each for each in requests() if each.id != asked.id])
        assert_shows_the_change(shown, before, texts_in(folder))


def test_an_agent_hears_a_note_and_a_reason_given_by_keyboard_alone(
    each_store, project, acp, serve, page
):
    project.write(member_text("ada", "acp") + tasks_text({"a": {}}))
    acp.script("ada", shell("touch no"), shell("touch yes"), *done("All done."))
    run = project.start()
    page.goto(serve().link)
    for command, words, answer in [("no", "Not that.", "Deny"), ("yes", "Just once.", "Allow")]:
        card = page.locator(".request", has_text=f"touch {command}")
        tab_to(page, card.get_by_label("A note or a reason"))
        page.keyboard.type(f"{words}!")
        page.keyboard.press("Backspace")
        tab_to(page, button(card, answer))
        page.keyboard.press("Space")
    project.finish(run)
    assert [(project / name).exists() for name in ("yes", "no")] == [True, False]
    assert [words in acp.heard("ada") for words in ("Not that.", "Just once.")] == [True, True]
    expect(page.locator("#ended li")).to_contain_text(["Just once.", "Not that."])
    expect(page.locator("#finished")).to_contain_text("Every task is completed")


def test_a_sandboxed_member_asks_for_a_host_and_a_question_and_its_denial_names_a_rule(
    project, repository, acp, serve, page, tmp_path
):
    (tmp_path / "bin/curl").symlink_to(agents.required("curl"))
    with WebServer({"/": b"THE-PAGE"}) as outside:
        write = Call("Write", {"file_path": "/tmp/note", "content": "Its own."})
        question = team_tool("ask_lead", question="Which port?"), Say("I wait.")
        fetch = shell(f"curl -sS --noproxy '' {outside.url}")
        acp.script("dev", write, fetch, *question, shell("make deploy"), *done("Done."))
        top = 'workspace = "worktree"\npolicy = {ask = true, allow = ["run:curl *"]}\n'
        project.write(top + member_text("dev", "acp") + tasks_text({"a": {}}))
        repository.commit()
        run, site = project.start(), serve()
        page.goto(site.link)
        expect(page.locator("#protection")).to_have_text("1 in the sandbox")
        expect(page.locator(".request")).to_contain_text("one of the sandbox's own files")
        button(page, "Deny").click()
        card = page.locator(".request", has_text="wants to reach a host")
        expect(card.locator(".command")).to_have_text(outside.host)
        button(card, "Allow").click()
        reply = page.locator(".need", has_text="Which port?").get_by_label("Reply to dev")
        type_into(reply, "Port 3000.")
    assert "THE-PAGE" in acp.heard("dev")
    crewpost("mode", "dev", "dontAsk")
    button(page, "Reply").click()
    project.finish(run)
    assert "Port 3000." in acp.heard("dev")
    expect(page.locator(".denied")).to_contain_text("--allow 'run:make *'")
    page.goto(site.at("tasks/1"))
    expect(page.locator(".denial").last).to_contain_text("--allow 'run:make *'")


def test_the_loser_of_two_answers_is_told_and_the_ending_stays_in_view(team, ada, serve, tabs):
    team.requests.ask("ada", "permission_request", 600, tool_name="Bash", input={"command": "ls"})
    site, slow, quick, held = serve(), tabs.new_page(), tabs.new_page(), []
    slow.clock.install()
    slow.route("**/actions?*", lambda route: held.append(route))
    for tab, answer in (slow, "Deny"), (quick, "Allow"):
        tab.goto(site.link)
        button(tab, answer).click()
    expect(slow.locator("#ended")).to_contain_text("allowed")
    held[0].continue_()
    expect(slow.locator("#notices")).to_contain_text("Your denial had no effect.")
    slow.clock.fast_forward(600_000)
    expect(slow.locator("#notices")).to_contain_text("allowed, by human")
    slow.goto(site.at("requests"))
    expect(slow.locator("#ended summary")).to_contain_text("allowed ada Bash: ls")


def test_an_answer_that_claude_code_gave_is_shown(team, ada, serve, page):
    asked = {"type": "permission_request", "request_id": "p", "tool_name": "Bash", "input": {}}
    native.append("team-lead", "ada", asked)
    page.goto(serve().link)
    expect(page.locator(".request")).to_be_visible()
    answer = {"type": "permission_response", "request_id": "p", "subtype": "error", "error": "No."}
    native.append("ada", "team-lead", answer)
    expect(page.locator("#ended li")).to_contain_text(re.compile("denied.*by team-lead.*No.", re.S))


def test_a_button_that_has_just_moved_takes_a_key_but_no_click(team, ada, bo, serve, page):
    first, second = (team.requests.submit_plan(name, "A plan.", None) for name in ("ada", "bo"))
    page.clock.install()
    page.goto(serve().link)
    allow = button(page.locator(f"#request-{first.id}"), "Allow")
    allow.hover()
    expect(allow).to_be_enabled()
    page.clock.pause_at(page.evaluate("Date.now() / 1000 + 5"))
    team.requests.deny(first.id)
    until(lambda: page.clock.run_for(20) or not allow.count())
    assert page.locator(f"#request-{second.id} [value=allow]:hover").count() == 1
    page.mouse.down()
    page.mouse.up()
    expect(page.locator("#notices")).to_contain_text("so nothing was done")
    button(page, "Deny").press("Enter")
    assert until(lambda: team.requests.get(second.id).decision).outcome == "denied"


def test_plans_hosts_and_unforeseeable_edits_are_shown_whole(team, ada, serve, page, home):
    plan = team.requests.submit_plan("ada", "# Steps\n\n1. Read `api.py`\n\n[//]: # (hidden)", None)
    team.requests.ask("ada", "sandbox_permission_request", 600, host_pattern={"host": "pypi.org"})
    os.mkfifo(home / "pipe")
    given = {"file_path": "pipe", "content": "THE-CONTENT"}
    team.requests.ask("ada", "permission_request", 600, tool_name="Write", input=given)
    team.requests.submit_plan("ada", "Too late.", 0.01)
    page.goto(serve().link)
    expect(page.locator("#ended summary")).to_contain_text("timed out ada Plan: Too late.")
    expect(page.locator(".plan").get_by_role("heading")).to_have_text("Steps")
    expect(page.locator(".plan li code")).to_have_text("api.py")
    expect(page.locator(".plan")).to_contain_text("(hidden)")
    expect(page.locator(".request")).to_contain_text(["Steps", "pypi.org", "THE-CONTENT"])
    expect(page.locator(".request").last).to_contain_text("not an ordinary file")
    card = page.locator(f"#request-{plan.id}")
    card.get_by_label("Let it edit its workspace unasked").click()
    button(card, "Allow").click()
    assert until(lambda: team.requests.get(plan.id).decision).mode == "acceptEdits"


def own_team(version, project, model, tmp_path, monkeypatch):
    """Claude Code as people start it, whose lead spawns the teammate ada."""
    for name, value in agents.set_up(version, tmp_path / "bin", model.url).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("CLAUDE_CODE_EXPERIMENTAL_AGENT_TEAMS", "1")
    spawn = {"name": "ada", "description": "Write", "prompt": "You are ada, a member."}
    if version == "claude":
        model.script("team-lead", Call("Agent", spawn))
    else:
        spawn |= {"team_name": "crew", "subagent_type": "general-purpose"}
        model.script("team-lead", Call("TeamCreate", {"team_name": "crew"}), Call("Task", spawn))
    command = "claude --permission-mode default --teammate-mode tmux 'You are team-lead, a member.'"
    return Terminal(command, project.folder)


@pytest.mark.agents
def test_a_teammate_that_claude_code_spawned_is_answered_on_the_page(
    project, model, serve, page, tmp_path, monkeypatch
):
    (notes := project / "notes.txt").write_text("keep\nlose\n")
    model.script("ada", read(notes), Call("Write", {"file_path": str(notes), "content": "keep\n"}))
    site = serve()
    with own_team("claude-2.1.37", project, model, tmp_path, monkeypatch) as terminal:
        terminal.wait_for("ada")
        page.goto(site.link)
        card = page.locator(".request")
        expect(card.locator(".line")).to_have_count(2)
        assert rows_of(card) == [(1, 1, "keep"), (2, None, "lose")]
        type_into(card.get_by_label("A note or a reason"), "THE-NOTE")
        button(card, "Allow").click()
        until(lambda: notes.read_text() == "keep\n")
        until(lambda: "THE-NOTE" in native.inbox("ada").read_text())
        expect(page.locator("#ended")).to_contain_text("allowed")
        assert "allowed" in crewpost("log", "--type", "request").stdout


@pytest.mark.agents
def test_a_request_that_only_claude_code_can_answer_has_no_buttons_and_its_end_is_shown(
    project, model, serve, page, tmp_path, monkeypatch
):
    thinking = threading.Event()
    model.script("ada", held(thinking, shell("touch asked")))
    with own_team("claude", project, model, tmp_path, monkeypatch) as terminal:
        terminal.wait_for("ada")
        until(lambda: model.requests["ada"])
        page.goto(serve().link)
        # A lead that is not paused takes the request from its inbox before anyone can see it.
        lead = Team.open().roster.record["leadProcess"]["pid"]
        os.kill(lead, signal.SIGSTOP)
        try:
            thinking.set()
            expect(page.locator(".request")).to_contain_text("Answer in the window of the team's")
            assert page.locator(".request button").count() == 0
        finally:
            os.kill(lead, signal.SIGCONT)
        terminal.confirm("touch asked")
        until((project / "asked").exists)
        expect(page.locator("#ended")).to_contain_text("touch asked")
