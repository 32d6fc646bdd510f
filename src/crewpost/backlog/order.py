"""Works out which of a backlog's items can become tasks, and which of those each waits for."""

import graphlib
from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

from crewpost.backlog.items import Backlog, Item, Progress
from crewpost.backlog.references import too_many_links
from crewpost.errors import BadInput
from crewpost.model import limits
from crewpost.model.plaintext import excerpt


class Order(NamedTuple):
    """The dependencies among a backlog's open items."""

    blockers: dict[Item, tuple[Item, ...]]
    """For each item that can be done, the open items that it waits for. Blockers come first."""
    held_by: dict[Item, Item]
    """For each open item that cannot be done, the item on hold that it waits for."""

    @property
    def width(self) -> int:
        """About how many items can be worked on at once."""
        depths: dict[Item, int] = {}
        for item, blockers in self.blockers.items():
            depths[item] = 1 + max((depths[blocker] for blocker in blockers), default=0)
        return max(Counter(depths.values()).values(), default=0)


def of(backlog: Backlog, completed: Collection[Item] = ()) -> Order:
    """The items in `completed` count as finished. Refuses a cycle."""
    order = Order({}, {})
    stands_for: dict[Item, tuple[Item, ...]] = {}
    on_hold: dict[Item, Item] = {}
    links = 0
    for item, after in _blockers_first(backlog, completed).items():
        progress = Progress.FINISHED if item in completed else item.progress
        if len(after) == 1:
            blockers = stands_for[after[0]]
        else:
            blockers = tuple(dict.fromkeys(each for link in after for each in stands_for[link]))
        if progress is Progress.OPEN or len(after) > 1:
            links += len(blockers)
        if links > limits.BACKLOG_LINKS:
            raise _naming(backlog, too_many_links())

        stands_for[item] = (item,) if progress is Progress.OPEN else blockers
        held = next((on_hold[link] for link in after if link in on_hold), None)
        if progress is Progress.HELD:
            on_hold[item] = item
        elif held:
            on_hold[item] = held
        if progress is Progress.OPEN and held:
            order.held_by[item] = held
        elif progress is Progress.OPEN:
            order.blockers[item] = blockers
    return order


def _blockers_first(backlog: Backlog, completed: Collection[Item]) -> dict[Item, list[Item]]:
    """Every item that matters, with the links of it that matter."""
    links: dict[Item, list[Item]] = {}
    unvisited = [item for item in reversed(backlog.items) if item.progress is Progress.OPEN]
    while unvisited:
        item = unvisited.pop()
        if item in links:
            continue
        is_finished = item.progress is Progress.FINISHED or item in completed
        ends_the_wait = item.progress is Progress.HELD or (is_finished and not backlog.is_sequence)
        links[item] = [] if ends_the_wait else item.after
        unvisited += links[item]
    try:
        return {item: links[item] for item in graphlib.TopologicalSorter(links).static_order()}
    except graphlib.CycleError as error:
        names = [item.name for item in reversed(error.args[1]) if item.title]
        cycle = BadInput(
            f"Its items wait for each other in a cycle: {excerpt(' after '.join(names), 300)}.",
            "Remove one of those dependencies.",
        )
        raise _naming(backlog, cycle) from None


def _naming(backlog: Backlog, error: BadInput) -> BadInput:
    return BadInput(f"{backlog.name}: {error.cause}", error.remedy)
