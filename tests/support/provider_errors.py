"""The error replies of the vendors' APIs, by the name of the agent that gets them."""

import json

from support.model import Raw

_GOOGLE = "type.googleapis.com/google.rpc."


def usage_limit(vendor, reset, now):
    """A subscription's limit. Claude Code reads it only if `SUBSCRIPTION` is its login."""
    if vendor == "claude":
        headers = (
            ("anthropic-ratelimit-unified-status", "rejected"),
            ("anthropic-ratelimit-unified-reset", int(reset)),
            ("anthropic-ratelimit-unified-representative-claim", "five_hour"),
            ("retry-after", int(reset - now)),
        )
        said = "This request would exceed your account's rate limit."
        return _anthropic(429, "rate_limit_error", said)._replace(headers=headers)
    if vendor == "codex":
        headers = (
            ("x-codex-primary-used-percent", 100),
            ("x-codex-primary-window-minutes", 300),
            ("x-codex-primary-reset-at", int(reset)),
        )
        error = {"type": "usage_limit_reached", "plan_type": "plus", "resets_at": int(reset)}
        return Raw(429, {"error": error}, headers)
    minutes, seconds = divmod(int(reset - now), 60)
    delay = f"{minutes // 60}h{minutes % 60}m{seconds}s"
    return _google(
        429,
        f"You have exhausted your capacity on this model. Your quota will reset after {delay}.",
        {"@type": f"{_GOOGLE}ErrorInfo", "reason": "QUOTA_EXHAUSTED", "domain": _CODE_ASSIST},
        {"@type": f"{_GOOGLE}RetryInfo", "retryDelay": f"{int(reset - now)}s"},
    )


def _anthropic(status, kind, message):
    return Raw(status, {"type": "error", "error": {"type": kind, "message": message}})


def _openai(status, code, message):
    return Raw(status, {"error": {"type": code, "code": code, "message": message}})


def _openai_stream(code, message):
    response = {"id": "r", "status": "failed", "error": {"code": code, "message": message}}
    event = {"type": "response.failed", "response": response}
    return Raw(200, f"event: response.failed\ndata: {json.dumps(event)}\n\n")


def _google(status, message, *details):
    return Raw(status, {"error": {"code": status, "message": message, "details": details}})


_CODE_ASSIST = "cloudcode-pa.googleapis.com"
SUBSCRIPTION = {"CLAUDE_CODE_OAUTH_TOKEN": "dummy"}
OUTAGE = {
    "claude": _anthropic(529, "overloaded_error", "Overloaded"),
    "codex": _openai(500, "server_error", "The server had an error."),
    "gemini": _google(503, "The model is overloaded. Please try again later."),
}
TOO_LONG = {
    "claude": _anthropic(400, "invalid_request_error", "prompt is too long: 9 tokens > 8 maximum"),
    "codex": _openai_stream("context_length_exceeded", "Your input exceeds the context window."),
    "gemini": _google(400, "The input token count exceeds the maximum number of tokens allowed."),
}
NO_CREDIT = {
    "claude": _anthropic(400, "invalid_request_error", "Your credit balance is too low."),
    "codex": _openai(429, "insufficient_quota", "You exceeded your current quota."),
    "gemini": _google(429, "Your project has exceeded its monthly spending cap."),
}
BAD_KEY = {
    "claude": _anthropic(401, "authentication_error", "invalid x-api-key"),
    "codex": _openai(401, "invalid_api_key", "Incorrect API key provided."),
    "gemini": _google(400, "API key not valid. Please pass a valid API key."),
}
UNKNOWN_MODEL = {
    "claude": _anthropic(404, "not_found_error", "model: nope"),
    "codex": _openai(404, "model_not_found", "The model `nope` does not exist."),
    "gemini": _google(404, "models/nope is not found for API version v1beta."),
}
