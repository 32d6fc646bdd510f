"""`land`."""

from crewpost.cli import output
from crewpost.cli.command import Command, Options, team_of
from crewpost.model.plaintext import listed
from crewpost.runtime import detached
from crewpost.runtime.merge import delivery


def land(options: Options) -> None:
    team = team_of(options)
    by = team.member(options.identity).name
    with output.working("Checking the merged result"):
        landed = delivery.land(team, detached.hosting(team, {}), by=by)
    commits = output.counted(landed.commits, "commit")
    text = f"Merged {commits} from {landed.branch} into {landed.into}, now at {landed.commit[:10]}."
    if not landed.commits:
        text = f"{landed.into} has all the work of {landed.branch} already."
    elif landed.checks:
        text += f"\nThe result passed {listed([f'`{output.brief(c)}`' for c in landed.checks])}."
    else:
        text += "\nThe result was not checked, since the team has no check."
    output.result(options.json, landed.to_json(), text)


COMMANDS = {"land": Command(land, example="land")}
