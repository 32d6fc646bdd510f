"""What a run says to whoever is watching it."""

from crewpost.model import names
from crewpost.team.team import Team


def tell(team: Team, text: str) -> None:
    team.history.record("notice", names.SYSTEM, text=text)


def listed(keys: list[str]) -> str:
    return ", ".join(keys[:10]) + (f" and {len(keys) - 10} more" if len(keys) > 10 else "")
