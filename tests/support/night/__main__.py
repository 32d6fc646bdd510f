"""The long chaos run. Each night adds one line of JSON to the results, so nights add up."""

import argparse
import json
import os
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from support import agents, conda
from support.night import backlog, promises
from support.night.night import INTERRUPT, Night


def main():
    parser = argparse.ArgumentParser(prog="scripts/chaos-night", description=__doc__)
    parser.add_argument("results", type=Path, help="the file to which each night is added")
    parser.add_argument("--nights", type=int, default=25)
    parser.add_argument("--tasks", type=int, default=400, help="in each night")
    parser.add_argument("--kills", type=int, default=20, help="in each night")
    parser.add_argument("--cap", type=int, help="tokens; the cap rises by as many when reached")
    parser.add_argument("--seed", type=int, default=1, help="of the first night")
    options = parser.parse_args()

    # Started in the background, this process would hand an ignored Ctrl-C down to each run.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    scratch = tempfile.gettempdir()
    programs = [*agents.ordinary_programs(), conda.installed("bubblewrap") / "bwrap"]
    for seed in range(options.seed, options.seed + options.nights):
        folder = Path(tempfile.mkdtemp(prefix=f"night-{seed}-", dir=scratch))
        enter_scratch_environment(folder, programs)
        began = time.monotonic()
        jobs = backlog.at_random(seed, options.tasks)
        night = Night(folder, jobs, seed=seed, kills=options.kills, cap_step=options.cap).run()
        result = {"seed": seed, "seconds": round(time.monotonic() - began), **result_of(night)}
        with options.results.open("a") as results:
            print(json.dumps(result), file=results)
        print(f"Night {seed}: {result['counts']}", *result["broken"], sep="\n", flush=True)
        if result["broken"]:
            print(f"The night's files are in {folder}.", flush=True)
        else:
            shutil.rmtree(folder)

    nights = [json.loads(line) for line in options.results.read_text().splitlines()]
    totals = sum((Counter(night["counts"]) for night in nights), Counter())
    faults = sum(len(night["broken"]) for night in nights)
    print(f"In {len(nights)} nights: {dict(totals)}, and {faults} broken promises.")
    return 1 if faults else 0


def enter_scratch_environment(folder, programs):
    for name in ("home", "tmp", "bin"):
        (folder / name).mkdir()
    for program in programs:
        (folder / "bin" / program.name).symlink_to(program)
    os.environ.clear()
    os.environ.update(
        HOME=f"{folder}/home",
        TMPDIR=f"{folder}/tmp",
        CLAUDE_CODE_TMPDIR=f"{folder}/tmp",
        CLAUDE_CONFIG_DIR=f"{folder}/home/claude",
        CREWPOST_HOME=f"{folder}/home/state",
        PATH=f"{Path(sys.executable).parent}:{folder}/bin",
        LANG="C.UTF-8",
    )


def result_of(night):
    evidence = promises.Evidence(night)
    outcomes = Counter(str(each.outcome) for some in evidence.attempts.values() for each in some)
    blows = Counter(run.blow for run in night.runs if run.blow)
    counts = {
        "tasks": len(night.jobs),
        "merged": len(evidence.merged),
        "kills": blows.total() - blows[INTERRUPT],
        "interrupts": blows[INTERRUPT],
        "conflicts": outcomes["conflict"],
        "flakes": len(night.witness.flaked_trees),
        "outages": night.witness.outages,
        "caps reached": len({run.cap for run in night.runs}) - 1,
        "user commits": night.user.commits,
        "billed tokens": night.witness.billed_tokens,
        "counted tokens": sum(run.counted for run in night.runs),
    }
    return {
        "counts": counts,
        "broken": promises.broken(night),
        "bytes": bytes_by_place(night),
        "branches": len(night.user.git("branch", "--list", "crewpost/*").splitlines()),
        "samples": [run.samples for run in night.runs],
    }


def bytes_by_place(night):
    """What is on disk in the morning."""
    sizes = Counter()
    state = Path(os.environ["CREWPOST_HOME"])
    places = {"git": night.user.folder / ".git", "board": Path(os.environ["CLAUDE_CONFIG_DIR"])}
    [places["ledger"]] = state.glob("teams/*/*/ledger.db")
    places["state with the ledger"] = state
    for name, place in places.items():
        files = [path for path in (place, *place.rglob("*")) if path.is_file()]
        sizes[name] += sum(file.stat().st_size for file in files)
    return sizes


sys.exit(main())
