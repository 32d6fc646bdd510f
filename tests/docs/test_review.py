"""The page on reviewing a team's work, run as it is printed."""

from support.pages import blocks, shows
from support.shell_team import write_team


@shows("docs/review.md")
def test_the_work_is_reviewed(lines, project, repository, in_project, capsys):
    write_team(project, repository, {"a": "echo FIRST > a", "b": "echo SECOND >> shared"})
    project.run()
    assert "2 merged" in lines.run("report")
    assert "+SECOND" in lines.run("diff 2")
    assert "+FIRST" in lines.run("diff")
    lines.run("html")
    assert "+SECOND" in (project / "report.html").read_text()
    exec(blocks("docs/review.md", "python")[0], {})
    assert capsys.readouterr().out.endswith("a [1]\nshared [1, 2]\n")
    assert "Rejected #2" in lines.run("reject")
    lines.run("land")
    assert [(project / name).read_text() for name in ("a", "shared")] == ["FIRST\n", "one\n"]
