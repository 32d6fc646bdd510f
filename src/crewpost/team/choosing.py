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
    """The teams that the caller is likeliest to mean.

    That is the team of its own Claude Code session; or else the teams whose live lead works in this
    folder; or else the teams that were last run from the nearest folder at or above this one.
    """
    here = os.getcwd()
    led_here = []
    run_above: dict[str, list[str]] = {}
    for name in teams:
        with suppress(CrewpostError):
            store = backend.open(name)
            if store is None:
                continue
            with closing(store):
                roster, sessions = store.roster.read(), Sessions(store)
                if sessions.member_here(roster):
                    return [name]
                if roster.folder == here and sessions.is_alive(roster.lead, roster):
                    led_here.append(name)
                run = Hosts(store).last_run()
                if run and f"{here}/".startswith(f"{run.folder}/"):
                    run_above.setdefault(run.folder, []).append(name)
    if led_here or not run_above:
        return led_here
    return run_above[max(run_above, key=len)]
