"""Times crewpost beside its peers and prints a Markdown table.

    python3 benchmarks/run.py [--rounds N] [WORD...]

Each side is installed in its own environment under `.tools/`. The sides take turns, each in a new,
empty home. With words, only the rows that hold one of them are run; the later tables are
`page` and `features`.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import zlib
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).resolve().parent
ENVIRONMENTS = HERE.parent / ".tools" / "benchmarks"
PEERS = {"cc-team": "cc-team==0.1.0", "hcom": "hcom==0.7.31"}
TOOLS = "pytest", "playwright"


class Row(NamedTuple):
    title: str
    workload: str
    peer: str
    goal: float | None
    """How many times faster than the peer crewpost means to be."""
    durability: str = "power"
    tail: bool = False


ROWS = [
    Row("Send, the first 1,000", "mail.send 0", "cc-team", 2),
    Row("Send after 10,000 handled", "mail.send 10000", "cc-team", 50),
    Row("Wake a waiting reader", "mail.wake 100", "hcom", 2, tail=True),
    Row("CLI send", "mail.command_send", "cc-team", 2),
    Row("CLI send, beside Rust", "mail.command_send", "hcom", None),
    Row("Add, claim and complete among 2,000 tasks", "board.task_cycle 2000", "cc-team", 5),
    Row("Run 400 commands of 50 ms, 8 at a time", "runs.task_graph 400", "make", 1 / 1.2),
]


def install(side):
    folder = ENVIRONMENTS / side
    pip = [folder / "bin" / "python", "-m", "pip", "install", "--quiet", "--quiet"]
    stamp = folder / f"installed-{zlib.crc32((HERE.parent / 'requirements.lock').read_bytes())}"
    if not stamp.exists():
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        wanted = (
            [PEERS[side]]
            if side in PEERS
            else ["-c", HERE.parent / "requirements.lock", HERE.parent, *TOOLS]
        )
        subprocess.run([*pip, *wanted], check=True)
        stamp.touch()
    elif side == "crewpost":
        subprocess.run([*pip, "--no-deps", "--force-reinstall", HERE.parent], check=True)


def measure(side, row):
    python = ENVIRONMENTS / (side if side in PEERS else "crewpost") / "bin" / "python"
    # Beside the checkout, since a temporary folder may be in memory, where a sync costs nothing.
    with tempfile.TemporaryDirectory(dir=ENVIRONMENTS) as home:
        environment = {
            "HOME": home,
            "TMPDIR": home,
            "PATH": "/usr/bin:/bin",
            "LANG": "C.UTF-8",
            "PYTHONPATH": f"{HERE}:{HERE.parent / 'tests'}",
            "CREWPOST_DURABILITY": row.durability,
        }
        command = [python, "-m", "workloads", side, *row.workload.split()]
        done = subprocess.run(
            command,
            cwd=home,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            check=True,
        )
    return json.loads(done.stdout)


def ninety_ninth(timings):
    return sorted(timings)[round(0.99 * (len(timings) - 1))]


def report(row, rounds):
    pairs = []
    for number in range(rounds):
        sides = ["crewpost", row.peer][:: -1 if number % 2 else 1]
        timings = {side: measure(side, row) for side in sides}
        pairs.append((timings["crewpost"], timings[row.peer]))
    ours, theirs = ([t for pair in pairs for t in pair[side]] for side in (0, 1))
    second = ninety_ninth if row.tail else statistics.mean
    ratios = [figure(theirs) / figure(ours) for figure in (statistics.median, second)]
    by_round = [statistics.median(peer) / statistics.median(own) for own, peer in pairs]
    goal = f"{row.goal:.2g}x, {'met' if min(ratios) >= row.goal else 'MISSED'}" if row.goal else ""
    cells = [
        row.title + (" (median / p99)" if row.tail else ""),
        f"{statistics.median(ours):.4g} / {second(ours):.4g}",
        f"{row.peer} {statistics.median(theirs):.4g} / {second(theirs):.4g}",
        f"{ratios[0]:.2f}x / {ratios[1]:.2f}x",
        f"{min(by_round):.2f} to {max(by_round):.2f}",
        goal,
    ]
    print("| " + " | ".join(cells) + " |", flush=True)


def report_page():
    row = Row("", "page.timings", "tenth", None)
    large, small = measure("crewpost", row), measure("tenth", row)
    print("\n| ms until it is drawn, median (slowest) | 20 members | 200 members | Ratio |")
    print("|---|---|---|---|")
    for name in large:
        cells = [f"{median:.0f} ({slowest:.0f})" for median, slowest in (small[name], large[name])]
        print(f"| {name} | {' | '.join(cells)} | {large[name][0] / small[name][0]:.1f} |")


def report_features():
    rows = [Row("", f"features.timings {tasks}", "", None, "process") for tasks in (10, 10_000)]
    small, large = (measure("crewpost", row) for row in rows)
    print("\n| ms | 10 tasks | 10,000 tasks |\n|---|---|---|")
    for name in large:
        print(f"| {name} | {small[name]:,.0f} | {large[name]:,.0f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("words", nargs="*")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    words = [word.lower() for word in options.words] or [""]
    rows = [row for row in ROWS if any(word in row.title.lower() for word in words)]
    for side in ["crewpost", *sorted({row.peer for row in rows} & PEERS.keys())]:
        install(side)
    print("| Work | crewpost, ms (median / mean) | Peer, ms | Times faster | By round | Goal |")
    print("|---|---|---|---|---|---|")
    for row in rows:
        report(row, options.rounds)
    for name, table in {"page": report_page, "features": report_features}.items():
        if any(word in name for word in words):
            table()


if __name__ == "__main__":
    main()
