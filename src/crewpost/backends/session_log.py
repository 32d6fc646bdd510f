"""The file of JSON lines in which an agent keeps its conversation."""

import os
from collections.abc import Iterator
from contextlib import suppress

from crewpost.model import jsontext, limits
from crewpost.model.jsontext import Record


class SessionLog:
    """Reads what an agent has added to its session's file since the last look."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._offset = 0

    def skip_to_end(self) -> None:
        with suppress(OSError):
            self._offset = os.path.getsize(self._path)

    def new_records(self, containing: bytes) -> list[Record]:
        """The new records whose line has that text. A file that cannot be read has none."""
        records = []
        with suppress(OSError):
            for line in self._new_lines():
                if containing in line:
                    with suppress(ValueError):
                        records.append(jsontext.decode(line))
        return [record for record in records if isinstance(record, dict)]

    def _new_lines(self) -> Iterator[bytes]:
        # The member can replace the file, and a pipe in its place must not block the run.
        with open(os.open(self._path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            file.seek(self._offset)
            while (line := file.readline(limits.LINE_BYTES)).endswith(b"\n"):
                self._offset += len(line)
                yield line
