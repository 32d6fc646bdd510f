"""The examples, and the code in the docs, do what they say."""

import re
import shutil
from pathlib import Path

import pytest

from crewpost import Team
from crewpost.runtime import teamfile
from support.model import Call, done
from support.project import crewpost

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def test_the_survey_reports_on_a_tree(home, monkeypatch):
    tree = home / "tree"
    tree.mkdir()
    (tree / "broken.py").write_text("def (:\n")
    for name in ("one.c", "two.c"):
        (tree / name).write_text("int x; // FIX" + "ME rename\n" + "int y;\n" * 40)
    monkeypatch.setenv("SURVEY_TREE", str(tree))
    monkeypatch.setenv("SURVEY_REPORT", str(home / "report.md"))
    crewpost("run", ROOT / "examples/survey/team.toml")
    report = (home / "report.md").read_text()
    for words in ("83 lines in 3 files", "`one.c:1`", "- `one.c`, `two.c`", "- `broken.py`: "):
        assert words in report
    assert len(Team.open("survey").member().peek()) == 5


@pytest.mark.agents
def test_the_claude_code_example_leaves_a_tour(project, claude):
    shutil.copy(ROOT / "examples/claude/team.toml", project.file)
    for reader in ("reader-1", "reader-2"):
        claude.script(reader, *done("Findings."), *done("Findings."))
    write = Call("Write", {"file_path": str(project / "TOUR.md"), "content": "# Tour\n"})
    claude.script("writer", write, *done("Written."))
    assert project.run().summary["ok"]
    assert claude.heard("writer").count("Findings.") == 2


def test_the_observers_example_runs():
    exec(blocks("docs/watching.md", "python")[0], namespace := {})
    assert namespace["observer"].team is None


def test_the_library_page_runs(capsys):
    namespace = {}
    for block in blocks("docs/library.md", "python"):
        exec(block, namespace)
    assert "ada The parser is ready." in capsys.readouterr().out


@pytest.mark.agents
@pytest.mark.parametrize("page", ["README.md", "docs/team-file.md"])
def test_the_team_files_in_the_docs_are_accepted(project, claude, page):
    project.file.write_text(blocks(page, "toml")[0])
    assert teamfile.load(str(project.file)).tasks
