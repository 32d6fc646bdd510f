"""`teams` and `join`."""

import os
import tempfile
from typing import BinaryIO, cast

from crewpost.cli import output
from crewpost.cli.command import FAILED, Command, Options, argument, switch
from crewpost.errors import CrewpostError
from crewpost.model import stamps
from crewpost.model.jsontext import Record
from crewpost.model.roster import Roster
from crewpost.team.admin import repair
from crewpost.team.membership import DEFAULT_ROLE
from crewpost.team.team import Team

_MOST_OFFERED = 10


def create(options: Options) -> None:
    team = Team.create(options.name, options.description)
    output.result(options.json, _describe(team), f"Created the team {team.name}.")


def list_teams(options: Options) -> None:
    if getattr(options, "resumable", False):
        rosters = repair.resumable()
        described = [_describe_removed(roster) for roster in rosters]
        text = _table_of_removed(rosters) or "There is no team to resume."
        output.result(options.json, described, text)
        return
    teams = []
    for name in Team.names():
        try:
            team = Team.open(name)
            teams.append(_describe(team))
            team.close()
        except CrewpostError as error:
            output.warn(str(error))
    rows = [(team["name"], output.brief(", ".join(team["members"]))) for team in teams]
    sections = [output.table(rows), "" if options.json else offer_to_resume()]
    output.result(options.json, teams, "\n\n".join(filter(None, sections)) or "There are no teams.")


def offer_to_resume() -> str:
    """Names the newest teams that Claude Code has removed. It is empty if there are none."""
    rosters = repair.resumable()
    if not rosters:
        return ""
    lines = [
        "Claude Code removed these teams as it exited. `crewpost lead TEAM` resumes one:",
        output.indented(_table_of_removed(rosters[:_MOST_OFFERED])),
    ]
    if len(rosters) > _MOST_OFFERED:
        lines.append(f"`crewpost teams list --resumable` lists all {len(rosters):,}.")
    return "\n".join(lines)


def delete(options: Options) -> None:
    if not (options.name or options.team):
        options.usage_error("name the team to delete")
    team = Team.open(options.name or options.team)
    if options.force:
        from crewpost.runtime import detached

        detached.stop(team, 0, by=team.identity(options.identity).value)
    left = _tidy_worktrees(team, for_good=True)
    team.delete()
    kept = f"Its history stays in `crewpost log --team {team.name}`."
    lines = [f"Deleted the team {team.name}. {kept}", *output.git_report(left)]
    output.result(options.json, {"name": team.name, "git": left}, "\n".join(lines))


def resume(options: Options) -> None:
    resumed = repair.resume(
        options.name or options.team,
        session=options.session,
        text=options.text,
        force=options.force,
    )
    name, done = resumed.team, "Restored from the ledger" if resumed.restored else "Resumed"
    lines = [f"{done}: {name}."]
    steps = []
    if resumed.reset:
        lines.append(f"No longer active: {', '.join(resumed.reset)}.")
        steps.append(f"crewpost teams cleanup {name}")
    if resumed.told:
        lines.append(f"Told: {', '.join(resumed.told)}.")
    flag = "--resume" if resumed.inside_session or options.session else "--session-id"
    passed_on = f" -- {flag} {resumed.session}" if resumed.session else ""
    steps.append(f"crewpost lead {name}{passed_on}")
    if resumed.inside_session:
        lines.append(
            "A running Claude Code has cached its team, and needs a restart: leave it first."
        )
    if resumed.lead_may_run:
        lines.append(
            "Whether the earlier lead still runs is not known. If it does, leave it first."
        )
    lines += ["Next:", output.indented("\n".join(steps))]
    output.result(options.json, resumed._asdict() | {"next": steps}, "\n".join(lines))


def clean_up(options: Options) -> int:
    team = Team.open(options.name or options.team)
    removed, kept = repair.clean_up(
        team, options.member, force=options.force, dry_run=options.dry_run
    )
    lines = [f"{'Would remove' if options.dry_run else 'Removed'} {name}." for name in removed]
    lines += [f"Kept {name}: {state}." for name, state in kept.items()]
    if removed:
        lines.append(f"Their mail stays in `crewpost log --team {team.name}`.")
    if "unknown" in kept.values() or (options.member and kept):
        lines.append("To remove a member that is not known to be dead, name it and add --force.")
    left = _tidy_worktrees(team, dry_run=options.dry_run)
    lines += output.git_report(left)
    output.result(options.json, {"removed": removed, "kept": kept, "git": left}, "\n".join(lines))
    return FAILED if options.member and kept else 0


def export(options: Options) -> None:
    from crewpost.team.admin import transfer

    team = Team.open(options.name or options.team)
    # The file has another name until it is whole, so that a failure spares the last backup.
    folder = os.path.dirname(options.file) or "."
    with output.working("Exporting"), tempfile.NamedTemporaryFile(dir=folder) as draft:
        rows = transfer.export(team, cast(BinaryIO, draft))
        draft.flush()
        os.fsync(draft.fileno())
        whole = f"{draft.name}.whole"
        os.link(draft.name, whole)
    os.replace(whole, options.file)
    done = {"name": team.name, "file": options.file, "rows": rows}
    output.result(options.json, done, f"Exported {team.name} to {options.file}.")


def import_team(options: Options) -> None:
    from crewpost.team.admin import transfer

    with output.working("Importing"), open(options.file, "rb") as file:
        team = transfer.load(file, options.team)
    output.result(options.json, _describe(team), f"Imported the team {team.name}.")


def join(options: Options) -> None:
    team = Team.open(getattr(options, "of", None) or options.team)
    member = team.join(options.name, role=options.role, model=options.model, cwd=options.cwd)
    joined = {"name": member.name, "team": member.team.name}
    output.result(options.json, joined, f"{member.name} has joined {member.team.name}.")


def _tidy_worktrees(team: Team, **settings: bool) -> Record | None:
    from crewpost.runtime.merge import leftovers

    return leftovers.tidy(team, **settings)


def _describe(team: Team) -> Record:
    return {"name": team.name, "members": sorted(team.roster.members)}


def _describe_removed(roster: Roster) -> Record:
    return {
        "name": roster.team,
        "members": sorted(roster.members),
        "folder": roster.folder,
        "created": stamps.iso(roster.created_at / 1000),
    }


def _table_of_removed(rosters: list[Roster]) -> str:
    return output.table(
        (
            team["name"],
            f"made {output.age(team['created'])} ago",
            output.brief(", ".join(team["members"]), 40),
            output.brief(team["folder"] or ""),
        )
        for team in map(_describe_removed, rosters)
    )


_TEAM = argument("name", metavar="TEAM", nargs="?")
_JOINER = (
    argument("name", metavar="NAME"),
    argument("--role", "--agent-type", default=DEFAULT_ROLE, help="tasks can be kept for a role"),
    argument("--model", help="shown in the roster"),
    argument("--cwd", metavar="FOLDER", help="where it works; default: here"),
)

COMMANDS = {
    "teams": Command(
        list_teams,
        example="teams create review",
        under={
            "list": Command(
                list_teams,
                switch("--resumable", "only those that Claude Code removed as it exited"),
                summary="list the teams on this machine",
                example="teams list",
            ),
            "create": Command(
                create,
                argument("name", metavar="NAME"),
                argument("--description", default="", help="what the team is for"),
                summary="make a team whose one member is team-lead",
                example="teams create review",
            ),
            "add-member": Command(
                join,
                argument("of", metavar="TEAM"),
                *_JOINER,
                summary="the same as `join`",
                example="teams add-member review ada",
            ),
            "resume": Command(
                resume,
                _TEAM,
                argument("text", metavar="TEXT", nargs="?", help="what the members are told"),
                argument("--session", metavar="ID", help="default: this session, or a new one"),
                switch("--force", "though its lead is running"),
                summary="give a team a new lead session, and restore it if it was deleted",
                example="teams resume review",
            ),
            "cleanup": Command(
                clean_up,
                _TEAM,
                argument("member", metavar="MEMBER", nargs="?"),
                switch("--dry-run", "change nothing"),
                switch("--force", "remove the named member though its state is unknown"),
                summary="remove the members that are known to be dead",
                example="teams cleanup review --dry-run",
            ),
            "export": Command(
                export,
                argument("file", metavar="FILE"),
                _TEAM,
                summary="write a whole team to a file",
                example="teams export backup.jsonl review",
            ),
            "import": Command(
                import_team,
                argument("file", metavar="FILE"),
                summary="make a team from such a file",
                example="teams import backup.jsonl --team copy",
            ),
            "delete": Command(
                delete,
                argument("name", metavar="NAME", nargs="?"),
                switch("--force", "stop its run first"),
                summary="remove a team's files and keep its history",
                example="teams delete review",
            ),
        },
    ),
    "join": Command(
        join,
        *_JOINER,
        example="join ada --team review",
    ),
}
