"""The members and the board, redrawn in place under a run's scrolling lines."""

import time
from typing import TextIO

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from crewpost.cli import merge_queue, output, status
from crewpost.model.plaintext import safe
from crewpost.team.team import Team

_REDRAW_SECONDS = 0.5
_MOST_QUEUE_LINES = 8
_STATE_COLORS = {
    "busy": "green",
    "waiting": "yellow",
    "resting": "yellow",
    "failed": "red",
    "stalled": "red",
}


class LiveBoard:
    """The part of the terminal that is redrawn."""

    def __init__(self, team: Team, stream: TextIO) -> None:
        self._team = team
        self._console = Console(file=stream)
        self._live: Live | None = None
        self._redraw_at = 0.0

    @property
    def visible(self) -> bool:
        return self._live is not None

    def refresh(self) -> None:
        began = time.monotonic()
        if began < self._redraw_at:
            return
        if self._live is None:
            self._live = Live(
                console=self._console,
                auto_refresh=False,
                transient=True,
                redirect_stdout=False,
                redirect_stderr=False,
            )
            self._live.start()
        self._live.update(self._picture(), refresh=True)
        self._redraw_at = began + max(_REDRAW_SECONDS, 20 * (time.monotonic() - began))

    def hide(self) -> None:
        if self._live:
            self._live.stop()
        self._live, self._redraw_at = None, 0.0

    def print_above(self, text: str) -> None:
        self._console.print(Text(safe(text.removesuffix("\n"))), soft_wrap=True)

    def _picture(self) -> Group:
        state = self._team.status()
        tasks = self._team.tasks.by_id(max_age=60)
        rows = Table.grid(padding=(0, 2))
        names = (len(member["name"]) for member in state["members"])
        rows.add_column(min_width=min(max(names, default=0), 20), no_wrap=True)
        for member in state["members"]:
            cells = status.member_row(member, state, tasks)
            style = _STATE_COLORS.get(member["state"], "dim")
            texts = [Text(safe(cell), no_wrap=True) for cell in cells]
            if member["color"]:
                texts[0].stylize(f"color({output.TERMINAL_COLORS[member['color']]})")
            rows.add_row(*texts, style=style)
        counts = state["tasks"]
        bar = ProgressBar(total=sum(counts.values()) or 1, completed=counts["completed"], width=30)
        head = Table.grid(padding=(0, 2))
        head.add_row(Text(state["team"], "bold"), bar, Text(status.progress(state)))
        queue = output.first_of(merge_queue.lines(state["queue"], tasks), _MOST_QUEUE_LINES)
        return Group(Text(), head, rows, *(Text(safe(line), no_wrap=True) for line in queue))
