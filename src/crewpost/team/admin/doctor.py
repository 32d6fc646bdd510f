"""What is wrong with the teams on this machine, and how to fix it."""

from collections.abc import Iterator
from functools import partial

from crewpost.errors import CrewpostError, NotFound, choices
from crewpost.model import envelope, names
from crewpost.model.finding import Finding
from crewpost.model.task import State
from crewpost.store.selection import backend_from_environment
from crewpost.team import settings
from crewpost.team.admin import hook_settings
from crewpost.team.team import Team


def examine(only: str | None = None) -> Iterator[tuple[str | None, Finding]]:
    """Each finding with its team's name. Make a finding's fix before asking for the next."""
    backend = backend_from_environment()
    seen = set()
    try:
        settings.aliases()
        for key in settings.KNOWN:
            settings.get(key)
    except CrewpostError as error:
        yield None, Finding("bad_settings", error.cause, error.remedy)
    for name in [only] if only else backend.names():
        try:
            team = Team.open(name, backend=backend)
            identity = team.name, team.roster.created_at
            if identity not in seen:
                seen.add(identity)
                yield from ((team.name, finding) for finding in _of_team(team))
            team.close()
        except CrewpostError as error:
            if only and isinstance(error, NotFound):
                raise
            yield name, Finding("unreadable_file", error.cause, error.remedy)
    if not only:
        yield from ((None, finding) for finding in backend.examine())


def deaf_lead(team: Team) -> Finding | None:
    roster, sessions = team.roster, team.presence.sessions
    is_lead_alive = sessions.is_alive(roster.lead, roster)
    if not is_lead_alive or roster.lead_polls or sessions.recorded(roster.lead):
        return None
    if all(map(roster.is_native, roster.members)):
        return None
    text = "This Claude Code reads its inbox only while it has a teammate of its own."
    if hook_settings.are_in_claude_code():
        return Finding("deaf_lead", text, "Send it one prompt, and the hooks will bring its mail.")
    return Finding("deaf_lead", text, "Run `crewpost init`, then send it one prompt.")


def _of_team(team: Team) -> Iterator[Finding]:
    yield from team.store.examine()
    team.presence.sessions.discover(team.roster)
    yield from _lead(team)
    yield from _inboxes(team)
    yield from _shared_inboxes(team)
    yield from _owners(team)
    for request in team.requests.open():
        text = f"{request.asker} waits for an answer to {request.id}."
        yield Finding("unanswered_request", text, "See `crewpost requests`.")
    ledger = team.store.ledger
    if recipients := ledger.mail.outbox_recipients():
        text = f"Mail for {', '.join(recipients)} is in the ledger but not yet in the inbox."
        yield Finding("unplaced_mail", text, "--fix delivers the mail.", fix=team.mail.flush_outbox)
    if team.escalation.deadlines() and not team.escalation.has_keeper:
        text = "Some messages have deadlines, but no process is watching those deadlines."
        remedy = "--fix starts that process."
        yield Finding("unkept_deadline", text, remedy, fix=team.escalation.start_keeper)


def _lead(team: Team) -> Iterator[Finding]:
    roster = team.roster
    if roster.made_by_claude_code and team.presence.is_gone(roster.lead, roster):
        remedy = f"Run `crewpost teams resume {team.name}`, or `crewpost teams delete {team.name}`."
        yield Finding("orphan_team", "The session that led the team has ended.", remedy)
    if finding := deaf_lead(team):
        yield finding


def _inboxes(team: Team) -> Iterator[Finding]:
    roster = team.roster
    members = {*roster.members, names.HUMAN}
    inboxes = team.mail.unread()
    stems = set(map(names.file_stem, (*inboxes, *members)))
    for name, count in team.store.ledger.mail.queue_lengths().items():
        if names.file_stem(name) not in stems:
            text = f"{name} has left the team, and the ledger keeps {count} unread for that name."
            remedy = f"Read the mail with `crewpost read {name} --team {team.name}`."
            yield Finding("stranded_mail", text, remedy, problem=False)
    for name, mail in inboxes.items():
        count = sum(not envelope.is_bare_notice(message) for message in mail or ())
        read = f"Read the mail with `crewpost read {name} --team {team.name}`."
        if name not in members and count:
            text = f"{name} is not a member, but has an inbox with {count} unread."
            yield Finding(
                "phantom_inbox", text, f"{read} {choices(name, roster.members, 'members')}"
            )
        elif name not in members and mail is not None and not team.store.host:
            remove = partial(team.store.inboxes.remove, name)
            text = f"{name} is not a member, but has an inbox."
            remedy = "--fix moves the inbox to the ledger."
            yield Finding("phantom_inbox", text, remedy, problem=False, fix=remove)
        elif count and team.presence.is_gone(name, roster):
            text = f"{name} is not running, and has {count} unread."
            yield Finding("stranded_mail", text, f"Start that member again. Or: {read}")


def _shared_inboxes(team: Team) -> Iterator[Finding]:
    owners: dict[str, str] = {}
    for name in team.roster.members:
        stem = names.file_stem(name)
        if owners.setdefault(stem, name) != name and not team.store.host:
            text = f"{owners[stem]} and {name} share the inbox {stem}.json, and each other's mail."
            yield Finding("shared_inbox", text, "Start one of them again under an ASCII name.")


def _owners(team: Team) -> Iterator[Finding]:
    roster = team.roster
    for task in team.tasks.all():
        if task.owner is None or task.state not in (State.PENDING, State.WORKING):
            continue
        release = partial(team.claims.release, names.HUMAN, task.id, by=names.SYSTEM)
        remedy = f"Run `crewpost tasks release {task.id} --team {team.name}`."
        if task.owner in roster.members and team.presence.is_gone(task.owner, roster):
            text = f"Task {task.id} is owned by {task.owner}, who is not running."
            yield Finding("dead_owner", text, remedy, fix=release)
        elif roster.members and task.owner not in (*roster.members, names.HUMAN):
            text = f"Task {task.id} is owned by {task.owner}, who is not a member."
            yield Finding("dead_owner", text, remedy)
