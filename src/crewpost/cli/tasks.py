"""`tasks`."""

from collections.abc import Sequence

from crewpost.cli import backlog, output, task_details
from crewpost.cli.command import (
    NOTHING_CAME,
    Command,
    Options,
    argument,
    board_of,
    seconds,
    switch,
)
from crewpost.model import graph, stamps, usage
from crewpost.model.plaintext import listed
from crewpost.model.task import Task
from crewpost.team.member import Member
from crewpost.team.team import Team


def add(options: Options) -> None:
    me = _me(options)
    task = me.team.tasks.add(
        options.subject,
        options.description,
        after=options.after,
        group=options.group,
        paths=options.path,
        reviewer=options.reviewer,
        candidates=options.candidates,
        by=me.name,
    )
    _report(task, "Added", options)


def edit(options: Options) -> None:
    me = _me(options)
    fields = {name: getattr(options, name) for name in ("subject", "description")}
    fields = {name: value for name, value in fields.items() if value is not None}
    if options.after or options.not_after:
        current = me.team.tasks.get(options.id).blocked_by
        dropped = {me.team.tasks.id_for(blocker) for blocker in options.not_after}
        added = map(me.team.tasks.id_for, options.after)
        fields["after"] = [blocker for blocker in (*current, *added) if blocker not in dropped]
    if not fields:
        options.usage_error("say what to change")
    _report(me.team.tasks.edit(options.id, by=me.name, **fields), "Edited", options)


def list_tasks(options: Options) -> None:
    team = board_of(options)
    _list(
        team, team.tasks.ready() if getattr(options, "ready", False) else team.tasks.all(), options
    )


def critical_path(options: Options) -> None:
    team = board_of(options)
    _list(team, team.tasks.critical_path(), options)


def draw(options: Options) -> None:
    drawing = board_of(options).tasks.draw(options.format)
    output.result(options.json, {"format": options.format, "graph": drawing}, drawing)


def show(options: Options) -> None:
    team = board_of(options)
    task = team.tasks.get(options.id)
    inputs, attempts = team.tasks.inputs(task), team.attempts.whole(task.id)
    used = usage.as_json(team.attempts.usage_of(task.id))
    details = {"inputs": inputs, "usage": used, "history": [each.to_json() for each in attempts]}
    lines = task_details.describe(task, team.tasks.standing(task), inputs, used)
    for attempt in attempts:
        lines += task_details.describe_attempt(attempt, in_full=options.full)
    if not options.full and any(each.steps or each.checks for each in attempts):
        lines.append("Add --full to see every step, and the whole output of each check.")
    if attempts and not graph.is_unfinished(task):
        trimmed = team.history.trimmed_to()
        if trimmed and stamps.iso(attempts[0].attempt.started) < trimmed:
            lines.append(f"`cleanup` has deleted any steps and checks from before {trimmed}.")
    output.result(options.json, task.to_json() | details, "\n".join(lines))


def assign(options: Options) -> None:
    me = _me(options)
    _report(me.team.tasks.assign(options.id, options.member, by=me.name), "Assigned", options)


def claim(options: Options) -> int:
    me = _me(options)
    task = me.claim(options.id, ttl=options.ttl)
    if task is None:
        output.result(options.json, None, "No task is ready.")
        return NOTHING_CAME
    claimed = task.to_json() | {"inputs": me.team.tasks.inputs(task)}
    output.result(options.json, claimed, f"Claimed {output.brief(task.label)} (fence {task.fence})")
    return 0


def renew(options: Options) -> None:
    task = _me(options).renew(options.id, options.ttl, fence=options.fence)
    _report(task, "Renewed", options)


def release(options: Options) -> None:
    _report(
        _me(options).release(options.id, fence=options.fence),
        "Released",
        options,
    )


def done(options: Options) -> None:
    task = _me(options).complete(options.id, options.result, fence=options.fence)
    _report(task, "Completed", options)


def fail(options: Options) -> None:
    task = _me(options).fail(options.id, options.reason, fence=options.fence)
    _report(task, "Failed", options)


def retry(options: Options) -> None:
    me = _me(options)
    board = me.team.tasks
    dependants = board.reopened_with(board.get(options.id))
    task = board.retry(options.id, options.reason, by=me.name)
    notes = []
    if dependants:
        notes.append(f"The tasks that wait for it are open again too: {_ids(dependants)}.")
    _report(task, "Reopened", options, notes)


def cancel(options: Options) -> None:
    me = _me(options)
    task = me.team.tasks.cancel(options.id, by=me.name)
    notes = []
    if dependants := me.team.tasks.cancelled_with(task):
        notes.append(f"The tasks that waited for it are cancelled too: {_ids(dependants)}.")
    _report(task, "Cancelled", options, notes + _where_work_stays(task))


def accept(options: Options) -> None:
    from crewpost.runtime import detached
    from crewpost.runtime.merge import accepting

    team = board_of(options)
    by = team.member(options.identity).name
    with output.working("Merging"):
        task = accepting.accept(team, detached.hosting(team, {}), options.id, by=by)
    _report(task, "Accepted and merged", options)


def reject(options: Options) -> None:
    from crewpost.runtime import detached
    from crewpost.runtime.merge import rejecting

    team = board_of(options)
    by, settings = team.member(options.identity).name, detached.hosting(team, {})
    with output.working("Checking the branch without that work"):
        task, dependants = rejecting.reject(team, settings, options.id, options.reason, by=by)
    lines = [f"Rejected {output.brief(task.label)}. The team does it again when it next runs."]
    if dependants:
        lines.append(f"The tasks that build on it are open again too: {_ids(dependants)}.")
    output.result(options.json, task.to_json(), "\n".join(lines))


def delete(options: Options) -> None:
    me = _me(options)
    task = me.team.tasks.delete(options.id, by=me.name)
    _report(task, "Deleted", options, _where_work_stays(task))


def _me(options: Options) -> Member:
    return board_of(options).member(options.identity)


def _report(task: Task, verb: str, options: Options, notes: Sequence[str] = ()) -> None:
    lines = [f"{verb} {output.brief(task.label)}", *notes]
    output.result(options.json, task.to_json(), "\n".join(lines))


def _ids(tasks: list[Task]) -> str:
    return listed([f"#{task.id}" for task in tasks])


def _where_work_stays(task: Task) -> list[str]:
    if task.work and task.work.merged_as:
        return [f"Its commit {task.work.merged_as[:10]} stays on the team's branch."]
    if task.work and task.work.commit:
        return [f"Its work stays on the branch {task.work.branch}."]
    return []


def _list(team: Team, tasks: list[Task], options: Options) -> None:
    if options.json:
        output.show_json([task.to_json() for task in tasks])
        return
    lookup = team.tasks.by_id(max_age=60).get
    rows = [
        (
            f"#{task.id}",
            graph.standing(task, lookup),
            task.member or "",
            output.brief(task.subject, 70) + _after(graph.open_blockers(task, lookup)),
        )
        for task in tasks
    ]
    output.show(output.table(rows) or "No tasks.")


def _after(blockers: list[str]) -> str:
    return f" (after {output.brief(', '.join(f'#{b}' for b in blockers), 40)})" if blockers else ""


_ID = argument("id", metavar="ID")
_FENCE = argument("--fence", type=int, help="refuse unless this claim is still the latest")
_AFTER = argument("--after", action="append", default=[], metavar="ID", help="a blocker; repeats")
_TTL = {"type": seconds, "metavar": "SECONDS", "help": "let others take over after this long"}

COMMANDS = {
    "tasks": Command(
        list_tasks,
        example='tasks add "Write the API" --after 1',
        under={
            "add": Command(
                add,
                argument("subject", metavar="SUBJECT"),
                argument("--description", default="", help="all that its member needs to know"),
                _AFTER,
                argument("--for", dest="group", metavar="NAME", help="a member or role"),
                argument("--path", action="append", default=[], help="a file it touches; repeats"),
                argument("--reviewer", metavar="NAME", help="who approves its diff"),
                argument(
                    "--candidates",
                    type=int,
                    default=1,
                    metavar="N",
                    help="how many members try it at once",
                ),
                summary="add a task",
                example='tasks add "Write the API" --after 1 --for builder',
            ),
            "import": backlog.IMPORT,
            "list": Command(
                list_tasks,
                switch("--ready", "only what can be claimed"),
                summary="list tasks",
                example="tasks list --ready",
            ),
            "show": Command(
                show,
                _ID,
                switch("--full", "with every step, and the whole output of each check"),
                summary="show a task with its inputs, its result and its attempts",
                example="tasks show 1",
            ),
            "graph": Command(
                draw,
                argument(
                    "--format",
                    choices=["text", "mermaid", "dot"],
                    default="text",
                    help="default: text",
                ),
                summary="draw the dependencies",
                example="tasks graph --format mermaid",
            ),
            "critical-path": Command(
                critical_path,
                summary="the longest chain of open tasks",
                example="tasks critical-path",
            ),
            "edit": Command(
                edit,
                _ID,
                argument("--subject", help="one line"),
                argument("--description", help="all that its member needs to know"),
                _AFTER,
                argument(
                    "--not-after", action="append", default=[], metavar="ID", help="drop a blocker"
                ),
                summary="change a task's words or blockers",
                example="tasks edit 2 --not-after 1",
            ),
            "assign": Command(
                assign,
                _ID,
                argument("member", metavar="MEMBER"),
                summary="give a member a task",
                example="tasks assign 2 ada",
            ),
            "claim": Command(
                claim,
                argument("id", metavar="ID", nargs="?"),
                argument("--ttl", **_TTL),
                summary="take a task, or the next ready one",
                example="tasks claim --as ada --ttl 600",
            ),
            "renew": Command(
                renew,
                _ID,
                argument("--ttl", required=True, **_TTL),
                _FENCE,
                summary="extend a claim",
                example="tasks renew 1 --as ada --ttl 600",
            ),
            "release": Command(
                release, _ID, _FENCE, summary="put a task back", example="tasks release 1"
            ),
            "done": Command(
                done,
                _ID,
                argument("--result", metavar="TEXT", help="what its dependants are given"),
                _FENCE,
                summary="complete a task",
                example='tasks done 1 --as ada --result "See schema.sql"',
            ),
            "fail": Command(
                fail,
                _ID,
                argument("--reason", metavar="TEXT", default="", help="why it failed"),
                _FENCE,
                summary="mark a task as failed",
                example='tasks fail 1 --as ada --reason "No database."',
            ),
            "retry": Command(
                retry,
                _ID,
                argument(
                    "--reason", metavar="TEXT", default="", help="what the next attempt is told"
                ),
                summary="reopen a failed or cancelled task",
                example="tasks retry 1",
            ),
            "cancel": Command(
                cancel,
                _ID,
                summary="drop an open task, and those that wait for it",
                example="tasks cancel 2",
            ),
            "accept": Command(
                accept,
                _ID,
                summary="merge a task's work in spite of its check or reviewer",
                example="tasks accept 2",
            ),
            "reject": Command(
                reject,
                _ID,
                argument(
                    "--reason", metavar="TEXT", required=True, help="what the next attempt is told"
                ),
                summary="send a task's work back, and take it off the team's branch if it is there",
                example='tasks reject 1 --reason "Keep the old column."',
            ),
            "delete": Command(delete, _ID, summary="remove a task", example="tasks delete 2"),
        },
    )
}
