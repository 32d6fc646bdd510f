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
from crewpost.protocol.envelope import Message
from crewpost.protocol.task import Task
from crewpost.team.mail import Draft, Receipt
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
