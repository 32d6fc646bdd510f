"""The `crewpost` command."""

import gc
import os
import sys


def main() -> int:
    if gateway := os.environ.get("CREWPOST_SANDBOX"):
        from crewpost.sandbox import client

        return client.main(gateway, sys.argv[1:])
    if len(sys.argv) == 4 and sys.argv[1] == "hook" and not sys.argv[2].startswith("-"):
        from crewpost.hooks import quick

        return quick.main(*sys.argv[2:])
    # Importing makes many objects and no garbage. Collecting among them, while they are made and
    # again at exit, would take a tenth of a command's time.
    gc.set_threshold(50_000)
    from crewpost.cli import main as commands

    gc.freeze()
    return commands.main()


if __name__ == "__main__":
    raise SystemExit(main())
