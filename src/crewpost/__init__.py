"""Run teams of coding agents on one task board, with mail that is never lost."""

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

__version__ = "0.1.0"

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
