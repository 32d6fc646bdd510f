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


def broken_promises(notes):
    """For what the workers of a chaos run were told, in the order in which they noted it."""
    yield from (f"{note[1]} crashed: {note[2]}" for note in notes if note[0] == "crashed")
    yield from _of_mail(notes)
    yield from _of_tasks(notes)


def _of_mail(notes):
    handled, latest = set(), Counter()
    for _, _, sender, number, marked in (note for note in notes if note[0] == "handled"):
        if (sender, number) in handled and not marked:
            yield f"unmarked repeat: {number} from {sender}"
        elif number < latest[sender] and not marked and not sender.startswith("native"):
            yield f"out of order: {number} from {sender}"
        handled.add((sender, number))
        latest[sender] = max(latest[sender], number)
    sent = {(note[1], note[2]) for note in notes if note[0] == "sent"}
    yield from (f"lost: {number} from {sender}" for sender, number in sorted(sent - handled))


def _of_tasks(notes):
    claims = Counter((note[2], note[3]) for note in notes if note[0] == "claimed")
    yield from (f"double owner: task {task}" for (task, _), count in claims.items() if count > 1)
    last_fence, finished = dict(sorted(claims)), set()
    board = {note[2]: note[3:] for note in notes if note[0] == "board"}
    for _, _, task, fence in (note for note in notes if note[0] == "completed"):
        if task in finished or fence != last_fence[task]:
            yield f"double owner: task {task} was completed under claim {fence}"
        if board.get(task, ["completed", str(fence)]) != ["completed", str(fence)]:
            yield f"lost: the result of task {task}"
        finished.add(task)
    added = {note[2] for note in notes if note[0] == "added"}
    yield from (f"lost: task {task}" for task in added - finished - board.keys())
