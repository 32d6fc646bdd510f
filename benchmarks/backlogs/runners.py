"""The ways to work through a backlog. Each takes a scene, and returns a result."""

import json
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import installs

_LONGEST_SECONDS = 900


class Result(NamedTuple):
    """How one side did."""

    seconds: float
    landed: int
    checks: int
    turns: list[float]
    """When each of the agents' turns began."""


def crewpost(scene, parallel=1):
    return _team(scene, installs.this_checkout(), f"merge.parallel = {parallel}")


def released(scene):
    return _team(scene, installs.released(), "")


def mergetrain(scene):
    """mergetrain is only a queue, so its agents are started here, each in a new worktree."""
    program, origin = installs.mergetrain(), scene.home / "origin.git"
    scene.run(program, "init", "--project", "bench", "--write")
    if scene.backlog.check:
        settings = scene.repository / ".mergetrain.yaml"
        gates = "gates: [{name: tests, run: check}]"
        settings.write_text(settings.read_text().replace("gates: []", gates))
    scene.commit()
    scene.run("git", "init", "--quiet", "--bare", "--initial-branch=main", origin)
    scene.run("git", "remote", "add", "origin", origin)
    scene.run("git", "push", "--quiet", "--set-upstream", "origin", "main")
    adding = threading.Lock()

    def work_on(key):
        with adding:
            folder = _add_worktree(scene, key, "origin/main")
        _work_and_commit(scene, key, folder)
        scene.run(program, "enqueue", "--task", key, "--branch", key, "--auto", folder=folder)

    def is_busy():
        counts = json.loads(scene.run(program, "status", "--json"))["counts"]
        return counts["waiting"] + counts["running"] + counts["ready"] > 0

    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    command, began = [program, "daemon", "--interval", "1"], time.time()
    with subprocess.Popen(command, cwd=scene.repository, env=scene.environment, **quiet) as daemon:
        try:
            with ThreadPoolExecutor(scene.backlog.members) as agents:
                list(agents.map(work_on, scene.backlog.keys))
            while is_busy() and time.time() - began < _LONGEST_SECONDS:
                time.sleep(5)
        finally:
            daemon.terminate()
    # The time ends with its last push or check, so that it is not charged for this slow polling.
    ended = max([(origin / "refs/heads/main").stat().st_mtime, *scene.times("check-ends")])
    return _result(scene, ended - began, scene.landed_on("main", origin))


def make(scene):
    backlog = scene.backlog
    rules = [f"{key}: {' '.join(backlog.blockers(key))}\n\tagent {key}\n" for key in backlog.keys]
    (scene.repository / "Makefile").write_text(f"all: {' '.join(backlog.keys)}\n{''.join(rules)}")
    began = time.time()
    scene.run("make", f"-j{backlog.members}")
    return _result(scene, time.time() - began, len(scene.times("turns")))


def plain_git(scene):
    """One task after another: a new worktree, the work, a commit and a merge."""
    scene.commit()
    began = time.time()
    for key in scene.backlog.keys:
        _work_and_commit(scene, key, _add_worktree(scene, key, "main"))
        scene.run("git", "merge", "--quiet", key)
    return _result(scene, time.time() - began, scene.landed_on("main"))


def _team(scene, program, settings):
    backlog = scene.backlog
    lines = ['name = "bench"']
    if backlog.has_worktrees:
        lines += ['workspace = "worktree"', settings]
    if backlog.check:
        lines.append('check = "check"')
    lines += ["[members.w]", 'backend = "command"', 'command = ["agent"]']
    lines.append(f"count = {backlog.members}")
    for key in backlog.keys:
        lines += ["[[tasks]]", f'key = "{key}"', f'subject = "Write {key}"']
        lines += [f"attempts = {backlog.attempts}", f"after = {json.dumps(backlog.blockers(key))}"]
    (scene.repository / "team.toml").write_text("\n".join(lines))
    scene.commit()

    began = time.time()
    summary = json.loads(scene.run(program, "run", "team.toml", "--json", check=False))
    seconds = time.time() - began
    if backlog.has_worktrees:
        return _result(scene, seconds, scene.landed_on("crewpost/bench"))
    return _result(scene, seconds, sum(t["outcome"] == "completed" for t in summary["tasks"]))


def _add_worktree(scene, key, start):
    folder = scene.home / f"worktree-{key}"
    scene.run("git", "worktree", "add", "--quiet", "--no-track", "-b", key, folder, start)
    return folder


def _work_and_commit(scene, key, folder):
    scene.run("agent", key, folder=folder)
    scene.run("git", "add", "--all", folder=folder)
    scene.run("git", "commit", "--quiet", f"--message={key}", folder=folder)


def _result(scene, seconds, landed):
    return Result(seconds, landed, len(scene.times("checks")), scene.times("turns"))
