"""The scripts of a Node project's `package.json`, which a check often runs."""

import json
import os
from pathlib import Path

from crewpost.model import shell
from crewpost.workspace import folders


def named_by(operands: list[str]) -> str:
    """The script that a package runner such as npm runs for these operands."""
    if operands[0] in ("run", "run-script") and len(operands) > 1:
        return operands[1]
    return "test" if operands[0] == "t" else operands[0]


def script_in(manifest: str, name: str) -> str | None:
    try:
        script = json.loads(manifest.removeprefix("\ufeff"))["scripts"][name]
    except (ValueError, LookupError, TypeError):
        return None
    return script if isinstance(script, str) else None


def with_hooks_in(manifest: str, name: str) -> str | None:
    """The script, with those that npm runs before and after it."""
    if script_in(manifest, name) is None:
        return None
    scripts = (script_in(manifest, each) for each in (f"pre{name}", name, f"post{name}"))
    return "\n".join(filter(None, scripts))


def first_run_by(check: str, folder: Path) -> str | None:
    """The script that runs first, if the check begins with `npm test` or `npm run NAME`."""
    commands = shell.split(check).commands
    if not commands or commands[0][:2] not in (("npm", "test"), ("npm", "run")):
        return None
    name, manifest = named_by(list(commands[0][1:])), folders.text_of(folder / "package.json")
    return script_in(manifest, f"pre{name}") or script_in(manifest, name)


def search_path(folder: Path, path: str) -> str:
    """The PATH that npm gives a script."""
    nearer = [str(each / "node_modules/.bin") for each in (folder, *folder.parents)]
    return os.pathsep.join([*nearer, path])
