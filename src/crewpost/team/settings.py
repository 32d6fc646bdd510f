"""Defaults from the environment, the project's `.atm.toml` and the user's atm settings."""

import os
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from crewpost.errors import BadInput
from crewpost.model import limits
from crewpost.model.jsontext import Record

PROJECT_FILE = ".atm.toml"

_UNITS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


class Known(NamedTuple):
    """The type of a setting, and the variables that can give it."""

    kind: type | tuple[type, ...]
    variables: tuple[str, ...] = ()
    users_only: bool = False
    """The setting names a command, which a checked-out repository must not be able to do."""


KNOWN = {
    "core.default_team": Known(str, ("CREWPOST_TEAM", "ATM_TEAM")),
    "core.identity": Known(str, ("CREWPOST_MEMBER", "ATM_IDENTITY")),
    "messaging.offline_action": Known(str),
    "retention.max_age": Known((str, int)),
    "retention.max_count": Known(int),
    "escalation.within": Known((str, int, float)),
    "escalation.notify": Known(str, ("CREWPOST_NOTIFY",), users_only=True),
}


class Setting(NamedTuple):
    """A setting's value, and where that value came from."""

    value: Any = None
    source: str = "default"
    """A variable's name, or a file's path."""
    shared: bool = False
    """Other processes find the same value, so as an identity it is only a guess."""


def from_environment(key: str) -> Setting | None:
    for variable in KNOWN[key].variables:
        if value := os.environ.get(variable, "").strip():
            return Setting(value, variable)
    return None


def get(key: str) -> Setting:
    if setting := from_environment(key):
        return setting
    known = KNOWN[key]
    table, name = key.split(".")
    for path, content in _files(project_too=not known.users_only):
        stated = _section(path, content, table).get(name)
        if stated is None:
            continue
        if not isinstance(stated, known.kind):
            expected = "a whole number" if known.kind is int else "text in quotes"
            raise BadInput(
                f"{path}: {key} has the wrong type: {stated!r:.80}.",
                f"Make {key} {expected}, or remove the key.",
            )
        return Setting(stated.strip() if isinstance(stated, str) else stated, path, shared=True)
    return Setting()


def aliases() -> dict[str, Setting]:
    found: dict[str, Setting] = {}
    for path, content in _files():
        for alias, address in _section(path, content, "aliases").items():
            if str(address).strip():
                found.setdefault(alias.lower(), Setting(str(address).strip(), path))
    return found


def seconds(text: object) -> float:
    """A duration such as `90`, `10m` or `7d`."""
    # A capital M is refused, because it could mean months.
    match = re.fullmatch(r"(\d{1,9}(?:\.\d*)?) ?([smhdwSHDW]?)", str(text).strip())
    if not match:
        raise BadInput(f"{text!r} is not a duration.", "Write a duration like 90s, 10m, 12h or 7d.")
    return float(match[1]) * _UNITS[match[2].lower()]


def read_toml(path: str) -> Record:
    import tomllib

    try:
        if os.path.getsize(path) > limits.FILE_BYTES:
            raise BadInput("The file is over the limit of 256 MiB.", "Check the path.")
        with open(path, encoding="utf-8-sig") as file:
            return tomllib.loads(file.read())
    except OSError as error:
        raise BadInput(f"{error.strerror}.", "Check the path.") from None
    except UnicodeDecodeError:
        raise BadInput("The file is not UTF-8, as TOML must be.", "Save it as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        raise BadInput(f"The file is not valid TOML: {error}.", "Fix that line.") from None


def _files(*, project_too: bool = True) -> Iterator[tuple[str, Record]]:
    users = os.path.join(os.environ.get("ATM_HOME") or "~", ".config/atm/config.toml")
    project = _project_file() if project_too else None
    for path in (project, os.path.expanduser(users)):
        if path and os.path.isfile(path):
            try:
                yield path, read_toml(path)
            except BadInput as error:
                raise BadInput(f"{path}: {error.cause}", error.remedy) from None


def _project_file() -> str | None:
    folder = os.getcwd()
    while True:
        path = os.path.join(folder, PROJECT_FILE)
        if os.path.isfile(path):
            return path
        if os.path.exists(f"{folder}/.git") or folder == os.path.dirname(folder):
            return None
        folder = os.path.dirname(folder)


def _section(path: str, content: Record, name: str) -> Record:
    """A table as atm 0.14 names it, with what later versions keep elsewhere in its place."""
    section, atm = _table(path, content, name), _table(path, content, "atm")
    if name == "aliases":
        return section | _table(path, atm, "aliases")
    if name == "core":
        # Later versions ignore an `identity` that is left in their files, so it is not read here.
        team = atm.get("default_team", content.get("default_team"))
        if team is not None:
            return section | {"default_team": team}
    return section


def _table(path: str, content: Record, name: str) -> Record:
    table: object = next((value for key, value in content.items() if key.lower() == name), {})
    if not isinstance(table, dict):
        raise BadInput(f"{path}: {name} is not a table.", f"Write the table as [{name}].")
    return {key.lower(): value for key, value in table.items()}
