"""What the agent CLIs' own settings have in common: their files, folder trust and proxies."""

import os
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from io import StringIO
from pathlib import Path

from dotenv import dotenv_values

from crewpost.errors import BadInput
from crewpost.model import jsontext
from crewpost.model.jsontext import Record

Decode = Callable[[str], object]

_STRING_OR_COMMENT = re.compile(r'("(?:\\.|[^"\\])*")|//[^\n]*|/\*.*?\*/', re.DOTALL)
_STRING_OR_LAST_COMMA = re.compile(r'("(?:\\.|[^"\\])*")|,(?=\s*[\]}])')
_TOOLS_HOST = "127.0.0.1"


def _decode_json(text: str) -> object:
    """JSON that may have comments, as Gemini's settings may, and trailing commas as opencode's."""
    without_comments = _STRING_OR_COMMENT.sub(r"\1", text)
    return jsontext.decode(_STRING_OR_LAST_COMMA.sub(r"\1", without_comments).strip() or "{}")


def parse(text: str, source: str, decode: Decode = _decode_json) -> Record:
    try:
        settings = decode(text)
    except ValueError as error:
        raise BadInput(f"{source} is not valid: {error}.", "Correct it.") from None
    if not isinstance(settings, dict):
        raise BadInput(f"{source} does not hold an object of settings.", "Correct it.")
    return settings


def read(path: str, decode: Decode = _decode_json) -> Record:
    """Empty if there is no such file. A damaged file is refused, since it may name a provider."""
    try:
        text = Path(path).read_text(encoding="utf-8-sig", errors="replace")
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except OSError as error:
        raise BadInput(f"{path} cannot be read: {error.strerror}.", "Check the file.") from None
    return parse(text, path, decode)


def read_or_empty(path: str, decode: Decode = _decode_json) -> Record:
    """For a file that the CLI reads too, and that is the CLI's to complain about."""
    try:
        return read(path, decode)
    except BadInput:
        return {}


def read_variables(path: str) -> dict[str, str]:
    """Those that a `.env` file sets."""
    variables = read_or_empty(
        path, lambda text: dotenv_values(stream=StringIO(text), interpolate=False)
    )
    return {name: value for name, value in variables.items() if value is not None}


def table(settings: Record, name: str) -> Record:
    found = settings.get(name)
    return found if isinstance(found, dict) else {}


def without(settings: Record, *keys: str) -> Record:
    return {key: value for key, value in settings.items() if key not in keys}


def server_urls(servers: Record) -> list[str]:
    """Those of the MCP servers that are reached over the network."""
    found = (table(servers, name).get(key) for name in servers for key in ("url", "httpUrl"))
    return [url for url in found if isinstance(url, str)]


def write_private(path: str, content: bytes) -> None:
    """Only the user can read the file, since copied settings may hold a key."""
    with open(path, "wb") as file:
        os.fchmod(file.fileno(), 0o600)
        file.write(content)


def share(names: tuple[str, ...], users_folder: str, members_folder: str) -> None:
    """Link the user's files into a member's own home, so that a refreshed login reaches both."""
    for name in names:
        with suppress(FileExistsError):
            os.symlink(os.path.abspath(f"{users_folder}/{name}"), f"{members_folder}/{name}")


def project_folders(folder: str) -> list[str]:
    """The folder and its parents up to the root of its repository, if it is in one."""
    start = Path(folder).resolve()
    folders = []
    for each in (start, *start.parents):
        folders.append(str(each))
        if os.path.lexists(each / ".git"):
            return folders
    return [str(start)]


def recorded_trust(folder: str, answers: Mapping[str, bool]) -> bool | None:
    """The user's answer for the nearest folder of this project, or None if there is none.

    Trust in a folder above the repository does not count, or it would cover every new clone.
    """
    return next((answers[each] for each in project_folders(folder) if each in answers), None)


def proxy_exceptions(variables: Mapping[str, str]) -> dict[str, str]:
    """The user's NO_PROXY and no_proxy, each with the host of the team tools added.

    The CLIs would send even their calls to the team tools, token and all, to a proxy.
    """
    upper, lower = variables.get("NO_PROXY"), variables.get("no_proxy")
    exceptions = {"NO_PROXY": _with_tools_host(upper or lower)}
    # Most programs prefer the lower-case name, so adding it would hide a list that we cannot see.
    if lower is not None:
        exceptions["no_proxy"] = _with_tools_host(lower or upper)
    return exceptions


def covers_tools_host(hosts: str) -> bool:
    return hosts.strip() == "*" or _TOOLS_HOST in map(str.strip, hosts.split(","))


def _with_tools_host(hosts: str | None) -> str:
    if not hosts:
        return _TOOLS_HOST
    return hosts if covers_tools_host(hosts) else f"{hosts},{_TOOLS_HOST}"
