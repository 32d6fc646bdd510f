"""Tasks on a large board."""

from workloads import clock, with_side


def _board(side, size):
    """The second half of the tasks each wait for one of the first half."""
    roots = [side.add_task(f"root {number}", []) for number in range(size // 2)]
    for root in roots:
        side.add_task(f"after {root}", [root])
    return roots


@with_side
def task_cycle(side, size):
    def cycle(root):
        side.add_task("one more", [root])
        side.claim(root)
        side.complete(root)

    timings = []
    for root in _board(side, size)[:40]:
        clock(timings, cycle, root)
    return timings
