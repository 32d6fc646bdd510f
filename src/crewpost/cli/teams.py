"""`teams` and `join`."""

from crewpost.cli import output
from crewpost.cli.command import Command, Options, argument, switch, team_of
from crewpost.errors import CrewpostError
from crewpost.protocol.jsontext import Record
from crewpost.team.roster import DEFAULT_ROLE
from crewpost.team.team import Team, identity


def create(options: Options) -> None:
    team = Team.create(options.name, options.description)
    output.result(options.json, _describe(team), f"Created the team {team.name}.")


def list_teams(options: Options) -> None:
    teams = []
    for name in Team.names():
        try:
            teams.append(_describe(team := Team.open(name)))
            team.close()
        except CrewpostError as error:
            output.warn(str(error))
    rows = [(team["name"], output.brief(", ".join(team["members"]))) for team in teams]
    output.result(options.json, teams, output.table(rows) or "There are no teams.")


def delete(options: Options) -> None:
    if not (options.name or options.team):
        options.usage_error("name the team to delete")
    team = Team.open(options.name or options.team)
    if options.force:
        from crewpost.runtime import standing

        standing.stop(team, 0, by=identity(options.identity))
    team.delete()
    kept = f"Its history stays in `crewpost log --team {team.name}`."
    output.result(options.json, {"name": team.name}, f"Deleted the team {team.name}. {kept}")


def join(options: Options) -> None:
    member = team_of(options).join(options.name, role=options.role)
    joined = {"name": member.name, "team": member.team.name}
    output.result(options.json, joined, f"{member.name} has joined {member.team.name}.")


def _describe(team: Team) -> Record:
    return {"name": team.name, "members": sorted(team.roster.members)}


COMMANDS = {
    "teams": Command(
        list_teams,
        example="teams create review",
        under={
            "list": Command(list_teams, summary="list the teams on this machine"),
            "create": Command(
                create,
                argument("name", metavar="NAME"),
                argument("--description", default=""),
                summary="make a team whose one member is team-lead",
            ),
            "delete": Command(
                delete,
                argument("name", metavar="NAME", nargs="?"),
                switch("--force", "stop its run first"),
                summary="remove a team's files and keep its history",
            ),
        },
    ),
    "join": Command(
        join,
        argument("name", metavar="NAME"),
        argument("--role", default=DEFAULT_ROLE, help="tasks can be kept for a role"),
        example="join ada --team review",
    ),
}
