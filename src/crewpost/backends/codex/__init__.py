"""The user's own Codex, through `codex app-server`."""

from crewpost.backends.codex.backend import CodexBackend

__all__ = ["CodexBackend"]
