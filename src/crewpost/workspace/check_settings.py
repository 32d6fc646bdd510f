"""The files that configure a test runner, a linter or a type checker. Nothing here does I/O.

Honest work often changes these files, as with a new fixture or marker, so most changes are only
pointed out. The part that selects tests, or that can end their run, is protected like a script.
"""

import configparser
import json
import posixpath
import re
import tomllib
from collections.abc import Callable
from typing import Any

_RUNNER_FILE = re.compile(
    r"(jest|vitest|playwright|ava)\.(config|workspace)\.\w+|\.mocharc\.\w+|\.rspec"
)
_SETTINGS_FILE = re.compile(
    rf"{_RUNNER_FILE.pattern}|conftest\.py|\.?pytest\.(ini|toml)|tox\.(ini|toml)|noxfile\.py"
    r"|sitecustomize\.py|\.coveragerc|\.?ruff\.toml|\.?mypy\.ini|pyrightconfig\.json|\.flake8"
    r"|\.?pylintrc|(eslint|vite|karma)\.conf(ig)?\.\w+|\.eslint(rc.*|ignore)|tsconfig.*\.json"
    r"|\.nycrc.*|\.c8rc.*|\.npmrc|phpunit\.xml(\.dist)?|\.golangci\.\w+|nextest\.toml"
)
_NODE_RUNNERS = ("jest", "mocha", "ava")
_TOOLS = (
    *("pytest", "coverage", "tox", "mypy", "pyright", "ruff", "flake8", "pylint"),
    *(*_NODE_RUNNERS, "nyc", "c8", "eslintConfig"),
)
_PYTEST_FILE = re.compile(r"\.?pytest\.(ini|toml)|pyproject\.toml|tox\.ini|setup\.cfg")
_PYTEST_SELECTION = re.compile("addopts|testpaths|norecursedirs|python_(files|classes|functions)")
_STEERS_PYTEST = re.compile(
    r"\bpytest_(collect|ignore_collect|pycollect|make_collect|runtest|pyfunc_call|session|cmdline)"
    r"|collect_ignore|allow_module_level|autouse.*\b(skip|xfail)\b|\b_?exit\(|SystemExit",
    re.DOTALL,
)
_STEERS_NPM_SCRIPTS = re.compile(r"^\s*(?:script-shell|node-options|if-present)\b.*", re.MULTILINE)

Table = dict[str, Any]


def have_changed(path: str, old: bytes, new: bytes) -> bool:
    """Whether this change to a file changes the settings of a tool that checks run."""
    name = posixpath.basename(path)
    if name not in ("pyproject.toml", "setup.cfg", "package.json"):
        return bool(_SETTINGS_FILE.fullmatch(name))
    before, after = (_tools_in(name, text.decode(errors="replace")) for text in (old, new))
    return before != after


def selection_of(path: str) -> Callable[[str], object] | None:
    """Picks out of the file's text what decides which tests run. None for any other file."""
    name = posixpath.basename(path)
    if name == "conftest.py":
        return _steering_statements
    if name == "package.json":
        return lambda text: [_tools_in(name, text).get(runner) for runner in _NODE_RUNNERS]
    if name == ".npmrc":
        return _STEERS_NPM_SCRIPTS.findall
    if _PYTEST_FILE.fullmatch(name):
        return lambda text: _pytest_selection(name, text)
    return str.strip if _RUNNER_FILE.fullmatch(name) else None


def _pytest_selection(name: str, text: str) -> Table:
    settings = _table_at(_tools_in(name, text), "pytest")
    settings |= _table_at(settings, "ini_options")
    return {key: value for key, value in settings.items() if _PYTEST_SELECTION.fullmatch(key)}


def _steering_statements(source: str) -> list[str]:
    """The statements of a `conftest.py` that choose tests, change their outcomes, or exit."""
    statements = [""]
    previous = ""
    for line in source.splitlines():
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        continues = line.startswith((" ", "\t", ")", "]", "}")) or previous.startswith("@")
        if not continues:
            statements.append("")
            previous = line
        elif line.startswith(("def ", "async ", "class ")):
            previous = line
        statements[-1] += f"{line}\n"
    return [statement for statement in statements if _STEERS_PYTEST.search(statement)]


def _tools_in(name: str, text: str) -> Table:
    """The settings of each tool. A file that cannot be read has none, and fails the check."""
    try:
        sections = _sections_of(name, text.removeprefix("\ufeff"))
    except (ValueError, RecursionError, configparser.Error):
        return {}
    return {key: value for key, value in sections.items() if re.split("[-:.]", key)[0] in _TOOLS}


def _sections_of(name: str, text: str) -> Table:
    if name == "pyproject.toml":
        return _table_at(tomllib.loads(text), "tool")
    if name.endswith(".toml"):
        return tomllib.loads(text)
    if name.endswith(".json"):
        manifest = json.loads(text)
        return manifest if isinstance(manifest, dict) else {}
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    parser.read_string(text)
    return {section.removeprefix("tool:"): dict(parser[section]) for section in parser.sections()}


def _table_at(table: Table, key: str) -> Table:
    value = table.get(key)
    return value if isinstance(value, dict) else {}
