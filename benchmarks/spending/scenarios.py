"""Runs one scenario in the current folder, and prints its figure: `scenarios.py SRC AGENT NAME`."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

from support import agents, provider_errors
from support.clock import SkippingClock
from support.model import ScriptedModel, Tokens, done, shell
from support.project import member_text, tasks_text

SOURCE, AGENT, SCENARIO, *ARGUMENTS = sys.argv[1:]
HOME = Path.home()
PROJECT = HOME / "project"
CLOCK = SkippingClock(HOME / "clock")
CHARACTERS_PER_TOKEN = 4


def limit(model):
    reset, calls = int(CLOCK.now() + 5 * 3600), []

    def refusal_of(_):
        calls.append(CLOCK.now())
        return calls[-1] < reset and provider_errors.usage_limit(AGENT, reset, calls[-1])

    os.environ.pop("ANTHROPIC_API_KEY", None)
    os.environ.update(provider_errors.SUBSCRIPTION)
    model.refusal_of = refusal_of
    model.script("m", *done("Done."))
    run(members=1, tasks=1)
    during = sum(at < reset for at in calls)
    return f"{during}, and {calls[during] - reset:.0f} s"


def cap(model, members):
    """Each task takes 25 calls, and the cap is reached in the middle of the tenth of all calls."""
    call, members = Tokens(input=60_000, output=2_000), int(members)
    size = call.input + call.output
    model.tokens_of = lambda _: call
    for name in ["m"] if members == 1 else [f"m-{n + 1}" for n in range(members)]:
        model.script(name, *[shell(f"touch {n}") for n in range(23)], *done("Done."))
    run("--max-tokens", int(9.5 * size), members=members, tasks=members, status=(0, 1))
    return f"{(sum(map(len, model.requests.values())) - 9.5) / members:.1f}"


def tasks(model):
    """Each task reads two files of 8,000 characters, and then ends."""
    model.tokens_of = lambda request: Tokens(input=size_of(request))
    for number in range(60):
        lines = (f"Line {line:04} of the file {number:02} holds a fact.\n" for line in range(200))
        (PROJECT / f"{number}.txt").write_text("".join(lines)[:8_000].ljust(8_000))
    for number in range(0, 60, 2):
        model.script("m", shell(f"cat {number}.txt"), shell(f"cat {number + 1}.txt"), *done("Ok."))
    run(members=1, tasks=30)
    sizes = list(map(size_of, model.requests["m"]))
    return f"{sum(sizes):,}, and {max(sizes):,}"


def size_of(request):
    return len(json.dumps(request)) // CHARACTERS_PER_TOKEN


def run(*flags, members, tasks, status=(0,)):
    board = tasks_text({f"task-{number}": {"attempts": 1} for number in range(tasks)})
    team = 'name = "bench"\n[policy]\nallow = ["run:*"]\n' + member_text("m", AGENT, count=members)
    (PROJECT / "team.toml").write_text(team + board)
    program = [sys.executable, Path(__file__).with_name("hurried.py"), HOME / "clock"]
    ended = subprocess.run(
        [*program, "run", "team.toml", *map(str, flags)],
        cwd=PROJECT,
        env=os.environ | {"PYTHONPATH": f"{SOURCE}:{os.environ['PYTHONPATH']}"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert ended.returncode in status, ended.stdout + ended.stderr


def set_up(url):
    """Puts the agent on PATH, with its own retries as it is shipped."""
    programs = HOME / "bin"
    programs.mkdir()
    PROJECT.mkdir()
    for program in agents.ordinary_programs():
        (programs / program.name).symlink_to(program)
    os.environ.update(agents.set_up(AGENT, programs, url), PATH=str(programs))
    for settings in (HOME / ".codex/config.toml", HOME / ".gemini/settings.json"):
        if settings.exists():
            retries = r'\w+_max_retries = 0\n|"maxAttempts": 1, '
            settings.write_text(re.sub(retries, "", settings.read_text()))


with ScriptedModel() as scripted:
    set_up(scripted.url)
    print({"limit": limit, "cap": cap, "tasks": tasks}[SCENARIO](scripted, *ARGUMENTS))
