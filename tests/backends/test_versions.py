"""An agent CLI that is too old is refused before anything starts."""

import shutil
from pathlib import Path

import pytest

from crewpost import Team
from crewpost.backends import versions
from support import agents
from support.project import crewpost, member_text, tasks_text

CLIS = (*versions.MAIN_CLIS, *versions.FURTHER_CLIS)
TASK = tasks_text({"a": {}})


def put_on_path(name, says):
    program = Path(shutil.which("sh")).with_name(name)
    program.write_text(f'#!/bin/sh\necho "{says}"\n')
    program.chmod(0o755)


@pytest.mark.agents
def test_a_real_old_claude_code_is_refused_with_the_version_that_is_needed(project, install):
    model = install("claude-2.1.37")
    project.write(member_text("ada", "claude") + TASK)
    said = crewpost("run", project.file, status=1).stderr
    assert f"Claude Code 2.1.37 is too old: a member needs {versions.CLAUDE.oldest}" in said
    assert "npm install -g @anthropic-ai/claude-code@latest" in said
    assert (Team.names(), model.call_count()) == ([], 0)
    assert "2.1.37 is too old" in crewpost("ask", "Why?", status=1).stderr
    assert "2.1.37 is too old" in crewpost("doctor").stdout


@pytest.mark.parametrize("cli", CLIS, ids=lambda cli: cli.program)
def test_each_backend_refuses_an_old_version_and_takes_its_oldest(project, cli):
    project.write(member_text("ada", cli.program) + TASK)
    put_on_path(cli.program, "the-cli 0.9.0.")
    said = crewpost("run", project.file, "--dry-run", status=1).stderr
    assert f"0.9.0 is too old: a member needs {cli.oldest} or later" in said
    put_on_path(cli.program, cli.oldest)
    crewpost("run", project.file, "--dry-run")


def test_a_dry_run_does_not_ask_a_team_files_own_command_for_its_version(project):
    (project / "wrapper").write_text(f"#!/bin/sh\ntouch {project / 'ran'}\necho 0.1.0\n")
    (project / "wrapper").chmod(0o755)
    project.write(member_text("ada", "codex", command=["./wrapper"]) + TASK)
    crewpost("run", project.file, "--dry-run")
    assert not (project / "ran").exists()
    assert "0.1.0 is too old" in crewpost("run", project.file, status=1).stderr


def test_the_tested_versions_are_those_that_the_tests_install():
    for cli in CLIS:
        assert agents.PINNED[cli.program] == f"{cli.package}@{cli.tested}"
