"""A member reads the user's current spec, and no copy of it gets into a commit."""

from support.project import crewpost, member_text, until

LINES = "".join(f"Line {number}.\n" for number in range(9))


def team_with(project, repository, script, items):
    """`specs/a` has a committed, a changed, an untracked and an ignored document."""
    spec = project / "specs/a"
    (spec / "contracts").mkdir(parents=True)
    worker = member_text("w", "command", command=["sh", "-c", script])
    project.write(f'workspace = "worktree"\n{worker}')
    repository.commit(
        **{".gitignore": "contracts/\n", "specs/a/spec.md": LINES, "specs/a/plan.md": "PLAN\n"}
    )
    (spec / "spec.md").write_text(f"{LINES}UNCOMMITTED\n")
    (spec / "contracts/api.yaml").write_text("IGNORED\n")
    (spec / "tasks.md").write_text(items)
    crewpost("teams", "create", "crew")
    crewpost("tasks", "import", spec)


def changed_files(repository, branch="crewpost/crew"):
    return repository.git("diff", "--name-only", "main", branch).split()


def test_every_document_is_read_as_it_is_now_and_none_is_committed(project, repository):
    script = "cd specs/a; tail -qn1 *.md contracts/*; echo x >> ../../made; echo BETTER > plan.md"
    team_with(project, repository, script, "- [ ] T001 One\n- [ ] T002 Two\n")
    before = repository.users_state()
    tasks = project.run()
    assert tasks["T001"]["result"] == "PLAN\nUNCOMMITTED\n- [ ] T002 Two\nIGNORED"
    assert tasks["T002"]["result"].startswith("BETTER\nUNCOMMITTED\n")
    assert changed_files(repository) == ["made", "specs/a/plan.md"]
    assert repository.users_state() == before
    assert "ignored" not in crewpost("log").stdout


def test_a_change_to_a_copy_is_merged_without_the_users_text_or_else_kept(project, repository):
    script = "cd specs/a; sed -i s/0/zero/ spec.md; sed -i 's/ ]/x]/' tasks.md"
    team_with(project, repository, script, "- [ ] T001 One\n")
    [remark] = project.run()["T001"]["remarks"]
    assert changed_files(repository) == ["specs/a/spec.md"]
    assert repository.show("specs/a/spec.md") == LINES.replace("0", "zero").strip()
    assert "change to specs/a/tasks.md is not merged" in remark
    with open(remark.rpartition(" ")[2].removesuffix(".")) as kept:
        assert kept.read() == "- [x] T001 One\n"
    assert (project / "specs/a/tasks.md").read_text() == "- [ ] T001 One\n"


def test_a_link_in_place_of_the_specs_folder_leads_no_write_to_the_users_files(project, repository):
    script = 'rm -r specs; ln -s "$CREWPOST_PROJECT/specs" specs'
    team_with(project, repository, script, "- [ ] T001 One\n")
    assert project.run(status=1)["T001"]["outcome"] == "failed"
    assert (project / "specs/a/spec.md").read_text().endswith("UNCOMMITTED\n")
    assert (project / "specs/a/tasks.md").exists()


def test_the_work_that_a_kill_leaves_holds_no_copy(project, repository, home):
    script = "touch made; test -e ~/begun || { touch ~/begun; sleep 60; }"
    team_with(project, repository, script, "- [ ] T001 One\n")
    run = project.start()
    until((home / "begun").exists)
    run.kill()
    run.wait()
    project.run()
    for branch in repository.branches():
        assert set(changed_files(repository, branch)) <= {"made"}


def test_a_backlog_outside_the_project_is_copied_with_its_spec(project, repository, home):
    (home / "tasks.md").write_text("- [ ] 1. One\n")
    (home / "design.md").write_text("THE-DESIGN\n")
    worker = member_text("w", "command", command=["cat", ".backlog/design.md"])
    project.write(f'workspace = "worktree"\n{worker}')
    crewpost("teams", "create", "crew")
    crewpost("tasks", "import", "tasks.md")
    assert project.run()["item-1"]["result"] == "THE-DESIGN"
    assert changed_files(repository) == []
