import pytest

from crewpost import BadInput, ClaimLost, Conflict, NotFound, Team
from crewpost.model import limits
from crewpost.team.tasks.board import NewTask
from support import faults, native


def ids(tasks):
    return [task.id for task in tasks]


def test_a_result_passes_to_the_task_that_it_frees(team, ada):
    schema = team.tasks.add("Design the schema")
    api = team.tasks.add("Write the API", after=[schema.id])
    assert native.load(native.task_file(schema.id))["blocks"] == [api.id]
    with pytest.raises(Conflict, match="waits for task 1"):
        ada.claim(api.id)
    task = ada.claim()
    assert ada.claim() is None
    ada.complete(task, result="See schema.sql")
    assert ids(team.tasks.ready()) == [api.id]
    assert team.tasks.inputs(api) == {schema.id: "See schema.sql"}
    native.assert_valid()


def test_p6_of_ten_claims_at_once_one_wins_and_the_rest_are_told_who(home, team):
    task = team.tasks.add("Go")
    members = [team.join(f"m{number}") for number in range(10)]

    def claim(member):
        try:
            member.claim(task.id)
        except Conflict as refusal:
            (home / f"{member.name}.told").write_text(str(refusal))

    assert [wait() for wait in [faults.in_child(lambda m=m: claim(m)) for m in members]] == [0] * 10
    told = [path.read_text() for path in home.glob("*.told")]
    assert len(told) == 9
    assert all(f"owned by {team.tasks.get(task).owner}" in text for text in told)


@pytest.mark.parametrize("successor", ["bo", "ada"])
def test_p6_an_owner_whose_lease_ran_out_cannot_finish_even_under_the_same_name(
    team, ada, bo, successor
):
    team.tasks.add("Go")
    stale = ada.claim(ttl=0)
    current = team.member(successor).claim()
    assert current.fence == stale.fence + 1
    for late in (ada.complete, ada.fail, ada.release, lambda task: ada.renew(task, 60)):
        with pytest.raises(ClaimLost):
            late(stale)
    assert team.member(successor).complete(current, "42").result == "42"
    assert "the lease of ada ran out" in team.member("team-lead").peek()[0].text


def test_a_renewed_lease_holds(team, ada, bo):
    team.tasks.add("Go")
    ada.renew(ada.claim(ttl=0), ttl=600)
    assert bo.claim() is None


def test_only_the_holder_finishes_but_the_user_may_take_a_task_back(team, ada, bo):
    task = ada.claim(team.tasks.add("Go"))
    for attempt in (bo.complete, bo.release, team.member().complete):
        with pytest.raises(ClaimLost, match=r"ada does|owned by ada"):
            attempt(task.id)
    team.member().release(task.id)
    with pytest.raises(ClaimLost):
        ada.complete(task.id)
    assert team.member().complete(task.id, "Done by hand").status == "completed"


def test_a_failed_task_blocks_its_dependants_until_it_is_retried(team, ada):
    first = team.tasks.add("First")
    team.tasks.add("Second", after=[first])
    ada.fail(ada.claim(), "No database.")
    record = native.load(native.task_file(first.id))
    assert (record["status"], bool(record["owner"])) == ("pending", True)
    assert (ada.claim(), team.status()["failed"]) == (None, ["1"])
    team.tasks.retry(first)
    assert ada.claim().id == first.id


def test_an_assignment_is_mailed_and_kept_for_its_member(team, ada, bo):
    team.tasks.add("Anyone's")
    task = team.tasks.assign(team.tasks.add("Bo's"), "bo")
    assert bo.peek()[0].payload.fields["task_id"] == task.id
    with pytest.raises(Conflict):
        ada.claim(task.id)
    assert bo.claim().id == task.id


def test_assigning_a_completed_task_does_not_reopen_it(team, ada):
    task = ada.complete(ada.claim(team.tasks.add("Go")))
    with pytest.raises(Conflict, match="completed"):
        team.tasks.assign(task, "ada")
    assert team.tasks.get(task).status == "completed"


def test_a_task_can_be_kept_for_a_role(team, ada):
    tester = team.join("tester", role="qa")
    task = team.tasks.add("Test it", group="qa")
    assert (ada.claim(), tester.claim().id) == (None, task.id)


def test_a_cycle_or_an_unknown_blocker_is_refused_and_nothing_is_written(team):
    first = team.tasks.add("First")
    third = team.tasks.add("Third", after=[team.tasks.add("Second", after=[first])])
    before = native.files()
    with pytest.raises(BadInput, match="1 after 3 after 2 after 1"):
        team.tasks.edit(first, after=[third])
    with pytest.raises(BadInput, match="1 after 1"):
        team.tasks.edit(first, after=[first])
    for blocker in ("99", "../1", ""):
        with pytest.raises(NotFound):
            team.tasks.add("Fourth", after=[blocker])
    assert native.files() == before


def test_editing_and_deleting_keep_both_ends_of_a_dependency(team):
    first, second = team.tasks.add("First"), team.tasks.add("Second")
    last = team.tasks.add("Last", after=[first])
    team.tasks.edit(last, after=[second])
    assert [task.blocks for task in team.tasks.all()] == [(), ("3",), ()]
    team.tasks.delete(second)
    assert [(task.id, task.blocked_by) for task in team.tasks.ready()] == [("1", ()), ("3", ())]
    assert native.task_file(1).with_name(".highwatermark").read_text() == "2"


def test_a_full_board_refuses_more(team, monkeypatch):
    monkeypatch.setattr(limits, "TASKS", 2)
    team.tasks.add("One")
    Team.open("crew").tasks.add("Two")
    with pytest.raises(BadInput, match="at most 2"):
        team.tasks.add("Three")


def test_a_task_with_a_check_is_left_to_a_run_or_the_user(team, ada):
    [task] = team.tasks.add_many([NewTask("Checked", check="false")])
    assert ada.claim() is None
    team.tasks.assign(task, "ada")
    with pytest.raises(Conflict, match="has a check"):
        ada.complete(task.id)
