"""Runs of ordinary programs, through the CLI."""

import json

import pytest

from crewpost import Team
from support import native
from support.project import crewpost, crewpost_json, tasks_text, until


def reports(team="crew"):
    mail = Team.open(team).member("team-lead").peek()
    return [message.payload.fields for message in mail if message.kind == "idle_notification"]


def test_tasks_run_in_parallel_and_results_pass_down_the_graph(project):
    body = """
        if task["key"] in "ab":
            pathlib.Path(task["key"]).touch()
            wait_for("a"), wait_for("b")
        print(task["key"], sorted(task["inputs"].items()), os.environ["CREWPOST_TEAM"])
    """
    project.program(body, {"last": {"after": ["a", "b"]}, "a": {}, "b": {}}, count=2)
    tasks = project.run()
    assert tasks.summary["ok"]
    assert tasks["last"]["result"] == "last [('a', 'a [] crew'), ('b', 'b [] crew')] crew"
    assert {tasks["a"]["member"], tasks["b"]["member"]} == {"worker-1", "worker-2"}
    native.assert_valid()


def test_a_task_goes_only_to_the_member_that_it_is_for(project):
    member = '[members.{}]\nbackend = "command"\ncommand = ["sh", "-c", "echo $CREWPOST_MEMBER"]\n'
    tasks = tasks_text({key: {"for": "second"} for key in "abc"})
    project.write(member.format("first") + member.format("second") + tasks)
    assert {task["result"] for task in project.run().values()} == {"second"}


def test_attempts_are_counted_and_the_lead_hears_of_each_once(project):
    body = """
        if task["key"] == "hopeless" or task["attempt"] == 1:
            sys.exit("no database")
        print(task["error"])
    """
    project.program(
        body, {"flaky": {}, "hopeless": {"attempts": 3}, "next": {"after": ["hopeless"]}}
    )
    tasks = project.run(status=1)
    assert [(task["outcome"], task["attempts"]) for task in tasks.values()] == [
        ("completed", 2),
        ("failed", 3),
        ("blocked", 0),
    ]
    assert tasks["flaky"]["result"] == "The program exited with status 1: no database"
    assert [r["completed_status"] for r in reports()] == [*["failed"] * 4, "resolved"]
    assert "no database" in reports()[0]["failure_reason"]

    assert project.run(status=1)["hopeless"]["attempts"] == 3
    assert len(reports()) == 5
    project.run("--retry", status=1)
    assert len(reports()) == 8


def test_a_task_is_completed_only_once_its_check_passes(project):
    body = """
        if task["attempt"] == 2:
            pathlib.Path("built").touch()
        print(task["error"])
    """
    check = "test -f built || { echo nothing was built; exit 4; }"
    project.program(body, {"a": {"check": check}, "b": {"check": "false"}})
    tasks = project.run(status=1)
    assert "status 4" in tasks["a"]["result"]
    assert "nothing was built" in tasks["a"]["result"]
    assert (tasks["b"]["outcome"], tasks["b"]["result"]) == ("failed", None)


def test_a_member_cannot_get_round_its_check(project):
    body = 'subprocess.run(["crewpost", "tasks", "done", task["id"]])'
    project.program(body, {"a": {"check": "false", "attempts": 1}})
    assert project.run(status=1)["a"]["outcome"] == "failed"


def test_a_program_may_ignore_a_large_input_and_write_anything(project):
    shell = ["sh", "-c", "printf '\\377 two\\n\\n'"]
    tasks = tasks_text({"a": {"description": "x" * 900_000}})
    project.write(f'[members.w]\nbackend = "command"\ncommand = {json.dumps(shell)}\n{tasks}')
    assert project.run()["a"]["result"] == "\ufffd two\n"


def test_endless_output_fails_the_attempt(project):
    project.program('while True: sys.stdout.write("x" * 65536)', {"a": {"attempts": 1}})
    assert "64 MiB" in project.run(status=1)["a"]["reason"]


def test_a_python_function_runs_in_its_own_process(project):
    (project / "jobs.py").write_text(
        "import os\n"
        "def work(task):\n"
        "    print('chatter')\n"
        "    if task['key'] == 'dies': os._exit(9)\n"
        "    if task['key'] == 'raises': raise ValueError('no good')\n"
        "    return {'subject': task['subject']}\n"
    )
    tasks = tasks_text({"dies": {}, "raises": {}, "fine": {}})
    project.write(f'[members.py]\nbackend = "python"\nfunction = "jobs:work"\n{tasks}')
    tasks = project.run(status=1)
    assert "status 9" in tasks["dies"]["reason"]
    assert "ValueError: no good" in tasks["raises"]["reason"]
    assert tasks["fine"]["result"] == '{"subject": "Do fine"}'
    assert not (project / "__pycache__").exists()


def test_p8_mail_waits_for_a_busy_member_and_then_comes_all_at_once(project):
    body = """
        note("turns", task)
        if task["id"]:
            wait_for("go")
        else:
            print("got", len(task["mail"]))
    """
    project.program(body, {"a": {}})
    run = project.start()
    until(lambda: project.notes("turns"))
    user = Team.open("crew").member()
    for number in range(4):
        user.send("worker", f"note {number}")
    crewpost("read", "--as", "worker", status=1)
    (project / "go").touch()
    project.finish(run)
    first, second = project.notes("turns")
    assert (first["mail"], second["id"]) == ([], None)
    assert [(m["from"], m["text"]) for m in second["mail"]] == [
        ("human", f"note {n}") for n in range(4)
    ]
    assert all(message["timestamp"] for message in second["mail"])
    assert [message.text for message in user.peek()] == ["got 4"]


def test_mail_wakes_an_idle_member(project):
    project.program('wait_for("go") if task["id"] else print("awake")', {"a": {}}, count=2)
    run = project.start()
    states = lambda: [m["state"] for m in Team.open("crew").status()["members"]]  # noqa: E731
    until(lambda: states() == ["unknown", "busy", "idle"])
    crewpost("send", "worker-2", "wake up")
    [reply] = crewpost_json("read", "--timeout", 30)
    assert (reply["from"], reply["text"]) == ("worker-2", "awake")
    (project / "go").touch()
    project.finish(run)
    assert crewpost_json("send", "worker-2", "too late")["offline"]


def test_mail_given_to_a_member_that_dies_comes_again(project):
    body = """
        note("turns", task["mail"])
        if not task["mail"][0]["redelivered"]:
            os.kill(os.getpid(), 9)
    """
    project.program(body, {"a": {}})
    team = Team.create("crew")
    team.join("worker")
    team.member().send("worker", "remember this")
    assert project.run()["a"]["attempts"] == 2
    assert [mail[0]["text"] for mail in project.notes("turns")] == ["remember this"] * 2
    assert team.member("worker").peek() == []


ECHO = 'subprocess.run(["crewpost", "send", task["mail"][0]["from"], "and you"], stdout=2)'


def test_an_automatic_reply_gets_no_reply(project):
    body = """
        note("turns", task["id"])
        if task["id"]:
            subprocess.run(["crewpost", "send", "worker-2", "hello"], check=True)
        print("and you")
    """
    project.program(body, {"a": {}}, count=2)
    project.run()
    assert project.notes("turns") == ["1", None, None]


def test_a_program_that_cannot_be_executed_costs_no_attempt(project):
    (project / "work").write_text("#!/no/such/interpreter\n")
    (project / "work").chmod(0o755)
    project.write('[members.w]\nbackend = "command"\ncommand = ["./work"]' + tasks_text({"a": {}}))
    tasks = project.run(status=1)
    assert (tasks["a"]["outcome"], tasks["a"]["attempts"]) == ("blocked", 0)
    assert "#!" in tasks.summary["members"][0]["detail"]


def test_what_a_failed_attempt_left_running_is_gone_before_the_next(project):
    body = """
        if task["attempt"] == 1:
            quiet = dict(stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            note("pid", subprocess.Popen(["sleep", "600"], start_new_session=True, **quiet).pid)
            sys.exit(1)
        subprocess.run(["ps", "-o", "stat=", open("pid").read().strip()])
    """
    project.program(body, {"a": {}})
    assert project.run()["a"]["result"][:1] in ("", "Z")


def test_a_removed_members_assigned_task_goes_to_the_others(project):
    project.program("", {}, count=2)
    project.run()
    team = Team.open("crew")
    team.tasks.assign(team.tasks.add("Left behind"), "worker-2")
    project.program("", {})
    assert project.run()["1"]["member"] == "worker"
    assert crewpost_json("read", "--as", "worker-2")[0]["kind"] == "task_assignment"


def test_a_result_that_reached_only_the_ledger_before_a_kill_is_kept(project):
    project.program('note("ran", 1); print("paid for")', {"a": {}})
    project.run()
    native.edit(native.task_file(1), status="in_progress")
    task = project.run()["a"]
    assert (task["result"], task["attempts"], project.notes("ran")) == ("paid for", 1, [1])


@pytest.mark.parametrize("reply", [ECHO, "sys.exit(1)"], ids=["echo", "failure"])
def test_mail_that_would_never_end_is_stopped_and_kept(project, reply):
    body = f"""
        if task["id"]:
            subprocess.run(["crewpost", "send", "worker-2", "hello"], check=True)
        else:
            {reply}
    """
    project.program(body, {"a": {}}, count=2)
    unread = project.run().summary["unread"]
    assert unread.get("worker-1", 0) + unread.get("worker-2", 0) == 1


def test_p5_p9_a_member_can_neither_eat_the_leads_mail_nor_answer_a_request(project):
    body = """
        request = json.loads(subprocess.check_output(["crewpost", "requests", "--json"]))[0]["id"]
        bare = {k: v for k, v in os.environ.items() if k not in ("CREWPOST_RUN", "CREWPOST_MEMBER")}
        for words, env in (["read"], None), (["approve", request], None), (["deny", request], bare):
            command = ["crewpost", *words, "--as", "team-lead", "--json"]
            tried = subprocess.run(command, env=env, stdout=subprocess.PIPE)
            print(json.loads(tried.stdout)["error"])
    """
    project.program(body, {"a": {}})
    team = Team.create("crew")
    team.join("ada")
    request = team.requests.ask("ada", "permission_request", 600, tool_name="Bash", input={})
    assert project.run()["a"]["result"].split() == ["not_allowed"] * 3
    assert team.requests.open() == [request]


def test_a_task_added_meanwhile_is_run_and_one_held_outside_is_waited_for(project):
    project.program('print(task["subject"])', {"a": {}})
    team = Team.create("crew")
    held = team.join("ada").claim(team.tasks.add("By hand"))
    run = project.start()
    until(lambda: "Waiting for task 1 of ada" in project.progress())
    team.tasks.add("Late", after=[held])
    team.member("ada").complete(held)
    assert project.finish(run)["3"]["result"] == "Late"


def test_a_repeated_assignment_does_not_reopen_a_task(project):
    project.program('note("turns", task["id"])', {"a": {}})
    project.run()
    native.append("worker", "team-lead", {"type": "task_assignment", "taskId": "1"})
    assert project.run()["a"]["outcome"] == "completed"
    assert project.notes("turns") == ["1"]


def test_a_changed_team_file_is_applied_and_explained(project):
    body = 'note("ran", task["key"]); sys.exit("bad" in task["subject"])'
    broken = {"subject": "bad", "attempts": 1}
    project.program(body, {"done": {}, "fix": broken, "drop": broken, "wait": {"after": ["fix"]}})
    project.run(status=1)
    changed = {"done": {"subject": "Reworded"}, "fix": {"after": ["wait"]}, "wait": {}, "new": {}}
    project.program(body, changed, count=2)
    said = crewpost("run", project.file).stdout
    assert sorted(project.notes("ran")[3:]) == ["fix", "new", "wait"]
    for words in ("not run again: done", "updated: fix, wait", "deleted: drop", "file: new"):
        assert words in said
    assert sorted(Team.open("crew").roster.members) == ["team-lead", "worker-1", "worker-2"]


def test_fresh_starts_over(project):
    project.program('note("ran", task["key"])', {"a": {}})
    for flags in ([], [], ["--fresh"]):
        project.run(*flags)
    assert project.notes("ran") == ["a", "a"]


def test_a_team_that_is_running_is_not_run_twice_or_deleted(project):
    project.program('wait_for("go")', {"a": {}})
    run = project.start()
    for flags in ([], ["--fresh"]):
        refusal = crewpost("run", project.file, *flags, status=1).stderr
        assert f"already running, in process {run.pid}" in refusal
    assert "is running" in crewpost("teams", "delete", "crew", status=1).stderr
    (project / "go").touch()
    assert project.finish(run).summary["ok"]


def test_another_folders_results_are_not_passed_off_as_this_ones(project, home):
    project.write('[members.w]\nbackend = "command"\ncommand = ["true"]' + tasks_text({"a": {}}))
    project.run()
    (home / "team.toml").write_text(project.file.read_text())
    assert "another folder" in crewpost("run", "team.toml", status=1).stderr


def test_a_team_of_claude_codes_is_never_taken_over(project, team):
    native.edit(native.config(), leadSessionId="a-session")
    project.program("", {"a": {}})
    before = native.files()
    assert "Claude Code" in crewpost("run", project.file, "--fresh", status=1).stderr
    assert native.files() == before
