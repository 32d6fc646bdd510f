"""Roles keep a member to its own tasks, and may come from the project's agent definitions."""

import pytest

from crewpost.config import roles, team_file
from crewpost.errors import BadInput
from support.model import done, write
from support.project import crewpost, crewpost_json, member_text, tasks_text, until

AUDITOR = """\
---
name: auditor
description: Use this agent when: code needs an audit. Examples: <example>user: "Audit it"</example>
tools: Read, Grep
model: haiku
permissionMode: bypassPermissions
---

You look for injections.
"""


def define(project, name, text):
    path = project / f".claude/agents/{name}.md"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())


def test_a_role_brings_its_instructions_and_narrows_what_its_member_may_do(project, acp):
    define(project, "security/any-name", AUDITOR)
    members = member_text("bo", "acp", role="auditor", prompt="Be brief.") + member_text(
        "ada", "acp"
    )
    tasks = tasks_text({"code": {}, "audit": {"for": "auditor", "after": ["code"]}})
    project.write(f'[policy]\nallow = ["edit"]\n{members}{tasks}')
    acp.script("ada", *done("Coded."))
    acp.script("bo", write(project / "made", "x"), *done("Audited."))
    assert [task["member"] for task in project.run().values()] == ["ada", "bo"]
    assert "You look for injections.\n\nBe brief." in acp.heard("bo")
    assert not (project / "made").exists()
    assert {m["name"]: m["role"] for m in crewpost_json("status")["members"]}["bo"] == "auditor"


@pytest.mark.agents
def test_a_definitions_model_and_tools_are_claude_codes(project, claude, codex):
    define(project, "auditor", "\ufeff" + AUDITOR.replace("\n", "\r\n"))
    project.write("".join(member_text(name, name, role="auditor") for name in ("claude", "codex")))
    members = team_file.load(str(project.file)).members
    assert [(member.settings.model, member.deny, member.allow) for member in members] == [
        ("haiku", ["edit", "run:*"], []),
        (None, ["edit"], []),
    ]


@pytest.mark.parametrize(
    ("fields", "may_edit", "may_run"),
    [
        ("model: inherit", True, True),
        ("tools:\n  - Read\n  - Bash", False, True),
        ('tools: ["Read", "Edit"]  # no Bash', True, False),
        ("tools: []", False, False),
        ("disallowedTools: Write, Edit, Bash(rm *)", False, True),
    ],
)
def test_the_forms_of_a_definitions_tools(project, fields, may_edit, may_run):
    define(project, "helper", f"---\ndescription: >\n  Helps\n  a lot.\n{fields}\n---\nHelp.")
    role = roles.available(str(project.folder))["helper"]
    assert role == ("helper", "Helps a lot.", "Help.", None, may_edit, may_run)


def test_a_mistyped_role_and_a_task_that_nobody_would_take_are_refused(project, acp):
    define(project, "auditor", AUDITOR)
    project.write(member_text("bo", "acp", role="audtor"))
    with pytest.raises(BadInput, match="Did you mean 'auditor'"):
        team_file.load(str(project.file))
    project.write(member_text("bo", "acp", role="auditor") + tasks_text({"a": {}}))
    with pytest.raises(BadInput, match="No member would take 'a'"):
        team_file.load(str(project.file))


def test_a_spawned_reviewer_takes_no_coding_task(team):
    code = team.tasks.add("Write the API")
    crewpost("spawn", "code-reviewer", "--command", "echo reviewed")
    look = team.tasks.add("Look it over", group="reviewer")
    until(lambda: team.tasks.get(look).completed)
    assert team.tasks.get(code).author is None
    crewpost("stop")
