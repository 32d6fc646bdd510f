"""Finds out which forge a git remote is on, and connects to it."""

from contextlib import closing

from crewpost.errors import BadInput
from crewpost.forge import address as addresses
from crewpost.forge import gitea, github, replies, tokens
from crewpost.forge.address import Address
from crewpost.forge.base import Forge
from crewpost.forge.connection import Connection, Reply
from crewpost.forge.errors import ForgeError, Unavailable
from crewpost.vcs.git import Git


def open_forge(folder: str, remote: str | None = None) -> Forge:
    """The forge of the repository that holds the folder. The remote defaults to `origin`."""
    git = Git(folder)
    remote = addresses.choose_remote(git, remote)
    address = addresses.of_remote(git, remote)
    if tokens.is_hosted_by_github(address):
        return github.connect(address)
    try:
        if _is_gitea(_probe(gitea.api_url(address), "/version")):
            return gitea.connect(address)
        if _is_github(_probe(github.api_url(address), "/meta")):
            return github.connect(address)
    except Unavailable as error:
        raise Unavailable(error.cause, f"{error.remedy} {addresses.how_to_state(remote)}") from None
    raise _unknown_forge(address, remote)


def _probe(api_url: str, path: str) -> Reply | None:
    """Asks without a token, since it is not yet known whose host this is."""
    with closing(Connection(api_url)) as connection:
        try:
            reply = connection.ask("GET", path)
        except Unavailable:
            raise
        except ForgeError:
            return None
    if reply.status >= 500:
        raise Unavailable(f"{reply.request} failed with status {reply.status}.", "Try again later.")
    return reply


def _is_gitea(reply: Reply | None) -> bool:
    if reply is None:
        return False
    if reply.status == 403:
        # A Gitea that shows nothing to strangers says so.
        return "signed in user" in reply.complaint()
    try:
        reply.read(replies.Version)
    except ForgeError:
        return False
    return True


def _is_github(reply: Reply | None) -> bool:
    if reply is None:
        return False
    # A server in private mode refuses the question, and still sends its headers.
    has_headers = any(name.startswith("x-github-") for name in reply.headers)
    return has_headers or b'"verifiable_password_authentication"' in reply.body


def _unknown_forge(address: Address, remote: str) -> BadInput:
    return BadInput(
        f"{address.site} does not answer as GitHub, Gitea or Forgejo do.",
        f"No other forge is supported. {addresses.how_to_state(remote)}",
    )
