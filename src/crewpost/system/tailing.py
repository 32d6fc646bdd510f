"""The lines of a file that may still be growing."""

import io
import os
import time
from collections.abc import Iterator

_LOOK_SECONDS = 0.1


def lines(file: io.BufferedReader, longest: int, *, follow: bool) -> Iterator[bytes | None]:
    """Whole lines. One that is too long is cut to a byte over the limit.

    With `follow` it never ends, and yields None whenever it has caught up.
    """
    line = b""
    while True:
        piece = file.readline(longest + 1)
        line = (line + piece)[: longest + 1] if line else piece
        if piece.endswith(b"\n"):
            yield line
            line = b""
        elif not piece and not follow:
            yield from [line] * bool(line)
            return
        elif not piece:
            yield None
            time.sleep(_LOOK_SECONDS)
            if file.seekable() and os.fstat(file.fileno()).st_size < file.tell():
                file.seek(0)  # it was emptied and begun anew
                line = b""
