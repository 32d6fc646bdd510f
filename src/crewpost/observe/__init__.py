"""A team as one Claude Code session's stream or transcript shows it. No I/O."""

from crewpost.observe.observer import BrokenLine, Observer

__all__ = ["BrokenLine", "Observer"]
