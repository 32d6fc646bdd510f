"""The user's own GitHub Copilot CLI, as an ACP agent."""

from crewpost.backends.copilot.backend import CopilotBackend

__all__ = ["CopilotBackend"]
