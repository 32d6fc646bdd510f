"""What an ACP agent's error means for the run."""

from crewpost.backends import failures
from crewpost.backends.transport.rpc import RpcError

AUTH_REQUIRED = -32000


def failure_of(error: RpcError, login_advice: str) -> Exception:
    """The exception for an error in answer to a prompt."""
    status = 401 if error.code == AUTH_REQUIRED else error.code
    return failures.of_status(status, str(error), login_advice) or error
