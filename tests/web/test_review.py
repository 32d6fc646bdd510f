"""Reviewing a task on its page, and landing the branch."""

from playwright.sync_api import expect

from support import firefox
from support.project import crewpost_json, until
from support.shell_team import shell_member, write_team
from support.site import button, rows_of, tab_to, type_into

MODULE = '"""A docstring.\n' + "".join(f"Its line {n}.\n" for n in range(20)) + '"""\nlimit = 1\n'
# It does as it is told, once the user has told it something.
STUBBORN = """case "$error" in
*"The user"*) sed -i 's/limit = .*/limit = 3/' module.py; echo "$error";;
*) sed -i 's/limit = 1/limit = 2/' module.py;;
esac"""
CHECK = """python -c "for n in range(3000): print(f'out-{n}')"; grep -q 'limit = 3' module.py"""


def stubborn_team(project, repository):
    (project / "module.py").write_text(MODULE)
    task = {"description": STUBBORN, "check": CHECK, "attempts": 1}
    write_team(project, repository, {"a": task})


def test_a_failed_task_is_read_commented_on_sent_back_and_landed(
    each_store, project, repository, serve, page
):
    stubborn_team(project, repository)
    project.start("--stay")
    page.goto(serve().link)
    page.locator("#failed-1").get_by_role("link", name="Review").click()
    expect(page.locator("#error")).to_contain_text("exited with status 1")
    page.locator(".fold summary", has_text="Check").first.click()
    expect(page.locator(".fold .output")).to_contain_text(" ".join(f"out-{n}" for n in range(3000)))

    diff = page.locator("#changes")
    [file] = crewpost_json("diff", 1)["files"]
    lines = file["hunks"][0]["lines"]
    assert rows_of(diff) == [(ln["old_number"], ln["new_number"], ln["text"]) for ln in lines]
    # The hunk begins inside the docstring, which only the whole file shows.
    diff.scroll_into_view_if_needed()
    expect(diff.locator(".t-string").first).to_have_text("Its line 18.")
    expect(diff.locator(".added .t-constant")).to_have_text("2")
    diff.get_by_text("19 unchanged lines").click()
    expect(diff.locator(".line")).to_have_count(24)

    diff.locator(".added i").last.click()
    page.keyboard.type("Make it 3.")
    page.keyboard.press("Escape")
    page.keyboard.press("ArrowUp")
    page.keyboard.press("Enter")
    page.keyboard.type("This was wrong too.")
    page.reload()
    expect(page.get_by_label("Comment on module.py, line 23")).to_have_value("Make it 3.")
    tab_to(page, button(page.locator("#review"), "Send back…"))
    page.keyboard.press("Enter")
    page.keyboard.type("Nearly.")
    tab_to(page, button(page, "Send it back"))
    page.keyboard.press("Enter")

    expect(page.locator("#standing")).to_have_text("completed")
    expect(diff.locator(".added code")).to_have_text("limit = 3")
    expect(page.locator("#review")).to_be_hidden()
    told = crewpost_json("tasks", "show", 1)["result"]
    assert "Nearly.\n\n" in told
    assert "module.py, line 23\n> limit = 2\nMake it 3." in told
    assert "module.py, removed line 23\n> limit = 1\nThis was wrong too." in told

    page.get_by_role("link", name="Report").click()
    expect(page.locator("#task-1")).to_contain_text("check passed")
    expect(page.locator("#changes .added code")).to_have_text("limit = 3")
    button(page, "Land…").click()
    button(page, "Check and land").click()
    expect(page.locator("#operations")).to_contain_text("Merged 1 commit from crewpost/crew")
    assert "limit = 3" in (project / "module.py").read_text()
    expect(page.locator("#needs-count")).to_be_hidden()


def test_the_same_way_leads_through_firefox(project, repository, serve, tmp_path):
    stubborn_team(project, repository)
    project.start("--stay")
    site = serve()
    with firefox.firefox(tmp_path / "firefox") as browser:
        browser.open(site.link)
        browser.click("#failed-1 a.button")
        browser.wait_for("#error", "Why it failed")
        browser.wait_for("#connection", "Connected")
        browser.click(".added i")
        browser.press(f"Make it 3.{firefox.ESCAPE}")
        browser.wait_for(".added .t-constant", "2")
        browser.click("#review button")
        browser.press(f"Nearly.{firefox.TAB}{firefox.TAB}{firefox.ENTER}")
        browser.wait_for("#standing", "completed")
        assert "> limit = 2\nMake it 3." in crewpost_json("tasks", "show", 1)["result"]
        browser.open(site.link)
        browser.click("#branch button")
        browser.click("#land .primary")
        browser.wait_for("#operations", "Merged 1 commit")
        assert browser.errors == []
    assert "limit = 3" in (project / "module.py").read_text()


def test_slow_actions_show_how_they_stand_after_a_reload_and_a_refusal_keeps_the_comments(
    project, repository, serve, page, home
):
    check = f"until test ! -e {home}/hold; do sleep 0.05; done; test -e a -o ! -e b"
    tasks = {"a": "echo one > a", "b": "echo two > b"}
    tasks["c"] = {"description": "echo three > c", "check": "false", "attempts": 1}
    write_team(project, repository, tasks, top=f'check = "{check}"')
    project.run(status=1)
    site = serve()

    (home / "hold").touch()
    page.goto(site.at("tasks/1"))
    page.locator(".added i").last.click()
    page.keyboard.type("Not this.")
    button(page.locator("#task-actions"), "Reject…").click()
    button(page, "Reject the work").click()
    expect(page.locator("#operations")).to_contain_text("Sending task 1 back has been under way")
    page.reload()
    expect(page.locator("#operations")).to_contain_text("Sending task 1 back has been under way")
    expect(button(page.locator("#task-actions"), "Reject…")).to_be_disabled()
    (home / "hold").unlink()
    expect(page.locator("#operations")).to_contain_text("would fail a check")
    page.reload()
    expect(page.locator("#operations")).to_contain_text("would fail a check")
    expect(page.locator(".comment textarea")).to_have_value("Not this.")
    button(page, "Dismiss").click()
    expect(page.locator("#operations")).to_be_hidden()

    page.goto(site.at("tasks/b"))
    button(page.locator("#task-actions"), "Reject…").click()
    page.keyboard.type("Too early.")
    button(page, "Reject the work").click()
    expect(page.locator("#error")).to_contain_text("rejected the merged work: Too early.")
    expect(page.locator("#changes")).to_contain_text("This is the work that was rejected.")

    page.goto(site.at("tasks/3"))
    button(page, "Accept…").click()
    button(page, "Accept and merge").click()
    expect(page.locator("#operations")).to_contain_text("Task 3 is accepted and merged.")
    expect(page.locator("#fact-attempts")).to_contain_text("1 of 1 used")
    files = repository.git("ls-tree", "--name-only", "crewpost/crew").split()
    assert {"a", "b", "c"} & set(files) == {"a", "c"}


def test_candidates_stand_side_by_side_with_their_review(project, repository, serve, page):
    work = 'i=0; while [ $i -lt $candidate ]; do i=$((i+1)); echo "try $candidate"; done > made'
    members = shell_member("worker", count=2) + shell_member("judge", "echo '2 is **fuller**.'")
    task = {"description": work, "candidates": 2, "for": "worker", "reviewer": "judge"}
    write_team(project, repository, {"a": task}, members)
    project.run()
    page.goto(serve().at("tasks/1"))
    first, second = page.locator("#candidate-1"), page.locator("#candidate-2")
    assert (rows_of(first), len(rows_of(second))) == ([(None, 1, "try 1")], 2)
    left, right = first.bounding_box(), second.bounding_box()
    assert (left["y"], left["x"] + left["width"] < right["x"]) == (right["y"], True)
    expect(second.locator("h3")).to_contain_text("chosen")
    review = page.locator(".attempt", has_text="Review by judge")
    expect(review.locator("strong")).to_have_text("fuller")


def test_the_queue_is_watched_and_work_in_it_is_sent_back(project, repository, serve, page, home):
    check = f"echo STILL-CHECKING; until test -e {home}/go; do sleep 0.05; done"
    long_file = 'python -c "for n in range(12000): print(n)" > long; echo "$error" > told'
    write_team(project, repository, {"a": {"description": long_file, "check": check}})
    run = project.start()
    page.goto(serve().link)
    expect(page.locator("#queue .output")).to_contain_text("STILL-CHECKING")
    page.locator("#entry-1 a").click()
    page.locator("#diff-1 > summary").click()
    expect(page.locator("#diff-1 .line")).to_have_count(12_000)
    page.locator("#task-actions .opens-send-back").click()
    page.keyboard.type("Too long.")
    page.locator("#send-back .primary").click()
    until(lambda: len(crewpost_json("tasks", "show", 1)["history"]) == 2)
    (home / "go").touch()
    assert project.finish(run)["a"]["attempts"] == 1
    assert repository.show("told") == "The user sent the work back: Too long."


def test_tasks_are_added_edited_cancelled_and_retried(team, serve, page):
    team.tasks.add("First")
    site = serve()
    page.goto(site.at("tasks"))
    tab_to(page, button(page, "Add a task"))
    page.keyboard.press("Enter")
    page.keyboard.type("Second")
    type_into(page.get_by_label("After"), "#9")
    page.keyboard.press("Enter")
    expect(page.locator("#add-task output")).to_contain_text("There is no task '9'")
    page.keyboard.press("Backspace")
    page.keyboard.type("1")
    page.keyboard.press("Enter")
    expect(page.locator("#task-2")).to_contain_text("after #1")

    page.goto(site.at("tasks/1"))
    button(page, "Edit").click()
    page.keyboard.press("End")
    page.keyboard.type(" of all")
    team.tasks.edit(1, description="Edited\r\nmeanwhile.")
    expect(page.locator("#description")).to_contain_text("meanwhile")
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("First of all #1")
    assert team.tasks.get(1).description == "Edited\r\nmeanwhile."

    button(page, "Cancel…").click()
    button(page, "Cancel the task").click()
    expect(page.locator("#notices")).to_contain_text("those that waited for it: #2")
    button(page, "Retry").click()
    expect(page.locator("#standing")).to_have_text("ready")
    assert [task.state for task in team.tasks.all()] == ["pending", "pending"]
