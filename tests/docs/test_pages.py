"""The examples, and the code in the docs, do what they say."""

import json
import re
import runpy
import shutil
import tomllib

import pytest

from crewpost import Team
from crewpost.config import team_file
from crewpost.model import payloads
from support import native
from support.model import Call, done
from support.pages import PAGES, ROOT, blocks
from support.project import crewpost, crewpost_json, member_text, tasks_text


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
def test_the_team_file_in_the_docs_is_accepted(project, claude):
    project.file.write_text(blocks("docs/team-file.md", "toml")[0])
    assert team_file.load(str(project.file)).tasks


def test_the_reference_is_what_the_code_says():
    for name, text in runpy.run_path(ROOT / "scripts/reference.py")["pages"]().items():
        assert (ROOT / "docs" / name).read_text() == text, "Run scripts/reference.py."


@pytest.mark.parametrize("page", PAGES)
def test_every_link_leads_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", (ROOT / page).read_text()):
        path = (ROOT / page).parent / target if target else ROOT / page
        assert path.exists(), target
        headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_every_promise_names_tests_that_exist():
    tests = "".join(path.read_text() for path in (ROOT / "tests").rglob("test_*.py"))
    rows = re.findall(r"^\| P\d+ .*", (ROOT / "docs/guarantees.md").read_text(), re.MULTILINE)
    named = [re.findall(r"`(test_\w+)`", row) for row in rows]
    assert (len(rows), all(named)) == (18, True)
    assert [name for row in named for name in row if f"def {name}(" not in tests] == []


def test_the_wire_protocols_examples_are_what_is_written(team, ada):
    entry, task, roster = map(json.loads, blocks("docs/protocol.md", "json"))
    ada.send("team-lead", "The parser is ready.")
    ada.claim(team.tasks.add("Write the API"))
    assert native.load(native.inbox("team-lead"))[0].keys() == entry[0].keys()
    assert native.load(native.task_file(1)).keys() == task.keys()
    assert native.load(native.config()).keys() == roster.keys()
    assert all(f"`{kind}`" in (ROOT / "docs/protocol.md").read_text() for kind in payloads.SHAPES)


def test_the_settings_in_the_docs_are_read(home):
    Team.create("review").join("ada")
    (home / ".atm.toml").write_text(blocks("docs/mail.md", "toml")[0])
    assert crewpost_json("send", "boss", "Hello.", "--dry-run")["from"] == "ada"


def test_the_backend_in_the_docs_does_a_task(project, home, monkeypatch):
    (home / "shouting.py").write_text(blocks("docs/contributing.md", "python")[0])
    (home / "shouting-1.dist-info").mkdir()
    (home / "shouting-1.dist-info/METADATA").write_text("Name: shouting\nVersion: 1")
    points = tomllib.loads(blocks("docs/contributing.md", "toml")[0])["project"]["entry-points"]
    [(name, target)] = points["crewpost.backends"].items()
    (home / "shouting-1.dist-info/entry_points.txt").write_text(
        f"[crewpost.backends]\n{name} = {target}"
    )
    monkeypatch.setenv("PYTHONPATH", str(home))
    project.write(member_text("loud", name) + tasks_text({"a": {}}))
    assert project.run()["a"]["result"] == "DO A"
