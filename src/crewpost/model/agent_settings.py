"""The files in a project that decide what an agent may do unasked, or what it runs."""

from itertools import pairwise

_NAMES = frozenset(
    {
        ".claude",
        ".claude.json",
        ".codex",
        ".copilot",
        ".gemini",
        ".lsp.json",
        ".mcp.json",
        ".opencode",
        ".qwen",
        "opencode.json",
        "opencode.jsonc",
    }
)
_IN_GITHUB_FOLDER = frozenset({"agents", "copilot", "extensions", "hooks", "lsp.json", "mcp.json"})
"""Copilot keeps its settings among the project's other files for GitHub."""


def covers(path: str) -> bool:
    """Whether the path is such a file or lies in such a folder, at any depth and in any case."""
    parts = path.casefold().split("/")
    if not _NAMES.isdisjoint(parts):
        return True
    return any(
        folder == ".github" and name in _IN_GITHUB_FOLDER for folder, name in pairwise(parts)
    )
