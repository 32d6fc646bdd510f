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


@with_side
def list_ready(side, size):
    roots, timings = _board(side, size), []
    for _ in range(20):
        assert len(clock(timings, side.ready)) == len(roots)
    return timings


@with_side
def list_ready_cold(side, size):
    """With nothing remembered from the last look, as in a command."""
    roots, timings = _board(side, size), []
    for _ in range(10):
        assert len(clock(timings, getattr(side, "ready_cold", side.ready))) == len(roots)
    return timings
