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


class CommandBackend(Backend):
    accepts = frozenset({"command", "prompt"})

    _running: "asyncio.Timeout | None" = None

    @classmethod
    def check(cls, settings: Settings) -> None:
        cls.command_of(settings)

    @classmethod
    def command_of(cls, settings: Settings) -> list[str]:
        if settings.command is None:
            raise BadInput("It has no command.", 'Add one, like command = ["python3", "work.py"].')
        remedy = "Install it, or give its path. Each argument is its own item of the list."
        return locate(settings.command, settings.folder, remedy)

    async def start(self, launch: Launch) -> None:
        self._launch = launch
        try:
            self._command = self.command_of(launch.settings)
        except BadInput as error:
            raise Crashed(str(error)) from error

    async def turn(self, turn: Turn) -> str:
        task, settings = turn.task, self._launch.settings
        given = {
            "id": task and task.id,
            "key": task and task.key,
            "subject": task and task.subject,
            "description": task and task.description,
            "inputs": turn.inputs,
            "mail": [message.to_json() for message in turn.mail],
            "attempt": task and task.attempts + 1,
            "error": task and task.error,
            "prompt": settings.prompt,
            "notes": turn.team_notes,
            "candidate": (task.candidate or None) if task else None,
            "review": _as_json(turn.review) if turn.review else None,
        }
        line = jsontext.encode(given) + b"\n"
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


def _as_json(review: Review) -> Record:
    return review._asdict() | {"candidates": [each._asdict() for each in review.candidates]}
