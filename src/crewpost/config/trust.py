"""Keeping a question from running the code of a folder that the user has not trusted."""

import os
import re
import shutil
from collections.abc import Iterator, Sequence

from crewpost.config.members import MemberSpec
from crewpost.errors import NotAllowed
from crewpost.vcs.git import Git

_REMEDY = "If you trust this folder, add --trust."
# Even `git status`, `git diff` and `git log` run these, and the agent CLIs call git unasked.
_GIT_PROGRAMS = re.compile(
    r"filter\..+\.(clean|smudge|process)|diff\.external|diff\..+\.(command|textconv)"
    r"|merge\..+\.driver|gpg\.(.+\.)?program|core\.(fsmonitor|alternaterefscommand)"
)
# A partial clone fetches what it lacks in the middle of any command.
_PARTIAL_CLONE = re.compile(r"remote\..+\.(promisor|partialclonefilter)|extensions\.partialclone")
_FETCH_PROGRAMS = re.compile(
    r"core\.(sshcommand|gitproxy|askpass)|remote\..+\.uploadpack|credential\.(.+\.)?helper"
    r"|protocol\.(.+\.)?allow"
)
_SWITCH_VALUES = ("", "true", "false")
_SUBMODULE_MODE = "160000"


def confined(member: MemberSpec, users_rules: Sequence[str]) -> MemberSpec:
    """The member, with nothing from the folder that the user has not trusted in its agent CLI."""
    settings = member.settings
    if settings.command or settings.function:
        program = settings.function or " ".join(settings.command or ())
        raise NotAllowed(f"The team file has {member.name} run {program!r}.", _REMEDY)
    if member.backend.trusts(settings.folder):
        settings = settings._replace(trusted=True)
    elif "isolated" in member.backend.accepts:
        # The user's own hooks and MCP servers start in the folder too, where `npx` or `python -m`
        # would find the folder's code.
        settings = settings._replace(isolated=True)
    return member._replace(settings=settings, allow=list(users_rules))


def refuse_git_programs(folder: str) -> None:
    """A clone brings no git settings along, but an archive or a copied folder does."""
    if not shutil.which("git"):
        return
    for git in _repositories(folder):
        if program := next(_programs(git), None):
            raise NotAllowed(f"git would run a program in {git.folder}: {program}.", _REMEDY)


def _repositories(folder: str) -> Iterator[Git]:
    """The folder's repository and its submodules, each of which has settings of its own."""
    waiting, seen = [folder], set()
    while waiting:
        place = os.path.realpath(waiting.pop())
        if place in seen:
            continue
        seen.add(place)
        git = Git(place)
        yield git
        for entry in (git.maybe("ls-files", "--stage", "-z", "--", ":/") or "").split("\0"):
            path = os.path.join(place, entry.partition("\t")[2])
            if entry.startswith(_SUBMODULE_MODE) and os.path.exists(f"{path}/.git"):
                waiting.append(path)


def _programs(git: Git) -> Iterator[str]:
    fields = git("config", "--list", "--show-scope", "-z").split("\0")
    settings = {}
    for scope, entry in zip(fields[0::2], fields[1::2], strict=False):
        if scope in ("local", "worktree"):
            key, _, value = entry.partition("\n")
            settings[key] = value
    is_partial = any(map(_PARTIAL_CLONE.fullmatch, settings))
    for key, value in settings.items():
        runs = _GIT_PROGRAMS.fullmatch(key) or (is_partial and _FETCH_PROGRAMS.fullmatch(key))
        if runs and value not in _SWITCH_VALUES:
            yield f"{key} is {value!r}"
    if git.maybe("rev-parse", "--git-dir"):
        top = os.path.join(git.folder, git.maybe("rev-parse", "--show-cdup") or "")
        common_folder = git("rev-parse", "--path-format=absolute", "--git-common-dir")
        hooks = os.path.expanduser(settings.get("core.hookspath", f"{common_folder}/hooks"))
        # `git status` refreshes the index, which runs this hook.
        hook = os.path.join(top, hooks, "post-index-change")
        if os.path.exists(hook):
            yield f"the hook {hook}"
