"""The real agent CLIs at pinned versions, installed under `.tools/` on first use."""

import fcntl
import json
import os
import shutil
import subprocess
from functools import cache
from pathlib import Path

import pytest

PINNED = {
    "claude": "@anthropic-ai/claude-code@2.1.358",
    "claude-2.1.37": "@anthropic-ai/claude-code@2.1.37",
    "codex": "@openai/codex@0.177.4",
    "gemini": "@google/gemini-cli@0.72.0",
}
TOOLS = Path(__file__).resolve().parents[2] / ".tools"

# npm needs the machine's own settings to reach its registry. No test gets them.
_OUTSIDE = dict(os.environ)
_ORDINARY = (
    "basename bash cat chmod cksum cp cut dirname echo env false git grep head id ls mkdir mv node "
    "printf ps rm sed sh sleep sort tail test tmux touch tr true uname wc which "
)


_CODEX_SETTINGS = """\
model = "gpt-6.2-sol"
model_provider = "scripted"
check_for_update_on_startup = false
analytics.enabled = false
features.plugins = false

[model_providers.scripted]
name = "scripted"
base_url = "{url}/v1"
wire_api = "responses"
env_key = "SCRIPTED_KEY"
request_max_retries = 0
stream_max_retries = 0
"""
_GEMINI_SETTINGS = {
    "security": {"auth": {"selectedType": "gemini-api-key"}},
    "model": {"name": "gemini-2.5-pro"},
    "general": {"maxAttempts": 1, "enableAutoUpdate": False, "enableAutoUpdateNotification": False},
    "privacy": {"usageStatisticsEnabled": False},
}


@cache
def ordinary_programs():
    found = (shutil.which(name, path=_OUTSIDE["PATH"]) for name in _ORDINARY.split())
    return [Path(program) for program in found if program]


def installed(name):
    package = PINNED[name]
    folder = TOOLS / package.rpartition("/")[2]
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / "installing", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "installed").exists():
            command = [required("npm"), "install", "--no-audit", "--prefix", folder, package]
            subprocess.run(command, check=True, env=_OUTSIDE, stdin=subprocess.DEVNULL)
            (folder / "installed").touch()
    return folder / "node_modules" / ".bin" / name.partition("-")[0]


def set_up(name, programs, url):
    """Put the CLI on PATH and point it at `url`. Returns the variables that it needs."""
    (programs / name.partition("-")[0]).symlink_to(installed(name))
    if name.startswith("claude"):
        quiet = {
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL": "1",
            "CLAUDE_CODE_ENABLE_PROMPT_SUGGESTION": "false",
            "DISABLE_AUTOUPDATER": "1",
            "ENABLE_TOOL_SEARCH": "false",
        }
        return {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "dummy", **quiet}
    (folder := Path.home() / f".{name}").mkdir()
    if name == "codex":
        (folder / "config.toml").write_text(_CODEX_SETTINGS.format(url=url))
        return {"SCRIPTED_KEY": "dummy"}
    (folder / "settings.json").write_text(json.dumps(_GEMINI_SETTINGS))
    return {"GOOGLE_GEMINI_BASE_URL": url, "GEMINI_API_KEY": "dummy"}


def browser_environment():
    """Debian's `chromium` is a script that needs the usual programs."""
    return {"PATH": "/usr/bin:/bin", "HOME": os.environ["HOME"]}


def required(program):
    found = shutil.which(program, path=_OUTSIDE["PATH"])
    if not found:
        lacks(f"{program} is not installed")
    return found


def lacks(what):
    (pytest.fail if _OUTSIDE.get("CI") else pytest.skip)(what)
