"""What a task may change only if its `paths` name it: whatever decides how the task is judged."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache, partial
from typing import NamedTuple

from crewpost.model import agent_settings, paths
from crewpost.vcs.repository import FileChange, Repository
from crewpost.workspace import check_settings, command_scripts, inspection
from crewpost.workspace.command_scripts import Script


class Protection(NamedTuple):
    """The protected paths of a task. All paths start at the top of the repository."""

    patterns: Sequence[str]
    checks: Sequence[str]
    folder: str
    """Where the checks run."""
    named: Sequence[str]
    """The task's own `paths`."""

    def objections(
        self, repository: Repository, base: str, tree: str, changes: Sequence[FileChange]
    ) -> Iterator[str]:
        # "Everything" is no way of naming a file.
        named = [pattern for pattern in self.named if pattern.strip("*/.")]
        unnamed = {c.path: c for c in changes if not paths.covers(named, c.path)}
        for path in unnamed:
            if agent_settings.covers(path) or paths.covers(self.patterns, path):
                yield f"{path} is protected, and the task's `paths` do not name it."
        if self.checks:
            for path in _with_another_selection(repository, base, tree, unnamed):
                yield (
                    f"{path} changes which tests run or how their run ends, and the task's "
                    "`paths` do not name it. Undo that part of the change."
                )
        read = cache(partial(repository.read_file, base))
        for check in self.checks if unnamed else ():
            for script in command_scripts.run_by(check, self.folder, read):
                path = script.path
                if path in unnamed and _is_changed(
                    script, read(path), repository.read_file(tree, path) or ""
                ):
                    yield f"{path} says what the check runs, and the task's `paths` do not name it."


def _is_changed(script: Script, old: str | None, new: str) -> bool:
    """A task may add a script, or a part of one, that the check lacks so far."""
    if old is None:
        return script.would_replace_another
    return script.part is None or script.part(old) not in (None, script.part(new))


def _with_another_selection(
    repository: Repository, base: str, tree: str, changed: Iterable[str]
) -> list[str]:
    """The files in which the work changes how the project's tests are selected."""
    found = []
    for path in changed:
        if selection := check_settings.selection_of(path):
            old, new = (repository.read_file(each, path) or "" for each in (base, tree))
            if selection(old) != selection(new):
                found.append(path)
    # The task that gives a project its first tests has to set up their runner.
    if found and not any(map(inspection.is_test_file, repository.files_in(base))):
        return []
    return found
