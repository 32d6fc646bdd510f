"""What is known of the team, in the form in which it is shown and saved."""

from typing import Literal

from msgspec import Struct

from crewpost.model import names


class Member(Struct, rename="camel"):
    """A teammate, as far as the stream has shown it."""

    name: str
    agent_id: str | None = None
    agent_type: str | None = None
    status: Literal["active", "idle", "shutdown"] = "active"
    model: str | None = None
    color: str | None = None


class Task(Struct, rename="camel"):
    """A task, as far as the stream has shown it."""

    id: str
    subject: str = ""
    description: str | None = None
    status: str = "pending"
    owner: str | None = None
    active_form: str | None = None
    blocked_by: list[str] = []
    blocks: list[str] = []


class State(Struct, rename="camel"):
    """All that is known of the session's team."""

    shown: bool = False
    """Whether the stream has shown a team. Until then, its tasks are a session's own."""
    name: str | None = None
    role: Literal["lead", "teammate"] = "teammate"
    me: str | None = None
    members: dict[str, Member] = {}
    """The lead is not among these."""
    tasks: dict[str, Task] = {}
    finishing: list[str] = []
    """Members that have completed a task, and are idle unless they take another at once."""

    @property
    def speaker(self) -> str | None:
        return self.me or (names.LEAD if self.role == "lead" else None)
