"""What a failed turn of Claude Code means for the run."""

import re
from datetime import UTC, datetime

from crewpost.backends import failures
from crewpost.backends.base import LoginMissing, Outage, RateLimited, TurnFailed
from crewpost.model.jsontext import Record

LOGIN_ADVICE = "Claude Code is not logged in. Set ANTHROPIC_API_KEY, or run `claude` and log in."
_LOGIN_ERRORS = (
    "authentication_failed",
    "cloud_credential_error",
    "oauth_org_not_allowed",
    "verification_required",
)
# A spending limit of an API key comes as an ordinary bad request, with its end only in the words.
_SPENDING_LIMIT = re.compile(r"regain access on (\d{4}-\d\d-\d\d at \d\d:\d\d) UTC")


def failure_of(result: Record, error: str | None, rate_limit: Record) -> Exception:
    """`error` is that of the turn's last message, and `rate_limit` the latest `rate_limit_info`."""
    said = str(result.get("result") or f"Claude Code failed: {result.get('errors')}")
    status = result.get("api_error_status")
    if error in _LOGIN_ERRORS:
        return LoginMissing(f"{LOGIN_ADVICE} It said: {said}")
    if error in ("billing_error", "account_on_hold"):
        return failures.no_credit(said)
    if error == "model_not_found":
        return failures.unknown_model(said)
    if error == "rate_limit" or status == 429:
        return _limit(said, rate_limit)
    if spending_limit := _SPENDING_LIMIT.search(said):
        reset = datetime.strptime(spending_limit[1], "%Y-%m-%d at %H:%M").replace(tzinfo=UTC)
        return RateLimited(said, until=reset.timestamp())
    if error in ("server_error", "overloaded"):
        return Outage(said)
    return failures.of_status(status, said, LOGIN_ADVICE) or TurnFailed(said)


def _limit(said: str, rate_limit: Record) -> Exception:
    if rate_limit.get("status") != "rejected":
        return RateLimited(said)
    reset = rate_limit.get("resetsAt")
    if reset is None and rate_limit.get("errorCode") == "credits_required":
        return failures.no_credit(said)
    return RateLimited(said, until=reset)
