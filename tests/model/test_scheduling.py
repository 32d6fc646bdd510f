"""Which free member gets which task, and how long a member waits after a fault."""

from crewpost.model import scheduling
from crewpost.model.roster import Roster
from crewpost.model.scheduling import Taker
from crewpost.model.task import State, Task, Work
from crewpost.runtime.backoff import Backoff

ADA, BO = Taker("ada", has_worktree=True), Taker("bo", has_worktree=True)


def offered(tasks, *takers):
    roster = Roster.new("crew", description="", cwd="/", now=0)
    for name in ("ada", "bo"):
        roster = roster.with_member(name, role="builder", cwd="/", now=0)
    board = {task.id: task for task in tasks}
    offers = scheduling.offers(board, scheduling.rank(board), takers, roster)
    return {offer.member: offer.task.id for offer in offers}


def test_the_longest_chain_starts_first_wherever_it_is_listed():
    tasks = [Task("1", "Short"), Task("2", "Long"), Task("3", "Next", blocked_by=("2",))]
    assert offered(tasks, ADA) == {"ada": "2"}
    assert offered(tasks, ADA, BO) == {"ada": "2", "bo": "1"}


def test_begun_work_comes_first_and_goes_back_to_its_author():
    tasks = [Task("1", "New"), Task("2", "Sent back", work=Work("branch", author="bo"))]
    assert offered(tasks, ADA, BO) == {"bo": "2", "ada": "1"}


def test_tasks_whose_paths_overlap_are_not_offered_together():
    tasks = [Task("1", "All", paths=("src",)), Task("2", "One", paths=("src/a.py",))]
    assert offered(tasks, ADA, BO) == {"ada": "1"}


def test_an_author_is_never_offered_its_own_review():
    work = Work("branch", author="ada")
    tasks = [Task("1", "Go", state=State.REVIEW, reviewer="builder", work=work)]
    assert offered(tasks, ADA) == {}
    assert offered(tasks, ADA, BO) == {"bo": "1"}


def test_a_fallback_takes_the_tasks_of_the_member_that_it_stands_in_for():
    tasks = [Task("1", "Go", group="ada")]
    assert offered(tasks, BO) == {}
    assert offered(tasks, BO._replace(stands_in_for=("ada",))) == {"bo": "1"}


def test_a_lead_takes_only_what_is_meant_for_it():
    lead = Taker("team-lead", leads=True)
    assert offered([Task("1", "Go")], lead) == {}
    assert offered([Task("1", "Go", group="team-lead")], lead) == {"team-lead": "1"}


def test_pauses_double_up_to_their_limit_and_start_again_after_a_success():
    backoff = Backoff(0.5, 3)
    assert [backoff.next_pause() for _ in range(5)] == [0.5, 1, 2, 3, 3]
    backoff.reset()
    assert backoff.next_pause() == 0.5
