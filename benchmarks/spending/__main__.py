"""Counts what crewpost and its last release spend, on the real agent CLIs and a scripted model.

    .venv/bin/python benchmarks/spending [AGENT...]

Each figure comes from one run in an empty home, and is counted by the model's server.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
CHECKOUT = HERE.parents[1]
sys.path.append(str(CHECKOUT / "tests"))

from support import agents  # noqa: E402

RELEASED_COMMIT = "ff7c32b"
AGENTS = ("claude", "codex", "gemini")
ROWS = {
    "limit": "Model calls during a usage limit of five hours, and seconds from its reset to work",
    "cap 1": "Spending past a cap, in model calls, with one member",
    "cap 3": "The same for each member, with three members",
    "tasks": "Input tokens of 30 tasks, and of the largest call",
}


def measure(source, agent, scenario):
    with tempfile.TemporaryDirectory() as home:
        environment = {
            "HOME": home,
            "TMPDIR": home,
            "CLAUDE_CODE_TMPDIR": home,
            "PATH": os.environ["PATH"],
            "LANG": "C.UTF-8",
            "PYTHONPATH": str(CHECKOUT / "tests"),
        }
        command = [sys.executable, HERE / "scenarios.py", source, agent, *scenario.split()]
        return subprocess.check_output(command, cwd=home, env=environment, text=True).strip()


def main():
    with tempfile.TemporaryDirectory() as released:
        archive = subprocess.check_output(["git", "archive", RELEASED_COMMIT, "src"], cwd=CHECKOUT)
        subprocess.run(["tar", "-x"], input=archive, cwd=released, check=True)
        print("| Measure | Agent | crewpost | crewpost 0.1.0 |\n|---|---|---|---|")
        for scenario, title in ROWS.items():
            for number, agent in enumerate(sys.argv[1:] or AGENTS):
                agents.installed(agent)
                ours, theirs = (
                    measure(Path(root, "src"), agent, scenario) for root in (CHECKOUT, released)
                )
                print(f"| {'' if number else title} | `{agent}` | {ours} | {theirs} |", flush=True)


main()
