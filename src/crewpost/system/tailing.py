"""The lines of a file that may still be growing, or be rewritten."""

import os
import time
import zlib
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

_LOOK_SECONDS = 0.1
_BLOCK_BYTES = 1 << 20


class CaughtUp(NamedTuple):
    """All that the file holds for now has been read."""

    unfinished: bytes = b""
    """The last line, if it has no line feed yet."""


class Rewritten:
    """The file no longer begins with what was read. Its lines follow again, from the first."""


def lines(file: BinaryIO, longest: int) -> Iterator[bytes]:
    """The lines up to the file's end. A line that is too long is cut to a byte over the limit."""
    while line := file.readline(longest + 1):
        yield line
        while len(line) > longest and not line.endswith(b"\n"):
            line = file.readline(longest + 1)


def follow(path: str, longest: int) -> Iterator[bytes | CaughtUp | Rewritten]:
    """Like `lines`, but only a pipe ever ends. Raises OSError at once if the file is unreadable."""
    if os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path):
        return _follow_pipe(path, longest)
    open(path, "rb").close()
    return _follow_file(path, longest)


def _follow_pipe(path: str, longest: int) -> Iterator[bytes | CaughtUp]:
    with open(path, "rb") as pipe:
        for line in lines(pipe, longest):
            yield line
            yield CaughtUp()


def _follow_file(path: str, longest: int) -> Iterator[bytes | CaughtUp | Rewritten]:
    read, line, known = _Prefix(), b"", None
    while True:
        pause = _LOOK_SECONDS
        try:
            with open(path, "rb") as file:
                stat = os.fstat(file.fileno())
                signature = stat.st_ino, stat.st_size, stat.st_ctime_ns
                if signature != known:
                    known, began = signature, time.monotonic()
                    is_intact = read.skip_in(file)
                    # The comparison reads the whole file, so a large file is looked at less often.
                    pause = max(pause, 10 * (time.monotonic() - began))
                    if not is_intact:
                        yield Rewritten()
                        read, line = _Prefix(), b""
                        file.seek(0)
                    while piece := file.readline(longest + 1):
                        read.extend(piece)
                        line = (line + piece)[: longest + 1]
                        if piece.endswith(b"\n"):
                            yield line
                            line = b""
                    yield CaughtUp(line)
        except FileNotFoundError:
            # The file is being replaced.
            pass
        time.sleep(pause)


class _Prefix:
    """The length and the checksum of a file's first bytes."""

    def __init__(self) -> None:
        self._length = 0
        self._checksum = 0

    def extend(self, piece: bytes) -> None:
        self._length += len(piece)
        self._checksum = zlib.crc32(piece, self._checksum)

    def skip_in(self, file: BinaryIO) -> bool:
        """Reads as many bytes of the file, and returns whether they are the same."""
        found = _Prefix()
        while block := file.read(min(self._length - found._length, _BLOCK_BYTES)):
            found.extend(block)
        return (found._length, found._checksum) == (self._length, self._checksum)
