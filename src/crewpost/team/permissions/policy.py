"""Which of an agent's actions are allowed or denied without asking anyone."""

import glob
import os
import re
import shlex
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from typing import Literal, NamedTuple

from crewpost.errors import BadInput, choices
from crewpost.model import agent_settings, shell, shell_steps
from crewpost.model.jsontext import Record
from crewpost.model.network import Destination, HostPattern
from crewpost.team.permissions import command_lines, read_only

Kind = Literal["read", "edit", "run", "net", "tool", "own"]
"""`own` is an agent's bookkeeping, such as its to-do list, which touches nothing outside it."""

SandboxHolds = Literal["everything", "commands", "nothing"]
"""Which of a member's actions a sandbox confines, so that they need no rule."""

SANDBOX = "the sandbox"
"""Stands in place of a rule for what is allowed because a sandbox holds it."""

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
# A rule for one of these programs is of use only if it also names what the program is to do.
_HAS_SUBCOMMANDS = re.compile("cargo|docker|gh|git|go|npm|npx|pip3?|pnpm|poetry|uv|yarn")
_HIGHEST_PORT = 65_535
_NEEDS_NO_RULE = "for harmless calls"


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
    destination: Destination | None = None
    """For a connection out of the sandbox, where it leads."""

    @classmethod
    def connection(cls, destination: Destination) -> "Action":
        return cls("net", destination.label, "Network", {}, destination=destination)

    @property
    def subject(self) -> str:
        """What is wanted, in the form of a rule."""
        kind = "tool" if self.kind == "own" else self.kind
        return f"{kind}:{', '.join(part.target for part in self.parts)}"[:500]

    @property
    def parts(self) -> list["Action"]:
        return [self._replace(target=target, others=()) for target in (self.target, *self.others)]


class PolicyDecision(NamedTuple):
    """Whether an action is allowed, and by which rule or mode."""

    allow: bool
    rule: str


class Rule(NamedTuple):
    """One entry of `allow` or `deny`, such as `run:pytest *`."""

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
        port = HostPattern.parse(pattern).port if kind == "net" else None
        if port is not None and not 0 < port <= _HIGHEST_PORT:
            raise BadInput(
                f"The rule {text!r} names no valid port.", "Write it like 'net:localhost:5432'."
            )
        return cls(text, kind, pattern)

    @classmethod
    def from_native(cls, rule: object) -> "Rule | None":
        """Claude Code's `{toolName, ruleContent}`. None if we cannot say the same."""
        if not isinstance(rule, dict) or not isinstance(rule.get("toolName"), str):
            return None
        tool = rule["toolName"]
        kind, content = _NATIVE_KINDS.get(tool, "tool"), str(rule.get("ruleContent") or "")
        if kind == "net":
            host = content.removeprefix("domain:")
            # The brackets of an IPv6 address with a port are no pattern.
            if rule.get("exact") and HostPattern.parse(host).has_wildcard:
                host = glob.escape(host)
            if not host and not rule.get("exact"):
                host = "*"
            text = f"net:{host}"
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


class Policy:
    """One member's rules."""

    def __init__(
        self,
        allow: Sequence[str],
        deny: Sequence[str],
        *,
        workspace: str,
        protected: Sequence[str] = (),
        temporary: str | None = None,
        sandbox_holds: SandboxHolds = "nothing",
    ) -> None:
        """`temporary` is the member's own temporary folder. What a sandbox holds needs no rule."""
        self._temporary = os.path.realpath(temporary) if temporary else None
        self._sandbox_holds = sandbox_holds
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

    def add_update(self, update: Record) -> list[str]:
        """Adds the rules of one of Claude Code's permission updates, and returns them."""
        listed, behavior = update.get("rules"), update.get("behavior")
        adds = update.get("type", "addRules") == "addRules" and behavior in ("allow", "deny")
        if not (adds and isinstance(listed, list)):
            return []
        rules = list(filter(None, map(Rule.from_native, listed)))
        for rule in rules:
            self.add(rule, allow=behavior == "allow")
        return [rule.text for rule in rules]

    @property
    def allow_rules(self) -> list[str]:
        return [rule.text for rule in self._allow]

    @property
    def deny_rules(self) -> list[str]:
        return [rule.text for rule in self._deny]

    def decide(self, action: Action, mode: str = "default") -> PolicyDecision | None:
        """None if no rule fits, and someone has to be asked."""
        for rule in self._deny:
            if any(_denies(rule, self._resolved(part)) for part in action.parts):
                return PolicyDecision(False, rule.text)
        if mode == "plan" and action.kind not in ("read", "net") and not self.is_harmless(action):
            return PolicyDecision(False, "plan mode")
        if mode in ("default", "acceptEdits") and all(map(self._is_held, action.parts)):
            return PolicyDecision(True, SANDBOX)
        fitting = [self._allowing(part, mode) for part in action.parts]
        if all(fitting):
            return PolicyDecision(
                True, ", ".join(dict.fromkeys(r for rules in fitting for r in rules))
            )
        if mode == "bypassPermissions":
            return PolicyDecision(True, "bypassPermissions mode")
        if mode == "dontAsk" and not self.is_harmless(action):
            return PolicyDecision(False, "dontAsk mode")
        return None

    def is_harmless(self, action: Action) -> bool:
        """Whether it only looks, and only inside the workspace."""
        if action.kind == "own":
            return True
        if not self._places.may_look:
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
        elif action.kind == "net":
            rules = []
        else:
            rules = [{"toolName": action.tool}]
        return [{"type": "addRules", "rules": rules, "behavior": "allow", "destination": "session"}]

    def rules_for(self, action: Action) -> list[str]:
        """The `allow` rules that would permit the action. Empty if there can be none."""
        if action.kind == "run":
            parts = command_lines.parts_needing_rules(action.target, action.folder, self._places)
            if parts is None:
                return ["run:*"]
            missing = (words for words in parts if not self._rule_for_part(words))
            return list(dict.fromkeys(map(_suggested_rule, missing)))
        if action.kind == "net":
            return [f"net:{part.target or '*'}" for part in action.parts]
        if action.kind == "edit":
            return ["edit"] if all(self._is_editable(part.target) for part in action.parts) else []
        return ["read" if action.kind == "read" else f"tool:{action.tool}"]

    def assumes_folder(self, action: Action) -> bool:
        """Whether the command has a part that no rule fits, and that was judged by its paths."""
        steps = shell_steps.steps(action.target, self._temporary) if action.kind == "run" else None
        return any(step.inputs or not self._rule_for_part(step.words) for step in steps or ())

    def local_ports(self) -> list[Destination]:
        """The ports of the user's machine that rules open."""
        patterns = (HostPattern.parse(rule.pattern) for rule in self._allow if rule.kind == "net")
        return [pattern.local_port for pattern in patterns if pattern.local_port]

    @property
    def _places(self) -> command_lines.Places:
        may_look = not any(rule.kind.endswith("read") for rule in self._deny)
        return command_lines.Places(self._workspace, self._temporary, may_look)

    def _is_held(self, action: Action) -> bool:
        if self._sandbox_holds == "everything":
            return action.kind in ("run", "edit", "read")
        if self._sandbox_holds == "commands":
            is_inside = action.kind == "edit" and self._is_editable(action.target)
            return action.kind == "run" or is_inside
        return False

    def _allowing_command(self, action: Action) -> list[str]:
        """A rule for every part of the command that needs one, or none at all."""
        everything = [r.text for r in self._allow if r.kind == "run" and r.pattern == "*"]
        if everything:
            return everything
        parts = command_lines.parts_needing_rules(action.target, action.folder, self._places)
        if parts is None:
            return []
        fitting = [self._rule_for_part(words) for words in parts]
        if not fitting:
            return [_NEEDS_NO_RULE]
        return fitting if all(fitting) else []

    def _rule_for_part(self, words: shell.Words) -> str:
        spellings = (words, command_lines.without_time_limit(words))
        for rule in self._allow:
            if rule.kind == "run" and any(_fits(rule.pattern, each) for each in spellings):
                return rule.text
        return ""

    def _allowing(self, action: Action, mode: str) -> list[str]:
        if action.kind in ("edit", "read") and self._places.is_temporary(action.target):
            return [_NEEDS_NO_RULE]
        if action.kind == "edit" and self._is_protected(action.target):
            return []
        resolved = self._resolved(action)
        if exact := [rule.text for rule in self._allow if _is_only(rule, resolved)]:
            return exact
        if action.kind == "run":
            return self._allowing_command(action)
        if action.kind == "edit":
            rules = [rule.text for rule in self._allow if rule.kind == "edit"]
            if mode == "acceptEdits":
                rules.append("acceptEdits mode")
            return rules if self._is_editable(action.target) else []
        rules = [rule.text for rule in self._allow if _permits(rule, action)]
        return rules[:1]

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
        for path in (real, written):
            relative = os.path.relpath(path, self._workspace)
            # Whoever edits these decides what is allowed, or what runs, next.
            if agent_settings.covers(relative) or ".git" in relative.casefold().split(os.sep):
                return True
        return any(os.path.commonpath([real.casefold(), path]) == path for path in self._protected)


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
    if rule.kind == "tool" and action.destination is None:
        return fnmatchcase(action.tool, rule.pattern)
    if rule.kind == action.kind == "net":
        host, port = action.destination[:2] if action.destination else (action.target, None)
        return HostPattern.parse(rule.pattern).covers(host, port)
    return rule.kind == action.kind


def _permits(rule: Rule, action: Action) -> bool:
    """Only a rule that names the user's machine outright opens that machine to the sandbox."""
    is_local = action.destination is not None and action.destination.is_local
    if is_local and (rule.kind != "net" or HostPattern.parse(rule.pattern).has_wildcard):
        return False
    return _names(rule, action)


def _suggested_rule(words: shell.Words) -> str:
    words = command_lines.without_time_limit(words)
    length = 2 if _HAS_SUBCOMMANDS.fullmatch(words[0]) else 1
    if "=" in words[0]:
        length = 2
    elif words[1:2] == ("-m",):
        length = 3
    return f"run:{shlex.join(words[:length])} *"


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
