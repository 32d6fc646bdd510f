"""`tasks import`, and the options by which it and `run` name a backlog."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from crewpost.cli import output
from crewpost.cli.command import Command, Options, argument, board_of, switch
from crewpost.errors import BadInput, NotFound
from crewpost.model.plaintext import brief
from crewpost.model.task import Task

# The parsers are imported late, so that the other `tasks` commands do not pay for them.
if TYPE_CHECKING:
    from crewpost.backlog.importing import Imported
    from crewpost.backlog.items import Backlog

_MOST_NOTICES = 30

OPTIONS = (
    argument(
        "--label",
        action="append",
        default=[],
        help="the forge's open issues that have this label; repeats, and all must fit",
    ),
    argument("--issue", action="append", default=[], type=int, metavar="N", help="repeats"),
    argument("--tag", help="the list in a Task Master file; default: the current one"),
    switch("--skip-optional", "leave out the items that are marked `- [ ]*`"),
)


def import_tasks(options: Options) -> None:
    from crewpost.backlog import importing

    if not (options.file or names_issues(options)):
        options.usage_error("give a backlog's file, --label LABEL or --issue N")
    try:
        team = board_of(options)
    except (NotFound, BadInput):
        if not options.dry_run:
            raise
        team = None
    tasks = importing.tasks_of(team.tasks) if team else []
    backlog = read(options, os.getcwd(), tasks)
    if team is None or options.dry_run:
        imported = importing.preview(backlog, tasks)
        lines = [*graph_of(imported, tasks), account(backlog, imported, "Would add")]
    else:
        imported = importing.apply(backlog, team.tasks, by=team.member(options.identity).name)
        lines = [account(backlog, imported, "Added")]
    for notice in notices(imported):
        output.warn(notice)
    output.result(options.json, [task.to_json() for task in imported.added], "\n".join(lines))


def names_issues(options: Options) -> bool:
    return bool(options.label or options.issue)


def read(options: Options, folder: str, board: Sequence[Task]) -> "Backlog":
    """The file or the issues that the options name."""
    if not names_issues(options):
        from crewpost.backlog import files

        return files.read(options.file, tag=options.tag, skip_optional=options.skip_optional)
    if options.file or options.tag or options.skip_optional:
        options.usage_error("--label and --issue go with no file, --tag or --skip-optional")

    from crewpost.backlog import issues
    from crewpost.forge.discovery import open_forge

    with output.working("Fetching the issues"), open_forge(folder) as forge:
        return issues.read(forge, labels=options.label, numbers=options.issue, board=board)


def account(backlog: "Backlog", imported: "Imported", verb: str) -> str:
    """Such as "Added 3 tasks from TODO.md (checklist). It also has 2 finished items."."""
    tag = f", tag {backlog.part}" if backlog.part else ""
    added = output.counted(len(imported.added), "task")
    sentences = [f"{verb} {added} from {backlog.name} ({backlog.format}{tag})."]
    counts = {
        "imported before": imported.known,
        "finished": imported.finished,
        "left out": imported.left_out,
    }
    others = [f"{count:,} {words}" for words, count in counts.items() if count]
    if others:
        sentences.append(f"Its other items: {', '.join(others)}.")
    return " ".join(sentences)


def notices(imported: "Imported") -> list[str]:
    """Warnings may be many, and must not crowd out what the import has done to the board."""
    return [*output.first_of(imported.warnings, _MOST_NOTICES), *imported.notices]


def graph_of(imported: "Imported", board: Sequence[Task]) -> list[str]:
    """The new tasks under their keys, with the tasks on the board that they wait for."""
    from crewpost.model import drawing

    if not imported.added:
        return []
    blockers = {blocker for task in imported.added for blocker in task.blocked_by}
    shown = [*(task for task in board if task.id in blockers), *imported.added]
    keyed = [task.replace(subject=f"[{task.key}] {brief(task.subject, 70)}") for task in shown]
    return [drawing.as_text({task.id: task for task in keyed})]


IMPORT = Command(
    import_tasks,
    argument(
        "file", metavar="FILE", nargs="?", help="a checklist, or Beads' or Task Master's file"
    ),
    *OPTIONS,
    switch("--dry-run", "draw the new tasks and their dependencies, and add none"),
    summary="add a backlog's open items, or those that are new in it",
    example="tasks import TODO.md --dry-run",
)
