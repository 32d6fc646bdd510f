"""Actions that may take minutes. Each runs in a thread, and every page shows how it stands."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum

from crewpost.errors import Conflict, CrewpostError


class Progress(StrEnum):
    """How far an operation has got."""

    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"


@dataclass
class Operation:
    """One slow action, from the click until the user dismisses its result."""

    key: str
    """Chosen by the page, so that sending the action again does not repeat it."""
    subject: str
    """What it acts on, such as `task 3`. One operation at a time may do so."""
    title: str
    started: float
    progress: Progress = Progress.RUNNING
    result: str = ""


class Operations:
    """The slow actions on one team."""

    def __init__(self) -> None:
        self.revision = 0
        self._by_subject: dict[str, Operation] = {}
        self._changed = threading.Condition()

    def all(self) -> list[Operation]:
        with self._changed:
            return list(self._by_subject.values())

    def is_busy_with(self, subject: str) -> bool:
        return any(each.subject == subject for each in self._running())

    def start(self, key: str, subject: str, title: str, work: Callable[[], str]) -> None:
        """`work` returns what the user is told."""
        with self._changed:
            earlier = self._by_subject.get(subject)
            if earlier and earlier.key == key:
                return
            if earlier and earlier.progress is Progress.RUNNING:
                raise Conflict(f"{earlier.title} is still under way.", "Wait until it has ended.")
            # The user has had the good news by now, and a failure stays until it is dismissed.
            for each in self.all():
                if each.progress is Progress.SUCCEEDED:
                    self.dismiss(each.key)
            operation = self._by_subject[subject] = Operation(key, subject, title, time.time())
            self.revision += 1
        threading.Thread(target=self._carry_out, args=(operation, work), daemon=True).start()

    def dismiss(self, key: str) -> None:
        with self._changed:
            for operation in self.all():
                if operation.key == key and operation.progress is not Progress.RUNNING:
                    del self._by_subject[operation.subject]
                    self.revision += 1

    def wait(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._running())

    def _running(self) -> list[Operation]:
        return [each for each in self.all() if each.progress is Progress.RUNNING]

    def _carry_out(self, operation: Operation, work: Callable[[], str]) -> None:
        progress, result = Progress.FAILED, "crewpost met an error. The server's terminal has it."
        try:
            progress, result = Progress.SUCCEEDED, work()
        except (CrewpostError, OSError) as error:
            result = str(error)
        finally:
            with self._changed:
                operation.result, operation.progress = result, progress
                self.revision += 1
                self._changed.notify_all()
