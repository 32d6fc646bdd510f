"""Words that a forge acts on when it finds them in a commit message or a pull request."""

import re

_CLOSING = re.compile(
    r"\b(close[sd]?|fix(?:e[sd])?|resolve[sd]?|reopen(?:s|ed)?)(:?\s*)"
    r"(?=(?:[\w.-]{1,100}/[\w.-]{1,100})?[#!]\d|GH-\d|https?://\S{1,500}/(?:issues|pulls?)/\d)",
    re.IGNORECASE,
)
_SKIPPING = re.compile(r"\[((?:skip|no)[ -](?:ci|actions)|(?:ci|actions)[ -]skip)\]", re.IGNORECASE)


def without_effects(text: str) -> str:
    """Someone else's text, worded so that it closes no issue and skips no CI run."""
    return _SKIPPING.sub(r"(\1)", _CLOSING.sub(r"\1\2(see) ", text))
