"""What a failed turn of Codex means for the run."""

import re
from datetime import datetime

from crewpost.backends import failures
from crewpost.backends.base import LoginMissing, Outage, RateLimited, TurnFailed
from crewpost.model.jsontext import Record

LOGIN_ADVICE = "Codex is not logged in. Run `codex login`, or set your provider's key."
_SPENDING_LIMITS = (
    "apiKeySpendLimitExceeded",
    "organizationSpendLimitExceeded",
    "projectSpendLimitExceeded",
)
_OUTAGES = (
    "flexUnavailable",
    "internalServerError",
    "policyCapacityUnavailable",
    "serverOverloaded",
)
_CONNECTION_FAILURES = (
    "httpConnectionFailed",
    "responseStreamConnectionFailed",
    "responseStreamDisconnected",
    "responseTooManyFailedAttempts",
)
# Codex gives these the same cause as a usage limit, although no wait will end them.
_NO_CREDIT = re.compile(r"Quota exceeded|out of credits|spend cap|To use Codex with your")
_TRY_AGAIN = re.compile(r"again at (?:(\w{3} \d+)\w\w, (\d{4}) )?(\d+:\d\d [AP]M)")


def failure_of(error: Record, rate_limits: Record, now: float) -> Exception:
    """`rate_limits` is the latest that Codex has told in this turn."""
    said = str(error.get("message"))
    cause, status = _cause_and_status(error.get("codexErrorInfo"))
    if cause == "unauthorized" or "Missing environment variable" in said:
        return LoginMissing(f"{LOGIN_ADVICE} It said: {said}")
    if cause in _SPENDING_LIMITS:
        return failures.no_credit(said)
    if cause == "modelNotFound":
        return failures.unknown_model(said)
    if cause == "usageLimitExceeded":
        reset = _reset_of_windows(rate_limits) or _reset_in_words(said, now)
        if reset is None and _NO_CREDIT.search(said):
            return failures.no_credit(said)
        return RateLimited(said, until=reset)
    if cause == "rateLimitExceeded":
        return RateLimited(said)
    is_unreachable = cause in _CONNECTION_FAILURES and status is None
    if cause in _OUTAGES or is_unreachable or said.startswith("stream disconnected"):
        return Outage(said)
    return failures.of_status(status, said, LOGIN_ADVICE) or TurnFailed(said)


def _cause_and_status(info: object) -> tuple[object, object]:
    """`info` is a name, or an object like `{"httpConnectionFailed": {"httpStatusCode": 500}}`."""
    if not (isinstance(info, dict) and info):
        return info, None
    cause, details = next(iter(info.items()))
    return cause, details.get("httpStatusCode") if isinstance(details, dict) else None


def _reset_of_windows(rate_limits: Record) -> float | None:
    """An account has a short and a long window, and both must have room."""
    windows = [rate_limits.get(name) or {} for name in ("primary", "secondary")]
    full = [window for window in windows if window.get("usedPercent", 0) >= 100]
    return max((window["resetsAt"] for window in full if window.get("resetsAt")), default=None)


def _reset_in_words(said: str, now: float) -> float | None:
    """Codex names the reset in local time, to the minute, and without a date if it is today."""
    found = _TRY_AGAIN.search(said)
    if found is None:
        return None
    day, year, time = found.groups()
    date = f"{day} {year}" if day else datetime.fromtimestamp(now).strftime("%b %d %Y")
    return datetime.strptime(f"{date} {time}", "%b %d %Y %I:%M %p").timestamp() + 59
