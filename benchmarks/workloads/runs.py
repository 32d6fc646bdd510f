"""A whole run of many short commands."""

import json
import subprocess
import sys
from pathlib import Path

from workloads import clock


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
