"""Which sandbox, if any, holds each member, and how a run says so."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from crewpost.config.members import MemberSpec
from crewpost.errors import BadInput
from crewpost.model.plaintext import listed
from crewpost.sandbox import bubblewrap
from crewpost.sandbox.bubblewrap import Obstacle
from crewpost.sandbox.needs import Confinement


class Protection(NamedTuple):
    """What holds one member."""

    confinement: Confinement
    obstacle: str | None = None
    """Why the member does not have the sandbox that it would have by default."""


def choose(member: MemberSpec, team_folders: Sequence[str]) -> Protection:
    """Raises BadInput if the member's settings cannot be honoured. This call blocks."""
    if not member.wants_sandbox:
        return Protection(Confinement.NONE)
    obstacle = _obstacle_for(member)
    if obstacle is None:
        _check_mounts(member.sandbox.mounts, team_folders)
        return Protection(Confinement.SANDBOX)
    if member.sandbox.stated:
        raise BadInput(
            f"{member.name} has sandbox = true, but the sandbox cannot hold it: {obstacle.cause}.",
            obstacle.remedy,
        )
    has_its_own = member.backend.has_own_sandbox(member.settings)
    return Protection(Confinement.VENDOR if has_its_own else Confinement.NONE, obstacle.cause)


def describe(protections: Mapping[str, Protection], *, are_checks_confined: bool) -> str:
    """One line that says what is in force."""
    groups: dict[Protection, list[str]] = {}
    for name, protection in protections.items():
        groups.setdefault(protection, []).append(name)
    sentences = [_sentence(protection, listed(names)) for protection, names in groups.items()]
    if are_checks_confined:
        sentences.append("Checks run in the sandbox.")
    elif any(protection.obstacle for protection in groups):
        sentences.append("Set-ups and checks run unconfined. See `crewpost doctor`.")
    return " ".join(sentences)


def _sentence(protection: Protection, names: str) -> str:
    if protection.confinement is Confinement.SANDBOX:
        return f"In the sandbox: {names}."
    if protection.confinement is Confinement.VENDOR:
        return (
            f"In the agent's own sandbox, which can read your files: {names} "
            f"(crewpost's sandbox cannot run: {protection.obstacle})."
        )
    if protection.obstacle:
        return f"No sandbox, so you are asked: {names} ({protection.obstacle})."
    return f"No sandbox: {names}."


def _obstacle_for(member: MemberSpec) -> Obstacle | None:
    if not member.worktree:
        remedy = 'Set workspace = "worktree", or remove `sandbox`.'
        return Obstacle("the member works in your own folder", remedy)
    found = bubblewrap.find()
    if isinstance(found, Obstacle):
        return found
    cause = member.backend.sandbox_needs(member.settings).obstacle
    return Obstacle(cause, "Change that, or remove `sandbox`.") if cause else None


def _check_mounts(mounts: Iterable[str], team_folders: Sequence[str]) -> None:
    for path in mounts:
        real = Path(os.path.realpath(path))
        if not os.path.exists(real):
            raise BadInput(f"`mounts` names {path}, which does not exist.", "Correct the path.")
        if Path.home().resolve().is_relative_to(real):
            raise BadInput(
                f"`mounts` names {path}, which holds your whole home folder.",
                "Name the folders inside it that the members need.",
            )
        if any(real.is_relative_to(os.path.realpath(folder)) for folder in team_folders):
            raise BadInput(
                f"`mounts` names {path}, where teams are kept.",
                "Copy what the members need to another folder.",
            )
