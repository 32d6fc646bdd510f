"""What "Always allow" would grant, in words."""

from crewpost.team.permissions.answers import describe_update
from crewpost.team.permissions.policy import Rule

_RULES = {
    "read": "read any file that you can read",
    "only edit": "edit {}",
    "only read": "read {}",
    "only run": "run “{}”",
    "run": "run any command that fits “{}”",
    "net": "reach {}",
    "tool": "call {} with any input",
}
_EDITS_IN_WORKSPACE = "edit any file in its workspace"


def describe(updates: object, command: object, *, is_supervised: bool) -> list[str]:
    """`updates` are Claude Code's. Each phrase completes "ada may from now on ..."."""
    phrases = []
    for update in updates if isinstance(updates, list) else ():
        own = _phrases(update, command, is_supervised)
        if own is None:
            phrases.append(f"do what this setting allows: {describe_update(update)}")
        elif update.get("destination") == "session":
            phrases += own
        else:
            phrases += [f"{each} (saved in Claude Code's settings)" for each in own]
    return phrases


def _phrases(update: object, command: object, is_supervised: bool) -> list[str] | None:
    match update:
        case {"type": "addRules", "behavior": "allow", "rules": [*stated]}:
            rules = [rule for rule in map(Rule.from_native, stated) if rule]
            if len(rules) == len(stated):
                return [_phrase(rule, command, is_supervised) for rule in rules]
        case {"type": "setMode", "mode": "acceptEdits"}:
            return [f"{_EDITS_IN_WORKSPACE} (the mode acceptEdits)"]
        case {"type": "addDirectories", "directories": [*folders]}:
            return [f"count {folder} as part of its workspace" for folder in folders]
    return None


def _phrase(rule: Rule, command: object, is_supervised: bool) -> str:
    if rule.kind == "edit":
        # A run keeps this rule to the workspace, and Claude Code by itself does not.
        return _EDITS_IN_WORKSPACE if is_supervised else "edit any file"
    if rule.kind == "only run" and rule.pattern == command:
        return "run this very command"
    return _RULES[rule.kind].format(rule.text.partition(":")[2])
