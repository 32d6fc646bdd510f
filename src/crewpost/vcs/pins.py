"""Keeps `git gc` from pruning commits and trees that are in use, but that no branch holds."""

from crewpost.vcs.git import Git


class Pins:
    """The refs below one prefix. Each keeps one object until it is given another."""

    def __init__(self, git: Git, prefix: str) -> None:
        self._git = git
        self._prefix = prefix
        self._pinned: dict[str, str] = {}

    def put(self, name: str, object_id: str) -> None:
        if self._pinned.get(name) != object_id:
            self._git("update-ref", f"{self._prefix}/{name}", object_id)
            self._pinned[name] = object_id

    def clear(self) -> None:
        """Also removes the pins that a killed process has left."""
        self._pinned.clear()
        deletions = self._git.maybe("for-each-ref", "--format=delete %(refname)", self._prefix)
        if deletions:
            # A pin that stays only keeps a few objects, and the next call removes it.
            self._git.run("update-ref", "--stdin", stdin=f"{deletions}\n")
