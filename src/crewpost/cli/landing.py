"""`land`."""

import os

from crewpost.cli import output
from crewpost.cli.command import Command, Options, team_of
from crewpost.runtime import detached
from crewpost.runtime.merge import delivery


def land(options: Options) -> None:
    team = team_of(options)
    by = team.member(options.identity).name
    with output.working("Checking the merged result"):
        landed = delivery.land(team, detached.hosting(team, {}), by=by, folder=os.getcwd())
    output.result(options.json, landed.to_json(), landed.describe())


COMMANDS = {"land": Command(land, example="land")}
