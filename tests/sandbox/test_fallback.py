"""Where crewpost's sandbox cannot run, nothing runs both unconfined and unasked."""

import json
import tempfile

import pytest

from support import bubblewrap
from support.agents import required
from support.model import Call, Say, done, shell
from support.project import crewpost, events, member_text, requests, tasks_text, until
from support.shell_team import shell_member, write_team


def write_model_team(project, repository, backend, top=""):
    member = member_text("dev", backend)
    project.write(f'workspace = "worktree"\n{top}\n{member}{tasks_text({"a": {}})}')
    repository.commit()


def notices():
    return "\n".join(event["text"] for event in events("notice"))


@pytest.mark.parametrize(
    ("fault", "cause", "remedy"),
    [
        ("missing", "bubblewrap is not installed", "apt install bubblewrap"),
        ("forbidden", "No permissions to create a new namespace", "Allow user namespaces"),
    ],
)
def test_without_any_sandbox_the_user_is_asked_and_told_why(
    project, repository, acp, programs, fault, cause, remedy
):
    if fault == "missing":
        (programs / "bwrap").unlink()
    else:
        bubblewrap.forbid_namespaces(programs / "bwrap")
    acp.script("dev", shell("touch made"), *done("Done."))
    write_model_team(project, repository, "acp")
    [denied] = project.run("--unattended").summary["denied"]
    assert (denied["subject"], repository.merged()) == ("run:touch made", [])
    assert "No sandbox, so you are asked: dev" in notices()
    assert cause in notices()
    assert remedy in crewpost("doctor").stdout

    write_team(project, repository, {"b": "true"}, shell_member("dev", sandbox=True))
    refusal = crewpost("run", project.file, status=1).stderr
    assert all(words in refusal for words in ("dev has sandbox = true", cause, remedy))


def test_a_member_in_the_users_own_folder_cannot_have_the_sandbox(project):
    project.write(shell_member("dev", sandbox=True) + tasks_text({"a": {}}))
    assert 'Set workspace = "worktree"' in crewpost("run", project.file, status=1).stderr


def test_with_ask_the_sandbox_stays_and_commands_are_asked(project, repository, acp, home):
    steps = "touch first", f"echo > {home}/outside", f"cp team.toml {home}/outside", "rm team.toml"
    acp.script("dev", *map(shell, steps), *done("Done."))
    top = 'policy = {ask = true, allow = ["run:cp *"]}'
    write_model_team(project, repository, "acp", top)
    denied = [each["subject"] for each in project.run("--unattended").summary["denied"]]
    assert denied == [f"run:{steps[number]}" for number in (0, 1, 3)]
    assert not (home / "outside").exists()


@pytest.mark.agents
@pytest.mark.parametrize("backend", ["claude", "codex"])
def test_deny_rules_and_plans_hold_inside_the_sandbox(project, repository, backend, request):
    model = request.getfixturevalue(backend)
    model.script("dev", shell("touch early"), shell("cat shared"), Say("My plan."))
    model.script("dev", shell("rm shared"), shell("touch late"), *done("Done."))
    member = member_text("dev", backend, plan=True)
    top = 'workspace = "worktree"\npolicy.deny = ["run:rm *"]\n'
    project.write(top + member + tasks_text({"a": {}}))
    repository.commit()
    run = project.start()
    [plan] = until(requests)
    assert (plan.kind, "My plan." in plan.subject) == ("plan_approval_request", True)
    crewpost("approve", plan.id)
    project.finish(run)
    assert repository.git("diff", "--name-only", "main", "crewpost/crew") == "late"
    assert "one" in [event["output"].strip() for event in events("tool_returned")]


@pytest.mark.agents
@pytest.mark.parametrize("backend", ["claude", "codex"])
def test_an_agent_whose_login_needs_the_outside_uses_its_own_sandbox(
    project, repository, programs, backend, request, home, web, monkeypatch
):
    model = request.getfixturevalue(backend)
    monkeypatch.setenv("DEPLOY_TOKEN", "hunter2")
    leave = f"touch {home}/outside"
    if backend == "claude":
        (programs / "socat").symlink_to(required("socat"))
        # Claude Code makes sockets there, for which a test's own folder has too long a path.
        short = tempfile.TemporaryDirectory(dir="/tmp")
        request.addfinalizer(short.cleanup)
        for name in ("TMPDIR", "CLAUDE_CODE_TMPDIR"):
            monkeypatch.setenv(name, short.name)
        (home / "claude").mkdir()
        (home / "claude/settings.json").write_text(json.dumps({"apiKeyHelper": "echo dummy"}))
        escape = Call("Bash", {"command": leave, "dangerouslyDisableSandbox": True})
    else:
        settings = home / ".codex/config.toml"
        settings.write_text(f'cli_auth_credentials_store = "keyring"\n{settings.read_text()}')
        asked = {"sandbox_permissions": "require_escalated", "justification": "To test."}
        escape = Call("exec_command", {"cmd": leave, **asked})
    work = 'for x in a b; do echo "$x$DEPLOY_TOKEN" >> made; done'
    fetch = f"curl -sS -m 5 {web.url}"
    model.script("dev", shell(work), shell(leave), escape, shell(fetch), *done("Done."))
    write_model_team(project, repository, backend, 'policy.allow = ["run:*"]')

    project.run("--unattended")

    assert repository.show("made") == "a\nb"
    assert (not (home / "outside").exists(), web.seen) == (True, [])
    assert "In the agent's own sandbox, which can read your files: dev" in notices()
    assert "Checks run in the sandbox." in notices()
