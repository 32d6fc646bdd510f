"""git's way to the forge."""

from crewpost.forge.base import Forge
from crewpost.vcs.git import Git
from crewpost.vcs.remote import Remote
from crewpost.vcs.repository import Repository

_VARIABLE = "CREWPOST_FORGE_TOKEN"
# The token is in a variable of git's own process, since any user can read a command line.
_HELPER = f'!f() {{ printf "username=x-access-token\\npassword=%s\\n" "${_VARIABLE}"; }}; f'


def open_remote(repository: Repository, name: str, forge: Forge) -> Remote:
    """Over HTTP, git logs in to the forge with the token. Over SSH, the user's keys apply."""
    assert forge.connection.token
    key = f"credential.{forge.address.site}.helper"
    # The empty value turns the user's own helpers off, or they would store the token.
    settings = [f"{key}=", f"{key}={_HELPER}"]
    git = Git(str(repository.root), {_VARIABLE: forge.connection.token.value}, settings)
    remote = Remote(git, name)
    remote.stop_retrying()
    return remote
