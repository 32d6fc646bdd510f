"""Any program as a member: it runs once a turn, with the task as JSON on standard input."""

import asyncio

from crewpost.backends.base import (
    Backend,
    Crashed,
    Interrupted,
    Launch,
    Review,
    Settings,
    Turn,
    TurnFailed,
    locate,
)
from crewpost.backends.transport import oneshot
from crewpost.errors import BadInput
from crewpost.model import jsontext
from crewpost.model.jsontext import Record
from crewpost.sandbox.needs import AgentNeeds


class CommandBackend(Backend):
    """Runs a command once for each turn, and takes its output as the result."""

    accepts = frozenset({"command", "prompt"})

    _running: "asyncio.Timeout | None" = None

    @classmethod
    def check(cls, settings: Settings) -> None:
        cls.command_of(settings)

    @classmethod
    def command_of(cls, settings: Settings) -> list[str]:
        if settings.command is None:
            raise BadInput(
                "`command` is missing.", 'Add it, like command = ["python3", "work.py"].'
            )
        remedy = "Install it, or give its path. Each argument is its own item of the list."
        return locate(settings.command, settings.folder, remedy)

    @classmethod
    def sandbox_needs(cls, settings: Settings) -> AgentNeeds:
        return AgentNeeds()

    async def start(self, launch: Launch) -> None:
        self._launch = launch
        try:
            self._command = self.command_of(launch.settings)
        except BadInput as error:
            raise Crashed(str(error)) from error

    async def turn(self, turn: Turn) -> str:
        line = jsontext.encode(_input_of(turn, self._launch.settings)) + b"\n"
        try:
            async with asyncio.timeout(None) as self._running:
                return await oneshot.run(
                    self.host, self._command, self._launch.folder, self._launch.environment, line
                )
        except TimeoutError:
            raise Interrupted from None
        except Crashed:
            raise
        except TurnFailed as failure:
            raise TurnFailed(f"The program {failure}") from None
        finally:
            self._running = None

    def interrupt(self) -> None:
        if self._running and not self._running.expired():
            self._running.reschedule(0)

    async def stop(self) -> None:
        """Nothing outlives a turn."""


def _input_of(turn: Turn, settings: Settings) -> Record:
    """What the program reads. In a turn for mail, the task's fields are null."""
    task = turn.task
    return {
        "id": task.id if task else None,
        "key": task.key if task else None,
        "subject": task.subject if task else None,
        "description": task.description if task else None,
        "inputs": turn.inputs,
        "mail": [message.to_json() for message in turn.mail],
        "attempt": task.attempts + 1 if task else None,
        "error": task.error if task else None,
        "prompt": settings.prompt,
        "notes": turn.team_notes,
        "candidate": task.candidate if task and task.candidate else None,
        "review": _as_json(turn.review) if turn.review else None,
    }


def _as_json(review: Review) -> Record:
    return {
        "author": review.author,
        "result": review.result,
        "diff": review.diff,
        "remarks": review.remarks,
        "candidates": [each._asdict() for each in review.candidates],
        "passed_check": review.passed_check,
    }
