"""Any agent that speaks the Agent Client Protocol, version 1."""

from crewpost.backends.acp.backend import AcpBackend

__all__ = ["AcpBackend"]
