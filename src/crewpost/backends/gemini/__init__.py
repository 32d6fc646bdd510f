"""The user's own Gemini CLI: an ACP agent that a policy file makes ask about everything."""

from crewpost.backends.gemini.backend import GeminiBackend

__all__ = ["GeminiBackend"]
