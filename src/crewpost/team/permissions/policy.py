"""Which of an agent's actions are allowed or denied without asking anyone."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from typing import Literal, NamedTuple

from crewpost.errors import BadInput, choices
from crewpost.model import shell
from crewpost.model.jsontext import Record
from crewpost.team.permissions import read_only

Kind = Literal["read", "edit", "run", "net", "tool", "own"]
"""`own` is an agent's bookkeeping, such as its to-do list, which touches nothing outside it."""

MODES = ("plan", "default", "acceptEdits", "dontAsk", "bypassPermissions")

UNKNOWN_HOST = ""
"""Every rule that denies a host denies this one too."""

_EXAMPLES = {
    "read": "read",
    "edit": "edit",
    "run": "run:pytest *",
    "net": "net:example.com",
    "tool": "tool:WebSearch",
}
_NATIVE_KINDS = {"Bash": "run", "Edit": "edit", "Write": "edit", "Read": "read", "WebFetch": "net"}
# Whoever edits these decides what is allowed, or what runs, next.
_PROTECTED = frozenset({".git", ".claude", ".claude.json", ".mcp.json", ".codex", ".gemini"})


class Action(NamedTuple):
    """What an agent wants to do, in terms that hold for every vendor."""

    kind: Kind
    target: str
    """The path, command or host. For `tool`, the tool's name."""
    tool: str
    input: Record
    description: str = ""
    call_id: str = ""
    others: tuple[str, ...] = ()
    """Further paths or hosts of the same call."""
    folder: str = ""
    """Where a command runs, if not at the top of the workspace."""

    @property
    def parts(self) -> list["Action"]:
        return [self._replace(target=target, others=()) for target in (self.target, *self.others)]


class PolicyDecision(NamedTuple):
    allow: bool
    rule: str


class Rule(NamedTuple):
    text: str
    kind: str
    pattern: str

    @classmethod
    def parse(cls, text: str) -> "Rule":
        kind, _, pattern = (part.strip() for part in text.partition(":"))
        kind = kind.lower()
        if kind not in _EXAMPLES:
            raise BadInput(f"{text!r} is not a rule.", choices(text, _EXAMPLES.values(), "forms"))
        if bool(pattern) != (":" in _EXAMPLES[kind]):
            raise BadInput(f"{text!r} is not a rule.", f"Write it like {_EXAMPLES[kind]!r}.")
        if kind == "run":
            script = shell.split(pattern)
            if script.opaque or len(script.commands) != 1:
                raise BadInput(
                    f"The rule {text!r} is not one plain command, so nothing would match it.",
                    "Write a rule for each command, without pipes, redirection or `$`.",
                )
            pattern = _joined(script.commands[0])
        return cls(text, kind, pattern)

    @classmethod
    def from_native(cls, rule: object) -> "Rule | None":
        """Claude Code's `{toolName, ruleContent}`. None if we cannot say the same."""
        if not isinstance(rule, dict) or not isinstance(tool := rule.get("toolName"), str):
            return None
        kind, content = _NATIVE_KINDS.get(tool, "tool"), str(rule.get("ruleContent") or "")
        if kind == "net":
            host = content.removeprefix("domain:")
            text = f"net:{glob.escape(host) if rule.get('exact') else host or '*'}"
        elif not content:
            text = {"run": "run:*", "tool": f"tool:{tool}"}.get(kind, kind)
        elif kind == "run" and not rule.get("exact") and "*" in content:
            text = f"run:{re.sub(r':[*]$', ' *', content)}"
        elif kind == "tool":
            return None
        else:
            target = content if kind == "run" else re.sub("^//", "/", content)
            return cls(f"{kind}:{target}", f"only {kind}", target)
        try:
            return cls.parse(text)
        except BadInput:
            return None


def check_mode(mode: str) -> str:
    for known in MODES:
        if known.lower() == mode.lower():
            return known
    raise BadInput(f"There is no mode {mode[:40]!r}.", choices(mode, MODES, "modes"))


class Policy:
    def __init__(
        self,
        allow: Sequence[str],
        deny: Sequence[str],
        *,
        workspace: str,
        protected: Sequence[str] = (),
    ) -> None:
        self._allow = [Rule.parse(rule) for rule in allow]
        self._deny = [Rule.parse(rule) for rule in deny]
        self._workspace = os.path.realpath(workspace)
        # A worktree lies inside crewpost's own folder, and is no part of what that protects.
        apart = (
            path for path in protected if not read_only.inside(workspace, os.path.realpath(path))
        )
        self._protected = [os.path.realpath(path).casefold() for path in apart]

    def add(self, rule: Rule, *, allow: bool) -> None:
        (self._allow if allow else self._deny).append(rule)

    def decide(self, action: Action, mode: str = "default") -> PolicyDecision | None:
        """None if no rule fits, and someone has to be asked."""
        for rule in self._deny:
            if any(_denies(rule, self._resolved(part)) for part in action.parts):
                return PolicyDecision(False, rule.text)
        if mode == "plan" and action.kind not in ("read", "net") and not self.is_harmless(action):
            return PolicyDecision(False, "plan mode")
        fitting = [self._allowing(part, mode) for part in action.parts]
        if all(fitting):
            return PolicyDecision(
                True, ", ".join(dict.fromkeys(r for rules in fitting for r in rules))
            )
        if mode == "bypassPermissions" or (mode == "dontAsk" and not self.is_harmless(action)):
            return PolicyDecision(mode == "bypassPermissions", f"{mode} mode")
        return None

    def is_harmless(self, action: Action) -> bool:
        """Whether it only looks, and only inside the workspace."""
        if action.kind == "own":
            return True
        if any(rule.kind.endswith("read") for rule in self._deny):
            return False
        if action.kind == "run":
            return read_only.only_looks(action.target, self._workspace, action.folder)
        return action.kind == "read" and all(
            read_only.is_path(part.target) and read_only.inside(part.target, self._workspace)
            for part in action.parts
        )

    def suggest(self, action: Action) -> list[Record]:
        """What "always" would allow, as Claude Code's permission updates."""
        if action.kind == "edit" and all(self._is_editable(part.target) for part in action.parts):
            rules: list[Record] = [{"toolName": "Edit"}]
        elif action.kind in ("run", "read", "edit"):
            tool = {"run": "Bash", "read": "Read", "edit": "Edit"}[action.kind]
            targets = [self._resolved(part).target for part in action.parts]
            rules = [{"toolName": tool, "ruleContent": t, "exact": True} for t in targets if t]
        else:
            rules = [{"toolName": action.tool}] * (action.kind != "net")
        return [{"type": "addRules", "rules": rules, "behavior": "allow", "destination": "session"}]

    def _allowing_command(self, action: Action) -> list[str]:
        """A rule for every part of the command, or none at all."""
        rules = [rule for rule in self._allow if rule.kind == "run"]
        if everything := [rule.text for rule in rules if rule.pattern == "*"]:
            return everything
        script = shell.split(action.target)
        fitting = [
            next((rule.text for rule in rules if _fits(rule.pattern, words)), "")
            for words in script.commands
        ]
        return fitting if all(fitting) and not script.opaque else []

    def _allowing(self, action: Action, mode: str) -> list[str]:
        if action.kind == "edit" and self._is_protected(action.target):
            return []
        resolved = self._resolved(action)
        if exact := [rule.text for rule in self._allow if _is_only(rule, resolved)]:
            return exact
        if action.kind == "run":
            return self._allowing_command(action)
        if action.kind == "edit":
            rules = [rule.text for rule in self._allow if rule.kind == "edit"]
            rules += ["acceptEdits mode"] * (mode == "acceptEdits")
            return rules if self._is_editable(action.target) else []
        return [rule.text for rule in self._allow if _names(rule, action)][:1]

    def _resolved(self, action: Action) -> Action:
        if (
            action.kind not in ("read", "edit")
            or not action.target
            or not read_only.is_path(action.target)
        ):
            return action
        return action._replace(target=os.path.realpath(self._written(action.target)))

    def _written(self, target: str) -> str:
        return os.path.join(self._workspace, os.path.expanduser(target))

    def _is_editable(self, target: str) -> bool:
        return not self._is_protected(target) and read_only.inside(target, self._workspace)

    def _is_protected(self, target: str) -> bool:
        if not (target and read_only.is_path(target)):
            return True
        real = os.path.realpath(written := self._written(target))
        # Both spellings count: `.claude` may be a link to a folder of another name.
        parts = {
            part.casefold()
            for path in (real, written)
            for part in os.path.relpath(path, self._workspace).split(os.sep)
        }
        return bool(parts & _PROTECTED) or any(
            os.path.commonpath([real.casefold(), path]) == path for path in self._protected
        )


def _is_only(rule: Rule, action: Action) -> bool:
    if rule.kind != f"only {action.kind}":
        return False
    folder = action.kind != "run" and rule.pattern.endswith("/**")
    return action.target.startswith(rule.pattern[:-2]) if folder else action.target == rule.pattern


def _denies(rule: Rule, action: Action) -> bool:
    unknown_host = rule.kind == action.kind == "net" and action.target == UNKNOWN_HOST
    if unknown_host or _is_only(rule, action):
        return True
    if rule.kind == action.kind == "run":
        return any(
            _fits(rule.pattern, spelling)
            for words in shell.suspects(action.target)
            for spelling in _spellings(words)
        )
    return _names(rule, action)


def _names(rule: Rule, action: Action) -> bool:
    if rule.kind == "tool":
        return fnmatchcase(action.tool, rule.pattern)
    if rule.kind == action.kind == "net":
        return fnmatchcase(action.target.lower().rstrip("."), rule.pattern.lower())
    return rule.kind == action.kind


def _spellings(words: shell.Words) -> Iterator[shell.Words]:
    """`/usr/bin/git -C repo push` is also `git push`."""
    yield words
    name, rest = shell.program(words[0]), words[1:]
    for start in range(min(len(rest), 16) + 1):
        yield name, *rest[start:]
        if not any(word.startswith("-") for word in rest[max(start - 1, 0) : start + 1]):
            break


def _fits(pattern: str, words: shell.Words) -> bool:
    # Only `*` is special, and a final ` *` also stands for no arguments.
    escaped = re.sub(r"[\[?]", r"[\g<0>]", pattern)
    command = _joined(words)
    return fnmatchcase(command, escaped) or fnmatchcase(command, escaped.removesuffix("\0*"))


def _joined(words: shell.Words) -> str:
    return "\0".join(words)
