"""What a failed turn of Codex means for the run."""

from crewpost.backends.base import LoginMissing, RateLimited, TurnFailed
from crewpost.model.jsontext import Record

LOGIN_ADVICE = "Codex is not logged in. Run `codex login`, or set your provider's key."
_RATE_LIMITS = ("usageLimitExceeded", "rateLimitExceeded", "serverOverloaded")


def failure_of(error: Record) -> Exception:
    message = str(error.get("message"))
    cause = error.get("codexErrorInfo")
    status = _http_status(cause)
    if cause == "unauthorized" or status == 401 or "Missing environment variable" in message:
        return LoginMissing(f"{LOGIN_ADVICE} It said: {message}")
    if cause in _RATE_LIMITS or status == 429:
        return RateLimited(message)
    return TurnFailed(message)


def _http_status(cause: object) -> object:
    """A cause is a name, or an object like `{"httpConnectionFailed": {"httpStatusCode": 500}}`."""
    if not isinstance(cause, dict):
        return None
    details = next(iter(cause.values()), None)
    return details.get("httpStatusCode") if isinstance(details, dict) else None
