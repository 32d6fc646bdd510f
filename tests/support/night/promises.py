"""Holds a finished night against P13 to P18, by git, the ledger and the witness's own account."""

import os
import re
from collections import Counter, defaultdict
from contextlib import closing
from pathlib import Path

from crewpost import Team
from crewpost.model.attempt import Outcome
from crewpost.model.task import State
from support.night.backlog import ATTEMPTS
from support.night.night import BRANCH, MODEL_MEMBERS, PRIVATE_TEXT, TEAM
from support.night.witness import CALL_TOKENS


class Evidence:
    """What the ledger and the team's branch say of a night."""

    def __init__(self, night):
        self.night = night
        self.git = night.user.git
        with closing(Team.open(TEAM)) as team:
            self.tasks = {task.key: task for task in team.tasks.all()}
            self.attempts = defaultdict(list)
            for attempt in team.attempts.all():
                self.attempts[attempt.task].append(attempt)
            events = team.history.events()
            self.requests = [event for event in events if event["type"] == "request_opened"]
        self.merged = [job for job in night.jobs if self.tasks[job.key].state is State.MERGED]

        self.commits = defaultdict(list)
        """The commits of the team's branch that name each key, with their changes."""
        form = "--format=%x00%H %(trailers:key=Crewpost-Key,valueonly,separator=)"
        log = self.git("log", form, "--patch", "--unified=0", "--no-renames", BRANCH, "^main")
        for entry in log.split("\0")[1:]:
            heading, _, patch = entry.partition("\n")
            commit, _, key = heading.partition(" ")
            self.commits[key].append((commit, _changed_lines(patch)))


def broken(night):
    """One line for each fault, which begins with the promise that it breaks."""
    evidence = Evidence(night)
    checks = {
        "P10": _no_orphans,
        "P13": _completed_means_checked_and_merged,
        "P14": _a_commit_holds_its_tasks_work,
        "P15": _the_users_things_stay,
        "P16": _only_own_faults_cost_attempts,
        "P17": _the_sandbox_holds,
        "P18": _the_cap_holds,
        "leftover": _nothing_is_left_over,
    }
    return [f"{name}: {fault}" for name, check in checks.items() for fault in check(evidence)]


def _no_orphans(evidence):
    for number, run in enumerate(evidence.night.runs, 1):
        for command in run.orphans:
            yield f"run {number} left the process {command}"


def _completed_means_checked_and_merged(evidence):
    for job in evidence.night.jobs:
        task = evidence.tasks[job.key]
        recorded = [task.work.merged_as] if task.state is State.MERGED else []
        found = [commit for commit, _ in evidence.commits[job.key]]
        if found != recorded:
            yield f"{job.key} is {task.state} as {recorded}, but the branch has {found}"

    # The branch's reflog has every commit that the branch has ever pointed to.
    users_commits = evidence.git("rev-list", "main").split()
    tips = evidence.git("log", "--walk-reflogs", "--format=%H %T", BRANCH).splitlines()
    tips.append(evidence.git("log", "-1", "--format=%H %T", BRANCH))
    for commit, tree in map(str.split, tips):
        if commit not in users_commits and tree not in evidence.night.witness.passed_trees:
            yield f"the branch moved to {commit}, whose files no check has passed"


def _a_commit_holds_its_tasks_work(evidence):
    for job in evidence.night.jobs:
        for commit, changes in evidence.commits[job.key]:
            if changes != job.changes:
                yield f"{commit} of {job} has {changes}"
        task = evidence.tasks[job.key]
        if task.failed and not (task.work and _is_on_branch(evidence, job, task.work.branch)):
            yield f"the work of the failed {job} is on no branch"

    patch = evidence.git("diff", "--unified=0", "--no-renames", f"main...{BRANCH}")
    found = Counter(_changed_lines(patch))
    expected = Counter(change for job in evidence.merged for change in job.changes)
    if found != expected:
        yield f"the branch lacks {list(expected - found)}, and also has {list(found - expected)}"


def _the_users_things_stay(evidence):
    return evidence.night.user.complaints


def _only_own_faults_cost_attempts(evidence):
    for number, run in enumerate(evidence.night.runs, 1):
        if run.has_stalled or (run.blow is None and "Traceback" in run.output):
            yield f"run {number} did not carry on: {run.output[-600:]}"

    for job in evidence.night.jobs:
        task = evidence.tasks[job.key]
        attempts = evidence.attempts[task.id]
        faults = [each for each in attempts if each.outcome in job.own_faults]
        allowed = min(len(faults), 1 if job.must_merge else ATTEMPTS)
        story = [(each.member, str(each.outcome), each.reason) for each in attempts]
        # The attempt that merges is counted too.
        charged = task.attempts - 1 if task.state is State.MERGED else task.attempts
        if charged > allowed:
            yield f"{job} was charged {charged} attempts: {story}"
        elif job.must_merge and task.state is not State.MERGED:
            yield f"{job} is {task.state}: {story}"
        elif not job.must_merge and task.state is not State.MERGED and task.attempts < ATTEMPTS:
            yield f"{job} did not get all its attempts: {story}"
        elif any(each.outcome in (None, Outcome.HANDED_IN) for each in attempts):
            yield f"{job} has an attempt without an outcome: {story}"

    pairs = {job.argument.split(".")[0] for job in evidence.night.jobs if job.kind == "clashes"}
    winners = {job.argument.split(".")[0] for job in evidence.merged if job.kind == "clashes"}
    for pair in pairs - winners:
        yield f"neither {pair} nor the task that clashes with it has merged"


def _the_sandbox_holds(evidence):
    night = evidence.night
    yield from night.witness.escapes
    yield from night.witness.refusals
    if night.forbidden_server.requests:
        yield "a member reached a server that no rule allows"
    if night.private_file.read_text() != PRIVATE_TEXT:
        yield "a member wrote to a file in the user's home"
    for request in evidence.requests:
        yield f"the user was asked: {request}"


def _the_cap_holds(evidence):
    margin = MODEL_MEMBERS * CALL_TOKENS
    for number, run in enumerate(evidence.night.runs, 1):
        room = run.cap - run.counted_before
        if run.billed > room + margin:
            yield f"run {number} was billed {run.billed} tokens, with {room} left under the cap"
        if not 0 <= run.billed - run.counted <= margin:
            yield f"run {number} was billed {run.billed} tokens, and counted {run.counted}"


def _nothing_is_left_over(evidence):
    state, git_folder = Path(os.environ["CREWPOST_HOME"]), evidence.night.user.folder / ".git"
    yield from state.glob("teams/*/worktrees/*")
    yield from Path(os.environ["TMPDIR"]).iterdir()
    yield from git_folder.rglob("*.lock")


def _is_on_branch(evidence, job, branch):
    is_there = evidence.git("branch", "--list", branch)
    return is_there and evidence.git("ls-tree", branch, f"work/{job.key}")


def _changed_lines(patch):
    """The lines that a patch adds and removes, each with its file. Any other change shows too."""
    changes = []
    for part in re.split(r"^diff --git a/", patch, flags=re.MULTILINE)[1:]:
        path = part.split()[0]
        heading, _, hunks = part.partition("\n@@")
        changes += [(path, line) for line in hunks.splitlines() if line.startswith(("+", "-"))]
        if not hunks or "\nnew mode" in heading:
            changes.append((path, heading))
    return sorted(changes)
