"""`doctor`, `config` and `cleanup`."""

import time
from itertools import chain

from crewpost.cli import output
from crewpost.cli.command import FAILED, Command, Options, argument, switch, team_of
from crewpost.errors import CrewpostError
from crewpost.model import stamps
from crewpost.model.jsontext import Record
from crewpost.team import settings
from crewpost.team.admin import retention
from crewpost.team.team import Team


def doctor(options: Options) -> int:
    from crewpost.backends import versions
    from crewpost.sandbox import bubblewrap
    from crewpost.team.admin.doctor import examine

    findings: list[Record] = []
    of_agents = ((None, finding) for finding in chain(versions.examine(), bubblewrap.examine()))
    for team, finding in chain(examine(options.team), of_agents):
        row = finding._asdict() | {"team": team, "fix": finding.fix is not None, "fixed": False}
        if options.fix and finding.fix:
            try:
                finding.fix()
                row["fixed"] = True
            except (CrewpostError, OSError) as error:
                row["remedy"] = f"The fix failed: {error}"
        findings.append(row)
    left = [row for row in findings if row["problem"] and not row["fixed"]]
    verdict = f"{output.counted(len(left), 'problem')}." if left else "No problems."
    fixable = [row for row in left if row["fix"]]
    if fixable and not options.fix:
        verdict += f" `crewpost doctor --fix` fixes {len(fixable)}."
    text = "\n".join([*map(_render_finding, findings), verdict])
    output.result(options.json, {"ok": not left, "findings": findings}, text)
    return FAILED if left else 0


def _render_finding(row: Record) -> str:
    text = f"{row['team']}: {row['text']}" if row["team"] else row["text"]
    if row["fixed"]:
        return output.brief(f"fixed: {text}", 400)
    label = "problem" if row["problem"] else "note"
    return f"{output.brief(f'{label}: {text}', 400)}\n{output.indented(row['remedy'])}"


def config(options: Options) -> None:
    found = {key: settings.get(key) for key in settings.KNOWN}
    found |= {f"aliases.{alias}": setting for alias, setting in settings.aliases().items()}
    try:
        team = team_of(options)
        found["core.identity"] = team.identity(options.identity)
        source = "--team" if options.team else found["core.default_team"].source
        found["core.default_team"] = settings.Setting(team.name, source)
    except CrewpostError as error:
        output.warn(str(error))
    rows = [
        (key, "" if value is None else str(value), source)
        for key, (value, source, _) in found.items()
    ]
    shown = {
        key.removeprefix("core."): {"value": s.value, "source": s.source}
        for key, s in found.items()
    }
    output.result(options.json, shown, output.table(rows))


def cleanup(options: Options) -> None:
    only = None if options.all_teams else team_of(options)
    teams = [only] if only else map(Team.open, Team.names())
    if options.all_teams and options.team:
        options.usage_error("give either --team or --all-teams")
    if options.older_than and not options.older_than.strip()[-1:].isalpha():
        options.usage_error("--older-than needs a unit, as in 90d")
    age = None if options.older_than is None else settings.seconds(options.older_than)
    moved = {team.name: retention.trim_inboxes(team, dry_run=options.dry_run) for team in teams}
    total = sum(count for inboxes in moved.values() for count in inboxes.values())
    verb = "Would move" if options.dry_run else "Moved"
    text = f"{verb} {output.counted(total, 'handled message')} to the ledger."
    gone = retention.Forgotten()
    if age is not None:
        with output.working("Going through the history"):
            gone = retention.forget(only, age, dry_run=options.dry_run)
        verb = "Would delete" if options.dry_run else "Deleted"
        events, logs = output.counted(gone.events, "event"), output.counted(gone.log_bytes, "byte")
        before = stamps.iso(max(time.time() - age, 0))
        text += f"\n{verb} {events} and {logs} of logs from before {before}."
    output.result(options.json, {"moved": moved, **gone._asdict()}, text)


COMMANDS = {
    "doctor": Command(doctor, switch("--fix", "fix what can be repaired safely"), example="doctor"),
    "config": Command(config, example="config"),
    "cleanup": Command(
        cleanup,
        argument("--older-than", metavar="TIME", help="also delete history and logs this old"),
        switch("--all-teams", "in every team, deleted ones too"),
        switch("--dry-run", "change nothing"),
        example="cleanup --older-than 90d --dry-run",
    ),
}
