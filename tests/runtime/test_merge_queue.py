"""The merge queue in real runs: batches, bisection, flaky and broken checks, and conflicts."""

import re
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from crewpost import Team
from crewpost.system import posix
from crewpost.team.directory import Directory
from support.crew import outcomes_of, waiting_for
from support.project import crewpost, crewpost_json, events, until
from support.terminal import Terminal

# The first check waits until the test has seen all the tasks into the queue.
GATED = f"echo t* >> ~/checks; {waiting_for('go')}"


def keys(count):
    return [f"t{number}" for number in range(1, count + 1)]


def run_with_all_queued(project, home, count, status=0):
    run = project.start()
    until(lambda: len(events("task_queued")) >= count)
    (home / "go").touch()
    return project.finish(run, status)


def test_waiting_tasks_share_a_check_and_each_gets_its_commit(project, repository, crew, home):
    tasks = dict.fromkeys(keys(6), "touch $KEY")
    tasks["t4"] = {"do": "touch $KEY", "check": "echo t* >> ~/own-checks"}
    crew.write(tasks, check=GATED)
    run_with_all_queued(project, home, 6)
    assert repository.merged() == [f"Do {key}" for key in keys(6)]
    assert len(crew.lines("checks")) == 2
    assert crew.lines("own-checks") == crew.lines("checks")[1:]


def test_p16_bisection_charges_only_the_task_that_breaks_the_check(project, repository, crew, home):
    crew.write(dict.fromkeys(keys(17), "touch $KEY"), check=f"{GATED}; test ! -e t7")
    tasks = run_with_all_queued(project, home, 17, status=1)
    assert [key for key, task in tasks.items() if task["outcome"] == "failed"] == ["t7"]
    assert (len(repository.merged()), crew.turns()) == (16, keys(17))
    assert len(crew.lines("checks")) <= 8
    failures = re.findall(r"The check .* failed on .*", project.progress())
    assert len(failures) == sum("t7" in line.split() for line in crew.lines("checks"))
    assert "failed on a batch of" in failures[0]
    assert failures[0].endswith("it exited with status 1")


@pytest.mark.parametrize("parallel", [1, 3])
def test_as_many_checks_run_at_once_as_parallel_says(project, crew, home, parallel):
    check = f"pwd >> ~/places; {waiting_for('go')}"
    crew.write(dict.fromkeys(keys(5), "touch $KEY"), check=check, merge={"parallel": parallel})
    run = project.start()
    until(lambda: len(events("task_queued")) == 5 and len(crew.lines("places")) >= parallel)
    assert len(set(crew.lines("places"))) == len(crew.lines("places")) == parallel
    (home / "go").touch()
    project.finish(run)


@pytest.mark.parametrize("command", [["land"], ["tasks", "reject", "t1", "--reason", "No."]])
def test_the_check_of_a_command_waits_for_a_place_beside_the_queues(project, crew, home, command):
    check = "mkdir ~/in-use || touch ~/overlapped\n"
    check += f"test ! -e t2 || {{ touch ~/checking; {waiting_for('go')}; }}\nrm -r ~/in-use"
    later = {"do": "wait_for merged; touch t2"}
    crew.write({"t1": "touch t1", "t2": later}, check=check)
    run = project.start()
    until(lambda: events("task_merged"))
    (home / "merged").touch()
    until((home / "checking").exists)
    door = f"{Directory().private_folder('crew')}/check-places/door"
    with ThreadPoolExecutor() as pool:
        done = pool.submit(crewpost, *command)
        try:
            until(lambda: done.done() or is_locked(door))
        finally:
            (home / "go").touch()
    done.result()
    run.communicate(timeout=60)
    assert not (home / "overlapped").exists()


def is_locked(path):
    with open(path) as file:
        return not posix.try_lock(file.fileno())


def test_a_review_neither_waits_behind_a_check_nor_has_one_run_beside_it(project, crew, home):
    reviewed = {"do": "wait_for checks; touch $KEY", "reviewer": "w"}
    crew.write({"t1": "touch $KEY", "t2": reviewed}, check=GATED, count=2)
    run = project.start()
    until(lambda: events("task_reviewed"))
    assert len(crew.lines("checks")) == 1
    (home / "go").touch()
    project.finish(run)
    assert "t2" in crew.lines("checks")[-1]


def test_a_reviewer_is_spared_work_that_fails_its_check(project, crew):
    tasks = {"a": {"do": "touch made-$ATTEMPT", "reviewer": "w", "attempts": 2}}
    crew.write(tasks, check="echo >> ~/checks; test -e made-2", count=2)
    project.run()
    # Two runs failed. The pass before the review also served the queue.
    assert (crew.turns(), len(crew.lines("checks"))) == (["a", "a", "review"], 3)


def test_p16_a_flaky_check_reruns_no_member_and_is_named(project, repository, crew):
    crew.write({"a": "echo entry >> log"}, check="test -e ~/once || ! touch ~/once")
    task = project.run()["a"]
    assert (repository.show("log"), task["attempts"]) == ("entry", 1)
    assert "is flaky" in task["remarks"][0]


@pytest.mark.parametrize("work", ["touch $KEY", "true", "echo same > same"])
def test_p16_a_check_that_has_broken_pauses_the_queue_and_charges_nobody(project, crew, home, work):
    later = {"do": f"touch ~/outage; {work}", "after": ["first"]}
    check = "test ! -e ~/outage || ! echo No database."
    crew.write({"first": "touch first", "a": later, "b": later}, check=check)
    tasks = project.run(status=1)
    assert re.search("used to pass now fails.*No database", tasks.summary["stopped"])
    assert [(tasks[key]["outcome"], tasks[key]["attempts"]) for key in "ab"] == [("blocked", 0)] * 2
    (home / "outage").unlink()
    project.run()
    assert crew.turns() == ["first", "a", "b"]


def test_a_task_that_arrives_during_a_pause_may_end_it(project, repository, crew, home):
    tasks = {"first": "touch first", "a": {"do": "touch ~/outage a", "after": ["first"]}}
    tasks["fix"] = "wait_for go; touch fix"
    crew.write(tasks, check="test ! -e ~/outage -o -e fix", count=2)
    run = project.start()
    until(lambda: "Paused. A check that used to pass" in crewpost("status").stdout)
    (home / "go").touch()
    project.finish(run)
    assert repository.merged() == ["Do first", "Do a", "Do fix"]


def test_a_paused_queue_tries_its_check_again_by_itself(project, crew):
    # The outage ends after the four failures that it takes to pause the queue.
    check = "test ! -e ~/outage || { echo >> ~/failures; test $(wc -l < ~/failures) -gt 4; }"
    tasks = {"first": "touch first", "a": {"do": "touch ~/outage a", "after": ["first"]}}
    tasks["busy"] = 'until git -C "$CREWPOST_PROJECT" show crewpost/crew:a; do sleep 0.1; done'
    crew.write(tasks, check=check, count=2)
    assert project.run_with("crewpost.runtime.merge.pauses", _RECHECK_SECONDS=0).summary["ok"]
    assert len(events("queue_paused")) == 1


def test_a_check_that_has_never_passed_still_judges_tasks(project, crew, home):
    tasks = {"idle": "true", "wrong": "touch wrong", "fix": "wait_for go; touch fix"}
    crew.write(tasks, check="test -e fix")
    run = project.start()
    until(lambda: len(events("task_failed")) == 2)
    (home / "go").touch()
    assert outcomes_of(project.finish(run, status=1))["fix"] == "completed"


def test_p16_eight_tasks_that_add_a_line_to_one_file_all_land(project, repository, crew):
    work = """
        touch ~/began-$KEY; for n in 1 2 3 4 5 6 7 8; do wait_for began-t$n; done
        sed -i '/^<<<<<<< /d; /^=======/d; /^>>>>>>> /d' shared
        grep -qx $KEY shared || echo $KEY >> shared
    """
    crew.write(dict.fromkeys(keys(8), work), count=8, check="! grep -q '<<<' shared")
    project.run()
    assert sorted(repository.show("shared").split()) == ["one", *keys(8)]
    assert len(crew.turns()) <= 8 + 7


def test_the_fifth_conflict_fails_a_task(project, repository, crew, home):
    # A user who keeps changing the same line on the team's branch wins every race.
    loses = """
        echo $$ > shared
        cd ~/rival; git checkout -q --detach crewpost/crew; echo rival-$$ > shared
        git commit -qam Rival; git branch -f crewpost/crew
    """
    crew.write({"a": loses})
    repository.git("worktree", "add", "--quiet", "--detach", home / "rival")
    task = project.run(status=1)["a"]
    assert (len(crew.turns()), task["attempts"], "conflicts with" in task["reason"]) == (5, 0, True)


def test_status_why_and_spawn_answer_while_a_check_hangs(project, crew, home):
    check = f"echo Watching for changes; test ! -e t1 || {waiting_for('go')}"
    crew.write(dict.fromkeys(keys(2), "touch $KEY"), check=check, merge={"timeout": 600})
    run = project.start()
    until(lambda: len(events("task_queued")) == 2)
    until(lambda: [c for c in Team.open().status()["queue"]["checks"] if c["last_lines"]])
    status, why = crewpost("status").stdout, crewpost("why", 1).stdout
    for shown in (status, why):
        assert re.search(r"Checking #1.* with `echo Watching.*: [\d.]+ s of at most 10 min", shown)
        assert "| Watching for changes" in shown
        assert "Place 1: #1 Do t1. It is being checked." in shown
    assert [entry["place"] for entry in crewpost_json("status")["queue"]["entries"]] == [1, 2]
    crewpost("spawn", "late", "--command", "true")
    (home / "go").touch()
    project.finish(run)
    assert "passed on" in crewpost("why", 1).stdout


def test_the_live_display_shows_the_running_check(project, crew, home):
    crew.write({"a": "touch a"}, check=f"echo Watching for changes; {waiting_for('go')}")
    with Terminal("crewpost run team.toml", project.folder) as terminal:
        terminal.wait_for("| Watching for changes")
        terminal.wait_for("Place 1: #1 Do a. It is being checked.")
        (home / "go").touch()
        terminal.wait_for("EXITED-WITH 0")


def test_a_run_does_not_end_while_the_queue_is_taking_up_its_last_entry(project, crew):
    crew.write(
        {f"t{n}": {"do": "touch $KEY", "after": [f"t{n - 1}"] if n else []} for n in range(3)}
    )
    # The queue looks by itself all the time, and so sees each entry before the supervisor does.
    assert project.run_with("crewpost.runtime.merge.queue", _LOOK_SECONDS=0).summary["ok"]


def test_a_run_does_not_end_if_the_queue_looks_up_just_as_a_check_ends(project, crew):
    looks_up_at_that_moment = """if True:
        import asyncio, sys, crewpost.cli.main, crewpost.runtime.merge.queue as queue
        async def until_no_check_runs(self):
            trials = self._trials._tasks.values()
            while not (self._stirred.is_set() or all(trial.done() for trial in trials)):
                await asyncio.sleep(0)
        queue.MergeQueue._drop_merged_branches = until_no_check_runs
        sys.exit(crewpost.cli.main.main(sys.argv[1:]))
    """
    crew.write({"a": "touch a"}, check="false")
    run = project.start(program=[sys.executable, "-c", looks_up_at_that_moment])
    assert project.finish(run, status=1)["a"]["outcome"] == "failed"


def test_p13_a_run_stops_if_merged_work_is_taken_off_the_branch(project, repository, crew, home):
    crew.write({"a": "touch a", "b": {"do": "touch b ~/began; wait_for go", "after": ["a"]}})
    run = project.start()
    until((home / "began").exists)
    repository.git("branch", "--force", "crewpost/crew", "main")
    (home / "go").touch()
    stopped = project.finish(run, status=1).summary["stopped"]
    repository.git(*re.search(r"`git (branch --force .*?)`", stopped)[1].split())
    project.run()
    assert repository.merged() == ["Do a", "Do b"]
