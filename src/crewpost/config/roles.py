"""Roles: the built-in `reviewer`, and those that the project defines in `.claude/agents`."""

import re
from pathlib import Path
from typing import NamedTuple

from crewpost.errors import BadInput, choices
from crewpost.model import limits
from crewpost.vcs import repository

REVIEWER = "reviewer"

_FOLDER = ".claude/agents"
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*$(.*)", re.DOTALL | re.MULTILINE)
_FIELD = re.compile(r"^(\w+):(.*(?:\n(?:[ \t-].*)?$)*)", re.MULTILINE)
_EDITING_TOOLS = frozenset({"edit", "write"})


class Role(NamedTuple):
    """What a member is there for. A role can narrow what the member may do, and never widen it."""

    name: str
    description: str = ""
    instructions: str = ""
    claude_model: str | None = None
    may_edit: bool = True
    may_run_commands: bool = True

    def deny_rules(self, backend_name: str) -> list[str]:
        rules = [] if self.may_edit else ["edit"]
        # Other agents need commands even to read a file.
        if backend_name == "claude" and not self.may_run_commands:
            rules.append("run:*")
        return rules


def available(folder: str) -> dict[str, Role]:
    """The roles by name. A definition in the team's folder wins over one at the project's top."""
    roles = {REVIEWER: Role(REVIEWER, "Reviews the work of other members.")}
    for place in dict.fromkeys([repository.top_of(folder), Path(folder)]):
        for path in sorted((place / _FOLDER).rglob("*.md")):
            role = _read(path)
            if role:
                roles[role.name] = role
    return roles


def find(name: str, folder: str, *, has_own_instructions: bool) -> Role:
    """A role that nothing defines is only a label, so its member needs instructions of its own."""
    roles = available(folder)
    if name in roles:
        return roles[name]
    if not has_own_instructions:
        raise BadInput(
            f"No file in {_FOLDER} defines the role {name!r}.",
            f"Add such a file, or give the member a prompt. {choices(name, roles, 'roles')}",
        )
    return Role(name)


def implied_by(member: str) -> str | None:
    """The role of a member that is spawned under a name such as `reviewer` or `code-reviewer`."""
    return REVIEWER if REVIEWER in re.split(r"[-_\d]", member.lower()) else None


def _read(path: Path) -> Role | None:
    if not path.is_file() or path.stat().st_size > limits.MESSAGE_BYTES:
        return None
    parts = _FRONT_MATTER.match(path.read_text(encoding="utf-8-sig", errors="replace"))
    if parts is None:
        return None
    # Claude Code writes descriptions that are not valid YAML, so each field is read as plain text.
    fields = {name: _plain(value) for name, value in _FIELD.findall(parts[1])}

    def has_any(tools: frozenset[str]) -> bool:
        allowed = tools
        if fields.get("tools", "") not in ("", "*"):
            allowed &= set(re.findall(r"\w+", fields["tools"].lower()))
        # An entry such as `Bash(rm *)` takes away only a part of its tool.
        disallowed = re.findall(r"\b\w+\b(?!\()", fields.get("disallowedTools", "").lower())
        return bool(allowed.difference(disallowed))

    model = fields.get("model", "")
    return Role(
        name=fields.get("name") or path.stem,
        description=fields.get("description", ""),
        instructions=parts[2].strip(),
        claude_model=None if model in ("", "inherit") else model,
        may_edit=has_any(_EDITING_TOOLS),
        may_run_commands=has_any(frozenset({"bash"})),
    )


def _plain(value: str) -> str:
    """A field's value on one line, without YAML's quotes, block marks and comments."""
    without_comments = re.sub(r"\s#.*", "", value)
    return re.sub(r"^[|>][+-]? ", "", " ".join(without_comments.split())).strip("\"'")
