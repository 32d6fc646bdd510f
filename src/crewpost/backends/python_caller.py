"""The script that calls a `python` member's function. It imports nothing of crewpost's."""

import json
import os
import pkgutil
import sys
from collections.abc import Coroutine


def main(folder: str, target: str, *flags: str) -> None:
    # The result has standard output to itself; whatever the function prints goes to the log.
    results = os.fdopen(os.dup(1), "w", encoding="utf-8", errors="backslashreplace")
    os.dup2(2, 1)
    sys.path.insert(0, folder)
    function = pkgutil.resolve_name(target)
    if not callable(function):
        raise TypeError(f"{target} is not a function")
    if "--check" in flags:
        return
    result = function(json.load(sys.stdin.buffer))
    if isinstance(result, Coroutine):
        import asyncio

        result = asyncio.run(result)
    with results:
        if result is not None:
            print(result if isinstance(result, str) else json.dumps(result), file=results)


if __name__ == "__main__":
    main(*sys.argv[1:])
