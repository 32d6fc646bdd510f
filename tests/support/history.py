"""Checks a team's recorded history against the promises."""

from collections import Counter
from itertools import pairwise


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
    for _, reader, sender, number, whole, marked in _all(notes, "handled"):
        if not whole or reader[-1] != sender[-1]:
            yield f"misdelivered: {number} from {sender}"
        if (sender, number) in handled and not marked:
            yield f"unmarked repeat: {number} from {sender}"
        elif (sender, number) not in handled and number < latest[sender]:
            yield f"out of order: {number} from {sender}"
        handled.add((sender, number))
        latest[sender] = max(latest[sender], number)
    sent, refused = ({(n[1], n[2]) for n in _all(notes, kind)} for kind in ("sent", "refused"))
    yield from (f"lost: {number} from {sender}" for sender, number in sorted(sent - handled))
    yield from (f"refused, yet delivered: {letter}" for letter in refused & handled)


def _of_tasks(notes):
    claims = sorted(note[2:] for note in _all(notes, "claimed"))
    for (task, fence, _, expires), (other, next_fence, began, _) in pairwise(claims):
        if task == other and (fence == next_fence or began < expires):
            yield f"double owner: task {task}"
    last_fence, finished = {task: fence for task, fence, *_ in claims}, set()
    board = {note[2]: note[3:] for note in _all(notes, "board")}
    for _, _, task, fence in _all(notes, "completed"):
        if task in finished or fence != last_fence[task]:
            yield f"double owner: task {task} was completed under claim {fence}"
        if (task in board or is_kept(task)) and board.get(task) != ["completed", str(fence)]:
            yield f"lost: the result of task {task}"
        finished.add(task)
    added = {note[2] for note in _all(notes, "added")}
    yield from (f"lost: task {task}" for task in added - finished - board.keys())


def is_kept(task_id):
    """The others are deleted once completed, so that the board stays small."""
    return task_id.endswith("00")


def _all(notes, kind):
    return (note for note in notes if note[0] == kind)
