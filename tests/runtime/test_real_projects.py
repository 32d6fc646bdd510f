"""Published projects go through a whole run, and the user's things stay byte for byte."""

import json
import sys

import pytest

from support import packages
from support.crew import outcomes_of, put_on_path
from support.developer import Developer
from support.project import PROGRAM, member_text, outcomes, tasks_text
from support.repository import Repository

MEMBER = "import json, os, sys; os.execlp('sh', 'sh', '-ec', json.load(sys.stdin)['description'])"
PACKAGE = "src/itsdangerous"
TESTS = "tests/test_itsdangerous/test_encoding.py"


@pytest.fixture
def user(tmp_path):
    return Developer(tmp_path / "user", tmp_path / "bin")


def run_beside_the_users_own_work(user, scripts, edited, **settings):
    """The user has a stash, uncommitted edits and hooks, which the run has to leave alone."""
    top = "".join(f"{key} = {json.dumps(value)}\n" for key, value in settings.items())
    member = member_text("w", "command", command=[sys.executable, "-IS", "-c", MEMBER])
    tasks = tasks_text({key: {"description": do, "attempts": 1} for key, do in scripts.items()})
    user.commit({"team.toml": f'name = "crew"\nworkspace = "worktree"\n{top}{member}{tasks}'})
    user.run("git config user.name Ada; git config user.email ada@example.com")
    user.run(f"echo stashed >> {edited}; git stash -q; echo 'not code(' >> {edited}; touch mine")
    for hook in ("pre-commit", "post-checkout", "reference-transaction"):
        user.write({f".git/hooks/{hook}": '#!/bin/sh\ntouch "$CHECKOUT/hook-ran"\n'})
        (user / f".git/hooks/{hook}").chmod(0o755)

    before = user.state()
    summary = user.run(f"{' '.join(PROGRAM)} run team.toml --json || true")
    git_folder = user / ".git"
    ours = (git_folder / "objects", git_folder / "refs/crewpost")
    ours += (git_folder / "refs/heads/crewpost", git_folder / "logs/refs/heads/crewpost")
    after = {
        path: content
        for path, content in user.state().items()
        if path in before or not any(map(path.is_relative_to, ours))
    }
    assert after == before
    return outcomes(json.loads(summary))


def merged_files(user):
    return Repository(user.folder).git("diff", "--name-only", "main", "crewpost/crew").split()


@pytest.mark.parametrize(
    ("installer", "setup"),
    [
        ("pip", None),
        ("uv pip", "uv pip install -q -e ."),
        pytest.param("pip", "pip install -q -e .", marks=pytest.mark.thorough),
        pytest.param("uv pip", None, marks=pytest.mark.thorough),
    ],
)
def test_p13_p15_a_python_package_with_an_editable_install(user, installer, setup):
    packages.python_project(user.folder)
    user.activate(user / ".venv")
    user.run(f"uv pip install -q pip pytest freezegun; {installer} install -q -e .")
    good = f"""
        echo 'ADDED = 1' >> {PACKAGE}/encoding.py
        printf 'def test_added():\\n    from itsdangerous.encoding import ADDED\\n' >> {TESTS}
        git stash -q; git stash pop -q; {installer} install -q editables
        python -c 'import editables; from itsdangerous.encoding import ADDED'
    """
    scripts = {"good": good, "broken": f"echo 'this is not Python' >> {PACKAGE}/exc.py"}
    settings = {"check": "pytest -q"} | ({"setup": setup} if setup else {})
    tasks = run_beside_the_users_own_work(user, scripts, f"{PACKAGE}/signer.py", **settings)
    assert outcomes_of(tasks) == {"good": "completed", "broken": "failed"}, tasks
    assert merged_files(user) == [f"{PACKAGE}/encoding.py", TESTS]


@pytest.mark.parametrize("way", ["setup", ".worktreeinclude"])
def test_p13_p15_a_node_project_with_its_dependencies(user, way):
    put_on_path("npm")
    packages.node_project(user.folder)
    settings = {"check": "npm test"}
    if way == "setup":
        settings["setup"] = 'cp -R "$CREWPOST_PROJECT/node_modules" .'
    else:
        user.write({".worktreeinclude": "node_modules/\n"})
    scripts = {
        "good": "echo '// Fine.' >> index.js; npm test; echo x > node_modules/tape/patched",
        "linked": 'rm -r node_modules; ln -s "$CREWPOST_PROJECT/node_modules" .; touch linked.js',
        "broken": "sed -i s/argv._.push/argv._.unshift/ index.js; node_modules/.bin/tape --help",
    }
    tasks = run_beside_the_users_own_work(user, scripts, "index.js", **settings)
    assert outcomes_of(tasks) == {"good": "completed", "linked": "completed", "broken": "failed"}
    assert "The check `npm test` exited" in tasks["broken"]["reason"]
    assert merged_files(user) == ["index.js", "linked.js"]
