"""The user's own interactive Claude Code as a member: in this terminal, or in a tmux pane."""

import os
import shlex
import subprocess
import sys
from collections.abc import Sequence
from typing import NoReturn

from crewpost.backends.base import locate
from crewpost.errors import BadInput, Conflict, CrewpostError
from crewpost.model import names
from crewpost.runtime import detached
from crewpost.system import processes
from crewpost.system.waiting import wait_until
from crewpost.team import membership
from crewpost.team.directory import Directory
from crewpost.team.liveness.sessions import Session
from crewpost.team.team import Team

_START_SECONDS = 30
_EARLY_EXIT_SECONDS = 1.5


def lead(name: str | None, arguments: Sequence[str]) -> NoReturn:
    """Becomes the team's lead. A team that Claude Code deleted is restored, and a new one made."""
    _claude()
    if name:
        directory = Directory()
        directory.restore_unless_deleted(name)
        team = directory.find(name) or directory.open_or_create(name)
    else:
        team = Team.open()
    team.presence.require_authority(names.HUMAN, "lead the team")
    _refuse_live(team, team.roster.lead)
    team.presence.sessions.record(team.roster.lead, Session(processes.current(), polls=True))
    if team.hosts.spawned() and not team.control.running:
        detached.detach(team.name, [f"--team={team.name}"])
    become(team, team.roster.lead, arguments)


def become(team: Team, name: str, arguments: Sequence[str]) -> NoReturn:
    """Replaces this process with a Claude Code that is the member."""
    program = _claude()
    # Claude Code reads only local files. For a team on a server, the hooks bring its mail.
    polls = not team.hosts.here
    role = f"You are {name}, a member of the team {team.name}. `crewpost brief` prints its state."
    if name == team.roster.lead:
        role += " To add a member, run `crewpost spawn NAME --backend claude|codex|gemini`."
    identity = ["--agent-id", f"{name}@{team.name}", "--agent-name", name, "--team-name", team.name]
    variables = {
        "CLAUDE_CODE_EXPERIMENTAL_AGENT_TEAMS": "1",
        "CREWPOST_TEAM": team.name,
        "CREWPOST_MEMBER": name,
    }
    # With these two, Claude Code would take itself for the child of another session.
    inherited = {k: v for k, v in os.environ.items() if k not in ("CLAUDECODE", processes.MARK)}
    session = Session(processes.current(), polls=polls, ours=name != team.roster.lead)
    team.presence.sessions.record(name, session)
    team.close()
    command = [program, *identity, "--append-system-prompt", role, *arguments]
    os.execve(program, command, inherited | Directory().child_environment() | variables)


def open_pane(team: Team, name: str, *, model: str | None, prompt: str | None, by: str) -> str:
    """Returns the pane's id, once Claude Code runs in it."""
    team.presence.require_authority(by, "spawn a member")
    membership.check_new_name(name)
    _claude()
    [tmux] = locate(["tmux"], os.getcwd(), "Install tmux, or leave out --pane.")
    last, latest = team.hosts.last_run(), team.hosts.latest_run()
    if latest and latest.policy.get("deny"):
        raise BadInput("The team's deny rules would not hold in a pane.", "Leave out --pane.")
    _refuse_live(team, name)
    folder = last.folder if last else team.roster.folder or os.getcwd()
    team.enrol([membership.Joiner(name, membership.DEFAULT_ROLE, folder, model)])
    team.hosts.forget_spawned(name)
    # A tmux server that is running already has an environment of its own.
    variables = Directory().child_environment() | {"PATH": os.environ.get("PATH", "")}
    command = ["env", *(f"{key}={value}" for key, value in variables.items())]
    command += [sys.executable, "-P", "-m", __name__, team.name, name]
    if model:
        command.append(f"--model={model}")
    subcommand = (
        ["split-window"] if os.environ.get("TMUX") else ["new-session", "-x", "200", "-y", "50"]
    )
    options = ["-d", "-P", "-F", "#{pane_id}", "-c", folder.replace("#", "##")]
    opened = subprocess.run(
        [tmux, *subcommand, *options, f"exec {shlex.join(command)}"], capture_output=True, text=True
    )

    def is_alive() -> bool:
        session = team.presence.sessions.recorded(name)
        return session is not None and session.alive

    started = not opened.returncode and wait_until(is_alive, _START_SECONDS)
    if not started or wait_until(lambda: not is_alive(), _EARLY_EXIT_SECONDS):
        team.shutdowns.clear_up(name)
        cause = opened.stderr.strip() or "Claude Code exited at once"
        raise CrewpostError(f"{name} did not start: {cause}.", "See that `claude` runs by itself.")
    pane = opened.stdout.strip()
    team.record_pane(name, pane)
    if prompt:
        team.member(team.roster.lead).send(name, prompt)
    return pane


def _claude() -> str:
    remedy = "Install Claude Code: `npm install -g @anthropic-ai/claude-code`."
    return locate(["claude"], os.getcwd(), remedy)[0]


def _refuse_live(team: Team, name: str) -> None:
    roster = team.roster
    team.presence.sessions.discover(roster)
    if name in team.presence.running(roster) or team.presence.is_listening(name):
        raise Conflict(f"{name} is running already.", f"Use the running {name}, or end it first.")


if __name__ == "__main__":
    become(Team.open(sys.argv[1]), sys.argv[2], sys.argv[3:])
