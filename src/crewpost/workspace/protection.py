"""What a task may change only if its `paths` name it: whatever decides how the task is judged."""

import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from crewpost.model import agent_settings, paths, shell
from crewpost.vcs.repository import FileChange, Repository
from crewpost.workspace import check_settings, inspection, makefiles, package_scripts

_SHELL = re.compile(r"(ba|da|z|k)?sh|source|\.")
_INTERPRETER = re.compile(r"python[\d.]*|node|deno|bun|tsx|ruby|perl|php|Rscript|lua")
_PACKAGE_RUNNERS = ("npm", "pnpm", "yarn", "bun")
_SCRIPT_OF_TOOL = {"tox": "tox.ini", "nox": "noxfile.py", "just": "justfile"}
_DEEPEST_SCRIPT = 4


class Script(NamedTuple):
    """A file that a check runs, or the part of a file that does."""

    path: str
    part: Callable[[str], str | None] | None = None
    """Picks that part out of the file's text."""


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
        def read(path: str) -> str | None:
            return repository.read_file(base, path)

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
        scripts = [s for check in self.checks for s in _scripts_of(check, self.folder, read)]
        for path, part in scripts if unnamed else ():
            if path not in unnamed or unnamed[path].is_addition:
                continue
            new_text = repository.read_file(tree, path) or ""
            if part is None or part(read(path) or "") not in (None, part(new_text)):
                yield f"{path} says what the check runs, and the task's `paths` do not name it."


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


def _scripts_of(
    command: str, folder: str, read: Callable[[str], str | None], depth: int = 0
) -> Iterator[Script]:
    for program, *arguments in shell.suspects(command):
        name = shell.program(program)
        operands = [word for word in arguments if not word.startswith("-")]
        runs_a_file = bool(operands) and {"-m", "-c", "-e"}.isdisjoint(arguments[:2])
        if name == "cd" and operands:
            folder = _joined(folder, operands[0])
        elif name == "make":
            targets = [word for word in operands if not re.fullmatch(r"\d+|\w+=.*", word)]
            recipes = partial(makefiles.commands_of, targets=targets)
            for file in makefiles.NAMES:
                script = Script(_joined(folder, file), recipes)
                yield from _with_those_it_calls(script, folder, read, depth)
        elif name in _SCRIPT_OF_TOOL:
            yield Script(_joined(folder, _SCRIPT_OF_TOOL[name]))
        elif name in _PACKAGE_RUNNERS and operands:
            part = partial(package_scripts.with_hooks_in, name=package_scripts.named_by(operands))
            script = Script(_joined(folder, "package.json"), part)
            yield from _with_those_it_calls(script, folder, read, depth)
        elif _INTERPRETER.fullmatch(name):
            # A script's own calls to an interpreter run the code and tests that tasks work on.
            if runs_a_file and depth == 0:
                yield Script(_joined(folder, operands[0]))
        elif _SHELL.fullmatch(name) and runs_a_file:
            script = Script(_joined(folder, operands[0]))
            yield from _with_those_it_calls(script, folder, read, depth)
        elif "/" in program and _is_program(program, read(_joined(folder, program))):
            script = Script(_joined(folder, program))
            yield from _with_those_it_calls(script, folder, read, depth)


def _with_those_it_calls(
    script: Script, folder: str, read: Callable[[str], str | None], depth: int
) -> Iterator[Script]:
    yield script
    if depth < _DEEPEST_SCRIPT:
        text = read(script.path) or ""
        commands = script.part(text) if script.part else text
        if commands:
            yield from _scripts_of(commands, folder, read, depth + 1)


def _is_program(word: str, text: str | None) -> bool:
    """After `uv run` or `timeout`, a word may be a program, or only a file that a tool is given."""
    return word.startswith("./") or word.endswith(".sh") or (text or "").startswith("#!")


def _joined(folder: str, path: str) -> str:
    return posixpath.normpath(posixpath.join(folder, path))
