"""Which team a caller means, when it names none."""

import os
from contextlib import closing, suppress

from crewpost.errors import BadInput, CrewpostError, NotFound, choices
from crewpost.model.roster import Roster
from crewpost.store.contract import Store, StoreBackend
from crewpost.team import settings
from crewpost.team.liveness.hosts import Hosts
from crewpost.team.liveness.sessions import Sessions


def team_name(stated: str | None, backend: StoreBackend) -> str:
    if name := stated or settings.get("core.default_team").value:
        return str(name)
    teams = list(backend.names())
    if not teams:
        remedy = "Start one with `crewpost run FILE` or `crewpost teams create NAME`."
        removed = resumable(backend)
        if removed:
            remedy += f" `crewpost lead {removed[0].team}` resumes Claude Code's last team."
        raise NotFound("There are no teams.", remedy)
    teams = [name for name in teams if not backend.is_stray(name)] or teams
    nearby = teams if len(teams) == 1 else _nearby(teams, backend)
    if len(nearby) != 1:
        raise BadInput(
            "There is more than one team.",
            f"Name one with --team or CREWPOST_TEAM. {choices('', teams, 'teams')}",
        )
    return nearby[0]


def resumable(backend: StoreBackend) -> list[Roster]:
    """The teams that Claude Code removed as it exited, newest first."""
    return sorted(backend.removed_rosters(), key=lambda roster: -roster.created_at)


def open_store(name: str, backend: StoreBackend) -> Store:
    store = backend.open(name)
    if store is None:
        remedy = choices(name, backend.names(), "teams")
        if backend.past_ledger(name):
            remedy = f"The team was deleted. `crewpost teams resume {name}` brings it back."
        raise NotFound(f"There is no team {name[:80]!r}.", remedy)
    return store


def _nearby(teams: list[str], backend: StoreBackend) -> list[str]:
    """This Claude Code session's team, or those that a live one leads here, or those run here."""
    led_here, run_here = [], []
    for name in teams:
        with suppress(CrewpostError):
            if store := backend.open(name):
                with closing(store):
                    roster, sessions = store.roster.read(), Sessions(store)
                    if sessions.member_here(roster):
                        return [name]
                    lead = sessions.of(roster.lead, roster)
                    if lead and lead.alive and roster.folder == os.getcwd():
                        led_here.append(name)
                    run = Hosts(store).last_run()
                    if run and f"{os.getcwd()}/".startswith(f"{run.folder}/"):
                        run_here.append((len(run.folder), name))
    return led_here or [name for length, name in run_here if length == max(run_here)[0]]
