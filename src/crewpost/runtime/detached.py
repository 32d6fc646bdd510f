"""Starting a team's run in the background, and steering it from outside."""

import os
import signal
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import closing, suppress

from crewpost.config import members, team_file
from crewpost.config.agents import AgentChoice
from crewpost.config.team_file import TeamFile
from crewpost.errors import Conflict, CrewpostError
from crewpost.forge import tokens
from crewpost.model.jsontext import Record
from crewpost.model.records import Activity, ControlCommand, MemberState
from crewpost.runtime.worker.agent import START_SECONDS
from crewpost.sandbox import variables
from crewpost.system.waiting import wait_until
from crewpost.team import membership
from crewpost.team.directory import Directory
from crewpost.team.shutdowns import ENDING_SECONDS
from crewpost.team.team import Team


def hosting(team: Team, overrides: Record) -> TeamFile:
    """A run of the team's spawned members alone, under the rules and limits that it last had."""
    latest, last = team.hosts.latest_run(), team.hosts.last_run()
    leads_folder = team.roster.folder if team.roster.made_by_claude_code else None
    folder = leads_folder if leads_folder and os.path.isdir(leads_folder) else os.getcwd()
    raw: Record = {"name": "hosting"}
    if latest:
        raw |= {"workspace": latest.workspace, "remote": latest.remote, "setup": latest.setup}
        raw |= {"check": latest.check, "protect": list(latest.protect), "merge": latest.merge}
        raw |= {"policy": latest.policy, "limits": latest.limits}
        raw |= {"sandbox": latest.sandbox, "env": list(latest.env), "mounts": list(latest.mounts)}
    folder = os.path.realpath(last.folder if last else folder)
    return team_file.read(team_file.overlay(raw, overrides), folder)._replace(name=team.name)


def as_last_run(team: Team) -> TeamFile:
    """The members and settings of the last run on this host, for whatever the board holds now."""
    invocation, last = team.hosts.last_invocation(), team.hosts.last_run()
    if last is None or (invocation is None and last.members):
        raise Conflict(
            f"It is not known how {team.name} last ran on this machine.",
            "Run the team here once more. Completed tasks are not done again.",
        )
    if invocation is None:
        return hosting(team, {})._replace(is_repeat=True)
    file = team_file.read(invocation.table, last.folder).hosting_only(invocation.only)
    agents = tuple(map(AgentChoice.parse, invocation.agents))
    defaults = file.defaults._replace(reviewer=invocation.reviewer, agents=agents)
    return file._replace(path=last.file, defaults=defaults, is_repeat=True)


def detach(name: str, arguments: Sequence[str]) -> tuple[int, str]:
    """Runs `crewpost run --stay` in the background. Returns its pid and log, once it is up."""
    directory = Directory()
    log = f"{directory.private_folder(name)}/run.log"
    with open(log, "ab") as output:
        earlier = output.tell()
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "crewpost", "run", "--stay", *arguments],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )

    def is_up() -> bool:
        team = directory.find(name)
        if team is None:
            return False
        with closing(team):
            return team.hosts.heartbeat(team.hosts.here).pid == process.pid

    wait_until(lambda: process.poll() is not None or is_up(), START_SECONDS)
    if not is_up():
        process.terminate()
        with open(log, errors="replace") as written:
            written.seek(earlier)
            said = written.read().strip().removeprefix("crewpost: ")
        raise Conflict(said or f"The run of {name} did not start. See {log}.")
    return process.pid, log


def spawn(team: Team, name: str, table: Record, *, by: str) -> None:
    """Returns once the member is ready. A team that is not running is started for it."""
    team.presence.require_authority(by, "spawn a member")
    began = team.now()
    if not team.control.running:
        members.read_group(name, table, hosting(team, {}).defaults)
        # Otherwise the new run would bring back the member that this one replaces.
        team.hosts.forget_spawned(name)
        try:
            detach(team.name, [f"--team={team.name}"])
        except Conflict:
            # If the team is running now, another spawn was quicker, and that run will do.
            if not team.control.running:
                raise
    team.control.send(ControlCommand(kind="spawn", by=by, name=name, table=table))

    def settled() -> Activity | None:
        activity = team.presence.activity(name)
        if activity and activity.since >= began and activity.state != MemberState.STARTING:
            return activity
        return None

    activity = wait_until(lambda: settled() or not team.control.running, 2 * START_SECONDS)
    if not isinstance(activity, Activity) or activity.state == MemberState.STOPPED:
        raise Conflict(f"The run ended before {name} was ready.", "See `crewpost log`.")
    if activity.state == MemberState.FAILED:
        raise CrewpostError(f"{name} did not start. {activity.detail}")


def stop(team: Team, grace: float, *, by: str) -> bool:
    """Ends the team's run, and keeps its members for the next. Returns whether one was running."""
    team.presence.require_authority(by, "stop the team")
    running = team.hosts.running()
    for host in running:
        # A run that does not answer has ended by itself, or else the wait below fails.
        with suppress(Conflict):
            team.control.send(ControlCommand(kind="stop", by=by, grace=grace), host)
    if not wait_until(lambda: not team.hosts.running(), grace + ENDING_SECONDS):
        left = [f"{team.hosts.heartbeat(h).pid} {h}".strip() for h in team.hosts.running()]
        raise Conflict(
            f"The run of {team.name} does not end: process {', '.join(left)}.", "Kill that process."
        )
    return bool(running)


def attach(team: Team, name: str, *, by: str, on_wait: Callable[[], None]) -> int:
    """Opens a member's conversation in its vendor's UI. Returns that program's status."""
    name = membership.resolve(name, team.roster)
    lock = team.presence.take_terminal(name)
    if lock is None:
        raise Conflict(f"Someone is attached to {name} already.", "Leave that terminal first.")
    with lock:
        terminal = team.control.send(ControlCommand(kind="attach", by=by, name=name)).terminal
        assert terminal
        on_wait()
        if not wait_until(
            lambda: team.presence.state(name, team.roster) == MemberState.ATTACHED, START_SECONDS
        ):
            raise Conflict(f"{name} did not hand over its conversation.", "See `crewpost status`.")
        # Ctrl-C belongs to the vendor's program, which would inherit SIG_IGN but not a handler.
        before = signal.signal(signal.SIGINT, lambda *_: None)
        try:
            environment = tokens.without_tokens(os.environ, terminal.kept_secrets or ())
            environment |= Directory().child_environment()
            if terminal.kept_secrets is not None:
                environment = variables.without_secrets(environment, terminal.kept_secrets)
            environment |= terminal.variables
            return subprocess.call(terminal.command, cwd=terminal.folder, env=environment)
        finally:
            signal.signal(signal.SIGINT, before)
