"""The attempts that version 0.1.0 only logged become records."""

import json
from pathlib import Path

from crewpost import Team
from support.project import crewpost

EXPORT = Path(__file__).parent / "released/0.1.0/export.jsonl"


def test_rounds_of_review_become_attempts_and_reviews_with_their_verdicts(home):
    used = {"input_tokens": 5, "output_tokens": 2, "cost_usd": None}
    handed_in = "ada", "task_passed", {"to": "bo", "reason": None}
    approved = "bo", "task_reviewed", {"approved": True, "feedback": None}
    log = [
        ("ada", "task_claimed", {"fence": 1}),
        ("ada", "usage", used),
        ("ada", "usage", used | {"cost_usd": 0.5}),
        handed_in,
        ("bo", "task_claimed", {"fence": 2}),
        ("bo", "task_reviewed", {"approved": False, "feedback": "No tests."}),
        ("bo", "task_passed", {"to": "ada", "reason": "No tests."}),
        ("ada", "task_claimed", {"fence": 3}),
        handed_in,
        ("bo", "task_claimed", {"fence": 4}),
        approved,
        ("bo", "task_attempt_failed", {"attempts": 1, "reason": "The check failed."}),
        ("ada", "task_claimed", {"fence": 5}),
        handed_in,
        ("bo", "task_claimed", {"fence": 6}),
        approved,
        ("bo", "task_completed", {"result": "Done."}),
    ]
    work = {"branch": "b", "stage": "approved", "author": "ada", "result": "Done.", "landing": "c"}
    fields = {"fence": 6, "holder": "bo", "supervised": True, "work_record": work}
    record = {"subject": "Go", "status": "completed", "owner": "bo"}
    rows = [
        ["events", seq, seq, kind, actor, "1", None, json.dumps(data)]
        for seq, (actor, kind, data) in enumerate(log, 1)
    ]
    rows.append(["tasks", 1, json.dumps(record), json.dumps(fields)])
    head = EXPORT.read_text().partition("\n")[0]
    (home / "old").write_text("\n".join([head, *map(json.dumps, [*rows, {"rows": len(rows)}])]))

    crewpost("teams", "import", home / "old")

    team = Team.open()
    attempts = team.attempts.of("1")
    assert [(each.member, each.is_review, each.outcome, each.reason) for each in attempts] == [
        ("ada", False, "sent back", "No tests."),
        ("bo", True, "sent back", None),
        ("ada", False, "gave up", "The check failed."),
        ("bo", True, "approved", None),
        ("ada", False, "merged", None),
        ("bo", True, "approved", None),
    ]
    usage = attempts[0].usage
    assert (usage.turns, usage.tokens, usage.cost_usd, usage.unpriced_tokens) == (2, 14, 0.5, 7)
    task = team.tasks.get(1)
    assert (task.state, task.author, task.work.merged_as) == ("merged", "ada", "c")
