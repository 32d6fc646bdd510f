"""Records this version's formats in a new folder beside this file.

    PYTHONPATH=tests .venv/bin/python tests/store/released/record.py VERSION

A real run is killed while one task waits in the merge queue and another has a candidate at work.
The team is then written as files with their ledger, as an export and as a PostgreSQL dump.
"""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from crewpost import Team
from support import agents, native
from support.model import ScriptedModel, done, shell
from support.postgres import Server
from support.project import (
    Project,
    crewpost,
    crewpost_json,
    member_text,
    processes_under,
    tasks_text,
    until,
)
from support.repository import Repository

SHOWN = ["tasks list", "read bo --peek", "read team-lead --peek", "notes", "requests"]
SHOWN += [f"tasks show {number} --full" for number in range(4, 10)]

# Each author adds its name to the file that the task's subject names.
WORK = """
file=$(grep -o '"subject":"Do [a-z]*' | cut -d ' ' -f 2)
if [ "$file $CREWPOST_MEMBER" = "competing writer-2" ]; then touch ~/competing; sleep 600; fi
echo $CREWPOST_MEMBER >> $file
echo Wrote $file.
"""
TASKS = {
    "priced": {"for": "model", "check": "echo Checked."},
    "reviewed": {"for": "writer", "reviewer": "critic", "paths": ["reviewed"]},
    "failed": {"for": "writer", "check": "echo Broken.; false"},
    "chosen": {"for": "writer", "candidates": 2},
    "queued": {"for": "writer", "check": "touch ~/checking; sleep 600"},
    "competing": {"for": "writer", "candidates": 2},
}
TASKS["queued"]["after"] = TASKS["competing"]["after"] = ["priced", "reviewed", "chosen"]
STATES = ["merged", "merged", "failed", "merged", "queued", "competing"]


def use_by_hand():
    """What `test_released.py` goes on with: a message's key, a claim of task 3 and a request."""
    with closing(Team.create("crew")) as team:
        ada, _ = team.join("ada"), team.join("bo")
        ada.send("bo", "The parser is ready.", key="k")
        team.notes.add("Dates are UTC.", by="ada")
        ada.complete(ada.claim(team.tasks.add("Design the schema")), result="See schema.sql")
        team.tasks.cancel(team.tasks.add("Write a manual"))
        ada.claim(team.tasks.add("Write the API"))
        team.requests.submit_plan("ada", "A plan.", None)


def kill_a_run(project, model):
    agent = [sys.executable, str(Path(agents.__file__).with_name("acp_agent.py"))]
    project.write(
        'workspace = "worktree"\nsandbox = false\nmerge.parallel = 2\n'
        + member_text("model", "acp", command=agent)
        + "price = {input = 3, output = 15}\n"
        + member_text("writer", "command", command=["sh", "-c", WORK], count=2)
        + member_text("critic", "command", command=["echo", "Fine."], role="reviewer")
        + tasks_text(TASKS)
    )
    Repository(project.folder).commit()
    model.script("model", shell("echo model > priced"), *done("Wrote priced."))

    def is_ready():
        with closing(Team.open("crew")) as team:
            tasks = team.tasks.all()[3:]
        is_waiting = all((Path.home() / name).exists() for name in ("checking", "competing"))
        has_passed = tasks and any(each.state == "queued" for each in tasks[-1].entries)
        return is_waiting and has_passed and [task.state for task in tasks] == STATES

    project.start("--allow", "run:*")
    try:
        until(is_ready, 120)
    finally:
        project.close()
    until(lambda: not processes_under(Path.home()))


def rewrite_without_local_paths(ledger, folder):
    def neutral(text):
        for path, stand_in in ((folder, ""), (sys.prefix, "/usr"), (Path(__file__).parents[2], "")):
            text = text.replace(str(path), stand_in)
        return text

    for path in native.claude_folder().rglob("*.json"):
        path.write_text(neutral(path.read_text()))
    with closing(sqlite3.connect(ledger)) as database:
        [(version,)] = database.execute("PRAGMA user_version")
        script = "\n".join([*database.iterdump(), f"PRAGMA user_version = {version};"])
    ledger.unlink()
    with closing(sqlite3.connect(ledger)) as database:
        database.executescript(neutral(script))


def write_fixture(target, ledger, server):
    for path in native.claude_folder().rglob("*.json"):
        copy = target / "claude" / path.relative_to(native.claude_folder())
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, copy)
    shutil.copy(ledger, target)
    (target / ".gitattributes").write_text("* -text\n")
    crewpost("teams", "export", target / "export.jsonl")
    with closing(Team.open("crew")) as team:
        log = list(team.history.events())
    shown = {command: crewpost_json(*command.split()) for command in SHOWN} | {"log": log}
    (target / "shown.json").write_text(json.dumps(shown, indent=1) + "\n")

    url = os.environ["CREWPOST_STORE"] = server.new_database()
    crewpost("teams", "import", target / "export.jsonl")
    dump = [server.programs / "pg_dump", "--no-owner", "--no-privileges", url]
    lines = subprocess.check_output(dump, text=True).splitlines(keepends=True)
    noise = ("--", "\n", "\\restrict", "\\unrestrict")
    kept = [line for line in lines if not line.startswith(noise)]
    (target / "postgres.sql").write_text("".join(kept))


def record(target, folder, model, server):
    (folder / "home").mkdir()
    os.environ.clear()
    os.environ.update(
        HOME=f"{folder}/home",
        TMPDIR=str(folder),
        CLAUDE_CONFIG_DIR=f"{folder}/home/claude",
        CREWPOST_HOME=f"{folder}/home/state",
        CREWPOST_HOST="here",
        ANTHROPIC_BASE_URL=model.url,
        PATH="/usr/bin:/bin",
    )
    project = Project(folder / "project")
    os.chdir(project.folder)
    use_by_hand()
    kill_a_run(project, model)
    [ledger] = folder.glob("home/state/teams/*/*/ledger.db")
    rewrite_without_local_paths(ledger, folder)
    target.mkdir()
    write_fixture(target, ledger, server)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, ScriptedModel() as model, Server() as server:
        record(Path(__file__).with_name(sys.argv[1]), Path(scratch).resolve(), model, server)
