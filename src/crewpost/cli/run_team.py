"""Which team `run` is to run: a team file's, or one that is made for a goal or a backlog."""

import os
from contextlib import closing
from typing import NamedTuple

from crewpost.backlog import files, importing, order
from crewpost.backlog.items import Backlog
from crewpost.cli import backlog as backlog_options
from crewpost.cli.command import Options, seconds
from crewpost.config import agents, backlog_team, goal, team_file
from crewpost.config.agents import Lineup
from crewpost.config.team_file import TeamFile
from crewpost.errors import BadInput
from crewpost.model import names
from crewpost.model.jsontext import Record
from crewpost.model.records import RunRecord
from crewpost.model.task import Task
from crewpost.runtime import detached
from crewpost.team.directory import Directory
from crewpost.team.team import Team
from crewpost.vcs import repository

CAPS = {
    "cost": (float, "US dollars"),
    "tokens": (int, "tokens"),
    "turns": (int, "model turns"),
    "time": (seconds, "seconds"),
    "members": (int, "members at once"),
}


class Wanted(NamedTuple):
    """A team to run, and the backlog that is to be imported first."""

    file: TeamFile
    backlog: Backlog | None = None
    board: tuple[Task, ...] = ()
    """The tasks that a team for a backlog has already."""


class _Earlier(NamedTuple):
    """What a team has from its earlier runs."""

    run: RunRecord | None = None
    tasks: tuple[Task, ...] = ()
    reviewer: str | None = None
    """The agent that `--reviewer` chose."""


def described_by(options: Options) -> Wanted:
    overrides = _overrides(options)
    if backlog_options.names_issues(options) or (options.file and files.is_backlog(options.file)):
        return _for_backlog(options, overrides)
    if options.tag or options.skip_optional:
        options.usage_error("--tag and --skip-optional go only with a backlog")
    if options.file is None and options.goal is not None:
        return Wanted(_for_goal(options, overrides))
    if options.agent or options.model or options.reviewer:
        options.usage_error(
            "--agent, --model and --reviewer go with a backlog or with --goal alone, since a team "
            "file names its own members"
        )
    if options.file is None:
        return Wanted(_spawned_members(options, overrides))
    if options.team:
        overrides["name"] = names.check(options.team, "team")
    if options.goal is not None:
        overrides["goal"] = options.goal
    if options.lead:
        overrides["members"] = {names.LEAD: agents.AgentChoice.parse(options.lead).member_table()}
    return Wanted(team_file.load(options.file, overrides, trusted=not options.dry_run))


def _overrides(options: Options) -> Record:
    """What the options say, in the form of a team file."""
    caps = {cap: getattr(options, f"max_{cap}") for cap in CAPS}
    settings = {key: getattr(options, key) for key in ("workspace", "setup", "check")}
    policy = {"allow": options.allow, "deny": options.deny}
    if options.unattended:
        policy["timeout"] = 0
    return {
        "policy": policy,
        "limits": {cap: value for cap, value in caps.items() if value is not None},
        **{key: value for key, value in settings.items() if value},
    }


def _spawned_members(options: Options, overrides: Record) -> TeamFile:
    if options.fresh or not (options.stay or options.detach or options.team):
        options.usage_error("give a team file, a backlog, or --goal TEXT")
    team = Team.open(options.team)
    if not (options.stay or options.detach or team.hosts.spawned()):
        raise BadInput(f"{team.name} has no spawned members.", "Give its team file or backlog.")
    return detached.hosting(team, overrides)


def _for_goal(options: Options, overrides: Record) -> TeamFile:
    folder = os.path.realpath(os.getcwd())
    name = names.check(options.team or goal.team_name(options.goal, folder), "team")
    lineup = _lineup(options, folder, _earlier(name, options).reviewer)
    return goal.team_for(options.goal, folder, lineup, overrides | {"name": name})


def _for_backlog(options: Options, overrides: Record) -> Wanted:
    if options.goal is not None or options.lead:
        options.usage_error("a backlog needs no lead, so it goes with neither --goal nor --lead")
    folder = os.path.realpath(os.getcwd())
    backlog = None
    if options.file:
        backlog = backlog_options.read(options, folder, ())
    source = f"{backlog.name}/{backlog.part}" if backlog else "issues"
    name = names.check(options.team or backlog_team.team_name(folder, source), "team")
    last, tasks, reviewer = _earlier(name, options)
    backlog = backlog or backlog_options.read(options, folder, tasks)

    if last:
        overrides = team_file.overlay(_guards_of(last, options), overrides)
        if repository.top_of(last.folder) == repository.top_of(folder) and os.path.isdir(
            last.folder
        ):
            folder = last.folder
    lineup, width = _lineup(options, folder, reviewer), order.of(backlog).width
    return Wanted(backlog_team.team_for(name, folder, lineup, width, overrides), backlog, tasks)


def _guards_of(last: RunRecord, options: Options) -> Record:
    """What judged the team's work so far goes on judging it, even if the user forgets an option."""
    guards: Record = {
        "protect": list(last.protect),
        "policy": {"deny": last.policy.get("deny", [])},
    }
    if options.check is None:
        guards["check"] = last.check
    if options.setup is None and options.workspace != "shared":
        guards["setup"] = last.setup
    return guards


def _lineup(options: Options, folder: str, last_reviewer: str | None) -> Lineup:
    return agents.choose(
        folder,
        workers=[name for listed in options.agent for name in listed.split(",")],
        lead=options.lead,
        reviewer=options.reviewer or last_reviewer,
        model=options.model,
    )


def _earlier(name: str, options: Options) -> _Earlier:
    team = None if options.fresh else Directory().find(name)
    if team is None:
        return _Earlier()
    with closing(team):
        invocation, reviewer = team.hosts.last_invocation(), None
        if invocation and invocation.reviewer:
            table = invocation.table["members"][invocation.reviewer]
            reviewer = str(agents.AgentChoice.of_member(table))
        return _Earlier(team.hosts.last_run(), tuple(importing.tasks_of(team.tasks)), reviewer)
