"""Driving the CLI as a user does, and a folder with a team file to run."""

import json
import os
import subprocess
import sys
import textwrap
import time
from contextlib import suppress
from pathlib import Path

import psutil

from crewpost import Team

PROGRAM = [sys.executable, "-m", "crewpost"]


def crewpost(*arguments, status=0, **options):
    done = subprocess.run(
        [*PROGRAM, *map(str, arguments)],
        capture_output=True,
        text=True,
        **({"stdin": subprocess.DEVNULL} if "input" not in options else {}) | options,
    )
    assert "\nTraceback" not in f"\n{done.stderr}", done.stderr
    assert done.returncode == status, done.stdout + done.stderr
    return done


def crewpost_json(*arguments, **options):
    return json.loads(crewpost(*arguments, "--json", **options).stdout)


def until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(0.02)
    return value


def requests():
    return Team.open("crew").requests.open()


def request_for(host):
    """Waits for a request for this host. No test may approve a host that is not its own."""
    [asked] = until(requests)
    assert asked.subject == f"Network: {host}"
    return asked


def process_of(name):
    return Team.open("crew").presence.activity(name).process


def state_of(name, team="crew"):
    return {m["name"]: m["state"] for m in Team.open(team).status()["members"]}.get(name)


def events(kind):
    return [event for event in Team.open("crew").history.events() if event["type"] == kind]


def member_text(name, backend, **keys):
    if backend == "acp":
        keys = {"command": ["acp-agent"], "always_asks": True} | keys
    if backend == "claude-agent-acp":
        backend, keys = "acp", {"command": [backend], "always_asks": True} | keys
    lines = [f"{key} = {json.dumps(value)}\n" for key, value in keys.items()]
    return f'[members.{name}]\nbackend = "{backend}"\n{"".join(lines)}'


def _started_under(home):
    """Those that were started with this scratch home, the test itself aside."""
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.pid != os.getpid() and process.environ().get("HOME") == str(home):
                yield process, process.cmdline()


def processes_under(home):
    return [command for _, command in _started_under(home)]


def end_processes_under(home):
    for process, _ in _started_under(home):
        with suppress(psutil.Error):
            process.kill()


class Project:
    def __init__(self, folder: Path):
        folder.mkdir()
        self.folder = folder
        self.file = folder / "team.toml"
        self._started = []

    def __truediv__(self, name):
        return self.folder / name

    def write(self, text, name="crew"):
        self.file.write_text(f'name = "{name}"\n{textwrap.dedent(text)}')

    def program(self, body, tasks, member="", count=1):
        """A team of `worker`, a Python program in which `task` is its input."""
        head = "import json, os, pathlib, subprocess, sys, time\ntask = json.load(sys.stdin)\n"
        wait = (
            "def wait_for(name):\n"
            "    while not os.path.exists(name): time.sleep(0.01)\n"
            "def note(name, value):\n"
            "    with open(name, 'a') as file: print(json.dumps(value), file=file)\n"
        )
        (self / "work.py").write_text(head + wait + textwrap.dedent(body))
        self.write(
            f'[members.worker]\nbackend = "command"\ncount = {count}\n'
            f'command = ["python", "-S", "work.py"]\n{member}\n{tasks_text(tasks)}'
        )

    def notes(self, name):
        text = (self / name).read_text() if (self / name).exists() else ""
        return [json.loads(line) for line in text.splitlines(keepends=True) if line.endswith("\n")]

    def run(self, *flags, status=0):
        return outcomes(crewpost_json("run", self.file, *flags, status=status))

    def run_with(self, module, **constants):
        """A run in which constants of one of the product's modules have other values."""
        code = f"import sys, {module}; vars({module}).update({constants})\n"
        code += "from crewpost.cli import main; sys.exit(main.main(sys.argv[1:]))"
        command = [sys.executable, "-c", code, "run", self.file, "--json"]
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        return outcomes(json.loads(done.stdout))

    def start(self, *flags, program=PROGRAM):
        """In the background, with its progress in `self.progress()`."""
        with open(self.folder.parent / "progress.txt", "w") as progress:
            process = subprocess.Popen(
                [*program, "run", self.file, "--json", *flags],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=progress,
                text=True,
            )
        self._started.append(process)
        until(lambda: "Running" in self.progress() or process.poll() is not None)
        return process

    def finish(self, process, status=0):
        printed = process.communicate(timeout=90)[0]
        assert "Traceback" not in self.progress(), self.progress()
        assert process.returncode == status, printed + self.progress()
        return outcomes(json.loads(printed))

    def progress(self):
        return (self.folder.parent / "progress.txt").read_text()

    def close(self):
        for process in self._started:
            process.kill()
            process.communicate()


def tasks_text(tasks):
    """From `{key: {field: value}}`."""
    return "".join(
        f'\n[[tasks]]\nkey = "{key}"\n'
        + "".join(
            f"{k} = {json.dumps(v)}\n" for k, v in ({"subject": f"Do {key}"} | fields).items()
        )
        for key, fields in tasks.items()
    )


class Outcomes(dict):
    """A run's tasks by key, with the whole summary as `.summary`."""


def outcomes(summary):
    tasks = Outcomes((task["key"] or task["id"], task) for task in summary.get("tasks", ()))
    tasks.summary = summary
    return tasks
