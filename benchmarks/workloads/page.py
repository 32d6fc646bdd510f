"""How soon the page shows things in Chromium, for a team and for one of ten times its size."""

import os
import statistics
import subprocess
import time
from pathlib import Path

from workloads import PROGRAM

_ROUNDS = 9
_DIFF_LINES = 5_000
_STEPS = 10_000

# Each task adds 5,000 lines of Python that no other task has, so no colours come from a cache.
_WORK = f"""\
import json, sys
key = json.load(sys.stdin)["key"]
for file in range(10):
    with open(f"{{key}}_{{file}}.py", "w") as module:
        for n in range({_DIFF_LINES} // 10 // 4):
            print(f'def {{key}}_{{n}}(orders, limit={{n}}):', file=module)
            print('    "The orders above the limit, <largest> first."', file=module)
            print('    return sorted(o for o in orders if o.total > limit)[::-1]\\n', file=module)
"""

# The time at which the frame that first holds a match of the selector has been drawn.
_WHEN_SHOWN = """
window.whenShown = (selector) => new Promise((resolve) => {
  const look = () => {
    if (document.querySelector(selector)) setTimeout(() => resolve(Date.now()));
    else requestAnimationFrame(look);
  };
  requestAnimationFrame(look);
});
window.opened = whenShown(new URLSearchParams(location.search).get("until") ?? "body");
"""


def _team_with_diffs():
    from crewpost import Team
    from support.repository import Repository

    Path("work.py").write_text(_WORK)
    tasks = "".join(f'[[tasks]]\nkey = "k{n}"\nsubject = "Write"\n' for n in range(_ROUNDS))
    member = '[members.writer]\nbackend = "command"\ncommand = ["python3", "work.py"]\n'
    Path("team.toml").write_text(f'name = "bench"\nworkspace = "worktree"\n{member}{tasks}')
    Repository(Path.cwd()).commit()
    subprocess.run([*PROGRAM, "run", "team.toml"], check=True, stdout=subprocess.DEVNULL)
    return Team.open("bench")


def _grow(team, members):
    """A hundred tasks and 5,000 steps for each member, and twice the steps for the first."""
    from crewpost.model.events.members import MemberSaid, ToolCalled, ToolReturned
    from crewpost.team.tasks.new_tasks import NewTask

    crew = [team.join(f"m{number}") for number in range(members)]
    new = [NewTask(f"Task {n}", key=str(n)) for n in range(members * 100)]
    half = len(new) // 2
    new[half:] = [task._replace(after_keys=[str(n)]) for n, task in enumerate(new[half:])]
    team.tasks.add_many(new)
    claims = [member.claim() for member in crew]
    for number in range(_STEPS // 2 // 3 + 1):
        steps = []
        for turn, claim in enumerate([claims[0], *claims]):
            own = {"actor": claim.owner, "ref": claim.id, "attempt": claim.fence}
            call = f"{number}.{turn}"
            steps += [
                MemberSaid(**own, text=f"Step **{call}**: I will run `pytest`.\n\n- one\n- two"),
                ToolCalled(
                    **own, tool="Bash", on="pytest", call=call, input='{"command": "pytest"}'
                ),
                ToolReturned(**own, call=call, output="tests/test_orders.py ....\n" * 20),
            ]
        team.store.ledger.record(*steps)
    return crew


def timings(side):
    """The median and the slowest of each, in milliseconds."""
    from playwright.sync_api import sync_playwright

    from support.site import Site

    os.mkdir("project")
    os.chdir("project")
    team = _team_with_diffs()
    crew = _grow(team, 200 if side == "crewpost" else 20)
    found = {}

    def note(name, began, shown):
        found.setdefault(name, []).append(shown - began * 1e3)

    def open_page(name, path, selector):
        time.sleep(0.5)  # The page before this one comes to rest, as it does while a user reads it.
        began = time.time()
        page.goto(site.at(f"{path}?until={selector}".replace("#", "%23")))
        note(name, began, page.evaluate("opened"))

    site = Site.start()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path="/usr/bin/chromium")
        browser = browser.new_context()
        browser.add_init_script(_WHEN_SHOWN)
        page = browser.new_page()
        open_page("The overview, as the server's first page", "", "#board")
        overview, page = page, browser.new_page()
        page.goto(site.at("tasks"))
        for number in range(1, _ROUNDS + 1):
            open_page("A page with next to nothing on it", "requests", "#ended")
            open_page("A task with a diff of 5,000 lines", f"tasks/{number}", "#review")
            assert page.locator(".line").count() == _DIFF_LINES
            began = time.time()
            page.evaluate("document.querySelector('#diff-5').scrollIntoView()")
            colored = page.evaluate("whenShown('#diff-5 .t-keyword')")
            note("Its colours, after a jump to its middle", began, colored)
            open_page("A transcript of 10,000 steps", "members/m0", "#compose")
            assert page.locator(".tool_called").count() >= 29
        page.close()
        for member in crew[1 : _ROUNDS + 1]:
            [task] = [task for task in team.tasks.all() if task.claimant == member.name]
            overview.evaluate(f"void (window.moved = whenShown('#column-4 #task-{task.id}'))")
            time.sleep(1.3)
            began = time.time()
            member.complete(task)
            note("A change on the board", began, overview.evaluate("moved"))
    site.close()
    team.close()
    return {name: (statistics.median(each), max(each)) for name, each in found.items()}
