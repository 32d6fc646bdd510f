"""Which parts of a command line need a rule.

A part needs none if it only looks inside the workspace, changes folder there, or writes to the
member's temporary folder.
"""

import os
import re
from typing import NamedTuple

from crewpost.model import shell_steps
from crewpost.model.shell import Words
from crewpost.model.shell_steps import Step
from crewpost.team.permissions import read_only

_MOST_FOLDERS = 16
_DURATION = re.compile(r"\d+(\.\d+)?[smh]?")


class Places(NamedTuple):
    """Where a member's commands may go without a rule. Both are real paths."""

    workspace: str
    temporary: str | None
    may_look: bool = True
    """False if a `deny` rule is against reading."""

    def is_temporary(self, path: str) -> bool:
        if self.temporary is None or not (os.path.isabs(path) and read_only.is_path(path)):
            return False
        return read_only.inside(path, self.temporary)


def parts_needing_rules(command: str, folder: str, places: Places) -> list[Words] | None:
    """None if only `run:*` can allow the line. `folder` is where the line starts."""
    steps = shell_steps.steps(command, places.temporary)
    if not steps:
        return None
    # A `cd` may fail or stand in a subshell, so each earlier folder stays possible.
    folders = {os.path.join(places.workspace, folder)}
    needing = []
    for step in steps:
        if not _redirects_harmlessly(step, folders, places):
            return None
        entered = _entered_by(step.words, folders, places)
        if entered:
            folders |= entered
        elif step.words and not _is_harmless(step.words, folders, places):
            needing.append(step.words)
            if step.words[0] in ("cd", "pushd", "popd"):
                folders.add("/")
    return needing


def without_time_limit(words: Words) -> Words:
    if len(words) > 2 and words[0] == "timeout" and _DURATION.fullmatch(words[1]):
        return words[2:]
    return words


def _redirects_harmlessly(step: Step, folders: set[str], places: Places) -> bool:
    if step.inputs and not _is_harmless(("cat", *step.inputs), folders, places):
        return False
    return all(_is_scratch(path, places) for path in step.outputs)


def _entered_by(words: Words, folders: set[str], places: Places) -> set[str]:
    """Empty unless the words are a `cd` that stays inside the workspace."""
    if len(words) != 2 or words[0] != "cd" or len(folders) > _MOST_FOLDERS:
        return set()
    if not read_only.is_path(words[1]) or re.search(r"^[-+~=]|[*?\[]", words[1]):
        return set()
    written = {os.path.join(folder, words[1]) for folder in folders}
    # A shell takes `link/..` as the folder that has the link, and the kernel does not.
    entered = written | set(map(os.path.normpath, written))
    return entered if all(read_only.inside(each, places.workspace) for each in entered) else set()


def _is_harmless(words: Words, folders: set[str], places: Places) -> bool:
    program, *arguments = words
    if program in ("tee", "mkdir"):
        paths = [word for word in arguments if word not in ("-a", "-p")]
        return all(_is_scratch(path, places) for path in paths)
    return places.may_look and all(
        read_only.looks(words, folder, places.workspace, places.temporary) for folder in folders
    )


def _is_scratch(path: str, places: Places) -> bool:
    return path == os.devnull or (places.is_temporary(path) and not re.search(r"[*?\[]", path))
