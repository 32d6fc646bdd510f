"""Where a repository is on its forge, as its git remote tells."""

import re
from typing import NamedTuple
from urllib.parse import urlsplit

from crewpost.errors import BadInput, choices
from crewpost.vcs.git import Git

_SCP_STYLE = re.compile(r"(?:[^@/]+@)?([^:/]+):(?!//)(.*)")
_HOST = re.compile(r"[a-z0-9_.-]+|[0-9a-f:]+")
_NAME = re.compile(r"(?!\.\.?$)[\w.~-]+", re.ASCII)
_DEFAULT_PORTS = {"http": 80, "https": 443}
_ALIASES = {"ssh.github.com": "github.com", "www.github.com": "github.com"}


class Address(NamedTuple):
    """A repository on a forge. It holds no user name and no password."""

    site: str
    """The forge's front page, such as `https://github.com`, without a final slash."""
    owner: str
    name: str

    @property
    def host(self) -> str:
        """The site's host, with its port unless that is the default one."""
        return urlsplit(self.site).netloc

    @property
    def full_name(self) -> str:
        return f"{self.owner}/{self.name}"


def choose_remote(git: Git, wanted: str | None = None) -> str:
    """The remote of that name, or else `origin`, or else the only one."""
    listed = git.maybe("remote")
    if listed is None:
        raise BadInput(
            f"{git.folder} is not in a git repository.", "Go to a clone of your project."
        )
    remotes = listed.splitlines()
    if not remotes:
        raise BadInput(
            f"The repository of {git.folder} has no remote.",
            "Add the forge with `git remote add origin URL`.",
        )
    if wanted is None and len(remotes) == 1:
        return remotes[0]
    name = wanted or "origin"
    if name not in remotes:
        raise BadInput(f"The repository has no remote {name!r}.", choices(name, remotes, "remotes"))
    return name


def of_remote(git: Git, remote: str) -> Address:
    """The user's own setting comes first, since an SSH alias or a mirror names no web site."""
    url = git.maybe("config", "--get", _setting(remote)) or git("remote", "get-url", "--", remote)
    address = parse(url)
    if address is None:
        # The URL is not shown, since it may hold a password.
        raise BadInput(
            f"The URL of the remote {remote!r} names no repository on a forge.",
            how_to_state(remote),
        )
    return address


def how_to_state(remote: str) -> str:
    setting = _setting(remote)
    return f"To name the forge yourself, run `git config {setting} https://HOST/OWNER/NAME`."


def parse(url: str) -> Address | None:
    """Reads an HTTP or SSH URL of git. Returns None for a local path or anything else."""
    url = url.strip()
    scp_style = _SCP_STYLE.fullmatch(url)
    if scp_style:
        url = f"ssh://{scp_style[1]}/{scp_style[2].lstrip('/')}"
    try:
        parts = urlsplit(url)
        host, port = parts.hostname or "", parts.port
    except ValueError:
        return None
    folders = parts.path.strip("/").removesuffix(".git").split("/")
    if len(folders) < 2 or not all(map(_NAME.fullmatch, folders)) or not _HOST.fullmatch(host):
        return None
    host = f"[{host}]" if ":" in host else _ALIASES.get(host, host)
    *prefix, owner, name = folders
    if parts.scheme in ("ssh", "git+ssh", "git"):
        return Address(f"https://{host}", owner, name)
    if parts.scheme not in _DEFAULT_PORTS:
        return None
    if port not in (None, _DEFAULT_PORTS[parts.scheme]):
        host = f"{host}:{port}"
    return Address("/".join([f"{parts.scheme}://{host}", *prefix]), owner, name)


def _setting(remote: str) -> str:
    return f"remote.{remote}.forgeUrl"
