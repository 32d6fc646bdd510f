"""What a backend declares about its program, so that the program works inside the sandbox."""

from collections.abc import Mapping, Sequence
from enum import Enum
from typing import NamedTuple


class Confinement(Enum):
    """What keeps a member's commands inside its workspace."""

    NONE = "none"
    VENDOR = "vendor"
    """The agent's own sandbox, which holds the agent's commands but not the agent."""
    SANDBOX = "sandbox"
    """crewpost's sandbox, which holds the whole member."""


class AgentNeeds(NamedTuple):
    """What one agent takes into the sandbox. All paths are absolute, and need not exist.

    None of this may come from a workspace, since a member could then choose what it is given.
    """

    folders: Sequence[str] = ()
    """Where the agent keeps its sessions. The member has a folder of its own at each path, which
    starts empty and outlasts the run."""
    copies: Mapping[str, bytes] = {}
    """Settings files with their content, which are written anew at each start. What the member
    changes in them never reaches the user's files."""
    read_only: Sequence[str] = ()
    """The user's files and folders that the agent only reads, such as instructions and skills."""
    logins: Sequence[str] = ()
    """Login files. The member has a copy of each, which is kept in step with the user's."""
    login_variables: Sequence[str] = ()
    """The variables that the agent gets although they look like secrets. `*` is any text."""
    variables: Mapping[str, str] = {}
    """Further variables, such as those of the agent's `.env`. Secrets among them are dropped."""
    providers: Sequence[str] = ()
    """The URLs of the model's provider and of its login. Their hosts are reached unasked."""
    servers: Sequence[str] = ()
    """The URLs of the user's MCP servers. Their hosts need permission like any other."""
    ignored_hosts: Sequence[str] = ()
    """Hosts for statistics and updates, about which nobody is asked. `*` is any text."""
    obstacle: str | None = None
    """Why the agent cannot work inside, as in "its login is in the system's keyring"."""
