"""The real agent CLIs at pinned versions, installed under `.tools/` on first use.

Run as a program, this installs them all at once.
"""

import fcntl
import json
import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import pytest

PINNED = {
    "claude": "@anthropic-ai/claude-code@2.1.358",
    "claude-2.1.37": "@anthropic-ai/claude-code@2.1.37",
    "codex": "@openai/codex@0.177.4",
    "gemini": "@google/gemini-cli@0.72.0",
    "opencode": "opencode-ai@1.19.5",
    "qwen": "@qwen-code/qwen-code@0.35.1",
    "copilot": "@github/copilot@1.0.102",
    "claude-agent-acp": "@agentclientprotocol/claude-agent-acp@0.117.1",
}
_NEED_NODE_22 = ("qwen", "claude-agent-acp")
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
_QWEN_SETTINGS = {
    "security": {"auth": {"selectedType": "openai"}},
    "general": {"enableAutoUpdate": False},
    "privacy": {"usageStatisticsEnabled": False},
    "model": {"generationConfig": {"maxRetries": 0}},
}


@cache
def ordinary_programs():
    found = (shutil.which(name, path=_OUTSIDE["PATH"]) for name in _ORDINARY.split())
    return [Path(program) for program in found if program]


def _opencode_settings(url):
    model = {"limit": {"context": 200_000, "output": 8_000}, "cost": {"input": 3, "output": 15}}
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": f"{url}/opencode/v1", "apiKey": "{env:SCRIPTED_KEY}"},
        "models": {"scripted": model, "gpt-5.5": model},
    }
    return {
        "$schema": "https://opencode.ai/config.json",
        "autoupdate": False,
        "model": "scripted/scripted",
        "provider": {"scripted": provider},
    }


def program_of(name):
    """The name of the CLI's program. An old version's `name` ends with that version."""
    return name.rstrip("0123456789.").removesuffix("-")


def _node_22():
    from support import conda  # It imports this module.

    return conda.installed("nodejs", with_dependencies=True)


def installed(name):
    package = PINNED[name]
    folder = TOOLS / package.rpartition("/")[2]
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / "installing", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "installed").exists():
            command = [required("npm"), "install", "--no-audit", "--prefix", folder, package]
            environment = dict(_OUTSIDE)
            if name in _NEED_NODE_22:
                environment["PATH"] = f"{_node_22()}:{_OUTSIDE['PATH']}"
            subprocess.run(command, check=True, env=environment, stdin=subprocess.DEVNULL)
            (folder / "installed").touch()
    return folder / "node_modules" / ".bin" / program_of(name)


def set_up(name, programs, url):
    """Put the CLI on PATH and point it at `url`. Returns the variables that it needs."""
    program = program_of(name)
    (programs / program).symlink_to(installed(name))
    variables = _SET_UPS[program](Path.home(), url)
    if program in (*_NEED_NODE_22, "gemini"):
        (programs / "node").unlink()
        (programs / "node").symlink_to(_node_22() / "node")
        # Node 22 can keep compiled code, which halves the time that these take to start.
        variables["NODE_COMPILE_CACHE"] = str(TOOLS / "node-compile-cache")
    return variables


def _put(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def _set_up_claude(home, url):
    return {
        "ANTHROPIC_BASE_URL": url,
        "ANTHROPIC_API_KEY": "dummy",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL": "1",
        "CLAUDE_CODE_ENABLE_PROMPT_SUGGESTION": "false",
        "DISABLE_AUTOUPDATER": "1",
        "ENABLE_TOOL_SEARCH": "false",
    }


def _set_up_codex(home, url):
    _put(home / ".codex/config.toml", _CODEX_SETTINGS.format(url=url))
    return {"SCRIPTED_KEY": "dummy"}


def _set_up_gemini(home, url):
    _put(home / ".gemini/settings.json", json.dumps(_GEMINI_SETTINGS))
    return {"GOOGLE_GEMINI_BASE_URL": url, "GEMINI_API_KEY": "dummy"}


def _set_up_opencode(home, url):
    _put(home / ".config/opencode/opencode.json", json.dumps(_opencode_settings(url)))
    return {
        "SCRIPTED_KEY": "dummy",
        "OPENCODE_DISABLE_DEFAULT_PLUGINS": "1",
        "OPENCODE_DISABLE_LSP_DOWNLOAD": "1",
        "OPENCODE_DISABLE_MODELS_FETCH": "1",
        "npm_config_registry": url,  # opencode looks there for a package at each start.
    }


def _set_up_qwen(home, url):
    _put(home / ".qwen/settings.json", json.dumps(_QWEN_SETTINGS))
    return {
        "OPENAI_BASE_URL": f"{url}/qwen/v1",
        "OPENAI_API_KEY": "dummy",
        "OPENAI_MODEL": "scripted",
    }


def _set_up_copilot(home, url):
    return {
        "COPILOT_OFFLINE": "true",
        "COPILOT_PROVIDER_BASE_URL": f"{url}/copilot/v1",
        "COPILOT_PROVIDER_API_KEY": "dummy",
        "COPILOT_MODEL": "scripted",
        # Copilot would unpack itself into each new home folder.
        "COPILOT_PKG_CACHE_HOME": str(TOOLS / "copilot-cache"),
    }


_SET_UPS = {
    "claude": _set_up_claude,
    "claude-agent-acp": _set_up_claude,
    "codex": _set_up_codex,
    "gemini": _set_up_gemini,
    "opencode": _set_up_opencode,
    "qwen": _set_up_qwen,
    "copilot": _set_up_copilot,
}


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


if __name__ == "__main__":
    with ThreadPoolExecutor(len(PINNED) + 1) as pool:
        node = pool.submit(_node_22)
        list(pool.map(installed, PINNED))
        node.result()
