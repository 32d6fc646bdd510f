"""Attempts with a transcript and a check, made without a run."""

from crewpost.model.attempt import CheckRun
from crewpost.model.events.members import MemberSaid


def begin_with_a_step_and_a_check(member, name):
    """Adds a task of this name, and returns it as the member has claimed it."""
    team = member.team
    task = member.claim(team.tasks.add(name))
    said = MemberSaid(actor=member.name, ref=task.id, attempt=task.fence, text=f"Said in {name}.")
    team.history.record(said)
    run = CheckRun(
        id=name, command="true", started=team.now(), seconds=0, output=f"Printed in {name}."
    )
    team.attempts.record_check(run, [(task.id, task.fence)], member.name)
    return task


def story_of(team, task):
    """Each attempt's outcome, what its member said, and what its checks printed."""
    return [
        (
            whole.attempt.outcome,
            [step.data["text"] for step in whole.steps],
            [check.output for check in whole.checks],
        )
        for whole in team.attempts.whole(task.id)
    ]
