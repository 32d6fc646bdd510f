"""What a reviewer is shown, and which of a task's candidates the reviewer has chosen."""

import re

from crewpost.backends.base import Finalist, Review
from crewpost.model import contest
from crewpost.model.task import Task, Work
from crewpost.runtime.worker.job import Job
from crewpost.vcs.team_branch import TeamBranch


def prepare(branch: TeamBranch, task: Task) -> tuple[str, Review]:
    """The commit for the reviewer's folder, and the work to be judged. This call blocks."""
    work = task.work
    assert work
    commit, diff = _as_one_commit(branch, task, work)
    numbers = contest.finalists(task) if contest.awaits_choice(task) else []
    finalists = [_finalist(branch, task, number) for number in numbers] if numbers[1:] else []
    return commit, Review(work.author, work.result, diff, work.remarks, finalists)


def choice(job: Job, review: Review, words: str) -> int:
    """A model names its choice in a tool call, and a program at the start of its output."""
    if job.declaration:
        return job.declaration.candidate
    stated = re.match(r"\s*(?:candidate )?(\d{1,2})\b", words, re.IGNORECASE)
    number = int(stated[1]) if stated else 0
    return number if any(each.number == number for each in review.candidates) else 0


def _finalist(branch: TeamBranch, task: Task, number: int) -> Finalist:
    work = task.entries[number - 1].work
    assert work
    commit, diff = _as_one_commit(branch, task, work)
    return Finalist(number, work.author, "\n".join([work.result, *work.remarks]), diff, commit)


def _as_one_commit(branch: TeamBranch, task: Task, work: Work) -> tuple[str, str]:
    """Also returns the commit's diff."""
    repository, tip = branch.repository, branch.tip()
    if work.commit is None:
        return tip, ""
    branch.task_branches.fetch(work.branch)
    base = repository.merge_base(tip, work.commit)
    commit = repository.commit(repository.tree_of(work.commit), [base], task.subject)
    return commit, repository.diff(base, commit)
