"""The page says what the CLI says, and says so when it cannot know."""

import json
import shutil
import signal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import expect

from crewpost.model import graph
from crewpost.model.task import State, Task
from crewpost.team.tasks.new_tasks import NewTask
from crewpost.web.live.board import STANDINGS, BoardIndex
from support import native, stream
from support.model import Refuse, done, shell
from support.postgres import Server
from support.project import crewpost, crewpost_json, member_text, tasks_text
from support.shell_team import shell_member

FOR_EVER = "while :; do sleep 0.2; done"


def test_the_pages_facts_are_the_clis(each_store, project, acp, serve, page):
    acp.script("ada", *done("Done."), shell("touch asks"))
    tasks = {
        "done": {"for": "ada"},
        "asks": {"for": "ada", "after": ["done"]},
        "fails": {"for": "bo", "description": "false", "attempts": 1},
        "runs": {"for": "bo", "description": FOR_EVER},
        "blocked": {"after": ["done", "fails"]},
        **{key: {"for": "bo"} for key in ("ready", "assigned", "cancelled")},
    }
    project.write(member_text("ada", "acp") + shell_member("bo") + tasks_text(tasks))
    project.start()
    site = serve()
    page.goto(site.link)
    expect(page.locator(".request")).to_be_visible()
    expect(page.locator("#member-bo")).to_contain_text("Do runs")
    crewpost("tasks", "assign", "assigned", "bo")
    crewpost("tasks", "cancel", "cancelled")
    expect(page.locator("#progress")).to_contain_text("1 cancelled")

    status = crewpost_json("status")
    headline = crewpost("status").stdout.splitlines()[0].partition(": ")[2]
    shown = set(page.locator("#progress").inner_text().split(", "))
    assert shown - {"1 assigned"} == set(headline.split(", "))
    for member in status["members"]:
        expect(page.locator(f"#member-{member['name']} .state")).to_have_text(member["state"])
    expect(page.locator(".request")).to_have_id(f"request-{status['requests'][0]['id']}")
    tokens = status["usage"]["input_tokens"] + status["usage"]["output_tokens"]
    expect(page.locator("#spend")).to_contain_text(f"{tokens:,} tokens")
    path = " → ".join(f"#{task['id']}" for task in crewpost_json("tasks", "critical-path"))
    expect(page.locator("#graph .chain")).to_have_text(path)

    page.goto(site.at("tasks"))
    for line in crewpost("tasks", "list").stdout.splitlines():
        task_id, standing = line.removeprefix("#").split()[:2]
        expect(page.locator(f"#task-{task_id} .state")).to_have_text(standing)
    assert status["blocked"] == {"5": ["3"]}
    expect(page.locator("#task-5 .facts")).to_have_text("after #3")

    page.goto(site.at("report"))
    counts = crewpost_json("report")["counts"]
    expect(page.locator("#totals > div")).to_contain_text([f"{w}{n}" for w, n in counts.items()])
    page.goto(site.at("tasks/3"))
    history = crewpost_json("tasks", "show", 3)["history"]
    expect(page.locator(".outcome")).to_have_text([attempt["outcome"] for attempt in history])


IDS = st.sampled_from(["1", "2", "9", "10"])
STATES = st.sampled_from([state for state in State if state is not State.UNREADABLE])
TASKS = st.tuples(IDS, STATES, st.sampled_from([None, "ada"]), st.lists(IDS, max_size=2))


@given(st.lists(TASKS | IDS, max_size=15))
def test_a_board_that_is_kept_change_by_change_equals_one_that_is_read_whole(changes):
    index, tasks = BoardIndex(), {}
    for change in changes:
        match change:
            case (task_id, state, owner, blockers):
                tasks[task_id] = Task(task_id, "", "", owner, tuple(blockers), state=state)
                index.put(task_id, tasks[task_id])
            case deleted:
                tasks.pop(deleted, None)
                index.match(tasks)
    shown = sorted((task for task in tasks.values() if not task.hidden), key=lambda t: int(t.id))
    for word in STANDINGS:
        assert index.all([word]) == [t for t in shown if graph.standing(t, tasks.get) == word]


def test_a_large_graph_opens_at_the_work_and_says_what_it_leaves_out(team, ada, serve, page):
    chain = [NewTask(f"Step {n}", key=str(n), after_keys=[str(n - 1)][:n]) for n in range(220)]
    for task in team.tasks.add_many(chain)[:20]:
        ada.complete(ada.claim(task))
    page.goto(serve().link)
    caption = page.locator("#graph figcaption")
    expect(caption).to_contain_text("The critical path has 200 tasks, from #21 to #220.")
    expect(caption).to_contain_text("Of 220 linked tasks, the drawing has the 150 nearest")
    expect(caption.locator("a")).to_have_count(200)
    page.keyboard.press("End")
    expect(page.locator("#node-21")).to_be_in_viewport()
    expect(page.locator("#node-1")).not_to_be_in_viewport()

    native.edit(native.task_file(21), blockedBy=["23"])
    expect(caption).to_contain_text("would wait for each other in a cycle")
    page.locator("#column-3").get_by_role("link", name="All 200").click()
    page.get_by_role("link", name="Next").click()
    expect(page.locator("#task-list > li").last).to_contain_text("#220")


def test_a_killed_run_and_a_frozen_or_ended_server_do_not_look_alive(project, serve, page):
    tasks = {"a": {"description": FOR_EVER}} | {f"t{n}": {} for n in range(9)}
    project.write(shell_member("ada") + tasks_text(tasks))
    run, site = project.start(), serve()
    page.set_viewport_size({"width": 390, "height": 500})
    page.goto(site.link)
    expect(page.locator("#task-1 .state")).to_have_text("running")
    run.kill()
    expect(page.locator("#task-1 .state")).to_have_text("interrupted")
    expect(page.locator("#run")).to_have_text("stopped")
    expect(page.locator("#stopped")).to_contain_text("The run was killed")
    bars = site.request("parts/timeline")[1]
    assert "#1 Do a: interrupted" in bars

    page.keyboard.press("End")
    expect(page.locator("h1")).not_to_be_in_viewport()
    expect(page.locator("#needs-count")).to_be_in_viewport()
    site.process.send_signal(signal.SIGSTOP)
    expect(page.locator("#stale")).to_be_in_viewport()
    site.process.send_signal(signal.SIGCONT)
    expect(page.locator("#stale")).to_be_hidden()
    assert site.request("parts/timeline")[1] == bars
    site.process.terminate()
    expect(page.locator("#stale")).to_be_in_viewport()
    expect(page.locator("#connection")).to_have_text("Not connected")


@pytest.mark.thorough
def test_the_page_outlasts_an_outage_of_postgres(serve, page, monkeypatch):
    with Server() as server:
        monkeypatch.setenv("CREWPOST_STORE", server.new_database())
        crewpost("teams", "create", "crew")
        page.goto(serve().link)
        expect(page.locator("#connection")).to_have_text("Connected")
        server.crash()
        expect(page.locator("#stale")).to_be_visible()
        expect(page.locator("#member-team-lead")).to_be_visible()
        server.start()
        crewpost("tasks", "add", "Afterwards")
        expect(page.locator("#board")).to_contain_text("Afterwards")
        expect(page.locator("#stale")).to_be_hidden()


def test_a_member_that_must_wait_and_a_run_that_stopped_say_why(project, acp, serve, page):
    acp.script("ada", *[Refuse(529)] * 20)
    project.write(member_text("ada", "acp") + tasks_text({"a": {}}))
    run = project.start()
    page.goto(serve().link)
    expect(page.locator("#member-ada")).to_contain_text("It goes on at")
    run.terminate()
    expect(page.locator("#stopped")).to_contain_text("Stopped by SIGTERM.")


def test_a_team_that_goes_and_is_resumed_comes_back_whole(team, ada, serve, page):
    native.edit(native.config(), leadSessionId="a-session")
    team.tasks.add("Left over")
    page.goto(serve().link)
    expect(page.locator("#member-ada")).to_be_visible()
    shutil.rmtree(native.config().parent)
    expect(page.locator("#members")).to_contain_text("a list of tasks without a team")
    crewpost("teams", "resume", "crew")
    expect(page.locator("#member-ada")).to_be_visible()

    crewpost("teams", "create", "other")
    page.locator("#teams summary").click()
    page.get_by_role("link", name="other").click()
    expect(page.locator(".member")).to_have_count(1)


def test_an_observed_team_is_what_observe_ends_with_also_after_a_rewrite(home, serve, page):
    def expect_the_final_members():
        members = json.loads(crewpost("observe", file, "--final").stdout)["members"]
        wanted = [f"{member['name']} {member['status']}" for member in members]
        expect(page.locator(".member header")).to_have_text(wanted)

    (file := home / "stream").touch()
    page.goto(serve("--observe", file).link)
    expect(page.locator("#problem")).to_contain_text("no team yet")
    life = stream.a_teams_life()
    # It ends as ada completes a task, in a line that has no line feed yet.
    file.write_text("\n".join(life[:-5]))
    expect(page.locator(".member")).to_contain_text("idle")
    expect_the_final_members()

    (home / "new").write_text("\n".join(life[:8]).replace('"ada"', '"eve"') + "\n")
    (home / "new").replace(file)
    expect_the_final_members()
    expect(page.locator("#mail")).not_to_contain_text("Begin.")
    file.write_text("\n".join(life) + "\n")
    expect(page.locator("#origin")).to_contain_text("has been deleted")
    expect(page.locator("#mail")).to_contain_text("Written.")
    assert page.locator("form[data-action]").count() == 0
