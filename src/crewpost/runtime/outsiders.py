"""People, programs and other hosts may hold tasks too, and an idle run waits for them."""

from collections.abc import Collection

from crewpost.model import contest, graph, lifecycle
from crewpost.model.graph import Tasks
from crewpost.model.records import MemberState
from crewpost.model.task import CLAIMED, State
from crewpost.runtime.run import Run

_PATIENCE_SECONDS = 3600.0


class Outsiders:
    """Whoever may still move the board while none of this run's members can."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._team = run.team
        self._waiting_since: float | None = None
        self.gave_up: str | None = None
        """Why the run no longer waits, once it does not."""

    def note_progress(self) -> None:
        self._waiting_since = None

    def are_worth_waiting_for(self, ours: Collection[str]) -> bool:
        """`ours` are the members of this run."""
        tasks = self._team.tasks.by_id(max_age=float("inf"))
        if self._is_another_run_at_work(tasks, ours):
            # Its attempts and checks have time limits of their own.
            self.note_progress()
            return True
        theirs = self._held_by_others(tasks, ours) or self._kept_for_other_hosts(tasks, ours)
        if not theirs:
            return False
        holders = ", ".join(f"task {key} of {name}" for key, name in list(theirs.items())[:5])
        now = self._run.clock.monotonic()
        if self._waiting_since is None:
            self._waiting_since = now
            self._team.history.announce(
                f"Waiting for {holders}. `crewpost tasks release ID` takes a task back."
            )
        if now - self._waiting_since > _PATIENCE_SECONDS:
            self.gave_up = f"Nothing moved for an hour, waiting for {holders}."
        return self.gave_up is None

    def _is_another_run_at_work(self, tasks: Tasks, ours: Collection[str]) -> bool:
        claims = (task.claim for task in contest.all_parts(tasks.values()) if not task.hidden)
        if any(claim and claim.supervised and claim.member not in ours for claim in claims):
            return True
        is_merging = any(task.state is State.QUEUED for task in tasks.values())
        return is_merging and not self._run.project and bool(self._team.hosts.running_elsewhere())

    def _held_by_others(self, tasks: Tasks, ours: Collection[str]) -> dict[str, str]:
        begun = [task for task in tasks.values() if task.state in CLAIMED and not task.hidden]
        holders = {
            task.id: task.claimant or task.owner for task in (*begun, *graph.startable(tasks))
        }
        return {task_id: name for task_id, name in holders.items() if name and name not in ours}

    def _kept_for_other_hosts(self, tasks: Tasks, ours: Collection[str]) -> dict[str, str]:
        """The host of such a member may not have joined yet."""
        elsewhere = [member.name for member in self._run.file.members if member.name not in ours]
        if not elsewhere:
            return {}
        roster = self._team.roster
        waiting = [*graph.startable(tasks), *(t for t in tasks.values() if t.state is State.REVIEW)]
        for name in elsewhere:
            task = next((t for t in waiting if lifecycle.is_open_to(t, name, roster)), None)
            if task and self._team.presence.state(name, roster) is not MemberState.FAILED:
                return {task.id: name}
        return {}
