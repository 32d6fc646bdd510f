"""Finds the project's files that a check or a set-up runs. Nothing here does I/O of its own."""

import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from crewpost.model import shell
from crewpost.workspace import makefiles, package_scripts

Read = Callable[[str], str | None]
"""Returns the text of one of the project's files, or None if there is no such file."""


class _Syntax(NamedTuple):
    """Patterns for the names and options of programs that run a file."""

    names: str
    options_with_value: str
    options_instead_of_file: str


_SHELL = _Syntax(r"(ba|da|z|k)?sh|source|\.", r"-\w*[oO]", r"-\w*c\w*")
_PYTHON = _Syntax(r"python[\d.]*", "-[WX]", "-[BEIOPSbqsu]*[cm].*")
_OTHER_INTERPRETER = _Syntax(
    "node|deno|tsx|ruby|perl|php|Rscript|lua",
    "-[rI]|--require|--import|--loader",
    "-[cep]|--eval|--print",
)
_PACKAGE_RUNNERS = ("npm", "pnpm", "yarn", "bun")
_FOLDER_OPTION = "-C|--directory|--prefix|--cwd|--dir"
_MAKEFILE_OPTION = "-f|--file|--makefile"
_SCRIPT_OF_TOOL = {"tox": "tox.ini", "nox": "noxfile.py", "just": "justfile"}
_DEEPEST_SCRIPT = 4


class Script(NamedTuple):
    """A file that a command runs, or the part of a file that does."""

    path: str
    part: Callable[[str], str | None] | None = None
    """Picks that part out of the file's text."""
    would_replace_another: bool = False
    """There is no such file, but one would be run in the place of a script that there is."""

    def commands(self, read: Read) -> str:
        text = read(self.path) or ""
        return (self.part(text) or "") if self.part else text


def run_by(command: str, start: str, read: Read, depth: int = 0) -> Iterator[Script]:
    """`start` is the folder in which the command starts. All paths start at the project's top."""
    folders = [start]
    for program, *arguments in shell.suspects(command):
        if program == "cd" and arguments:
            folders = _after_cd(arguments[-1], folders, start)
            continue
        for folder in folders:
            yield from _run_by_one(program, arguments, folder, read, depth)


def _after_cd(target: str, folders: list[str], start: str) -> list[str]:
    """The folders that the shell may be in, since an earlier `cd` may have been in a subshell."""
    # A script that works out its folder nearly always goes to where it was started.
    if not target or "$" in target or "`" in target:
        return [start]
    return list(dict.fromkeys([_joined(folders[0], target), _joined(start, target)]))


def _run_by_one(
    program: str, arguments: list[str], folder: str, read: Read, depth: int
) -> Iterator[Script]:
    name = shell.program(program)
    if re.fullmatch(_PYTHON.names, name) and arguments[:1] == ["-m"] and arguments[1:]:
        name = arguments[1]
    interpreters = (s for s in (_PYTHON, _OTHER_INTERPRETER) if re.fullmatch(s.names, name))
    scripts: list[Script] = []
    if name in _SCRIPT_OF_TOOL:
        yield Script(_joined(folder, _SCRIPT_OF_TOOL[name]))
    elif interpreter := next(interpreters, None):
        # A script's own calls to an interpreter run the code and tests that tasks work on.
        if depth == 0 and (file := _file_among(arguments, interpreter)):
            yield Script(_joined(folder, file))
    elif name == "make":
        folder = _joined(folder, *_values_of(_FOLDER_OPTION, arguments))
        scripts = _makefiles(arguments, folder, read)
    elif name in _PACKAGE_RUNNERS:
        folder = _joined(folder, *_values_of(_FOLDER_OPTION, arguments))
        if operands := _operands(arguments, _FOLDER_OPTION):
            part = partial(package_scripts.with_hooks_in, name=package_scripts.named_by(operands))
            scripts = [Script(_joined(folder, "package.json"), part)]
    elif re.fullmatch(_SHELL.names, name):
        if file := _file_among(arguments, _SHELL):
            scripts = [Script(_joined(folder, file))]
    elif "/" in program and _is_program(program, read(_joined(folder, program))):
        scripts = [Script(_joined(folder, program))]

    for script in scripts:
        yield script
        if depth < _DEEPEST_SCRIPT:
            yield from run_by(script.commands(read), folder, read, depth + 1)


def _makefiles(arguments: list[str], folder: str, read: Read) -> list[Script]:
    operands = _operands(arguments, f"{_FOLDER_OPTION}|{_MAKEFILE_OPTION}")
    targets = [word for word in operands if not re.fullmatch(r"\d+|\w+=.*", word)]
    recipes = partial(makefiles.commands_of, targets=targets)
    if stated := _values_of(_MAKEFILE_OPTION, arguments):
        return [Script(_joined(folder, file), recipes) for file in stated]
    # make reads the first of these files that it finds.
    paths = [_joined(folder, name) for name in makefiles.NAMES]
    for index, path in enumerate(paths):
        if read(path) is not None:
            earlier = [Script(each, would_replace_another=True) for each in paths[:index]]
            return [*earlier, Script(path, recipes)]
    return []


def _file_among(arguments: Sequence[str], syntax: _Syntax) -> str | None:
    """The file that a shell or an interpreter runs. The options after it are the file's own."""
    for option, value in _parsed(arguments, syntax.options_with_value):
        if option is None:
            return value
        if re.fullmatch(syntax.options_instead_of_file, option):
            break
    return None


def _operands(arguments: Sequence[str], options_with_value: str) -> list[str]:
    return [value for option, value in _parsed(arguments, options_with_value) if option is None]


def _values_of(options: str, arguments: Sequence[str]) -> list[str]:
    parsed = _parsed(arguments, options)
    return [value for option, value in parsed if option and re.fullmatch(options, option)]


def _parsed(arguments: Sequence[str], options_with_value: str) -> Iterator[tuple[str | None, str]]:
    """Each option with its value. An operand comes as a value without an option."""
    remaining = iter(arguments)
    for word in remaining:
        option, _, value = word.partition("=")
        if not word.startswith("-"):
            yield None, word
        elif re.fullmatch(options_with_value, word):
            yield word, next(remaining, "")
        else:
            yield option, value


def _is_program(word: str, text: str | None) -> bool:
    """After `uv run` or `timeout`, a word may be a program, or only a file that a tool is given."""
    return word.startswith("./") or word.endswith(".sh") or (text or "").startswith("#!")


def _joined(folder: str, *paths: str) -> str:
    return posixpath.normpath(posixpath.join(folder, *paths))
