"""The timed work. Runs in one side's own environment: `workloads.py SIDE WORKLOAD ARGUMENT...`.

Prints a JSON list of timings in milliseconds. Each workload checks that its work was done.
"""

import importlib
import json
import os
import random
import shutil
import subprocess
import sys
import threading
import time
from pathlib import Path


def texts(count, label="message"):
    return [f"{label}-{number} ".ljust(200, "x") for number in range(count)]


def clock(timings, call, *arguments):
    began = time.perf_counter()
    value = call(*arguments)
    timings.append((time.perf_counter() - began) * 1e3)
    return value


def _exchange(side, handled):
    side.fill(texts(handled, "old"), handled=True)
    sends, reads = [], []
    while len(reads) < 200 and sum(sends) < 5_000:
        for text in texts(5):
            clock(sends, side.send, text)
        assert sorted(clock(reads, side.read)) == texts(5)
    return sends, reads


def send(side, handled):
    return _exchange(side, handled)[0]


def read_five(side, handled):
    return _exchange(side, handled)[1]


def send_onto_unread(side, unread):
    side.fill(texts(unread, "old"), handled=False)
    timings = []
    for text in texts(60):
        clock(timings, side.send, text)
    assert len(side.read()) == unread + 60
    return timings


def send_batch(side, size):
    timings = []
    for _ in range(20):
        clock(timings, side.send_many, texts(size))
        assert len(side.read()) == size
    return timings


def drain(side, unread):
    side.fill(texts(unread), handled=False)
    timings = []
    assert len(clock(timings, side.read)) == unread
    assert not side.read()
    return timings


def _listen(side):
    return subprocess.Popen(side.listen_command(), stdout=subprocess.PIPE, text=True)


def wake(side, count):
    """From the start of a send until this process has the waiting reader's line."""
    listener, timings = _listen(side), []
    time.sleep(1)
    try:
        for text in texts(count):
            time.sleep(random.uniform(0.1, 0.15))
            sender = threading.Thread(target=side.send, args=[text])
            began = time.perf_counter()
            sender.start()
            while text not in (line := listener.stdout.readline()):
                assert line, "the listener ended"
            timings.append((time.perf_counter() - began) * 1e3)
            sender.join()
            if getattr(side, "listens_once", False):
                listener.communicate()
                listener = _listen(side)
    finally:
        listener.kill()
        listener.communicate()
    return timings


def idle_cpu(side, seconds):
    """Milliseconds of CPU for each second that a reader waits. Linux only."""

    def used():
        threads = Path(f"/proc/{listener.pid}/task").iterdir()
        return sum(int((thread / "schedstat").read_text().split()[0]) for thread in threads)

    listener = _listen(side)
    try:
        time.sleep(2)
        before = used()
        time.sleep(seconds)
        return [(used() - before) / 1e6 / seconds]
    finally:
        listener.kill()
        listener.communicate()


def _commands(side):
    def output(command):
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    sends, reads = [], []
    for text in texts(12):
        clock(sends, output, side.send_command(text))
        assert text in clock(reads, output, side.read_command())
    return sends, reads


def command_send(side):
    return _commands(side)[0]


def command_read(side):
    return _commands(side)[1]


def _board(side, size):
    """The second half of the tasks each wait for one of the first half."""
    roots = [side.add_task(f"root {number}", []) for number in range(size // 2)]
    for root in roots:
        side.add_task(f"after {root}", [root])
    return roots


def task_cycle(side, size):
    def cycle(root):
        side.add_task("one more", [root])
        side.claim(root)
        side.complete(root)

    timings = []
    for root in _board(side, size)[:40]:
        clock(timings, cycle, root)
    return timings


def list_ready(side, size):
    roots, timings = _board(side, size), []
    for _ in range(20):
        assert len(clock(timings, side.ready)) == len(roots)
    return timings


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
        person = ["-c", "user.name=Bench", "-c", "user.email=bench@example.com"]
        subprocess.run(["git", *person, *words], cwd=folder, check=True, capture_output=True)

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


def main(side, workload, *arguments):
    assert not os.listdir(Path.home()), "start this through run.py, which gives it an empty home"
    workloads = globals()
    if workload in ("tool_call", "member_memory"):
        workloads = vars(importlib.import_module("tools"))
    elif workload in ("operations", "observe"):
        workloads = vars(importlib.import_module("scale"))
    elif workload not in ("task_graph", "hook", "worktree_task"):
        side = importlib.import_module(f"sides.{side.replace('-', '_')}_side").Side()
    print(json.dumps(workloads[workload](side, *map(int, arguments))))


if __name__ == "__main__":
    main(*sys.argv[1:])
