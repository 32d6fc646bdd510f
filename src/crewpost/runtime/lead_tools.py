"""The tools of a model that leads its team to a goal."""

from collections.abc import Sequence
from typing import Protocol

from crewpost.config import roles
from crewpost.config.agents import AgentChoice
from crewpost.errors import BadInput, Conflict, NotAllowed, choices
from crewpost.model import graph
from crewpost.model.jsontext import Record
from crewpost.model.plaintext import listed
from crewpost.model.task import Task
from crewpost.runtime.tools import MemberToolbox
from crewpost.runtime.worker.worker import Worker
from crewpost.team import overview
from crewpost.team.toolbox import Toolbox


class Pool(Protocol):
    """What a lead's tools need of the run's workers."""

    async def spawn(self, name: str, table: Record) -> None: ...

    def find(self, name: str) -> Worker: ...


class LeadToolbox(MemberToolbox):
    """The tools with which a lead shapes the board and the team."""

    TOOLS = (
        *Toolbox.TOOLS,
        *("finish_task", "answer_shutdown"),
        *("add_task", "retry_task", "cancel_task", "spawn", "answer", "interrupt", "stop"),
    )

    def __init__(self, worker: Worker, pool: Pool) -> None:
        super().__init__(worker)
        self._pool = pool
        self._board = self._team.tasks

    def add_task(
        self,
        subject: str,
        description: str,
        after: Sequence[str] = (),
        member: str = "",
        paths: Sequence[str] = (),
        reviewer: str = "",
    ) -> str:
        """Add a task. after: the ids of tasks that must be completed first.

        member, reviewer: a name or role, which you may spawn later.
        paths: the files that it changes. Tasks with overlapping paths take turns, and other
        tasks run at once.
        """
        if reviewer and not self._context.spec.worktree:
            raise BadInput(
                "A reviewer needs worktrees, and this team shares one folder.",
                "Leave the reviewer out, and add a later task that reviews the work.",
            )
        if self._context.task and self._context.task.id in after:
            raise BadInput(
                f"Task {self._context.task.id} is your own task, which ends last.",
                "Leave that id out of `after`.",
            )
        task = self._board.add(
            subject,
            description,
            after=after,
            group=member or None,
            paths=paths,
            reviewer=reviewer or None,
            by=self._context.name,
            may_join_later=True,
        )
        named = dict.fromkeys(filter(None, [task.group, task.reviewer]))
        missing = [name for name in named if not self._team.roster.members_called(name)]
        if missing:
            return f"Added task {task.id}. It needs you to spawn {' and '.join(missing)}."
        return f"Added task {task.id}."

    def retry_task(self, id: str, description: str = "") -> str:
        """Reopen a failed or cancelled task, with a better description if you have one."""
        task = self._board.retry(id, by=self._context.name)
        if description:
            self._board.edit(task, description=description, by=self._context.name)
        return f"Task {task.id} is open again."

    def cancel_task(self, id: str, replaced_by: str = "") -> str:
        """Drop a task and those that wait for it, unless they can wait for replaced_by instead."""
        task = self._board.get(id)
        if self._context.task and task.id == self._context.task.id:
            raise BadInput(f"Task {task.id} is your own task.", "End it with finish_task.")
        if _is_users(task):
            raise NotAllowed(
                f"Task {task.id} is the user's, and only the user can cancel it.",
                "If the task should be dropped, say so in your report.",
            )
        if replaced_by:
            self._hand_dependants_over(task, self._board.get(replaced_by))
        self._board.cancel(task, by=self._context.name)
        dependants = [each.id for each in self._board.cancelled_with(task)]
        if dependants:
            return f"Cancelled task {task.id}, and these that waited for it: {listed(dependants)}."
        return f"Cancelled task {task.id}."

    async def spawn(
        self, name: str, prompt: str = "", backend: str = "", role: str = "", plan: bool = False
    ) -> str:
        """Start a member. prompt: its standing instructions. plan: you approve its plans.

        With a role, it takes only the tasks and reviews that name it or that role.
        """
        stated_role = role or roles.implied_by(name)
        table = {"prompt": prompt or None, "role": stated_role, "plan": plan}
        await self._pool.spawn(name, self._agent_named(backend).member_table() | table)
        if stated_role:
            names = " or ".join(dict.fromkeys([name, stated_role]))
            return f"{name} is starting, and takes only the tasks and reviews that name {names}."
        return f"{name} is starting, and takes any ready task that is not for another member."

    def answer(self, id: str, approve: bool, feedback: str = "") -> str:
        """Approve or refuse a member's request, such as a plan. feedback: why you refuse it."""
        request = next((each for each in self._team.requests.open() if each.id == id), None)
        if request and not self._context.spec.answers(request.kind, request.asker):
            raise NotAllowed("Only the user answers this request.", "Leave it, and go on.")
        if approve:
            self._team.requests.approve(id, by=self._context.name)
            return "Approved."
        self._team.requests.deny(id, feedback, by=self._context.name)
        return "Refused."

    def interrupt(self, name: str, text: str) -> str:
        """End a member's turn at once, and tell the member what to do instead."""
        worker = self._pool.find(name)
        if worker is self._worker:
            raise BadInput("You cannot interrupt yourself.", "Name another member.")
        self._send(name, text)
        worker.interrupt()
        return f"{name} is interrupted, and has your message."

    def stop(self, name: str, reason: str = "") -> str:
        """Ask a member to leave early. All members stop by themselves when you finish."""
        if self._pool.find(name) is self._worker:
            raise BadInput("You cannot stop yourself.", "To end the work, call finish_task.")
        self._team.shutdowns.request(name, reason, by=self._context.name)
        return f"{name} has been asked to leave."

    def _agent_named(self, name: str) -> AgentChoice:
        """Without a name, this is the lead's own agent if members may be that agent."""
        allowed = self._context.run.file.defaults.agents_to_spawn()
        wanted = name.strip().lower() or self._context.spec.backend_name
        for choice in allowed:
            if choice.agent == wanted:
                return choice
        if allowed and not name:
            return allowed[0]
        agents = [choice.agent for choice in allowed]
        raise BadInput(f"The team cannot use {wanted!r}.", choices(wanted, agents, "agents"))

    def _hand_dependants_over(self, old: Task, new: Task) -> None:
        if new.id == old.id:
            raise BadInput(f"Task {old.id} cannot replace itself.", "Add the new task first.")
        if old.completed:
            return
        for task in self._board.all():
            if old.id in task.blocked_by:
                after = [blocker for blocker in task.blocked_by if blocker != old.id]
                if task.id != new.id:
                    after.append(new.id)
                self._board.edit(task, after=after, by=self._context.name)

    def _refuse_early_finish(self) -> None:
        board = self._board.by_id()
        for task in filter(graph.is_unfinished, board.values()):
            if task.claimant == self._context.name or graph.open_blockers(task, board.get):
                continue
            if not task.failed:
                situation = overview.situation(task, board, self._team.roster)
                raise Conflict(
                    f"Task {task.id} is not finished ({situation}).",
                    "Spawn any member that the task needs, and end your turn: you will be woken. "
                    "If the goal does not need the task, call cancel_task.",
                )
            if not _is_users(task):
                raise Conflict(
                    f"Task {task.id} has failed.",
                    "Call retry_task, or cancel_task if the goal is reached without that task. "
                    'If the goal is out of reach, call finish_task with outcome "failed".',
                )


def _is_users(task: Task) -> bool:
    """Only the tasks of a team file or a backlog have keys."""
    return task.key is not None
