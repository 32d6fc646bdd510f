"""Times crewpost beside its peers and prints a Markdown table.

    python3 benchmarks/run.py [--rounds N] [WORD...]

Each side is installed in its own environment under `.tools/`. The sides take turns, each in a new,
empty home. With words, only the rows that hold one of them are run; the later tables are
`counts`, `scale`, `doors` and `review`.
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
PEERS = {"cc-team": "cc-team==0.1.0", "clawteam": "clawteam==0.2.0", "hcom": "hcom==0.7.31"}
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
    Row("Send, the first 20", "mail.send_first 20", "cc-team", None),
    Row("Send, the first 1,000", "mail.send 0", "cc-team", 2),
    Row("Send after 1,000 handled", "mail.send 1000", "cc-team", 10),
    Row("Send after 10,000 handled", "mail.send 10000", "cc-team", 50),
    Row("Send onto 10,000 unread", "mail.send_onto_unread 10000", "cc-team", 20),
    Row("Send, beside the floor", "mail.send 1000", "bare", None),
    Row("Send, no sync", "mail.send 0", "clawteam", 1, "process"),
    Row("Send, with sync (the peer has none)", "mail.send 0", "clawteam", None),
    Row("Send 100, no sync", "mail.send_batch 100", "clawteam", 5, "process"),
    Row("Send 100, with sync (the peer has none)", "mail.send_batch 100", "clawteam", None),
    Row("Read 5 after 10,000, no sync", "mail.read_five 10000", "clawteam", 1, "process"),
    Row(
        "Read 5 after 10,000, with sync (the peer has none)",
        "mail.read_five 10000",
        "clawteam",
        None,
    ),
    Row("Drain 10,000 unread", "mail.drain 10000", "cc-team", 2),
    Row("Drain, beside the floor", "mail.drain 10000", "bare", None),
    Row("Read 5, no sync, beside the floor", "mail.read_five 10000", "bare", None, "process"),
    Row("8 processes send 200 each to one inbox", "mail.contend 8 200", "hcom", 4),
    Row("8 processes send 200 each, no sync", "mail.contend 8 200", "clawteam", 1 / 2, "process"),
    Row("Wake a waiting reader", "mail.wake 100", "hcom", 2, tail=True),
    Row("CPU of a waiting reader, per second", "mail.idle_cpu 5", "hcom", None),
    Row("CLI send", "mail.command_send", "cc-team", 2),
    Row("CLI read", "mail.command_read", "cc-team", 2),
    Row("CLI send, beside Rust", "mail.command_send", "hcom", None),
    Row("A hook that finds no mail, beside `python -c pass`", "runs.hook", "python", 1 / 2),
    Row("Add, claim and complete among 2,000 tasks", "board.task_cycle 2000", "cc-team", 5),
    Row("Add, claim and complete, beside the floor", "board.task_cycle 2000", "bare", None),
    Row("List the ready among 2,000 tasks", "board.list_ready 2000", "clawteam", 5),
    Row("List the ready, at a first look", "board.list_ready_cold 2000", "clawteam", None),
    Row("Run 400 commands of 50 ms, 8 at a time", "runs.task_graph 400", "make", 1 / 1.2),
    Row("Run the same, no sync", "runs.task_graph 400", "make", None, "process"),
    Row("A task in a worktree, merged", "runs.worktree_task 40", "git", 1 / 1.5),
    Row("Observe a stream of 200 MB", "stream.observe 200", "json.loads", 1),
    Row(
        "MCP send, no sync, beside an empty tool", "tools.tool_call 400", "sdk", 1 / 1.3, "process"
    ),
    Row("MCP `notes`, beside an empty tool", "tools.notes_call 400", "sdk", 1 / 1.3),
    Row("MCP send, with sync, beside an empty tool", "tools.tool_call 400", "sdk", 1 / 1.3),
    Row("MB for a further member, beside a server each", "tools.member_memory 50", "sdk", None),
    Row("PostgreSQL: a send, from 8 clients", "server.sends 8", "pgbench", 1 / 2),
    Row("PostgreSQL: the same, beside its SQL alone", "server.sends 8", "same SQL", None),
    Row("PostgreSQL: wake one of 1,000 members", "server.wake 1000", "one of 2", None, tail=True),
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
            else ["-c", HERE.parent / "requirements.lock", f"{HERE.parent}[postgres]", *TOOLS]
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


def report_scale():
    row = Row("", "scale.operations", "tenth", None)
    large, small = measure("crewpost", row), measure("tenth", row)
    print("\n| 200 members, 20,000 tasks, a million events | ms | At a tenth, ms | Ratio |")
    print("|---|---|---|---|")
    for name, timing in large.items():
        print(f"| {name} | {timing:.4g} | {small[name]:.4g} | {timing / small[name]:.1f} |")


def report_page():
    row = Row("", "page.timings", "tenth", None)
    large, small = measure("crewpost", row), measure("tenth", row)
    print("\n| ms until it is drawn, median (slowest) | 20 members | 200 members | Ratio |")
    print("|---|---|---|---|")
    for name in large:
        cells = [f"{median:.0f} ({slowest:.0f})" for median, slowest in (small[name], large[name])]
        print(f"| {name} | {' | '.join(cells)} | {large[name][0] / small[name][0]:.1f} |")


def report_doors():
    sides = [f"{store} {size}" for store in ("files", "postgres") for size in ("small", "large")]
    columns = [measure(side, Row("", "doors.everything", "", None)) for side in sides]
    print("\n| ms | Files, small | Files, awkward | PostgreSQL, small | PostgreSQL, awkward |")
    print("|---|---|---|---|---|")
    for name in columns[0]:
        print(f"| {name} | " + " | ".join(f"{column[name]:.1f}" for column in columns) + " |")


def report_review():
    figures = measure("crewpost", Row("", "review.commands 10000", "", None, "process"))
    print("\n| 10,000 tasks | ms | MB printed |\n|---|---|---|")
    for words, (timing, size) in figures.items():
        print(f"| `{words}` | {timing:,.0f} | {size:.2f} |")


def report_counts():
    turns = measure("crewpost", Row("", "money.idle_turns 10 40", "", None))
    size = measure("crewpost", Row("", "tools.list_bytes", "", None))
    early, late = measure("crewpost", Row("", "runs.long_run 500 5000", "", None))
    print("\n| Count | crewpost | Goal |\n|---|---|---|")
    print(f"| Model turns of 3 members in 10 idle seconds, with 40 idle notices | {turns} | 0 |")
    print(f"| A run's MB after 500 and 5,000 turns | {early:.1f} and {late:.1f} | Flat |")
    print(f"| Bytes in the longest list of team tools | {size:,} | Under 4,400 |")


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
    for name, table in {
        "counts": report_counts,
        "scale": report_scale,
        "doors": report_doors,
        "page": report_page,
        "review": report_review,
    }.items():
        if any(word in name for word in words):
            table()


if __name__ == "__main__":
    main()
