"""Times `crewpost tasks import` on large backlogs, and prints a Markdown table.

    .venv/bin/python benchmarks/imports.py [ITEMS]

Each format gets a new team in a scratch home. Its items wait for each other in chains or groups.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

GROUP = 5


def spec_kit(numbers):
    lines = (
        f"- [ ] T{place:05} {'[P] ' if n % GROUP else ''}Build part {n} in src/{n}.py"
        for place, n in enumerate(numbers)
    )
    return "tasks.md", "\n".join(lines)


def kiro(numbers):
    lines = (f"- [ ] {n}. Build part {number}\n  - A detail" for n, number in enumerate(numbers, 1))
    return "tasks.md", "\n".join(lines)


def beads(numbers):
    def issue(number):
        links = [{"depends_on_id": f"b-{each}", "type": "blocks"} for each in _blockers(number)]
        return {"id": f"b-{number}", "title": f"Build part {number}", "dependencies": links}

    return "issues.jsonl", "\n".join(json.dumps(issue(number)) for number in numbers)


def task_master(numbers):
    tasks = [{"id": n, "title": f"Build part {n}", "dependencies": _blockers(n)} for n in numbers]
    return "tasks.json", json.dumps({"master": {"tasks": tasks}})


def _blockers(number):
    return [number - GROUP] if number > GROUP else []


def measure(make, count):
    with tempfile.TemporaryDirectory() as home:
        environment = {"HOME": home, "CREWPOST_HOME": f"{home}/state", "PATH": os.defpath}

        def seconds(*words):
            began = time.perf_counter()
            command = [sys.executable, "-m", "crewpost", *words]
            subprocess.run(command, cwd=home, env=environment, check=True, capture_output=True)
            return f"{time.perf_counter() - began:.1f}"

        def importing(numbers, *flags):
            name, text = make(numbers)
            Path(home, name).write_text(text)
            return seconds("tasks", "import", name, *flags)

        seconds("teams", "create", "crew")
        numbers = list(range(1, count + 1))
        with_one_more = [count + 1, *numbers]
        return [importing(numbers, "--dry-run"), *map(importing, (numbers, numbers, with_one_more))]


if __name__ == "__main__":
    items = int(sys.argv[1]) if sys.argv[1:] else 10_000
    print("| Seconds | Dry run | First import | Nothing is new | One new item at the top |")
    print("|---|---|---|---|---|")
    formats = {"Spec Kit": spec_kit, "Kiro": kiro, "Beads": beads, "Task Master": task_master}
    for title, make in formats.items():
        print(f"| {title} | {' | '.join(measure(make, items))} |", flush=True)
