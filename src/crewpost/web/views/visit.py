"""One request for a page of a team."""

from starlette.requests import Request

from crewpost.errors import BadInput
from crewpost.web import rendering
from crewpost.web.address import Links
from crewpost.web.live.team import LiveTeam
from crewpost.web.operations import Operations


class Visit:
    """What a view may look at: the team, and the parameters in the address."""

    def __init__(self, request: Request, live: LiveTeam, link: Links, operations: Operations):
        self.live = live
        self.team = live.team
        self.link = link
        self.operations = operations
        self.is_refresh = rendering.is_refresh(request)
        self._parameters = {**request.query_params, **request.path_params}

    def text(self, name: str) -> str:
        return str(self._parameters.get(name, "")).replace("\0", "")

    def number(self, name: str, default: int = 0) -> int:
        stated = self.text(name)
        if stated and not (stated.isascii() and stated.isdigit() and len(stated) <= 15):
            raise BadInput(f"`{name}` in this address must be a number.", "Open the page anew.")
        return int(stated) if stated else default

    def shared_facts(self) -> dict[str, object]:
        """What every template of a team may use."""
        return {
            "team": self.team.name,
            "link": self.link,
            "survey": self.live.survey,
            "status": self.live.survey.status,
            "operations": self.operations,
        }
