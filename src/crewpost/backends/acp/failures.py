"""What an ACP agent's error means for the run."""

from crewpost.backends.base import LoginMissing, RateLimited
from crewpost.backends.transport.rpc import RpcError

AUTH_REQUIRED = -32000


def failure_of(error: RpcError, login_advice: str) -> Exception:
    """The exception for an error in answer to a prompt."""
    if error.code in (401, AUTH_REQUIRED):
        return LoginMissing(f"{login_advice} It said: {error}")
    if error.code == 429:
        return RateLimited(str(error))
    return error
