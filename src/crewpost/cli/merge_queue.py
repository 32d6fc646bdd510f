"""The merge queue as `status`, `why` and a run's live display show it."""

from crewpost.cli import output
from crewpost.model.graph import Tasks
from crewpost.model.jsontext import Record
from crewpost.model.plaintext import listed


def lines(queue: Record, tasks: Tasks) -> list[str]:
    """`queue` is that part of a team's status."""
    shown = [f"Paused. {output.brief(queue['paused'], 300)}"] if queue["paused"] else []
    for check in queue["checks"]:
        subject = listed([f"#{task_id}" for task_id in check["tasks"]]) or "the team's branch"
        time = f"{output.age(check['since'])} of at most {output.duration(check['limit'])}"
        shown.append(f"Checking {subject} with `{output.brief(check['command'], 50)}`: {time}")
        shown += [f"  | {output.brief(line)}" for line in check["last_lines"].splitlines()]
    for entry in queue["entries"]:
        label = tasks[entry["id"]].label if entry["id"] in tasks else f"#{entry['id']}"
        progress = "It is being checked." if entry["checking"] else entry["held"] or "It waits."
        shown.append(f"Place {entry['place']}: {output.brief(label, 60)}. {progress}")
    return shown
