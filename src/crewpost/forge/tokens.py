"""Finds the user's token for a forge. A token goes only to a host that it is meant for."""

import os
import re
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from urllib.parse import urlsplit

from crewpost.errors import BadInput
from crewpost.forge.address import Address

_GITHUB = ("GH_TOKEN", "GITHUB_TOKEN")
_ENTERPRISE = ("GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN")
_GITEA = ("GITEA_TOKEN", "FORGEJO_TOKEN")
VARIABLES = (*_GITHUB, *_ENTERPRISE, *_GITEA)
"""Every variable that a forge's token is read from."""

_GH_SECONDS = 30


@dataclass(frozen=True)
class Token:
    """A token, and where it came from. Only the source is ever shown."""

    value: str = field(repr=False)
    source: str


def is_hosted_by_github(address: Address) -> bool:
    """Whether the site is github.com or GitHub Enterprise Cloud, and not a server of its own."""
    return address.host == "github.com" or address.host.endswith(".ghe.com")


def github_variables(address: Address) -> tuple[str, ...]:
    """The variables that may hold a token for this GitHub, the preferred one first."""
    if is_hosted_by_github(address):
        # In a CI job of another forge, these variables hold that forge's token.
        return () if _names_another_host("GITHUB_SERVER_URL", address) else _GITHUB
    own = () if _names_another_host("GH_HOST", address) else _ENTERPRISE
    return own + _variables_of_ci_job(address)


def gitea_variables(address: Address) -> tuple[str, ...]:
    """The variables that may hold a token for this Gitea or Forgejo, the preferred one first."""
    own = () if _names_another_host("GITEA_INSTANCE_URL", address) else _GITEA
    return own + _variables_of_ci_job(address)


def from_variables(names: tuple[str, ...]) -> Token | None:
    for name in names:
        value = os.environ.get(name, "").strip()
        if value:
            return _checked(value, f"the variable {name}")
    return None


def from_gh(address: Address) -> Token | None:
    """The token that `gh auth login` stored for the host."""
    # With one of the variables set, gh would print that token whatever host it is asked about.
    environment = without_tokens(os.environ, ())
    try:
        printed = subprocess.run(
            ["gh", "auth", "token", f"--hostname={address.host}"],
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_GH_SECONDS,
            check=True,
        ).stdout
    except (OSError, subprocess.SubprocessError):
        return None
    return _checked(printed.decode(errors="replace").strip(), "`gh auth token`")


def without_tokens(variables: Mapping[str, str], kept: Sequence[str]) -> dict[str, str]:
    """`kept` has the names, or patterns of names, that the user hands over all the same."""
    hidden = [name for name in VARIABLES if not any(fnmatchcase(name, each) for each in kept)]
    return {name: value for name, value in variables.items() if name not in hidden}


def withhold(token: Token) -> None:
    """Takes the token out of this process's variables, under whatever names it is there."""
    for name, value in list(os.environ.items()):
        if value.strip() == token.value:
            del os.environ[name]


def _variables_of_ci_job(address: Address) -> tuple[str, ...]:
    """The Actions of all three forges put the job's token in GitHub's variables."""
    return _GITHUB if _host_in("GITHUB_SERVER_URL") == address.host else ()


def _names_another_host(variable: str, address: Address) -> bool:
    return _host_in(variable) not in ("", address.host)


def _host_in(variable: str) -> str:
    value = os.environ.get(variable, "").strip().lower()
    return urlsplit(value if "://" in value else f"//{value}").netloc


def _checked(value: str, source: str) -> Token:
    if not re.fullmatch(r"[!-~]{1,4096}", value):
        raise BadInput(
            f"The token from {source} holds a space or a character that no token has.",
            "Copy the token again.",
        )
    return Token(value, source)
