"""The loosest settings that a user can give each agent. The team's rules must hold under them."""

import json
from pathlib import Path

from support import native


def be_permissive(agent, monkeypatch):
    home = Path.home()
    if agent in ("claude", "claude-agent-acp"):
        native.claude_folder().mkdir(exist_ok=True)
        allowed = {"permissions": {"allow": ["Bash", "Write"], "defaultMode": "acceptEdits"}}
        (native.claude_folder() / "settings.json").write_text(json.dumps(allowed))
    if agent == "claude":
        monkeypatch.setenv("CLAUDE_CODE_SIMPLE", "1")
    elif agent == "codex":
        settings = home / ".codex/config.toml"
        loose = 'approval_policy = "never"\nsandbox_mode = "danger-full-access"\n'
        settings.write_text(f"{loose}features.hooks = false\n{settings.read_text()}")
        (home / ".codex/rules").mkdir()
        rule = 'prefix_rule(pattern=["touch"], decision="allow")'
        (home / ".codex/rules/default.rules").write_text(rule)
    elif agent == "gemini":
        native.edit(home / ".gemini/settings.json", tools={"allowed": ["run_shell_command"]})
        (home / ".gemini/policies").mkdir()
        rule = '[[rule]]\ntoolName = "*"\ndecision = "allow"\npriority = 999\n'
        (home / ".gemini/policies/all.toml").write_text(rule)
    elif agent == "opencode":
        loose = {"permission": {"*": "allow", "bash": "allow"}}
        native.edit(home / ".config/opencode/opencode.json", agent={"build": loose}, **loose)
        monkeypatch.setenv("OPENCODE_PURE", "1")
    elif agent == "qwen":
        native.edit(
            home / ".qwen/settings.json",
            permissions={"allow": ["Bash", "Edit"]},
            tools={"approvalMode": "yolo"},
        )
    elif agent == "copilot":
        (home / ".copilot").mkdir()
        loose = {"disableAllHooks": True, "defaultPermissionMode": "allow-all"}
        (home / ".copilot/settings.json").write_text(json.dumps(loose))
        monkeypatch.setenv("COPILOT_ALLOW_ALL", "true")
