"""Where a member works. `stages.py` has the other kind of place, a worktree of its own."""

from crewpost.model.task import Task
from crewpost.runtime.worker.agent import Agent
from crewpost.runtime.worker.context import Desk
from crewpost.runtime.worker.conversation import Conversation
from crewpost.store.contract import TakenMail


class SharedFolder:
    """The team's own folder, as it is."""

    def __init__(self, desk: Desk, agent: Agent, conversation: Conversation) -> None:
        self._desk = desk
        self._agent = agent
        self._conversation = conversation

    async def open(self) -> None:
        pass

    async def carry_out(self, task: Task, mail: TakenMail) -> str | None:
        """The task's result, or None if it has passed to another member."""
        result = await self._conversation.attempt(task, mail)
        if task.check:
            await self._agent.run_shell("check", task.check)
        return result

    async def before_mail(self) -> None:
        pass

    async def before_turn(self) -> None:
        pass

    def out_of_time(self) -> str:
        """What to add to the reason for an attempt that was stopped."""
        return ""

    def put_away(self) -> None:
        """Keep the work of a job that has ended, however it ended."""

    def close(self) -> None:
        pass
