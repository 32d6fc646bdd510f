"""The same operations on a team of ten times the size."""

import json
import statistics
import subprocess
import time
import urllib.request

from workloads import PROGRAM


def _median(call, times):
    timings = []
    for _ in range(times):
        began = time.perf_counter()
        call()
        timings.append((time.perf_counter() - began) * 1e3)
    return statistics.median(timings)


def _fill(members):
    """A hundred tasks and five thousand events for each member."""
    from crewpost import Team
    from crewpost.team.tasks.new_tasks import NewTask

    team = Team.create("bench")
    crew = [team.join(f"m{number}") for number in range(members)]
    after = lambda n: [str(n - 50)] * (n >= members * 50)  # noqa: E731
    team.tasks.add_many(
        [NewTask(f"Task {n}", key=str(n), after_keys=after(n)) for n in range(members * 100)]
    )
    crew[0].send("m1", "The one needle.")
    for member in crew:
        crew[0].send_many([(member.name, f"Message {n} " + "x" * 150) for n in range(4_900)])
        with member.receive():
            pass
    return team, crew


def operations(side):
    """Milliseconds for each, by name."""
    team, crew = _fill(200 if side == "crewpost" else 20)

    def command(*words):
        return subprocess.run([*PROGRAM, *words], check=True, capture_output=True).stdout

    def search():
        with urllib.request.urlopen(link.replace("/?", "/parts/mail?search=needle&")) as found:
            assert found.read().count(b"The one needle.") == 1

    timings = {
        "Send": _median(lambda: crew[0].send("m1", "Hello."), 200),
        "Claim the next task and complete it": _median(
            lambda: crew[0].complete(crew[0].claim()), 50
        ),
        "`status`": _median(lambda: command("status"), 3),
        "`log --search`": _median(lambda: command("log", "--search", "needle"), 3),
    }
    with subprocess.Popen([*PROGRAM, "web", "--json"], stdout=subprocess.PIPE) as server:
        link = json.loads(server.stdout.readline())["url"]
        timings["The page's mail search"] = _median(search, 3)
        server.kill()
    team.close()
    return timings
