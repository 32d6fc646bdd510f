"""The public names. `crewpost` hands them out on first use."""

from crewpost.errors import (
    BadInput,
    ClaimLost,
    Conflict,
    CrewpostError,
    NotAllowed,
    NotFound,
    StoreError,
)
from crewpost.model.envelope import Message
from crewpost.model.task import Task
from crewpost.team.mail.mailbox import Draft, Receipt
from crewpost.team.member import Member
from crewpost.team.team import Team

__all__ = [
    "BadInput",
    "ClaimLost",
    "Conflict",
    "CrewpostError",
    "Draft",
    "Member",
    "Message",
    "NotAllowed",
    "NotFound",
    "Receipt",
    "StoreError",
    "Task",
    "Team",
]
