"""Old history goes. What is still needed never does."""

import os

import pytest

from crewpost import Conflict, NotFound, Team
from support import attempts
from support.project import crewpost, crewpost_json

pytestmark = pytest.mark.usefixtures("each_store")


def test_unhandled_mail_and_open_work_outlast_any_retention(team, ada, bo):
    handled = ada.send("bo", "Handled.").id
    with bo.receive():
        pass
    taken, unread = ada.send("bo", "Taken.").id, ada.send("human", "Unread.").id
    team.mail.take("bo")
    done, begun = team.tasks.add("Done"), team.tasks.add("Begun")
    ada.complete(ada.claim(done), "Its result.")
    ada.claim(begun)
    ended, waiting = (team.requests.submit_plan("ada", "A plan.", None) for _ in range(2))
    team.requests.approve(ended.id)
    last = team.history.last_seq()

    would = crewpost_json("cleanup", "--older-than", "0s", "--dry-run")["events"]
    assert crewpost_json("cleanup", "--older-than", "1d")["events"] == 0
    assert crewpost_json("cleanup", "--older-than", "0s")["events"] == would > 5

    for gone in (handled, done.id):
        with pytest.raises(NotFound):
            team.history.about(gone)
    assert [team.receipts.of(each).stage for each in (taken, unread)] == ["delivered", "queued"]
    assert [(m.text, m.redelivered) for m in bo.peek()] == [("Taken.", True)]
    assert [event["type"] for event in team.history.about(begun.id)][-1] == "task_claimed"
    assert team.tasks.get(done).result == "Its result."
    assert [request.id for request in team.requests.open()] == [waiting.id]
    with pytest.raises(Conflict):
        team.requests.deny(ended.id)
    assert team.history.last_seq() > last


def test_what_was_forgotten_neither_comes_back_nor_hides_new_mail(team, ada, bo):
    ada.send("bo", "Old.", key="k")
    with bo.receive():
        pass
    asked = team.shutdowns.request("ada")
    team.shutdowns.answer("ada", asked, approve=False)
    crewpost("cleanup", "--older-than", "0s")
    assert not ada.send("bo", "New.", key="k").duplicate
    assert [m["text"] for m in crewpost_json("read", "--all", "--as", "bo")] == ["New."]
    assert not team.shutdowns.answer("ada", asked, approve=True)


@pytest.mark.parametrize(("age", "status"), [("90", 2), ("6M", 1)])
def test_an_age_that_could_mean_less_than_was_meant_is_refused(team, age, status):
    crewpost("cleanup", "--older-than", age, status=status)
    assert [event["type"] for event in team.history.events()] == ["team_created"]


def test_old_logs_and_the_history_of_deleted_teams_go_too(team):
    os.makedirs(team.store.log_folder)
    for name in ("old", "new"):
        with open(team.log_of(name), "w") as log:
            log.write("12345")
    os.utime(team.log_of("old"), (0, 0))
    Team.create("gone").delete()
    assert crewpost_json("cleanup", "--all-teams", "--older-than", "1d")["log_bytes"] == 5
    assert [os.path.getsize(team.log_of(name)) for name in ("old", "new")] == [0, 5]
    crewpost_json("cleanup", "--all-teams", "--older-than", "0s")
    assert [event["type"] for event in Team.history_of("gone").events()] == ["history_trimmed"]


def test_steps_and_check_output_go_once_their_task_is_finished(team, ada):
    done, begun = (attempts.begin_with_a_step_and_a_check(ada, name) for name in ("done", "begun"))
    ada.complete(done, "Its result.")
    assert crewpost_json("cleanup", "--older-than", "1d")["events"] == 0
    assert attempts.story_of(team, done) == [("done", ["Said in done."], ["Printed in done."])]

    crewpost("cleanup", "--older-than", "0s")

    assert attempts.story_of(team, done) == [("done", [], [])]
    assert attempts.story_of(team, begun) == [(None, ["Said in begun."], ["Printed in begun."])]
    crewpost("teams", "export", "backup")
    with open("backup") as backup:
        assert " in done." not in backup.read()
