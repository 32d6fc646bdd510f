"""`log`, `follow` and `why`."""

import os
import sys
import time
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from fnmatch import fnmatchcase

from crewpost.cli import merge_queue, output
from crewpost.cli.command import Command, Options, argument, switch
from crewpost.errors import BadInput, NotFound
from crewpost.model import envelope
from crewpost.model.events.catalog import as_sentence
from crewpost.model.jsontext import Record
from crewpost.team import membership
from crewpost.team.history.log import holds
from crewpost.team.team import Team

_RECENT_EVENTS = 20
_RECENT_BYTES = 2_000
_LOOK_SECONDS = 0.1


def log(options: Options) -> None:
    def is_wanted(event: Record) -> bool:
        kinds = (fnmatchcase(event["type"], f"{kind.lower()}*") for kind in options.type or [""])
        return any(kinds) and options.member in (None, event["actor"], event.get("to"))

    history = Team.history_of(options.team)
    seen, last = history.last_seq(), options.last
    if options.follow and last is None:
        last = _RECENT_EVENTS
    filtered = options.search or options.type or options.member
    start = 0 if filtered or last is None else max(seen - last, 0)
    past = (e for e in history.events(search=options.search, after=start) if e["seq"] <= seen)
    events: Iterable[Record] = filter(is_wanted, past)
    if last is not None:
        events = deque(events, maxlen=min(max(last, 0), sys.maxsize))
    _show(events, options)
    if not options.follow:
        return
    for batch in history.batches(seen, follow=True):
        shown = (event.to_json() for event in batch)
        _show((e for e in shown if is_wanted(e) and holds(e, options.search)), options)
        sys.stdout.flush()


def follow(options: Options) -> None:
    """Shows what a member says and does, until the member is gone."""
    team = Team.open(options.team)
    name = membership.resolve(options.name, team.roster)

    def of_member(events: Iterable[Record]) -> Iterable[Record]:
        for event in events:
            # An idle notice is JSON, and repeats what the task's own event has said.
            is_repeat = event.get("kind") == envelope.IDLE_NOTICE and event["actor"] == name
            is_noise = event["type"].startswith("mail_") or (is_repeat and not options.json)
            if name in (event["actor"], event.get("to")) and not is_noise:
                yield event

    seen, gone = team.history.last_seq(), False
    past = (event for event in team.history.events(search=name) if event["seq"] <= seen)
    _show(deque(of_member(past), _RECENT_EVENTS), options)
    with open(team.log_of(name), "a+", encoding="utf-8", errors="replace") as errors:
        errors.seek(max(errors.tell() - _RECENT_BYTES, 0))
        while not gone:
            gone = name not in team.roster.members or team.presence.is_gone(name, team.roster)
            for line in errors.read().splitlines():
                said = {"type": "member_logged", "actor": name, "text": line}
                output.result(options.json, said, output.indented(line, "| "))
            events = list(team.history.events(after=seen))
            seen = events[-1]["seq"] if events else seen
            _show(of_member(events), options)
            sys.stdout.flush()
            time.sleep(_LOOK_SECONDS)


def _show(events: Iterable[Record], options: Options) -> None:
    for event in events:
        if options.json:
            output.show_json(event)
        else:
            output.show(_line(event))


def why(options: Options) -> None:
    try:
        _explain(options)
    except (NotFound, BadInput):
        from crewpost.vcs import trailers
        from crewpost.vcs.git import Git

        origin = trailers.origin(Git(os.getcwd()), options.id)
        if origin is None:
            raise
        if str(Team.history_of(origin.team).last_roster().get("createdAt")) != origin.team_created:
            raise NotFound(
                f"An earlier team named {origin.team} made that commit, for task {origin.task}.",
                f"See the commit's message, with `git show --no-patch {options.id}`.",
            ) from None
        options.team, options.id = origin.team, origin.task
        _explain(options)


def _explain(options: Options) -> None:
    receipt: Record = {}
    in_queue: Record = {}
    ref = options.id
    # The team may be gone, and the id need not be a task's or a message's.
    with suppress(NotFound):
        team = Team.open(options.team)
        team.back_up()
        with suppress(NotFound):
            ref = team.tasks.id_for(ref)
            in_queue = _place_in_queue(team, ref)
        receipt = team.receipts.of(ref).to_json()
    events = Team.history_of(options.team).about(ref)
    lines = list(map(_line, events))
    if receipt:
        lines.append(f"{receipt['receipt'].capitalize()}. {receipt['story']}")
    if in_queue:
        lines += merge_queue.lines(in_queue["queue"], team.tasks.by_id(max_age=60))
    shown = {"id": options.id, **receipt, **in_queue, "events": events}
    output.result(options.json, shown, "\n".join(lines))


def _place_in_queue(team: Team, task_id: str) -> Record:
    """The part of the merge queue that concerns the task. Empty if the task is not queued."""
    queue = team.merge_queue.status(team.tasks.by_id())
    entries = [entry for entry in queue["entries"] if entry["id"] == task_id]
    checks = [check for check in queue["checks"] if task_id in check["tasks"]]
    return {"queue": queue | {"entries": entries, "checks": checks}} if entries or checks else {}


def _line(event: Record) -> str:
    return f"{event['time']}  " + as_sentence(event).replace("\n", "\n    ")


COMMANDS = {
    "log": Command(
        log,
        argument("--search", default="", metavar="WORDS", help="events that hold all the words"),
        argument("--last", type=int, metavar="N", help="only the last N"),
        argument("--type", action="append", help="events whose type begins so, such as task"),
        argument("--member", metavar="NAME", help="events by or to this member"),
        switch("--follow", "go on as events come"),
        example='log --search "schema ada"',
    ),
    "follow": Command(follow, argument("name", metavar="NAME"), example="follow builder-1"),
    "why": Command(why, argument("id", metavar="ID"), example="why 3"),
}
