"""The user's own Claude Code, as one long-lived process that speaks stream-json.

The control messages are those that the Agent SDK uses. They are not in `claude --help`, so the
tests pin them against the real program.
"""

from crewpost.backends.claude.backend import ClaudeBackend

__all__ = ["ClaudeBackend"]
