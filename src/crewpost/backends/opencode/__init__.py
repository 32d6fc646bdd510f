"""The user's own opencode, as an ACP agent."""

from crewpost.backends.opencode.backend import OpencodeBackend

__all__ = ["OpencodeBackend"]
