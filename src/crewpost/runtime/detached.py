"""Starting a team's run in the background, and steering it from outside."""

import os
import signal
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress

from crewpost.config import members, team_file
from crewpost.config.team_file import TeamFile
from crewpost.errors import Conflict, CrewpostError
from crewpost.model.jsontext import Record
from crewpost.runtime.worker.agent import START_SECONDS
from crewpost.store import backend_from_environment
from crewpost.team import membership
from crewpost.team.liveness import presence
from crewpost.team.liveness.control import wait_until
from crewpost.team.shutdowns import ENDING_SECONDS
from crewpost.team.team import Team


def hosting(team: Team, overrides: Record) -> TeamFile:
    """A run of the team's spawned members alone, under the rules and limits that it last had."""
    last = team.hosts.latest_run()
    theirs = team.roster.folder if team.roster.made_by_claude_code else None
    theirs = theirs if theirs and os.path.isdir(theirs) else None
    folder = os.path.realpath(team.hosts.last_run().get("folder") or theirs or os.getcwd())
    raw = {"name": "hosting", "policy": last.get("policy", {}), "limits": last.get("limits", {})}
    raw |= {key: last.get(key) for key in ("workspace", "setup", "check", "remote")}
    return team_file.read(team_file.overlay(raw, overrides), folder)._replace(name=team.name)


def detach(name: str, arguments: Sequence[str]) -> tuple[int, str]:
    """Run `crewpost run --stay` in the background. Returns its pid and log, once it is up."""
    store_backend = backend_from_environment()
    with open(log := f"{store_backend.private_folder(name)}/run.log", "ab") as output:
        earlier = output.tell()
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "crewpost", "run", "--stay", *arguments],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )

    def is_up() -> bool:
        store = store_backend.open(name)
        if store is None:
            return False
        try:
            return bool(
                (store.ledger.fact("heartbeat", store_backend.host) or {}).get("pid") == process.pid
            )
        finally:
            store.close()

    wait_until(lambda: process.poll() is not None or is_up(), START_SECONDS)
    if not is_up():
        process.terminate()
        with open(log, errors="replace") as written:
            written.seek(earlier)
            said = written.read().strip().removeprefix("crewpost: ")
        raise Conflict(said or "The run did not start.")
    return process.pid, log


def spawn(team: Team, name: str, table: Record, *, by: str) -> None:
    """Returns once the member is ready. A team that is not running is started for it."""
    team.presence.require_authority(by, "spawn a member")
    began = team.store.ledger.now()
    if not team.control.running:
        members.read_group(name, table, hosting(team, {}).defaults)
        # Or the new run would bring back the member that this one replaces.
        team.hosts.forget_spawned(name)
        try:
            detach(team.name, [f"--team={team.name}"])
        except Conflict:
            if not team.control.running:  # else another spawn was quicker
                raise
    team.control.give("spawn", by, name=name, table=table)

    def settled() -> presence.Activity | None:
        activity = team.presence.activity(name)
        new = activity and activity.since >= began and activity.state != presence.STARTING
        return activity if new else None

    activity = wait_until(lambda: settled() or not team.control.running, 2 * START_SECONDS)
    if not isinstance(activity, presence.Activity) or activity.state == presence.STOPPED:
        raise Conflict(f"The run ended before {name} was ready.", "See `crewpost log`.")
    if activity.state == presence.FAILED:
        raise CrewpostError(f"{name} did not start. {activity.detail}")


def stop(team: Team, grace: float, *, by: str) -> bool:
    """End the team's run, and keep its members for the next. False if it was not running."""
    team.presence.require_authority(by, "stop the team")
    running = team.hosts.running()
    for host in running:
        with suppress(Conflict):  # it has ended by itself, or the wait below will tell
            team.control.give("stop", by, host, grace=grace)
    if not wait_until(lambda: not team.hosts.running(), grace + ENDING_SECONDS):
        left = [f"{team.hosts.heartbeat(h)['pid']} {h}".strip() for h in team.hosts.running()]
        raise Conflict(f"The run does not end: process {', '.join(left)}.", "Kill it.")
    return bool(running)


def attach(team: Team, name: str, *, by: str, on_wait: Callable[[], None]) -> int:
    """Open a member's conversation in its vendor's UI. Returns that program's status."""
    name = membership.resolve(name, team.roster)
    seat = team.store.locks.take(presence.terminal_lock(name))
    if seat is None:
        raise Conflict(f"Someone is attached to {name} already.", "Leave that terminal first.")
    with seat:
        terminal = team.control.give("attach", by, name=name)
        on_wait()
        if not wait_until(
            lambda: team.presence.state(name, team.roster) == presence.ATTACHED, START_SECONDS
        ):
            raise Conflict(f"{name} did not hand over its conversation.", "See `crewpost status`.")
        # Ctrl-C is the UI's. A handler, unlike ignoring, is not inherited.
        before = signal.signal(signal.SIGINT, lambda *_: None)
        try:
            environment = (
                os.environ | backend_from_environment().environment() | terminal["variables"]
            )
            return subprocess.call(terminal["command"], cwd=terminal["folder"], env=environment)
        finally:
            signal.signal(signal.SIGINT, before)
