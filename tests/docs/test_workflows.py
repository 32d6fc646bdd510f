"""The workflows in the docs, with their example files, on the three real CLIs."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from support.model import Say, done, sends_back, shell, write
from support.pages import ROOT, shows
from support.project import until

pytestmark = [
    pytest.mark.agents,
    pytest.mark.usefixtures("in_project", "claude", "codex", "gemini"),
]


@shows("docs/parallel.md")
def test_three_vendors_change_a_real_code_base(lines, project, repository, model):
    """With one conflict, one failed check and one review round, ending in passing tests."""
    library = Path(os.__file__).parent
    for package in ("asyncio", "email", "json"):
        ignored = shutil.ignore_patterns("__pycache__")
        shutil.copytree(library / package, project / "vendor" / package, ignore=ignored)
    lines.run("init")
    test = "import glob, unittest\nclass Test(unittest.TestCase):\n    def test_all(self):\n"
    test += "        for name in glob.glob('*.py'): compile(open(name).read(), name, 'exec')\n"
    repository.commit(**{"test_all.py": test, "NEWS": "", ".gitignore": "__pycache__\n"})

    def makes(member, name, text):
        state = Path(os.environ["CREWPOST_HOME"])
        return lambda: write(next(state.glob(f"teams/*/worktrees/{member}")) / name, text)

    def once(condition, step):
        return lambda: until(condition, 90) and step

    both_began = once(lambda: model.requests["writer"], done("")[0])
    model.script("backend", makes("backend", "export.py", "def export(:"), both_began, Say("Try."))
    model.script("backend", makes("backend", "export.py", "def export(): ..."), *done("Mended."))
    model.script("backend", makes("backend", "NEWS", "Export."), *done("With news."))
    model.script("reviewer", *sends_back("Add it to NEWS."), *done("Good."))
    merged = lambda: repository.merged(branch="crewpost/export")  # noqa: E731
    model.script(
        "writer", makes("writer", "NEWS", "Docs."), once(merged, done("")[0]), Say("Wrote.")
    )
    model.script("writer", makes("writer", "NEWS", "Export, with docs."), *done("Resolved."))
    model.script("writer", makes("writer", "EXAMPLE", "export()"), *done("An example."))
    before = repository.users_state()
    lines.run("run")
    assert repository.users_state() == before
    assert ("SyntaxError" in model.heard("backend"), "conflicts" in model.heard("writer")) == (
        True,
        True,
    )
    lines.run("land")
    subprocess.run(["python", "-m", "unittest"], cwd=project.folder, check=True)
    assert (project / "NEWS").read_text() == "Export, with docs.\n"
    assert (project / "EXAMPLE").exists()


@shows("docs/ask.md")
def test_every_question_on_the_page_is_answered_and_changes_nothing(
    lines, project, repository, model
):
    shutil.copy(ROOT / "examples/panel/team.toml", project / "team.toml")
    repository.commit()
    (project / "shared").write_text("CHANGED-LINE\n")
    before = repository.users_state()
    panels = [["claude", "codex", "gemini"], ["claude", "codex"], ["security", "speed", "tests"]]
    for panel in panels:
        for name in panel:
            model.script(name, shell("touch made"), *done(f"As {name} sees it.\nVOTE: yes"))
        said = lines.run()
        assert all(f"{name}:\n  As {name} sees it." in said for name in panel)
    assert ("+CHANGED-LINE" in model.heard("speed"), "by majority: yes" in said) == (True, True)
    assert repository.users_state() == before
