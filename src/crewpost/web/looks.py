"""How each state looks. It always has its word and a shape, so that none depends on a colour."""

from typing import NamedTuple


class Look(NamedTuple):
    """A symbol in `layouts/icons.html`, and a class in the style sheet."""

    icon: str
    tone: str


_STATES = {
    Look("half", "active"): (
        "running, busy, active, working, starting, attached, under way, checking"
    ),
    Look("speech", "active"): "new",
    Look("eye", "review"): "in review",
    Look("clock", "review"): "queued, handed in",
    Look("check", "good"): (
        "completed, merged, done, approved, passed, chosen, allowed, succeeded, handled, "
        "acknowledged, read"
    ),
    Look("cross", "bad"): (
        "failed, dead, denied, gave up, agent failed, crashed, timed out, check failed, refused, "
        "unreadable"
    ),
    Look("alert", "attention"): "waiting, stalled, interrupted, flaky",
    Look("pause", "attention"): "resting",
    Look("back", "attention"): "sent back, conflict, rejected",
    Look("dashed", "quiet"): "blocked, unknown",
    Look("slash", "quiet"): (
        "cancelled, stopped, shutdown, withdrawn, cut short, not chosen, ended, left"
    ),
}
_LOOKS = {state: look for look, states in _STATES.items() for state in states.split(", ")}


def look_of(state: str) -> Look:
    return _LOOKS.get(state, Look("ring", "quiet"))
