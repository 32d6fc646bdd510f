"""An agent hears the note of an approval before its next step.

The conformance suite has the usual case for every agent.
"""

import pytest

from support import native
from support.model import Call, Say, done, shell
from support.project import crewpost, member_text, requests, tasks_text, until

pytestmark = pytest.mark.agents

NOTE = "Use the staging database from now on."
ONCE = tasks_text({"a": {"attempts": 1}})


def start(project, request, backend, policy="", **keys):
    request.getfixturevalue(backend)
    project.write(f"[policy]\n{policy}\n" + member_text("ada", backend, **keys) + ONCE)
    return project.start()


def approve_with_note(kind="permission_request"):
    [asked] = until(requests)
    assert asked.kind == kind
    crewpost("approve", asked.id, "--note", NOTE)


@pytest.mark.parametrize("backend", ["claude", "codex"])
def test_the_note_comes_with_the_result_of_a_slow_command_that_fails(
    project, model, request, backend
):
    model.script("ada", shell("sleep 1; echo $((6 * 7))7; false"), *done("Done."))
    run = start(project, request, backend)
    approve_with_note()
    project.finish(run)
    assert (NOTE in model.heard("ada", 1), "427" in model.heard("ada", 1)) == (True, True)
    assert (model.times_heard("ada", NOTE), len(model.requests["ada"])) == (1, 3)


def test_codex_hears_a_note_on_leaving_its_sandbox(project, codex, request):
    leave = {"sandbox_permissions": "require_escalated", "justification": "To look."}
    codex.script("ada", Call("exec_command", {"cmd": "ls", "login": False, **leave}))
    codex.script("ada", *done("Done."))
    run = start(project, request, "codex")
    approve_with_note()
    project.finish(run)
    assert NOTE in codex.heard("ada", 1)


def test_claude_hears_the_note_on_a_host_in_the_very_next_request(project, claude, request):
    native.claude_folder().mkdir()
    (native.claude_folder() / "settings.json").write_text('{"skipWebFetchPreflight": true}')
    claude.script("ada", Call("WebFetch", {"url": claude.url, "prompt": "?"}), *done("Done."))
    run = start(project, request, "claude")
    approve_with_note("sandbox_permission_request")
    project.finish(run)
    assert NOTE in claude.heard("ada", 1)


@pytest.mark.parametrize("backend", ["gemini", "acp"])
def test_an_acp_agents_next_call_is_held_back_for_the_note(project, model, request, backend):
    model.script("ada", shell("touch made; echo $((6 * 7))7"), shell("touch blind"))
    model.script("ada", shell("touch informed"), *done("Done."))
    run = start(project, request, backend, 'allow = ["run:touch blind", "run:touch informed"]')
    approve_with_note()
    assert project.finish(run)["a"]["result"] == "Done."
    made = [(project / name).exists() for name in ("made", "blind", "informed")]
    assert made == [True, False, True]
    for words in ("Do a", "427", NOTE):
        assert words in model.heard("ada", 2)


@pytest.mark.parametrize("backend", ["gemini", "acp"])
def test_an_acp_agent_that_ends_its_turn_hears_the_note_at_once(project, model, request, backend):
    model.script("ada", shell("touch made"), Say("Finished."), *done("Done."))
    run = start(project, request, backend)
    approve_with_note()
    assert project.finish(run)["a"]["result"] == "Done."
    assert NOTE in model.heard("ada", 2)
    assert (model.times_heard("ada", NOTE), len(model.requests["ada"])) == (1, 4)


def test_gemini_hears_the_note_on_a_host_before_its_next_call(project, gemini, request):
    gemini.script("ada", Call("web_fetch", {"prompt": f"Read {gemini.url}/"}), shell("touch blind"))
    gemini.script("ada", *done("Done."))
    run = start(project, request, "gemini", 'allow = ["run:*"]')
    approve_with_note("sandbox_permission_request")
    project.finish(run)
    assert NOTE in gemini.heard("ada", 2)
    assert not (project / "blind").exists()
