"""What an error of Gemini CLI means for the run. It passes on only a status and the words."""

import re
from datetime import datetime, time, timedelta
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from crewpost.backends import failures
from crewpost.backends.base import LoginMissing, RateLimited
from crewpost.backends.transport.rpc import RpcError

LOGIN_ADVICE = "Gemini CLI is not logged in. Set GEMINI_API_KEY, or run `gemini` and log in."
_BAD_KEY = re.compile(r"API_KEY_INVALID|API key (not valid|expired)")
_NO_CREDIT = re.compile(r"spend(ing)? cap|credits are depleted|limit: 0\b(?!\.\d)", re.IGNORECASE)
# Gemini CLI turns the status 404 into 500, so only the words tell this from an outage.
_UNKNOWN_MODEL = re.compile(r"(is|was|Model) not found|no longer available")
_DELAY = re.compile(r"(?:reset after|retry after|retry in) ((?:[\d.]+(?:ms|[dhms]))+)")
_UNIT_SECONDS = {"d": 86_400, "h": 3_600, "m": 60, "s": 1, "ms": 0.001}
_DAILY_QUOTA_ZONE = "America/Los_Angeles"


def failure_of(error: RpcError, now: float) -> Exception | None:
    """None if the error is no other than the protocol's own, or a refusal of the request."""
    said = str(error)
    if _BAD_KEY.search(said):
        return LoginMissing(f"{LOGIN_ADVICE} It said: {said}")
    if _NO_CREDIT.search(said):
        return failures.no_credit(said)
    if error.code in (404, 500) and _UNKNOWN_MODEL.search(said):
        return failures.unknown_model(said)
    if error.code == 429:
        return RateLimited(said, until=_reset(said, now))
    return failures.of_status(error.code, said, LOGIN_ADVICE)


def _reset(said: str, now: float) -> float | None:
    if "daily quota" in said:
        return _next_quota_day(now)
    delay = _DELAY.search(said)
    if delay is None:
        return None
    parts = re.findall(r"([\d.]+)(ms|[dhms])", delay[1])
    return now + sum(float(amount) * _UNIT_SECONDS[unit] for amount, unit in parts)


def _next_quota_day(now: float) -> float | None:
    """Google resets daily quotas at midnight, Pacific time."""
    try:
        zone = ZoneInfo(_DAILY_QUOTA_ZONE)
    except ZoneInfoNotFoundError:
        return None
    tomorrow = datetime.fromtimestamp(now, zone).date() + timedelta(days=1)
    return datetime.combine(tomorrow, time(), zone).timestamp()
