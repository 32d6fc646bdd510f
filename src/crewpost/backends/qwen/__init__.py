"""The user's own Qwen Code, as an ACP agent."""

from crewpost.backends.qwen.backend import QwenBackend

__all__ = ["QwenBackend"]
