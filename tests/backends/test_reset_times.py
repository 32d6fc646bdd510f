"""The resets that an agent names only in words. The words are those of the real programs."""

from datetime import UTC, datetime

import pytest

from crewpost.backends.claude import failures as claude
from crewpost.backends.codex import failures as codex
from crewpost.backends.gemini import failures as gemini
from crewpost.backends.transport.rpc import RpcError

NOW = datetime(2027, 1, 4, 18, 0, tzinfo=UTC).timestamp()


def test_claude_code_names_the_end_of_a_keys_spending_limit():
    said = (
        "API Error: 400 You have reached your specified API usage limits. "
        "You will regain access on 2027-02-01 at 00:00 UTC."
    )
    failure = claude.failure_of({"result": said, "api_error_status": 400}, "unknown", {})
    assert failure.until == datetime(2027, 2, 1, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("when", "reset"),
    [
        ("11:47 PM", datetime(2027, 1, 4, 23, 47)),
        ("Jan 8th, 2027 1:05 AM", datetime(2027, 1, 8, 1, 5)),
    ],
)
def test_codex_names_a_reset_in_local_time(when, reset):
    error = {"message": f"Upgrade, or try again at {when}.", "codexErrorInfo": "usageLimitExceeded"}
    now = datetime(2027, 1, 4, 18, 0).timestamp()
    assert codex.failure_of(error, {}, now).until == reset.timestamp() + 59


def test_codex_waits_for_the_later_of_two_full_windows():
    windows = {
        "primary": {"usedPercent": 100, "resetsAt": NOW + 60},
        "secondary": {"usedPercent": 100, "resetsAt": NOW + 86_400},
    }
    error = {"message": "", "codexErrorInfo": "usageLimitExceeded"}
    assert codex.failure_of(error, windows, NOW).until == NOW + 86_400


@pytest.mark.parametrize(
    ("said", "seconds"),
    [
        ("You have exhausted your daily quota on this model.", 14 * 3600),
        ("You exceeded your current quota\nSuggested retry after 17998s.", 17_998),
        ("Please retry in 500ms.", 0.5),
    ],
)
def test_gemini_names_a_delay_or_a_daily_quota(said, seconds):
    failure = gemini.failure_of(RpcError({"code": 429, "message": said}), NOW)
    assert failure.until == NOW + seconds
