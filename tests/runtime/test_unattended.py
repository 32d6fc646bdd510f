"""When nobody is there to answer."""

import threading

import pytest

from support.model import Call, Say, done, held, shell, team_tool
from support.project import crewpost, events, member_text, requests, tasks_text, until


def test_unattended_never_waits_and_the_summary_names_the_rules(project, repository, acp):
    wanted = "make deploy && npm test | tail", "git push", "make deploy && npm test | tail"
    question = team_tool("ask_lead", question="Which one?"), Say("I wait.")
    acp.script("dev", *map(shell, wanted), *question, *done("Nothing to do."))
    member = member_text("dev", "acp", sandbox=False) + "policy.timeout = 600\n"
    top = 'workspace = "worktree"\npolicy = {allow = ["run:pytest *"], deny = ["run:git push *"]}\n'
    project.write(top + member + tasks_text({"look": {}}))
    repository.commit()

    printed = crewpost("run", project.file, "--unattended").stdout

    assert events("request_opened") == []
    assert "(dev, 2 times). To allow it: --allow 'run:make *' --allow 'run:npm test *'" in printed
    assert "run:git push (dev). The team's rule 'run:git push *' denies this." in printed
    assert "Completed without changing any file: look." in printed
    assert "No sandbox: dev." in printed
    first, _, later = acp.heard("dev").partition("Here is your next task.")
    assert all(
        words in first for words in ("`run:pytest *`", "`run:git push *`", "Nobody is there")
    )
    assert "Use the commands that your rules allow" in later
    assert [event["cause"] for event in events("permission_denied")] == [
        *("unattended", "rule", "unattended")
    ]


def test_an_unanswered_request_is_not_waited_for_again_until_the_user_is_back(project, acp):
    is_back = threading.Event()
    acp.script("ada", shell("touch a"), *done("A."))
    acp.script("bo", shell("touch a"), held(is_back, shell("touch a")), *done("B."))
    members = member_text("ada", "acp") + "policy.timeout = 0.2\n" + member_text("bo", "acp")
    project.write(members + tasks_text({"a": {"for": "ada"}, "b": {"for": "bo", "after": ["a"]}}))
    run = project.start()

    until(lambda: len(events("permission_denied")) == 2)
    [unanswered] = events("request_opened")
    assert [event["actor"] for event in events("permission_denied")] == ["ada", "bo"]
    crewpost("approve", unanswered["id"], status=1)
    is_back.set()
    crewpost("approve", until(requests)[0].id)
    project.finish(run)
    assert (project / "a").exists()


def test_a_model_as_lead_still_answers_plans_in_an_unattended_run(project, acp):
    def approve():
        return team_tool("answer", id=until(requests)[0].id, approve=True)

    acp.script("dev", Say("My plan."), *done("Done."))
    acp.script("team-lead", approve, Say("Approved."))
    members = member_text("dev", "acp", plan=True) + member_text("team-lead", "acp")
    project.write(members + tasks_text({"a": {"for": "dev"}}))
    assert project.run("--unattended")["a"]["outcome"] == "completed"


def test_a_member_outside_the_sandbox_has_a_temporary_folder_of_its_own(project, acp, tmp_path):
    acp.script("dev", shell('echo kept > "$TMPDIR/note"; cat $TMPDIR/note'), *done("Done."))
    project.write(member_text("dev", "acp") + tasks_text({"a": {}}))
    assert project.run("--unattended").summary["denied"] == []
    assert events("tool_returned")[0]["output"] == "kept"
    assert list((tmp_path / "tmp").iterdir()) == []


@pytest.mark.agents
def test_a_pipe_is_not_judged_by_the_workspace_if_codex_runs_it_elsewhere(project, codex, home):
    (home / "diary").write_text("Private words.")
    (project / "diary").write_text("Public words.")
    command = "true | cat diary"
    elsewhere = Call("exec_command", {"cmd": f"env {command}", "workdir": str(home)})
    codex.script("dev", elsewhere, shell(f"env {command}"), *done("Done."))
    project.write(member_text("dev", "codex") + tasks_text({"a": {}}))
    assert project.run("--unattended", "--allow", "run:env true *").summary["denied"] == []
    assert "Public words." in codex.everything()
    assert "Private words." not in codex.everything()
