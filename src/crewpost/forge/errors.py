"""How a call to a forge fails."""

from crewpost.errors import CrewpostError


class ForgeError(CrewpostError):
    """The forge refused a request, or its reply cannot be used."""

    code = "forge_error"

    def __init__(self, cause: str, remedy: str = "", *, status: int | None = None) -> None:
        super().__init__(cause, remedy)
        self.status = status
        """The HTTP status of a refusal."""


class Unavailable(ForgeError):
    """The forge cannot answer now, and may later. The request may have had its effect."""


class RateLimited(Unavailable):
    """The forge takes no more requests for a while."""

    def __init__(self, cause: str, remedy: str = "", *, seconds: float = 0.0) -> None:
        super().__init__(cause, remedy)
        self.seconds = seconds
