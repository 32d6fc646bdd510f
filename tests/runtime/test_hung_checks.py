"""A check that hangs holds no other task up, and a check that is only slow blames nobody."""

from support.crew import outcomes_of
from support.project import events


def run_impatiently(project):
    """A run in which a check seems to hang after less than a second, and not five minutes."""
    return project.run_with("crewpost.runtime.merge.hangs", _PATIENCE_SECONDS=0.7)


def test_p16_others_merge_before_a_hung_check_gets_its_whole_time_limit_once(project, crew):
    waits = "wait_for checking; touch $KEY"
    check = "touch ~/checking; test ! -e hangs || sleep 600"
    crew.write({"hangs": "touch $KEY", "a": waits, "b": waits}, check=check, merge={"timeout": 3})
    tasks = run_impatiently(project)
    assert outcomes_of(tasks) == {"hangs": "failed", "a": "completed", "b": "completed"}
    [whole] = [e for e in events("task_checked") if "time limit of 3 s" in (e["failure"] or "")]
    assert max(event["seq"] for event in events("task_merged")) < whole["seq"]


def test_p16_a_check_that_is_slow_and_silent_charges_nobody(project, crew):
    crew.write(dict.fromkeys("ab", "touch $KEY"), check="sleep 1.2")
    tasks = run_impatiently(project)
    assert [(task["outcome"], task["remarks"]) for task in tasks.values()] == [
        ("completed", [])
    ] * 2


def test_a_slow_first_check_that_keeps_printing_is_not_cut_off(project, crew):
    crew.write(
        {"a": "touch a"}, check="for n in 1 2 3 4 5 6 7 8 9 10 11 12; do echo; sleep 0.1; done"
    )
    assert run_impatiently(project).summary["ok"]
    assert len(events("task_checked")) == 1
