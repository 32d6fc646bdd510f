"""What an ACP agent's error means for the run."""

import re
from contextlib import suppress
from datetime import datetime

from crewpost.backends import failures
from crewpost.backends.base import Outage, RateLimited
from crewpost.backends.transport.rpc import RpcError

AUTH_REQUIRED = -32000

_STATUS_OF_CODE = {AUTH_REQUIRED: 401, -32003: 429, -32004: 503}
"""The protocol's codes for a missing login, a spent quota and an overload, as HTTP has them."""
_STATUS_OF_KIND = {
    "account_on_hold": 402,
    "authentication_failed": 401,
    "billing_error": 402,
    "model_not_found": 404,
    "overloaded": 503,
    "rate_limit": 429,
    "server_error": 500,
}
"""Several agents name the cause in `data.errorKind`."""
# The providers' own libraries begin the text of an error with its status.
_STATUS_IN_WORDS = re.compile(r"(?:^|[Ee]rror:? |HTTP )([45]\d\d)\b")
_NO_CREDIT = re.compile(
    r"insufficient.(quota|balance|credit)|exceeded your current quota|credit balance", re.IGNORECASE
)
# Google words a limit that passes within a minute like a spent account, but adds this.
_WILL_PASS = re.compile(r"retry in|rate-limits")
_OUT_OF_REACH = re.compile(
    r"connection (error|refused|reset)|(cannot|could not|unable to) connect|fetch failed"
    r"|ECONN|ENOTFOUND|ETIMEDOUT|EAI_AGAIN",
    re.IGNORECASE,
)


def failure_of(error: RpcError, login_advice: str) -> Exception:
    """The exception for an error in answer to a prompt."""
    said = str(error)
    status = _STATUS_OF_KIND.get(str(error.data.get("errorKind"))) or _STATUS_OF_CODE.get(
        error.code
    )
    if status is None and error.code >= 400:
        status = error.code
    if status == 429:
        with suppress(KeyError, ValueError, TypeError):
            reset = datetime.fromisoformat(error.data["resetsAt"])
            return RateLimited(said, until=reset.timestamp())
    if status is None:
        status = status_in(str(error.data.get("details") or said))
    return of_provider(status, said, login_advice) or error


def status_in(said: str) -> int | None:
    found = _STATUS_IN_WORDS.search(said)
    return int(found[1]) if found else None


def of_provider(status: int | None, said: str, login_advice: str) -> Exception | None:
    """What an error of any provider means. None if the request itself may be at fault."""
    if _NO_CREDIT.search(said) and not _WILL_PASS.search(said):
        return failures.no_credit(said)
    if status == 404:
        return failures.unknown_model(said)
    if status is None and _OUT_OF_REACH.search(said):
        return Outage(said)
    return failures.of_status(status, said, login_advice)
