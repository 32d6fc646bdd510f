"""Checks a team's recorded history against the promises."""

from collections import Counter


def faults_in(events):
    """No double owner, no stale result, no task finished twice or before its turn."""
    holders, fences, completed = {}, Counter(), set()
    for event in events:
        kind, task = event["type"], event["id"]
        if kind == "task_claimed":
            if task in holders or task in completed or event["fence"] != fences[task] + 1:
                yield f"{event['actor']} claimed task {task}, which was not free: {event}"
            holders[task], fences[task] = event["actor"], event["fence"]
        elif kind in ("task_completed", "task_failed", "task_attempt_failed", "task_passed"):
            if holders.pop(task, None) != event["actor"]:
                yield f"{event['actor']} ended task {task} without holding it: {event}"
            completed |= {task} if kind == "task_completed" else set()
        elif kind == "task_released":
            holders.pop(task, None)
