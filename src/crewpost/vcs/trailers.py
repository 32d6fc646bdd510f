"""The message of a task's commit, and the way back from a commit to its task."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from crewpost.model.plaintext import excerpt
from crewpost.model.task import Task
from crewpost.model.usage import Usage
from crewpost.vcs.git import Git
from crewpost.vcs.keywords import without_effects

_TRAILER = re.compile(r"^\s*Crewpost-([\w-]+): (.*)$", re.MULTILINE)
# `git merge --squash` indents the messages that it collects.
_TEAM_AND_TASK = re.compile(r"Crewpost-Team-Created: (\d+)\s+Crewpost-Task: (\d+)")
_REJECTION = re.compile(
    r"^(\d+) This reverts commit (\w+)\.\n\n(?:Crewpost-.*\n)+Crewpost-Task: (\d+)", re.MULTILINE
)
_UNCHECKED_SUBJECT = "^(Work on task [0-9]+|Save unfinished work)$"
_PRIVATE = "Crewpost-Private: It holds a secret or a very large file, and is never pushed."


class Origin(NamedTuple):
    """The team and the task that a commit names."""

    team: str
    team_created: str
    """When the team was created, which tells it from other teams of the same name."""
    task: str


class Rejection(NamedTuple):
    """A task's commit that was reverted on the team's branch."""

    task: str
    commit: str
    at: int
    """The time of the revert, in seconds."""


def commit_message(team: str, team_created: int, task: Task, usage: Usage | None) -> str:
    assert task.work
    trailers = {
        "Team": team,
        "Team-Created": team_created,
        "Task": task.id,
        "Key": _one_line(task.key or ""),
        "Member": task.work.author,
        "Backend": task.work.backend,
        "Reviewer": task.work.reviewed_by,
        "Accepted-By": task.work.accepted_by,
        "Usage": _describe(usage),
    }
    # The indent keeps a member's lines from passing for a trailer or for the start of a patch.
    result = without_effects(excerpt(task.work.result, 4_000))
    body = "\n".join(f"    {line}".rstrip() for line in result.splitlines())
    ending = "\n".join(f"Crewpost-{name}: {value}" for name, value in trailers.items() if value)
    paragraphs = [_one_line(task.subject), body, ending]
    return "\n\n".join(paragraph for paragraph in paragraphs if paragraph.strip()) + "\n"


def revert_message(team: str, team_created: int, task: Task, by: str) -> str:
    assert task.work
    return (
        f'Revert "{_one_line(task.subject)}"\n\nThis reverts commit {task.work.merged_as}.\n\n'
        f"Crewpost-Team: {team}\nCrewpost-Team-Created: {team_created}\n"
        f"Crewpost-Rejected-By: {by}\nCrewpost-Task: {task.id}\n"
    )


def unchecked_message(task_id: str | None, *, is_private: bool) -> str:
    """The message of a commit on a task's own branch."""
    subject = f"Work on task {task_id}" if task_id else "Save unfinished work"
    return f"{subject}\n\n{_PRIVATE}\n" if is_private else f"{subject}\n"


def holds_private_work(git: Git, base: str, commit: str) -> bool:
    wanted = "--fixed-strings", f"--grep={_PRIVATE}"
    return bool(git("rev-list", "-1", *wanted, commit, "--not", base, "--"))


def unchecked_work_in(git: Git, commit: str, known: Sequence[str]) -> str | None:
    """The subject of a commit from a task's own branch, also a rebased or cherry-picked one.

    The history of the `known` revisions is not searched.
    """
    wanted = "--extended-regexp", f"--grep={_UNCHECKED_SUBJECT}"
    options = "-1", "--no-commit-header", "--format=%s"
    return git("rev-list", *options, *wanted, commit, "--not", *known, "--") or None


def origin(git: Git, revision: str) -> Origin | None:
    """None if the revision is not a task's commit."""
    found = git.maybe("log", "-1", "--format=%(trailers:only)", "--end-of-options", revision, "--")
    trailers = dict(_TRAILER.findall(found or ""))
    if "Team" not in trailers or "Task" not in trailers:
        return None
    return Origin(trailers["Team"], trailers.get("Team-Created", ""), trailers["Task"])


def tasks_in(git: Git, commit: str, team_created: int) -> set[str]:
    """The ids of the team's tasks that the commit's history holds, also rebased or squashed."""
    wanted = f"--grep=Crewpost-Team-Created: {team_created}"
    messages = git("log", "--format=%B", wanted, commit, "--")
    found = _TEAM_AND_TASK.findall(messages)
    return {task_id for created, task_id in found if created == str(team_created)}


def others_commits(git: Git, commit: str, team_created: int, known: Sequence[str]) -> list[str]:
    """The short id and the subject of each commit that is neither the team's nor a merge.

    The history of the `known` revisions is not searched.
    """
    unwanted = "--no-merges", "--invert-grep", f"--grep=^Crewpost-Team-Created: {team_created}$"
    options = "--no-commit-header", "--format=%h %s"
    return git("rev-list", *options, *unwanted, commit, "--not", *known, "--").splitlines()


def accepted_in(git: Git, commit: str, known: Sequence[str]) -> list[tuple[str, int]]:
    """The id of each task that the user accepted, with the time of its commit.

    The history of the `known` revisions is not searched.
    """
    form = "--format=%at %(trailers:key=Crewpost-Task,valueonly)"
    found = git("log", "--grep=^Crewpost-Accepted-By: ", form, commit, "--not", *known, "--")
    return [(task_id, int(at)) for at, task_id in re.findall(r"(\d+) (\d+)", found)]


def rejections_in(git: Git, commit: str, known: Sequence[str]) -> list[Rejection]:
    """The earliest comes first. The history of the `known` revisions is not searched."""
    wanted = "--topo-order", "--reverse", "--grep=^Crewpost-Rejected-By: "
    found = git("log", "--format=%ct %b", *wanted, commit, "--not", *known, "--")
    return [Rejection(task, work, int(at)) for at, work, task in _REJECTION.findall(found)]


def _describe(usage: Usage | None) -> str:
    if usage is None:
        return "none"
    cost = "unknown" if usage.cost_usd is None else f"${usage.cost_usd:.4f}"
    return f"{usage.input_tokens} tokens in, {usage.output_tokens} out, cost {cost}"


def _one_line(text: str) -> str:
    printable = "".join(char if char.isprintable() else " " for char in text[:1_000])
    line = without_effects(" ".join(printable.split()))
    # `git am` would take a line that begins with three dashes for the start of the patch.
    return (f"Task: {line}" if line.startswith("---") else line)[:200]
