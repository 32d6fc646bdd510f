"""The `crewpost` command."""

import gc
import sys


def main() -> int:
    if len(sys.argv) == 4 and sys.argv[1] == "hook" and not sys.argv[2].startswith("-"):
        from crewpost.hooks import quick

        return quick.main(*sys.argv[2:])
    gc.set_threshold(50_000)  # the usual one spends a tenth of a command's time finding nothing
    from crewpost.cli import main as commands

    gc.freeze()  # or the collections at exit go through all that was imported, several times
    return commands.main()


if __name__ == "__main__":
    raise SystemExit(main())
