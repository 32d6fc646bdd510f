"""Which of an agent's actions are allowed or denied without asking anyone."""

import os
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from typing import Literal, NamedTuple

from crewpost.errors import BadInput, choices
from crewpost.protocol import shell
from crewpost.protocol.jsontext import Record

Kind = Literal["read", "edit", "run", "net", "tool"]

_EXAMPLES = {
    "read": "read",
    "edit": "edit",
    "run": "run:pytest *",
    "net": "net:example.com",
    "tool": "tool:WebSearch",
}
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


class Ruling(NamedTuple):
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
        self._protected = [os.path.realpath(path).casefold() for path in protected]

    def decide(self, action: Action) -> Ruling | None:
        """None if no rule fits, and someone has to be asked."""
        for rule in self._deny:
            if _denies(rule, action):
                return Ruling(False, rule.text)
        rules = self._allowing_command(action) if action.kind == "run" else self._allowing(action)
        return Ruling(True, ", ".join(dict.fromkeys(rules))) if rules else None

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

    def _allowing(self, action: Action) -> list[str]:
        if action.kind == "edit":
            rules = [rule.text for rule in self._allow if rule.kind == "edit"]
            return rules if self._is_editable(action.target) else []
        return [rule.text for rule in self._allow if _names(rule, action)][:1]

    def _is_editable(self, target: str) -> bool:
        if not target or "\0" in target:
            return False
        written = os.path.join(self._workspace, os.path.expanduser(target))
        real = os.path.realpath(written)
        # Both spellings count: `.claude` may be a link to a folder of another name.
        parts = {
            part.casefold()
            for path in (real, written)
            for part in os.path.relpath(path, self._workspace).split(os.sep)
        }
        return (
            _inside(real, self._workspace)
            and not parts & _PROTECTED
            and not any(_inside(real.casefold(), path) for path in self._protected)
        )


def _denies(rule: Rule, action: Action) -> bool:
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
    glob = re.sub(r"[\[?]", r"[\g<0>]", pattern)
    command = _joined(words)
    return fnmatchcase(command, glob) or fnmatchcase(command, glob.removesuffix("\0*"))


def _joined(words: shell.Words) -> str:
    return "\0".join(words)


def _inside(path: str, folder: str) -> bool:
    return os.path.commonpath([path, folder]) == folder
