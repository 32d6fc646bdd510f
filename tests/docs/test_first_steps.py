"""The README and the tutorial, followed as a new user follows them."""

import re

import pytest

from support import packages
from support.agents import required
from support.model import done, write
from support.pages import ROOT, blocks, shows
from support.project import crewpost, crewpost_json
from support.repository import Repository

pytestmark = pytest.mark.usefixtures("in_project")


@pytest.fixture
def tested_project(repository):
    repository.commit(**{"test_it.py": "def test_it(): pass\n"})


@shows("README.md", "scripts/demo")
def test_the_demo_has_a_conflict_and_a_failed_check_and_merges_every_task(
    lines, tmp_path, monkeypatch
):
    for name in ("tar", "gzip", "mktemp"):
        if not (tmp_path / "bin" / name).exists():
            (tmp_path / "bin" / name).symlink_to(required(name))
    variables = packages.offline_variables()
    variables["PIP_FIND_LINKS"] += f" {packages.demo_sources().as_uri()}"
    for name, value in variables.items():
        monkeypatch.setenv(name, value)

    printed = lines.run(fill={"^": f"{ROOT}/"})

    for words in ("Tasks: 4 merged", "Attempt: conflict", "Attempt: check failed"):
        assert words in printed
    [folder] = (tmp_path / "tmp").glob("crewpost-demo.*")
    assert Repository(folder).git("status", "--porcelain") == ""
    crewpost("land", cwd=folder)
    assert len(re.findall("^- ", (folder / "CHANGES.md").read_text(), re.MULTILINE)) == 4
    assert "class curry:" in (folder / "toolz/functoolz.py").read_text()


@pytest.mark.agents
@shows("README.md", "^crewpost (?!.*--goal)")
def test_the_readmes_backlog_is_run_reviewed_and_landed(lines, project, tested_project, claude):
    (project / "tasks.md").write_text("- [ ] Add CSV export\n")
    claude.script("claude-1", write("export.py", "ROWS = []\n"), *done("Added."))
    assert "1 of 1 task completed" in lines.run("run")
    assert "Tasks: 1 merged" in lines.run("report")
    assert "+ROWS = []" in lines.run("diff")
    lines.run("land")
    assert (project / "export.py").exists()


@pytest.mark.agents
@shows("README.md", "--goal")
def test_a_goal_is_led(lines, tested_project, claude):
    claude.script("team-lead", *done("THE-REPORT"))
    assert "THE-REPORT" in lines.run()
    assert "Add CSV export, with tests" in claude.heard("team-lead")


@pytest.mark.agents
@shows("docs/tutorial.md")
def test_the_tutorial(lines, project, tested_project, claude):
    (project / "tasks.md").write_text(blocks("docs/tutorial.md", "markdown")[0])
    lines.run("doctor")
    preview = lines.run("--dry-run")
    assert "] Add CSV export (ready)" in preview
    assert "(blocked" in preview

    # Any member may get any task, so each does the same: it adds a file of its own.
    members = crewpost_json("run", "tasks.md", "--dry-run")["members"]
    for member in members:
        for number in range(4):
            claude.script(member, write(f"{member}-{number}.txt", "work\n"), *done("Done."))
    assert "3 of 3 tasks completed" in lines.run("--check")
    assert "Tasks: 3 merged" in lines.run("report")
    assert lines.run("diff 1").count("+work") == 1
    assert lines.run("diff").count("+work") == 3

    lines.run("reject")
    assert "3 of 3 tasks completed" in lines.run("run")
    assert any("Errors must still be printed." in claude.heard(member) for member in members)
    assert "pytest -q" in lines.run("land")
    assert len(list(project.folder.glob("claude-*.txt"))) == 3
