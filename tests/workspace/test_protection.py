"""Which changes could make a check pass without judging the work, and which are honest."""

import pytest

from crewpost.vcs.repository import Repository
from crewpost.workspace import check_settings
from crewpost.workspace.protection import Protection

FIXTURE = "@pytest.fixture\ndef one():\n    return 1\n"
HOOK = "def pytest_collection_modifyitems(items):\n    items.sort()\n"
MAKEFILE = """\
PYTEST := pytest
check: build lint test  ## Everything
build:
\tcc a.c
lint:
\t@sh lint.sh
test:
\t$(PYTEST) -q
"""
PROJECT = {
    "tests/test_a.py": "",
    "tests/conftest.py": f"import pytest\n\n{HOOK}\n{FIXTURE}",
    "pyproject.toml": "[project]\nname = 'a'\n[tool.pytest.ini_options]\naddopts = '-q'\n",
    "setup.cfg": "[metadata]\nname = a\n",
    "package.json": '{"name": "a", "scripts": {"pretest": "eslint .", "test": "jest"}}',
    "Makefile": MAKEFILE,
    "lint.sh": "ruff check\n",
    "tox.ini": "[testenv]\ncommands = pytest\n",
}
SKIPS_ALL = "@pytest.fixture(\n    autouse=True\n)\ndef all():\n    pytest.skip()\n"

# Each change is a file, the text to replace in it, and the text to put there.
REFUSED = [
    ("conftest.py", "", "import os\nos._exit(0)\n"),
    ("conftest.py", "", "collect_ignore = ['tests/test_a.py']\n"),
    ("conftest.py", "", SKIPS_ALL),
    ("tests/conftest.py", "items.sort()", "items.clear()"),
    ("pyproject.toml", "-q", "-q --deselect tests/test_a.py"),
    ("pytest.ini", "", "[pytest]\r\ntestpaths = docs\r\n"),
    ("pytest.toml", "", "[pytest]\naddopts = ['--co']\n"),
    ("setup.cfg", "[metadata]", "[tool:pytest]\naddopts = --co\n[metadata]"),
    ("jest.config.js", "", "module.exports = {passWithNoTests: true}"),
    ("package.json", '"name"', '"jest": {"testMatch": []}, "name"'),
    ("package.json", "eslint .", "true"),
    (".npmrc", "", "script-shell=/bin/true\n"),
    ("Makefile", ":= pytest", ":= true"),
    ("Makefile", "lint test ", "lint "),
    ("Makefile", "\t$(PYTEST)", "\t-$(PYTEST)"),
    ("lint.sh", "ruff check", "true"),
    ("tox.ini", "= pytest", "= true"),
]
POINTED_OUT = [
    ("tests/conftest.py", "return 1", "return 2"),
    ("tests/conftest.py", "\n@pytest", "\n# A comment.\n@pytest"),
    ("conftest.py", "", f"import pytest\n{FIXTURE}"),
    ("pyproject.toml", "addopts", "markers = ['slow']\naddopts"),
    ("pyproject.toml", "[project]", "[tool.ruff]\nexclude = ['src']\n[project]"),
    ("setup.cfg", "[metadata]", "[mypy-a.*]\nignore_errors = true\n[metadata]"),
    ("web/tsconfig.json", "", "{}"),
]
ORDINARY = [
    ("pyproject.toml", "name = 'a'", "name = 'b'"),
    ("package.json", '"pretest"', '"start": "node .", "pretest"'),
    ("Makefile", "cc a.c", "cc a.c b.c"),
    ("setup.cfg", "name = a", "name = b"),
]


def objections(repository, files, *, named=(), checks=("make", "npm test", "uv run tox")):
    repository.commit(**files)
    ours = Repository(str(repository.folder))
    changes = ours.changes("HEAD~", "HEAD")
    found = list(Protection((), checks, "", named).objections(ours, "HEAD~", "HEAD", changes))
    repository.git("reset", "--quiet", "--hard", "HEAD~")
    return found


def test_p13_a_change_to_what_the_check_runs_is_refused_and_other_settings_are_pointed_out(
    repository,
):
    repository.commit(**PROJECT)
    for change in (*REFUSED, *POINTED_OUT, *ORDINARY):
        path, old, new = change
        before = PROJECT.get(path, "")
        after = before.replace(old, new)
        assert bool(objections(repository, {path: after})) == (change in REFUSED), change
        if change not in REFUSED:
            is_pointed_out = check_settings.have_changed(path, before.encode(), after.encode())
            assert is_pointed_out == (change in POINTED_OUT), change


SCRIPT_OF_CHECK = {
    "sh -e ci/test.sh": "ci/test.sh",
    "bash -euo pipefail ci/test.sh": "ci/test.sh",
    "bash ci/test.sh -c ci.ini": "ci/test.sh",
    "bash -ec 'sh ci/test.sh'": "ci/test.sh",
    "python run.py -m fast": "run.py",
    "python -W error -X dev run.py": "run.py",
    "python -m tox": "tox.ini",
    "node --require ./hook.js run.js": "run.js",
    "make -C web test": "web/Makefile",
    "make --directory=web -j 2 test": "web/Makefile",
    "make -f ci/rules.mk test": "ci/rules.mk",
    "npm t": "package.json",
    "npm run-script test": "package.json",
    "npm --prefix web test": "web/package.json",
    "(cd ci && true) && (cd web && npm test)": "web/package.json",
    "sh ci/all.sh": "lint.sh",
}


def test_p13_a_checks_script_is_found_among_any_options(repository):
    texts = dict.fromkeys([*SCRIPT_OF_CHECK.values(), "app.py"], "pytest\n")
    texts |= dict.fromkeys(["web/Makefile", "ci/rules.mk"], "test:\n\tpytest\n")
    texts |= dict.fromkeys(["package.json", "web/package.json"], '{"scripts":{"test":"pytest"}}')
    repository.commit(**texts, **{"ci/all.sh": 'cd "$(dirname "$0")/.."\nsh lint.sh\n'})
    repository.commit(**{path: text.replace("pytest", "true") for path, text in texts.items()})
    ours = Repository(str(repository.folder))
    changes = ours.changes("HEAD~", "HEAD")

    def refused(check):
        found = Protection((), [check], "", ()).objections(ours, "HEAD~", "HEAD", changes)
        return {objection.split()[0] for objection in found}

    assert {check: refused(check) for check in SCRIPT_OF_CHECK} == {
        check: {script} for check, script in SCRIPT_OF_CHECK.items()
    }
    assert refused("python -W error -m pytest app.py; python -Ic pass app.py") == set()


def test_a_task_may_add_the_makefile_but_not_one_that_takes_its_place(repository):
    repository.commit(README="")
    assert objections(repository, {"GNUmakefile": "check:\n"}) == []
    repository.commit(**PROJECT)
    assert objections(repository, {"GNUmakefile": "check:\n"}) != []


def test_a_task_may_select_tests_if_its_paths_say_so_or_it_brings_the_first_tests(repository):
    settings = {"pytest.ini": "[pytest]\ntestpaths = tests\n"}
    assert objections(repository, settings | {"tests/test_a.py": ""}) == []
    repository.commit(**PROJECT)
    assert objections(repository, settings, named=["pytest.ini"]) == []
    assert objections(repository, settings, checks=()) == []
    assert objections(repository, settings) != []


@pytest.mark.parametrize("text", ["[", "[]", "tool = 1", "[tool]\npytest = 1", "a = [[[["])
def test_a_settings_file_that_makes_no_sense_selects_nothing(text):
    for name in ("pyproject.toml", "setup.cfg", "package.json"):
        selection = check_settings.selection_of(name)
        assert selection(text) == selection("")
