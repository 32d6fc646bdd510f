"""A member's worktree while a run lasts. Whatever the member leaves in it is saved."""

import asyncio
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from crewpost.backends.base import CannotStart, TurnFailed
from crewpost.errors import CrewpostError
from crewpost.model.task import Task
from crewpost.runtime.notices import listed
from crewpost.runtime.worker.agent import Agent
from crewpost.runtime.worker.context import Desk
from crewpost.team.repository import Repository

T = TypeVar("T")


class Checkout:
    """One place for the member's whole life, since its conversation is tied to its folder."""

    def __init__(self, desk: Desk, agent: Agent, repository: Repository) -> None:
        self.repository = repository
        self.tree = repository.worktree(desk.name)
        self.is_open = self.is_lent = False
        self._desk = desk
        self._agent = agent
        self._in_use = threading.Lock()
        self._is_closed = False
        self._lent_for: str | None = None
        self._set_up_made: set[str] = set()

    async def call(self, steps: Callable[[], T]) -> T:
        """Run blocking git calls off the loop, one lot at a time."""

        def alone() -> T:
            with self._in_use:  # a call whose waiter was cancelled runs on
                return steps()

        return await asyncio.to_thread(alone)

    async def open(self) -> None:
        def create() -> None:
            if not self._is_closed:
                self.tree.create(self.repository.free_head())
                os.makedirs(self._desk.folder, exist_ok=True)
                self.is_open = True

        await self.call(create)

    async def renew(self, commit: str | None = None) -> None:
        """As good as new, at this commit or else at the team's branch."""
        await self.call(lambda: self.reset(commit or self.repository.free_head()))

    def reset(self, commit: str) -> None:
        self.take_back()
        self.tree.reset(commit)
        os.makedirs(self._desk.folder, exist_ok=True)

    async def set_up(self) -> None:
        if command := self._desk.spec.setup:
            try:
                await self._agent.run_shell("set-up", command)
            except TurnFailed as failure:
                raise CannotStart(str(failure)) from None
            if changed := await self.call(self.tree.changes):
                raise CannotStart(
                    f"The set-up changes files that would be committed as the task's work: "
                    f"{', '.join(changed[:5])}. Have git ignore them, in a commit."
                )
            self._set_up_made = await self.call(self.tree.ignored)

    def lend(self, branch: str | None) -> None:
        self.tree.lend(branch)
        self.is_lent, self._lent_for = True, branch

    def save(self, message: str) -> tuple[str | None, str]:
        saved = self.tree.save(message)
        self.is_lent = False
        return saved

    def share(self, branch: str) -> None:
        def confirm() -> None:
            if task := self._desk.task:
                self._desk.team.claims.confirm(self._desk.name, task)

        self.repository.sides.share(branch, confirm)

    async def keep_ignored_files(self, task: Task) -> None:
        folder = f"{self._desk.team.store.log_folder}/ignored/task-{task.id}.{task.fence}"
        kept, lost = await self.call(lambda: self.tree.rescue_ignored(self._set_up_made, folder))
        if kept or lost:
            files = {"files": listed(kept), "dropped": listed(lost)}
            self._desk.report("ignored_files_kept", folder=folder, **files)

    def take_back(self) -> None:
        if self.is_lent and (branch := self.save("Save unfinished work")[0]):
            with suppress(CrewpostError):  # it is safe here, and the next attempt can do without it
                if (task := self._desk.task) and self._lent_for not in (None, branch):
                    work = self._desk.team.tasks.get(task).work
                    assert work
                    self._desk.team.claims.note_work(task, work._replace(branch=branch))
                self.share(branch)

    def wait_and_take_back(self) -> None:
        with self._in_use:
            self.take_back()

    def close(self) -> None:
        with self._in_use:
            self._is_closed = True
        if self.is_open:
            self.wait_and_take_back()
            self.tree.remove()
