"""Stacks the queue's entries on the team's branch, one commit for each. Every call blocks."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

from crewpost.backlog import wording
from crewpost.model.merge_plan import Check, Prefix
from crewpost.model.plaintext import brief, excerpt, listed
from crewpost.model.task import Task
from crewpost.runtime.merge.entries import EntryKey, key_of
from crewpost.team.team import Team
from crewpost.vcs import trailers
from crewpost.workspace.project import Project

# Among many more entries than this, one is nearly always bad, and the batch only costs bisections.
_LARGEST_BATCH = 32
_MOST_RIVALS_TOLD = 5


class Layer(NamedTuple):
    """One entry on top of those before it."""

    task: Task
    commit: str
    tree: str
    has_changes: bool
    """If not, `commit` is the commit below, and the entry has none of its own."""


class Conflicted(NamedTuple):
    """An entry that conflicts with the team's branch, and goes back to its author."""

    task: Task
    files: list[str]
    reason: str


class Stack(NamedTuple):
    """The queue's entries, sorted by what is to be done with them."""

    tip: str
    tip_tree: str
    layers: list[Layer]
    conflicted: list[Conflicted]
    missing: list[Task]
    """The entries whose commits this repository does not have."""
    held: dict[str, str]
    """Why each entry that others may pass is waiting, by task."""

    def prefixes(self, check_of: Callable[[Task], Check | None]) -> list[Prefix]:
        prefixes = []
        checks: dict[Check, None] = {}
        for layer in self.layers:
            assert layer.task.work
            check = None if layer.task.work.accepted_by else check_of(layer.task)
            if check:
                checks[check] = None
            prefixes.append(Prefix(layer.task.id, layer.tree, tuple(checks), check is not None))
        return prefixes


class _Merged(NamedTuple):
    """The outcome of merging one entry onto one commit."""

    commit: str
    tree: str
    conflicts: list[str]


class Stacker:
    """Builds stacks, and remembers the merges that it has made."""

    def __init__(self, project: Project, team: Team) -> None:
        self._branch = project.branch
        self._repository = project.repository
        self._pins = project.pins
        self._team = team
        self._work: dict[EntryKey, str | None] = {}
        self._files: dict[EntryKey, frozenset[str]] = {}
        self._merges: dict[tuple[str, EntryKey], _Merged] = {}
        self._tip = ("", "")

    def build(
        self,
        tip: str,
        entries: Sequence[Task],
        reserved: Mapping[str, str],
        giving_way: Collection[str],
    ) -> Stack:
        """`reserved` has the files whose conflicts are being resolved, each with its task.

        An entry whose task is `giving_way` is stacked only if no other entry is.
        """
        if self._tip[0] != tip:
            # The new tip is nearly always a commit that was stacked here.
            trees = {each.commit: each.tree for each in self._merges.values() if not each.conflicts}
            self._tip = tip, trees.get(tip) or self._repository.tree_of(tip)
        self._forget_all_but(entries)
        stack = Stack(tip, self._tip[1], [], [], [], {})
        contested = dict(reserved)
        for task in sorted(entries, key=lambda task: task.id in giving_way):
            if task.id in giving_way and stack.layers:
                stack.held[task.id] = "Its check seemed to hang, so the other entries go first."
            elif len(stack.layers) < _LARGEST_BATCH:
                self._add(stack, task, contested)
        self._keep_commits_of(stack)
        return stack

    def _keep_commits_of(self, stack: Stack) -> None:
        """All other merges are forgotten, since `git gc` may prune their commits."""
        if stack.layers:
            self._pins.put("stack", stack.layers[-1].commit)
        kept = {stack.tip, *(layer.commit for layer in stack.layers)}
        self._merges = {
            key: merged for key, merged in self._merges.items() if merged.commit in kept
        }

    def _add(self, stack: Stack, task: Task, contested: dict[str, str]) -> None:
        assert task.work
        top, top_tree = stack.tip, stack.tip_tree
        if stack.layers:
            top, top_tree = stack.layers[-1].commit, stack.layers[-1].tree
        work = self._work_of(task)
        if work is None and task.work.commit is None:
            stack.layers.append(Layer(task, top, top_tree, has_changes=False))
            return
        if work is None:
            stack.missing.append(task)
            return

        # If later work on the same files could pass, a task would lose the same race again.
        if contested and not task.work.accepted_by:
            shared = sorted(self._files_of(task, stack.tip, work) & contested.keys())
            if task.work.reserved:
                # Tasks that are all out to resolve a conflict take turns, the oldest first.
                shared = [path for path in shared if int(contested[path]) < int(task.id)]
            if shared:
                rival = contested[shared[0]]
                stack.held[task.id] = f"It waits for task {rival}, which also changes {shared[0]}."
                return

        merged = self._merge(top, top_tree, task, work)
        if not merged.conflicts:
            stack.layers.append(Layer(task, merged.commit, merged.tree, merged.commit != top))
            return
        ahead = {change.path for change in self._repository.changes(stack.tip, top)}
        if ahead.isdisjoint(merged.conflicts):
            reason = self._explain(stack.tip, work, merged.conflicts)
            stack.conflicted.append(Conflicted(task, merged.conflicts, reason))
        else:
            stack.held[task.id] = (
                f"It conflicts in {listed(merged.conflicts)} with work ahead of it."
            )
        for path in merged.conflicts:
            contested.setdefault(path, task.id)

    def _work_of(self, task: Task) -> str | None:
        """The commit with the entry's work, which may have to be fetched from another host."""
        assert task.work
        key, work = key_of(task), task.work
        if key not in self._work:
            commit = None
            if work.accepted_by:
                # What the user accepts is the branch as it stands, with any commits of their own.
                commit = self._branch.task_branches.fetch(work.branch)
            if commit is None and work.commit:
                commit = self._repository.resolve(work.commit)
            if commit is None and work.commit:
                self._branch.task_branches.fetch(work.branch)
                commit = self._repository.resolve(work.commit)
            self._work[key] = commit
        return self._work[key]

    def _files_of(self, task: Task, tip: str, work: str) -> frozenset[str]:
        key = key_of(task)
        if key not in self._files:
            base = self._repository.merge_base(tip, work)
            self._files[key] = frozenset(c.path for c in self._repository.changes(base, work))
        return self._files[key]

    def _merge(self, top: str, top_tree: str, task: Task, work: str) -> _Merged:
        key = top, key_of(task)
        if key not in self._merges:
            tree, conflicts = self._repository.merge(top, work)
            commit = top
            if not conflicts and tree != top_tree:
                usage, created = self._team.attempts.usage_of(task.id), self._team.roster.created_at
                message = trailers.commit_message(self._team.name, created, task, usage)
                commit = self._repository.commit(tree, [top], message)
            self._merges[key] = _Merged(commit, tree, conflicts)
        return self._merges[key]

    def _explain(self, tip: str, work: str, files: list[str]) -> str:
        """Tells the author what the other side of the conflict was for."""
        lines = [f"It conflicts with {self._branch.name} in {listed(files)}."]
        tasks = self._team.tasks.by_id(max_age=float("inf")).values()
        by_commit = {task.work.merged_as: task for task in tasks if task.work}
        rivals = self._repository.commits_changing(files, tip, without=work)
        if rivals:
            lines.append("The other side comes from:")
        for commit, subject in rivals[:_MOST_RIVALS_TOLD]:
            if task := by_commit.get(commit):
                texts = wording.without_instructions(task.description), task.result
                purpose = " ".join(brief(text, 400) for text in texts if text)
                lines.append(f"- Task {task.id}, {excerpt(subject, 200)}. {purpose}")
            else:
                lines.append(f"- The commit {commit[:10]}, {excerpt(subject, 200)}.")
        return "\n".join(line.rstrip() for line in lines)

    def _forget_all_but(self, entries: Sequence[Task]) -> None:
        keys = set(map(key_of, entries))
        self._work = {key: value for key, value in self._work.items() if key in keys}
        self._files = {key: value for key, value in self._files.items() if key in keys}
        self._merges = {key: value for key, value in self._merges.items() if key[1] in keys}
