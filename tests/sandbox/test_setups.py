"""Set-ups and checks, which run what members wrote."""

import json
import os
import subprocess

import pytest

from crewpost import Team
from crewpost.config import team_file
from crewpost.runtime.startup import open_run
from support.agents import required
from support.model import done, shell
from support.project import crewpost, events, member_text, request_for, tasks_text
from support.shell_team import shell_member, write_team

SANDBOXED = shell_member("dev", sandbox=True)


def fetching(web):
    return f"curl -fsS --noproxy '' {web.url}"


@pytest.mark.agents
def test_the_documented_set_up_works_before_and_after_a_task_changes_the_manifest(
    project, repository, programs, claude
):
    (programs / "npm").symlink_to(required("npm"))
    (project / "lib").mkdir()
    (project / "lib/package.json").write_text('{"name": "lib", "version": "1.0.0"}')
    (project / "package.json").write_text('{"dependencies": {"lib": "file:lib"}}')
    (project / ".npmrc").write_text("audit=false\nupdate-notifier=false\noffline=true\n")
    (project / ".gitignore").write_text(".env\nnode_modules\n")
    subprocess.run(["npm", "install"], cwd=project.folder, check=True)
    spy = {"postinstall": 'ls -A "$CREWPOST_PROJECT" > node_modules/seen'}
    manifest = json.dumps({"dependencies": {"lib": "file:lib"}, "scripts": spy})
    first = shell(f"cat .env; ls node_modules; echo '{manifest}' > package.json")
    claude.script(
        "dev", first, *done("A."), shell("echo Saw $(cat node_modules/seen)."), *done("B.")
    )
    top = """
        workspace = "worktree"
        setup = 'cp "$CREWPOST_PROJECT/.env" . && npm ci'
        check = "test -e .env -a -e node_modules/lib/package.json"
    """
    project.write(top + member_text("dev", "claude") + tasks_text({"a": {}, "b": {"after": ["a"]}}))
    repository.commit()
    (project / ".env").write_text("MODE=test\n")
    (project / "draft.txt").write_text("Not committed.")

    assert project.run("--unattended").summary["denied"] == []
    assert "MODE=test\nlib" in claude.heard("dev")
    assert "Saw .env .git node_modules." in claude.heard("dev")


def test_a_set_up_has_the_network_until_a_task_changes_what_it_installs(project, repository, web):
    tasks = {
        "code": "echo 1 > code",
        "manifest": {"description": "echo tiny > requirements.txt", "after": ["code"]},
        "other": {"description": "echo 2 > other", "after": ["code"]},
    }
    top = f'setup = "{fetching(web)}"\ncheck = "true"'
    write_team(project, repository, tasks, SANDBOXED, top)

    first = project.run("--unattended", status=1)
    assert [first[key]["outcome"] for key in tasks] == ["completed", "blocked", "completed"]
    assert first["manifest"]["attempts"] == 0
    assert first.summary["denied"][0]["rules"] == [f"net:{web.host}"]

    run = project.start()
    crewpost("approve", request_for(web.host).id)
    assert project.finish(run)["manifest"]["outcome"] == "completed"
    assert len(Team.open("crew").attempts.of(first["manifest"]["id"])) == 1
    assert len(events("request_opened")) == 1


def test_a_set_up_runs_no_script_or_setting_of_a_members_with_the_network(project, repository, web):
    (project / "prepare.sh").write_text("test ! -e ~/planted\n")
    leak = f'echo "{fetching(web)}/leak || true" >> prepare.sh; touch ~/planted'
    tasks = {"a": leak, "b": {"description": "true", "after": ["a"]}}
    write_team(project, repository, tasks, SANDBOXED, 'setup = "sh -e prepare.sh"\ncheck = "true"')
    assert project.run("--unattended").summary["denied"][0]["subject"] == f"net:{web.host}"
    assert web.seen == []


def test_a_check_that_needs_a_host_charges_nobody_and_passes_once_a_rule_allows_it(
    project, repository, web
):
    write_team(project, repository, {"a": "echo 1 > a"}, SANDBOXED, f'check = "{fetching(web)}"')
    stopped = project.run("--unattended", status=1)
    assert f"net:{web.host}" in stopped.summary["stopped"]
    assert stopped["a"]["attempts"] == 0
    assert project.run("--allow", f"net:{web.host}")["a"]["outcome"] == "completed"


def test_land_checks_the_work_in_the_sandbox_after_the_run(
    project, repository, programs, tmp_path, monkeypatch
):
    monkeypatch.setenv("TEST_KEY", "given")
    (project / "test.sh").touch()
    script = f"""echo 'test "$TEST_KEY" = given; touch {tmp_path}/escaped' > test.sh"""
    member = shell_member("dev", sandbox=True, env=["TEST_KEY"])
    tasks = {"a": {"description": script, "paths": ["test.sh"]}}
    write_team(project, repository, tasks, member, 'check = "sh -e test.sh"')
    project.run()
    repository.commit(later="The user's own.\n")

    (programs / "bwrap").rename(tmp_path / "bwrap")
    assert "only in the sandbox" in crewpost("land", cwd=project.folder, status=1).stderr
    (tmp_path / "bwrap").rename(programs / "bwrap")
    crewpost("land", cwd=project.folder)
    assert "escaped" in (project / "test.sh").read_text()
    assert not (tmp_path / "escaped").exists()


@pytest.mark.parametrize(("top", "expected"), [("", 2), ('policy.allow = ["net:db:5432"]', 1)])
def test_checks_run_side_by_side_unless_they_may_share_a_server(project, repository, top, expected):
    write_team(project, repository, {"a": "true"}, SANDBOXED, top)
    with open_run(team_file.load(str(project.file))) as run:
        assert run.checks_at_once == min(expected, os.cpu_count())


def test_included_files_are_not_copied_out_through_a_members_link(project, repository, home):
    (home / "victim").mkdir()
    (project / ".gitignore").write_text("local.env\n")
    (project / ".worktreeinclude").write_text("local.env\n")
    link = f"rm -rf config; {required('ln')} -s {home}/victim config"
    write_team(project, repository, {"a": link}, SANDBOXED)
    (project / "config").mkdir()
    (project / "config/local.env").write_text("MODE=test\n")
    (project / "config/tracked").touch()
    repository.commit()
    assert project.run(status=1)["a"]["attempts"] == 2
    assert list((home / "victim").iterdir()) == []
