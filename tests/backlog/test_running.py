"""`run BACKLOG`, and the choice of agents, with the real agent CLIs."""

import re

import pytest

from crewpost import Team
from crewpost.config.backlog_team import team_name
from support.model import Refuse, Say, done, sends_back, shell, team_tool, write
from support.pages import shows
from support.project import crewpost, crewpost_json, member_text, outcomes, tasks_text

pytestmark = pytest.mark.usefixtures("in_project")

TEAM = "project-001-export"
BRANCH = f"crewpost/{TEAM}"


@pytest.fixture
def spec(project, repository):
    """A spec that the user has not committed."""
    folder = project / "specs/001-export"
    folder.mkdir(parents=True)
    (folder / "spec.md").write_text("COMMAS-ARE-QUOTED\n")
    (folder / "tasks.md").write_text("- [ ] T001 Add the export\n")
    return folder


def planned(*words, **options):
    return crewpost_json("run", *words, "--dry-run", **options)


@pytest.mark.agents
@shows("docs/backlog.md", "specs/001")
def test_a_spec_is_done_checked_and_reviewed_and_a_second_run_carries_on(
    lines, spec, repository, claude, codex
):
    (repository.folder / "test_it.py").write_text("def test_it(): pass\n")
    repository.git("add", "test_it.py")
    repository.git("commit", "--quiet", "--message=Test")
    assert "#1 [T001] Add the export" in lines.run("--dry-run")
    claude.script(
        "claude-1", shell("cat specs/001-export/spec.md"), write("one", "x"), *done("One.")
    )
    claude.script("reviewer", shell("cat specs/001-export/spec.md"), *done("Rename it later."))
    before = repository.users_state()
    printed = lines.run("--reviewer")
    assert ("1 of 1 task completed" in printed, "Rename it later." in printed) == (True, True)
    assert "no check" not in printed.lower()
    for member in ("claude-1", "reviewer"):
        assert "COMMAS-ARE-QUOTED" in claude.heard(member)
    assert "has passed this check" in claude.heard("reviewer")
    assert "sonnet" in claude.requests["claude-1"][0]["model"]
    assert repository.git("diff", "--name-only", "main", BRANCH) == "one"
    assert repository.users_state() == before

    crewpost("spawn", "helper", "--command", "true")
    crewpost("stop", "helper")
    crewpost("stop")
    with open(spec / "tasks.md", "a") as file:
        file.write("- [ ] T002 Document the export\n")
    claude.script("claude-1", write("two", "x"), *done("Two."), *done("Two, again."))
    claude.script("reviewer", *sends_back("Too short."), *done("Approved"))
    tasks = outcomes(crewpost_json("run", spec, "--agent", "claude"))
    assert [(task["result"], task["reviewer"]) for task in tasks.values()] == [
        ("One.", "reviewer"),
        ("Two, again.", "reviewer"),
    ]
    assert Team.open(TEAM).hosts.last_run().check == "pytest -q"
    assert len(repository.merged(branch=BRANCH)) == 2


@pytest.mark.agents
def test_a_run_without_a_check_says_so_and_spares_a_team_files_tasks(project, spec, claude):
    project.write(member_text("w", "command", command=["false"]) + tasks_text({"a": {"for": "w"}}))
    project.run(status=1)
    claude.script("claude-1", *done("Done."))
    printed = crewpost("run", spec / "tasks.md", "--team", "crew", status=1).stdout
    assert "There is no check" in printed.partition("completed #")[0]
    assert printed.endswith("since the run was given no --check.\n")
    assert [(task.key, task.state) for task in Team.open("crew").tasks.all()] == [
        ("a", "failed"),
        ("T001", "merged"),
    ]


@pytest.mark.agents
def test_the_team_fits_the_backlog_and_the_installed_agents(project, spec, claude, codex, home):
    (project / "TODO.md").write_text("".join(f"- [ ] Do {number}\n" for number in range(9)))
    assert planned(spec) == {"team": TEAM, "members": ["claude-1", "codex-1"], "tasks": ["T001"]}
    assert planned("TODO.md")["members"] == ["claude-1", "codex-1", "claude-2", "codex-2"]
    chosen = "--agent", "codex", "--reviewer", "claude", "--max-members", 3
    assert planned("TODO.md", *chosen)["members"] == ["codex-1", "codex-2", "reviewer"]
    for words, refusal in [
        (["--model", "opus"], "does not say which of claude, codex"),
        (["--agent", "gemini"], "'gemini' was not found"),
        (["--reviewer", "codex", "--workspace", "shared"], "A reviewer needs worktrees"),
    ]:
        assert refusal in crewpost("run", "TODO.md", *words, status=1).stderr
    assert "no git repository" in crewpost("run", project / "TODO.md", cwd=home, status=1).stderr
    assert Team.names() == []


@pytest.mark.agents
def test_an_agent_without_a_login_leaves_its_tasks_to_the_others(project, spec, claude, codex):
    claude.script("codex-1", *[Refuse(401)] * 20)
    claude.script("claude-1", *done("Done.") * 2)
    (project / "TODO.md").write_text("- [ ] One\n- [ ] Two\n")
    tasks = outcomes(crewpost_json("run", "TODO.md", "--agent", "codex,claude"))
    assert [task["member"] for task in tasks.values()] == ["claude-1", "claude-1"]


def test_a_teams_name_tells_its_project_and_its_backlog(project, repository):
    backlogs = ".kiro/specs/login/tasks.md", ".beads/issues.jsonl", "docs/TODO.md", "tasks.md"
    assert [team_name(str(project.folder), backlog) for backlog in backlogs] == [
        *("project-login", "project-beads", "project-docs-todo", "project-tasks")
    ]
    odd = [team_name(str(project.folder), name) for name in ("任务.md", "计划.md", "x" * 99)]
    assert len(set(odd)) == 3
    assert all(re.fullmatch(r"project[\w-]{1,57}", name) for name in odd)


@pytest.mark.agents
@shows("docs/goals.md", "--reviewer")
def test_a_goals_lead_spawns_only_the_chosen_agents_and_every_task_is_reviewed(
    lines, repository, claude, codex
):
    claude.script(
        "team-lead",
        team_tool("add_task", subject="Write it", description="", member="ada"),
        team_tool("spawn", name="ada", backend="codex"),
        team_tool("spawn", name="ada"),
        Say("."),
        *done("Shipped."),
    )
    claude.script("ada", write("made", "x"), *done("Written."))
    claude.script("reviewer", *done("Mind the encoding."))
    assert "2 of 2 tasks completed" in lines.run()
    heard = claude.heard("team-lead")
    assert ("cannot use 'codex'" in heard, "Mind the encoding." in heard) == (True, True)
    models = [claude.requests[name][0]["model"] for name in ("team-lead", "ada", "reviewer")]
    assert ["opus" in models[0], "sonnet" in models[1], "gpt" in models[2]] == [True] * 3
    for member in ("ada", "reviewer"):
        assert "Add CSV export" in claude.heard(member)
