"""Reviewing a team's work through each interface, on a small board and on a very large one."""

import json
import os
import statistics
import subprocess
import urllib.request
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from workloads import PROGRAM, clock

_LINES = 500


def _git(*words, given=None):
    return subprocess.run(["git", *words], input=given, check=True, capture_output=True).stdout


def _run_one_task(files):
    """A real run of one task, which adds that many files of 500 lines."""
    from support.project import Project
    from support.repository import Repository
    from support.shell_team import write_team

    project = Project(Path.home() / "project")
    lines = f'seq -f "line %g of file $n" {_LINES}'
    script = f"mkdir large; for n in $(seq {files}); do {lines} > large/$n; done"
    write_team(project, Repository(project.folder), {"large": script}, top='check = "echo passed"')
    project.run()
    return project.folder


def _commits(folder, count):
    """Adds a commit of 20 lines for each task to the team's branch."""
    stream = ["reset refs/heads/crewpost/crew\nfrom refs/heads/crewpost/crew^0\n"]
    for number in range(count):
        text = "".join(f"line {line} of task {number}\n" for line in range(20))
        stream.append(
            "commit refs/heads/crewpost/crew\ncommitter T <t@example.com> 0 +0000\ndata 4\nTask\n"
            f"M 644 inline {number % 100}/{number}\ndata {len(text)}\n{text}\n"
        )
    _git("-C", folder, "fast-import", "--quiet", given="".join(stream).encode())
    return (
        _git("-C", folder, "rev-list", "--reverse", f"-{count}", "crewpost/crew").decode().split()
    )


def _copy_the_task(folder, count):
    """Further tasks with the records of the real one. One in a hundred has failed."""
    from crewpost import Team
    from crewpost.model.task import FAILED_OWNER, State
    from crewpost.team.tasks.new_tasks import NewTask
    from crewpost.team.tasks.transitions import Transition

    team = Team.open("crew")
    real, [whole] = team.tasks.get("large"), team.attempts.whole("1")
    added = team.tasks.add_many([NewTask(f"Task {number}") for number in range(count)])
    below = real.work.merged_as
    for task, commit in zip(added, _commits(folder, count), strict=True):
        work = real.work.replace(commit=commit, merged_as=commit, result="It is done. " * 30)
        copy = task.replace(state=State.MERGED, work=work, owner=real.owner)
        if int(task.id) % 100 == 0:
            work = work.replace(merged_as=None)
            copy = task.replace(state=State.FAILED, work=work, owner=FAILED_OWNER, error="No.")
        team.tasks.change(task, lambda _, copy=copy: Transition(copy))
        attempt = whole.attempt.replace(task=task.id, base=below, commit=commit)
        team.store.ledger.attempts.put([attempt])
        check = whole.checks[0].replace(id=commit, output="test_a.py ......\n" * 100)
        team.attempts.record_check(check, [(task.id, attempt.number)], "crewpost")
        below = commit


def timings(_side, tasks):
    """The median milliseconds of each feature, by its name."""
    folder = _run_one_task(files=tasks // 5)
    _copy_the_task(folder, tasks - 1)
    os.chdir(folder)
    figures = {}
    with ExitStack() as stack:
        for name, call in [*_library(), *_commands(), *_tools(stack), *_page(stack)]:
            each = []
            for _ in range(3):
                assert clock(each, call)
            figures[name] = statistics.median(each)
    # These change the team, so each is timed once.
    for line in ("tasks reject 2 --reason=No", "land"):
        each = []
        clock(each, _command, line)
        figures[f"CLI: `{line.partition(' --')[0]}`"] = each[0]
    return figures


def _library():
    from crewpost import Team
    from crewpost.report import building
    from crewpost.report.changes import Changes

    team = Team.open("crew")
    yield "Library: `status`", team.status
    yield "Library: build the report", lambda: building.build(team, Changes.open(team))


def _command(line):
    return subprocess.check_output([*PROGRAM, *line.split()])


def _commands():
    reports = [f"report --format {form}" for form in ("markdown", "html", "junit")]
    for line in (
        "status",
        "tasks show 2 --full",
        "report",
        *reports,
        "diff 2",
        "diff large",
        "diff",
    ):
        yield f"CLI: `{line}`", partial(_command, line)


def _tools(stack):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 1, "text": True}
    server = stack.enter_context(subprocess.Popen([*PROGRAM, "mcp"], **pipes))

    def tell(method, **fields):
        print(json.dumps({"jsonrpc": "2.0", "method": method, **fields}), file=server.stdin)

    def ask(method, **params):
        tell(method, id=1, params=params)
        return json.loads(server.stdout.readline())["result"]

    def board(**arguments):
        return not ask("tools/call", name="board", arguments=arguments)["isError"]

    client = {"name": "bench", "version": "1"}
    ask("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=client)
    tell("notifications/initialized")
    yield "MCP: `board`", board
    yield "MCP: `board` for one task", partial(board, id="2")


def _page(stack):
    command = [*PROGRAM, "web", "--json"]
    server = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
    stack.callback(server.kill)
    link = json.loads(server.stdout.readline())["url"]

    def fetch(path):
        with urllib.request.urlopen(link.replace("/?", f"{path}?team=crew&")) as answer:
            return answer.read()

    pages = {"overview": "/", "task 2": "/tasks/2", "large task": "/tasks/1", "report": "/report"}
    for name, path in pages.items():
        yield f"Page: {name}", partial(fetch, path)
