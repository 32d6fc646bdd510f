"""Whole commands: a run, and a hook."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

from workloads import PROGRAM, clock


def task_graph(runner, size):
    """Layers of 16 commands of 50 ms, each waiting for two of the layer before; 8 at a time."""
    blockers = {
        n: sorted({n - 16, n // 16 * 16 - 16 + (n + 1) % 16}) if n >= 16 else []
        for n in range(size)
    }
    if runner == "make":
        names = " ".join(f"t{n}" for n in blockers)
        rules = [
            f"t{n}: {' '.join(f't{b}' for b in after)}\n\t@sleep 0.05"
            for n, after in blockers.items()
        ]
        Path("Makefile").write_text("\n".join([f".PHONY: all {names}", f"all: {names}", *rules]))
        command = ["make", "-j8"]
    else:
        head = 'name = "bench"\n[members.w]\nbackend = "command"\ncount = 8\n'
        head += 'command = ["sleep", "0.05"]'
        keys = {n: json.dumps([f"t{b}" for b in after]) for n, after in blockers.items()}
        tasks = [f'[[tasks]]\nkey = "t{n}"\nsubject = "Task {n}"\nafter = {keys[n]}' for n in keys]
        Path("team.toml").write_text("\n".join([head, *tasks]))
        command = [str(Path(sys.executable).with_name("crewpost")), "run", "team.toml"]
    timings = []
    clock(timings, lambda: subprocess.run(command, check=True, capture_output=True))
    return timings


def worktree_task(side, count):
    """For each task that adds a file to a repository of some 200 files, start-up included."""

    def git(*words, folder="repository"):
        user = ["-c", "user.name=Bench", "-c", "user.email=bench@example.com"]
        subprocess.run(["git", *user, *words], cwd=folder, check=True, capture_output=True)

    def by_hand():
        for number in range(count):
            git("worktree", "add", "-b", f"task-{number}", f"../tree-{number}")
            subprocess.run(["mktemp", "made-XXXXXXXX"], cwd=f"tree-{number}", capture_output=True)
            git("add", "--all", folder=f"tree-{number}")
            git("commit", "--message=Task", folder=f"tree-{number}")
            git("merge", f"task-{number}")

    for package in ("asyncio", "email", "encodings", "json", "xml"):
        source, ignored = Path(os.__file__).parent / package, shutil.ignore_patterns("__pycache__")
        shutil.copytree(source, f"repository/{package}", ignore=ignored)
    head = 'name = "bench"\nworkspace = "worktree"\n[members.w]\nbackend = "command"\n'
    tasks = "".join(f'[[tasks]]\nsubject = "Task {number}"\n' for number in range(count))
    Path("repository/team.toml").write_text(f'{head}command = ["mktemp", "made-XXXXXXXX"]\n{tasks}')
    for words in (["init"], ["add", "--all"], ["commit", "--message=Start"]):
        git(*words)
    command, timings = [sys.executable, "-m", "crewpost", "run", "repository/team.toml"], []
    clock(timings, by_hand if side == "git" else lambda: subprocess.check_output(command))
    git("cat-file", "-e", f"{'HEAD' if side == 'git' else 'crewpost/bench'}~{count}")
    return [timings[0] / count]


def hook(side):
    """The installed hook, in a session that is a member and has no mail."""
    command = [sys.executable, "-c", "pass"]
    options = {"input": b'{"session_id": "bench"}', "check": True, "capture_output": True}
    if side == "crewpost":
        from crewpost import Team

        Team.create("bench").join("ada")
        time.sleep(0.1)
        options["env"] = os.environ | {"CREWPOST_MEMBER": "ada"}
        command = [sys.executable, "-P", "-m", "crewpost", "hook", "claude"]
        assert b"You are ada" in subprocess.run([*command, "SessionStart"], **options).stdout
        command.append("PostToolUse")
    timings = []
    for _ in range(40):
        assert not clock(timings, lambda: subprocess.run(command, **options)).stdout
    return timings


def long_run(_side, *marks):
    """The supervisor's MB after so many turns on mail."""
    import psutil

    from crewpost import Team

    Path("team.toml").write_text(
        'name = "bench"\n[members.m]\nbackend = "command"\ncommand = ["cat"]'
    )
    started = subprocess.check_output([*PROGRAM, "run", "team.toml", "--detach", "--json"])
    supervisor, user = psutil.Process(json.loads(started)["pid"]), Team.open("bench").member()
    sizes = []
    try:
        for turn in range(1, max(marks) + 1):
            user.send("m", "x" * 200)
            with user.receive(timeout=30) as replies:
                assert replies
            sizes += [supervisor.memory_info().rss / 1e6] * (turn in marks)
    finally:
        supervisor.terminate()
        psutil.wait_procs([supervisor], 10)
    return sizes
