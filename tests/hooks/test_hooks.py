"""Installing the hooks, and what they do with the input that a CLI gives them."""

import json
import subprocess
import sys
import time

import pytest

from support import native
from support.project import crewpost

THEIRS = {"model": "opus", "hooks": {"Stop": [{"hooks": [{"type": "command", "command": "beep"}]}]}}


def hook(event, **facts):
    given = json.dumps({"session_id": "s-1", "hook_event_name": event, **facts})
    return crewpost("hook", "claude", event, input=given)


@pytest.fixture
def as_ada(ada, monkeypatch):
    monkeypatch.setenv("CREWPOST_MEMBER", "ada")
    return ada


def test_no_mail_is_given_to_a_stop_that_claude_code_would_overrule(as_ada, bo):
    blocked = []
    for number in range(9):
        bo.send("ada", "Go on.")
        blocked.append("block" in hook("Stop", stop_hook_active=number > 0).stdout)
    assert (blocked, len(as_ada.peek())) == ([True] * 8 + [False], 1)
    assert "block" in hook("Stop", stop_hook_active=False).stdout


def test_init_adds_its_hooks_once_and_takes_them_out_leaving_the_rest(home):
    native.claude_folder().mkdir()
    (kept := home / "dotfiles.json").write_text(json.dumps(THEIRS), encoding="utf-8-sig")
    kept.chmod(0o600)
    (link := native.claude_folder() / "settings.json").symlink_to(kept)
    for _ in range(2):
        crewpost("init", "--only", "claude")
        assert len(native.load(kept)["hooks"]["Stop"]) == 2
    crewpost("init", "--remove")
    assert (native.load(kept), link.is_symlink(), kept.stat().st_mode & 0o777) == (
        THEIRS,
        True,
        0o600,
    )
    assert not (home / ".codex").exists()


def test_init_leaves_alone_settings_that_it_cannot_write_back_whole(home):
    (home / ".gemini").mkdir()
    (settings := home / ".gemini/settings.json").write_text("// mine\n{}")
    assert "comments" in crewpost("init", "--only", "gemini", status=1).stderr
    assert settings.read_text() == "// mine\n{}"


def test_mail_is_shown_once_and_never_to_a_subagent(as_ada, bo):
    assert "You are ada" in hook("SessionStart").stdout
    for text in ("FIRST", "SECOND"):
        bo.send("ada", text)
        assert hook("PostToolUse", agent_id="sub").stdout == ""
        assert (
            text
            in json.loads(hook("PostToolUse").stdout)["hookSpecificOutput"]["additionalContext"]
        )
        assert hook("PostToolUse").stdout == ""


def test_t14_an_idle_notice_does_not_extend_a_turn(as_ada):
    native.append("ada", "bo", {"type": "idle_notification"})
    assert hook("Stop").stdout == ""
    native.append("ada", "bo", "Real news.")
    assert json.loads(hook("Stop").stdout)["decision"] == "block"


def test_mail_that_does_not_fit_one_hook_stays_unread_for_the_next(as_ada, bo):
    bo.send_many([("ada", f"PART-{number}." + "x" * 1_000) for number in range(12)])
    bo.send("ada", "y" * 50_000)
    shown = [hook("PostToolUse").stdout for _ in range(4)]
    assert max(map(len, shown)) < 10_000
    assert ("".join(shown).count("PART-"), "crewpost why" in "".join(shown)) == (12, True)
    assert as_ada.peek() == []


def test_a_session_is_not_made_a_member_by_a_settings_file(ada, bo, home):
    (home / ".atm.toml").write_text('[core]\nidentity = "ada"\n')
    bo.send("ada", "Not for just any session.")
    assert hook("SessionStart").stdout == ""


@pytest.mark.parametrize("given", ["", "{", '{"session_id": "s", '])
def test_a_failing_hook_never_blocks(given):
    done = crewpost("hook", "claude", "Stop", input=given)
    assert (done.stdout, "The hook failed" in done.stderr) == ("", True)


def test_a_hook_with_no_news_loads_almost_nothing(as_ada):
    time.sleep(0.05)  # files that have just been written are not trusted to show a change
    hook("SessionStart")
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "crewpost",
        "hook",
        "claude",
        "PostToolUse",
    ]
    loaded = subprocess.run(command, input='{"session_id":"s-1"}', capture_output=True, text=True)
    assert "crewpost.hooks.quick" in loaded.stderr
    assert not [name for name in ("json", "typing", "sqlite3") if f" {name}\n" in loaded.stderr]
