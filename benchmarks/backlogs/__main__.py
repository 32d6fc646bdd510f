"""Times whole backlogs on crewpost, on its last release and on peers, and prints Markdown tables.

    python3 benchmarks/backlogs [--rounds N] [--alone] [WORD...]

With words, only the backlogs whose names hold one of them are run. The sides take turns, each in a
new repository and an empty home. A row is the side's round with the median time.
"""

import argparse
import os
import statistics
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import installs
import runners
from scene import SUITE_COMMAND, Backlog, Scene

OURS, OURS_4 = "crewpost", "crewpost, `parallel = 4`"
RELEASED, MERGETRAIN, MAKE, GIT = "crewpost 0.1.0", "mergetrain 3.7.1", "make -j", "plain git"
IDEAL = "the ideal"
RUNNERS = {
    OURS: runners.crewpost,
    OURS_4: partial(runners.crewpost, parallel=4),
    RELEASED: runners.released,
    MERGETRAIN: runners.mergetrain,
    MAKE: runners.make,
    GIT: runners.plain_git,
}


class Goal(NamedTuple):
    """What one of our sides is meant to reach."""

    side: str
    against: str | None = None
    most_time: float | None = None
    """As a multiple of the time of `against`."""
    landed: int | None = None
    most_checks: int | None = None
    most_turns: int | None = None


class Benchmark(NamedTuple):
    """One backlog, the sides that work through it, and the goals."""

    name: str
    title: str
    backlog: Backlog
    sides: list[str]
    goals: list[Goal]
    ideal: Callable[[], float] | None = None
    seconds_of: Callable[[runners.Result], float] = lambda result: result.seconds


def in_a_scene(backlog, steps):
    # Beside the checkout, since a temporary folder may be in memory, where a sync costs nothing.
    installs.FOLDER.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=installs.FOLDER.resolve()) as home:
        return steps(Scene(Path(home), backlog))


def ideal_with_the_suite():
    """Two waves of work, and one run of the suite."""
    checks = [in_a_scene(SUITE, Scene.time_one_check) for _ in range(3)]
    return 2 * SUITE.work_seconds + statistics.median(checks)


def per_later_task(result):
    """The time from one task's start to the next one's, from the second task on."""
    return (result.turns[-1] - result.turns[1]) / (len(result.turns) - 2)


def chain(first, last):
    return tuple((number + 1, number) for number in range(first, last))


QUEUES = [OURS_4, OURS, RELEASED, MERGETRAIN]
SLEEP = Backlog(tasks=8, members=4, work_seconds=3, check="sleep 3")
SUITE = SLEEP._replace(check=SUITE_COMMAND)
CLASH = "test ! -e item1.txt -o ! -e item2.txt"
FIVE_BAD = " && ".join(f"test ! -e item{number}.txt" for number in (10, 30, 50, 70, 90))
NEAR_THE_IDEAL = [Goal(OURS_4, IDEAL, 1.15, landed=8), Goal(OURS, IDEAL, 1.45, landed=8)]
AHEAD = [Goal(OURS_4, MERGETRAIN, 1 / 2, landed=7), Goal(OURS, MERGETRAIN, 1 / 1.5, landed=7)]

BENCHMARKS = [
    Benchmark(
        "good-sleep",
        "8 tasks, 4 members, 3 s of work, and a check that sleeps for 3 s",
        SLEEP,
        QUEUES,
        NEAR_THE_IDEAL,
        ideal=lambda: 9,
    ),
    Benchmark(
        "good-suite",
        f"The same, checked by tests of {installs.SUITE}",
        SUITE,
        QUEUES,
        NEAR_THE_IDEAL,
        ideal=ideal_with_the_suite,
    ),
    Benchmark(
        "clash-sleep",
        "8 tasks of which two pass alone and fail together, and a check that sleeps for 3 s",
        SLEEP._replace(verdict=CLASH),
        QUEUES,
        AHEAD,
    ),
    Benchmark(
        "clash-suite",
        f"The same, checked by tests of {installs.SUITE}",
        SUITE._replace(verdict=CLASH),
        QUEUES,
        AHEAD,
    ),
    Benchmark(
        "hundred",
        "100 tasks of which 5 are bad, 16 members, 0.5 s of work, and a check of 1 s",
        Backlog(tasks=100, members=16, work_seconds=0.5, check="sleep 1", verdict=FIVE_BAD),
        [OURS, RELEASED, MERGETRAIN],
        [Goal(OURS, RELEASED, 1 / 2, landed=95, most_checks=45)],
    ),
    Benchmark(
        "conflicts",
        "8 tasks that each add a line to one file, 8 members, and two attempts each",
        Backlog(tasks=8, members=8, work_seconds=1, attempts=2, shares_a_file=True),
        [OURS, RELEASED, MERGETRAIN],
        [Goal(OURS, landed=8, most_turns=8 + 7)],
    ),
    Benchmark(
        "chain",
        "18 loose tasks and then a chain of 6, 4 members in a shared folder, and 2 s of work",
        Backlog(tasks=24, members=4, work_seconds=2, after=chain(19, 24), has_worktrees=False),
        [OURS, RELEASED, MAKE],
        [Goal(OURS, IDEAL, 1.05, landed=24)],
        ideal=lambda: 12,
    ),
    Benchmark(
        "large",
        "One task of a chain in a repository of 50,000 files, from the second task on",
        Backlog(tasks=6, members=1, work_seconds=0, after=chain(1, 6), files=50_000),
        [OURS, RELEASED, GIT],
        [Goal(OURS, GIT, 0.5, landed=6)],
        seconds_of=per_later_task,
    ),
]


def verdicts(goal, result, seconds):
    """Each part of the goal in words, and whether it is met."""
    if goal.against in seconds:
        ratio = seconds[goal.side] / seconds[goal.against]
        words = f"{ratio:.2f}x the time of {goal.against} (at most {goal.most_time:.2f}x)"
        yield words, ratio <= goal.most_time
    if goal.landed:
        yield f"{goal.landed} land", result.landed == goal.landed
    if goal.most_checks:
        yield f"at most {goal.most_checks} checks", result.checks <= goal.most_checks
    if goal.most_turns:
        yield f"at most {goal.most_turns} turns", len(result.turns) <= goal.most_turns


def report(benchmark, rounds, sides):
    results, loads = {side: [] for side in sides}, []
    for number in range(rounds):
        for side in sides[:: -1 if number % 2 else 1]:
            loads.append(os.getloadavg()[0])
            results[side].append(in_a_scene(benchmark.backlog, RUNNERS[side]))
    seconds_of = benchmark.seconds_of
    median = {side: sorted(results[side], key=seconds_of)[rounds // 2] for side in sides}
    seconds = {side: seconds_of(result) for side, result in median.items()}
    ideal = ""
    if benchmark.ideal:
        seconds[IDEAL] = benchmark.ideal()
        ideal = f" The ideal is {seconds[IDEAL]:.3g} s."

    load = f"The load was {min(loads):.1f} to {max(loads):.1f}, on {os.cpu_count()} cores."
    print(f"\n`{benchmark.name}`: {benchmark.title}.{ideal} {load}\n")
    print("| Side | Seconds | By round | Landed | Checks | Turns | Goal |\n" + "|---" * 7 + "|")
    for side, result in median.items():
        times = list(map(seconds_of, results[side]))
        goals = [
            f"{words}: {'met' if is_met else 'MISSED'}"
            for goal in benchmark.goals
            if goal.side == side
            for words, is_met in verdicts(goal, result, seconds)
        ]
        cells = [side, f"{seconds[side]:.2f}", f"{min(times):.2f} to {max(times):.2f}"]
        cells += [result.landed, result.checks, len(result.turns), "; ".join(goals)]
        print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("words", nargs="*")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--alone", action="store_true", help="run only this checkout")
    options = parser.parse_args()
    for benchmark in BENCHMARKS:
        if any(word in benchmark.name for word in options.words or [""]):
            ours = [side for side in benchmark.sides if side in (OURS, OURS_4)]
            report(benchmark, options.rounds, ours if options.alone else benchmark.sides)


main()
