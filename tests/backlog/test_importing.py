"""A second import adds only what is new, whatever has happened to the file or the board."""

import random
import shutil
from pathlib import Path

import pytest

from crewpost import Team
from crewpost.backlog import files, importing
from crewpost.team.tasks.new_tasks import NewTask
from support import native
from support.project import crewpost, crewpost_json, member_text, tasks_text

SAMPLES = Path(__file__).with_name("samples")


def imported(team, *lines, name="tasks.md"):
    """Imports a file of these items, which are open unless they have a box of their own."""
    Path(name).write_text(
        "".join(f"- {'' if each[0] == '[' else '[ ] '}{each}\n" for each in lines)
    )
    return importing.apply(files.read(name), team.tasks, by="human")


def subjects(tasks):
    return [task.subject for task in tasks]


def waits(team):
    """For each open task, the subjects of its blockers."""
    board = team.tasks.by_id()
    pending = [task for task in board.values() if task.state == "pending"]
    return {
        task.subject: sorted(board[each].subject for each in task.blocked_by) for task in pending
    }


def complete(team, *ids):
    for task_id in ids:
        team.member("human").complete(task_id, "Done.")


@pytest.mark.parametrize("name", sorted(path.name for path in SAMPLES.iterdir()))
def test_an_import_adds_what_its_dry_run_showed_and_then_nothing(name, each_store):
    path = Path(shutil.copy(SAMPLES / name, name))
    planned = crewpost_json("tasks", "import", name, "--dry-run")
    team = Team.create("crew")
    added = importing.apply(files.read(name), team.tasks, by="human").added
    assert [task.to_json() for task in added] == planned
    last_event = team.history.last_seq()
    assert importing.apply(files.read(name), team.tasks, by="human").added == []
    assert team.history.last_seq() == last_event
    assert path.read_bytes() == (SAMPLES / name).read_bytes()


def test_the_command_draws_the_graph_and_names_what_it_cannot_read(team):
    shown = crewpost("tasks", "import", SAMPLES / "spec-kit.md", "--dry-run")
    assert "#4 [T005] Test borrowing in tests/test_loans.py (blocked) <- #2, #3" in shown.stdout
    assert "Line 32 names the dependency 'T099'" in shown.stderr
    assert team.tasks.all() == []
    assert crewpost_json("tasks", "import", SAMPLES / "spec-kit.md") == crewpost_json(
        "tasks", "list"
    )
    again = crewpost("tasks", "import", SAMPLES / "spec-kit.md").stdout
    assert "Added 0 tasks" in again
    assert "10 imported before, 1 finished, 1 left out." in again


def test_an_inserted_item_takes_its_place_although_the_others_are_renumbered(team):
    imported(team, "T001 Model", "T002 Service", "T003 Endpoint")
    complete(team, 1, 2)
    outcome = imported(team, "T001 Migration", "T002 Model", "T003 Service", "T004 Endpoint")
    assert [(task.key, task.subject) for task in outcome.added] == [("T001-2", "Migration")]
    assert waits(team) == {"Endpoint": ["Migration", "Service"], "Migration": []}


def test_a_reworded_item_is_updated_and_a_completed_one_swallows_no_new_item(team):
    imported(team, "Add a CSV export", "Fix the lgoin page", "Speed up the search", "Same", "Same")
    complete(team, 1, 2, 4)
    lines = "Speed up the slow search", "Add a JSON export", "Fix the login page now", "Same"
    outcome = imported(team, *lines)
    assert subjects(outcome.added) == ["Add a JSON export"]
    assert list(waits(team)) == ["Speed up the slow search", "Same", "Add a JSON export"]
    assert [notice.rpartition(": ")[2] for notice in outcome.notices] == [
        "speed-up-the-search.",
        "fix-the-lgoin-page.",
    ]


def test_a_ticked_or_removed_item_is_cancelled_alone_and_comes_back(team):
    imported(team, "T001 One", "T002 Two", "T003 Three", "T004 Four")
    team.tasks.add("By hand", after=["T002"])
    outcome = imported(team, "T001 One", "[x] T002 Two", "T004 Four")
    assert outcome.notices == ["No longer open in the backlog, so cancelled: T002, T003."]
    assert waits(team) == {"One": [], "Four": ["One"], "By hand": []}
    assert imported(team, "T001 One", "T002 Two", "T004 Four").added == []
    assert waits(team) == {"One": [], "Two": ["One"], "Four": ["Two"], "By hand": []}


def test_what_the_user_did_on_the_board_outlasts_an_import(team):
    lines = "T001 One", "T002 [P] Two", "T003 [P] Three"
    imported(team, *lines)
    team.tasks.edit("T002", description="My own words.", after=[])
    team.tasks.cancel("T003")
    assert imported(team, *lines, "T004 [P] Four").known == 3
    assert waits(team) == {"One": [], "Two": [], "Four": ["One"]}
    assert team.tasks.get("T002").description == "My own words."


def test_any_reordering_keeps_every_task_and_gives_the_new_order(team):
    chance, titles = random.Random(20), [f"Build part {letter}" for letter in "abcdef"]
    for _ in range(8):
        chance.shuffle(titles)
        imported(team, *(f"{number}. {title}" for number, title in enumerate(titles, 1)))
        assert waits(team) == {title: titles[max(n - 1, 0) : n] for n, title in enumerate(titles)}
    assert len(team.tasks.all()) == len(titles)


def test_two_backlogs_share_a_board_and_a_moved_one_is_recognised(team):
    imported(team, "T001 Set up", name="a.md")
    assert imported(team, "T001 Set up", name="b.md").added[0].key == "T001-2"
    Path("a.md").unlink()
    assert subjects(imported(team, "T001 Set up", "T002 More", name="c.md").added) == ["More"]
    assert waits(team) == {"Set up": [], "More": ["Set up"]}


def test_completed_items_stay_known_after_a_wiped_board_and_a_lost_ledger(team, home):
    imported(team, "T001 One")
    complete(team, 1)
    native.task_file(1).unlink()
    assert subjects(imported(team, "T001 One", "T002 Two", "T003 Three").added) == ["Two", "Three"]
    team.close()
    shutil.rmtree(home / "state")
    team = Team.open("crew")
    assert imported(team, "[x] T001 One", "T002 Two", "T003 Three").added == []
    assert waits(team) == {"Two": [], "Three": ["Two"]}
    assert [task.key for task in team.tasks.all()] == ["T002", "T003"]


def test_a_team_file_neither_deletes_nor_repeats_imported_tasks(project):
    project.write(
        member_text("w", "command", command=["sh", "-c", "echo >> ran"]) + tasks_text({"a": {}})
    )
    project.run()
    (project / "TODO.md").write_text("- [ ] Do a\n- [ ] b\n")
    Team.open("crew").tasks.add_many([NewTask("Fix the failed CI", key="pr:1:ci")])
    for _ in range(2):
        crewpost("tasks", "import", project / "TODO.md")
        assert list(project.run()) == ["a", "pr:1:ci", "do-a", "b"]
    assert (project / "ran").read_text() == "\n" * 4
