"""The merge queue's decisions: what to check next, what to merge, and whom to blame.

The queue's entries are stacked on the team's branch in order, so each entry ends a prefix: the tree
with that entry and all before it. The longest prefix is checked first. If a prefix fails, shorter
ones are checked until one entry is left that turns a good tree into a bad one. Nothing here does
I/O.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple


class Check(NamedTuple):
    """A command that a tree has to pass, with the set-up that it needs."""

    command: str
    setup: str | None = None


class Prefix(NamedTuple):
    """The team's branch with one entry and all the entries before it."""

    task: str
    tree: str
    checks: tuple[Check, ...]
    """The checks of all those entries."""
    adds_check: bool = True
    """False if the last entry has no check of its own."""


class Trial(NamedTuple):
    """A run of checks on one tree. It ends at the first check that fails."""

    tree: str
    checks: tuple[Check, ...]


class Suspect(NamedTuple):
    """An entry that has failed a check twice, and is to blame unless the check itself is broken."""

    task: str
    check: Check
    tree: str
    failed_at: int
    """The moment of its second failure."""


@dataclass
class Verdicts:
    """How each check has ended on each tree. A changed base makes a new tree, with no verdicts."""

    _passed: set[tuple[str, Check]] = field(default_factory=set)
    _failures: dict[tuple[str, Check], list[int]] = field(default_factory=dict)
    _last_pass_began: dict[Check, int] = field(default_factory=dict)
    _moment: int = 0

    def begin(self) -> int:
        """Returns the moment at which a check begins, to be given to `end`."""
        self._moment += 1
        return self._moment

    def end(self, tree: str, check: Check, began: int, *, passed: bool) -> None:
        if passed:
            self._passed.add((tree, check))
            self._last_pass_began[check] = max(began, self._last_pass_began.get(check, 0))
        else:
            self._failures.setdefault((tree, check), []).append(self.begin())

    def has_passed(self, tree: str, check: Check) -> bool:
        return (tree, check) in self._passed

    def failures(self, tree: str, check: Check, *, since: int = 0) -> int:
        return sum(moment > since for moment in self._failures.get((tree, check), ()))

    def last_failure(self, tree: str, check: Check) -> int:
        return self._failures[tree, check][-1]

    def has_passed_since(self, check: Check, moment: int) -> bool:
        """Whether a run that began after that moment has passed, on any tree."""
        return self._last_pass_began.get(check, 0) > moment

    def forget(self, tree: str) -> None:
        self._passed = {key for key in self._passed if key[0] != tree}
        self._failures = {key: ends for key, ends in self._failures.items() if key[0] != tree}


class Outlook(NamedTuple):
    """Everything that the next step depends on."""

    tip: str
    """The tree of the team's branch."""
    prefixes: Sequence[Prefix]
    suspects: Sequence[Suspect]
    """These are in no prefix."""
    verdicts: Verdicts
    running: Collection[Trial]
    parallel: int
    once_passed: Collection[str]
    """The commands that have passed on the team's branch."""


class Land(NamedTuple):
    """Move the team's branch to the prefix with so many entries."""

    entries: int


class Start(NamedTuple):
    """Begin a trial."""

    trial: Trial


class Cancel(NamedTuple):
    """End a trial whose verdict no longer matters."""

    trial: Trial


class Isolate(NamedTuple):
    """Take a suspect out of the prefixes, so that the entries behind it can go on."""

    suspect: Suspect


class Blame(NamedTuple):
    """Send a suspect back to its author."""

    suspect: Suspect


class Pause(NamedTuple):
    """Merge nothing more: a check that used to pass now fails on the team's branch itself."""

    check: Check


Step = Land | Start | Cancel | Isolate | Blame | Pause


def next_step(outlook: Outlook) -> Step | None:
    """None if there is nothing to do until a trial ends or an entry arrives."""
    prefixes, verdicts = outlook.prefixes, outlook.verdicts
    for count in range(len(prefixes), 0, -1):
        if not _unpassed(prefixes[count - 1], verdicts):
            return Land(count)
    for suspect in outlook.suspects:
        if step := _judge(suspect, outlook):
            return step
    if prefixes and (check := _failed_check(prefixes[0], verdicts, times=2)):
        task, tree = prefixes[0].task, prefixes[0].tree
        # An entry that changes no file has just shown how the team's branch itself fares.
        if tree == outlook.tip and check.command in outlook.once_passed:
            return Pause(check)
        return Isolate(Suspect(task, check, tree, verdicts.last_failure(tree, check)))

    wanted = _wanted_trials(outlook)
    for trial in outlook.running:
        if not _still_matters(trial, outlook):
            return Cancel(trial)
    if wanted and len(outlook.running) < outlook.parallel:
        return Start(wanted[0])
    return None


def _judge(suspect: Suspect, outlook: Outlook) -> Blame | Pause | None:
    """A later pass of the same check, on any tree, shows that the check still works."""
    verdicts, check, failed_at = outlook.verdicts, suspect.check, suspect.failed_at
    if check.command not in outlook.once_passed or verdicts.has_passed_since(check, failed_at):
        return Blame(suspect)
    if verdicts.failures(outlook.tip, check, since=failed_at) >= 2:
        return Pause(check)
    return None


def _wanted_trials(outlook: Outlook) -> list[Trial]:
    """The trials that are worth starting, the most useful first."""
    running = {trial.tree for trial in outlook.running}
    of_prefixes = [
        Trial(prefix.tree, _unpassed(prefix, outlook.verdicts))
        for prefix in _prefixes_to_try(outlook, running)
    ]
    of_tip = [Trial(outlook.tip, (suspect.check,)) for suspect in outlook.suspects]
    # The entries behind one suspect show whether the check works. Two suspects put it in doubt.
    checks_to_come = outlook.prefixes[-1].checks if outlook.prefixes else ()
    if len(outlook.suspects) == 1 and outlook.suspects[0].check in checks_to_come:
        of_tip = []
    return [trial for trial in of_tip + of_prefixes if trial.tree not in running]


def _prefixes_to_try(outlook: Outlook, running: Collection[str]) -> list[Prefix]:
    prefixes = outlook.prefixes
    failed = _first_failure(outlook)
    if failed == 0:
        # The failure may be a flake, so the check gets a second run before anyone is blamed.
        return [prefixes[0]]
    # An entry without a check of its own follows as soon as the entries before it have landed.
    candidates = [prefix for prefix in prefixes[:failed] if prefix.adds_check]
    wanted = []
    if failed is None and candidates and candidates[-1].tree not in running:
        wanted.append(candidates[-1])

    # Halve the widest stretch of prefixes whose verdict is neither known nor on its way.
    is_taken = [prefix.tree in running or prefix in wanted for prefix in candidates]
    ends = [-1, *(index for index, taken in enumerate(is_taken) if taken), len(candidates)]
    start, end = max(pairwise(ends), key=lambda span: span[1] - span[0])
    if end - start > 1:
        wanted.append(candidates[(start + end) // 2])
    return wanted


def _still_matters(trial: Trial, outlook: Outlook) -> bool:
    if outlook.suspects and trial.tree == outlook.tip:
        return True
    failed = _first_failure(outlook)
    # The prefixes behind one that has failed will be built anew without the entry at fault.
    relevant = outlook.prefixes if failed is None else outlook.prefixes[: failed + 1]
    return any(prefix.tree == trial.tree for prefix in relevant)


def _first_failure(outlook: Outlook) -> int | None:
    for index, prefix in enumerate(outlook.prefixes):
        if _failed_check(prefix, outlook.verdicts, times=1):
            return index
    return None


def _failed_check(prefix: Prefix, verdicts: Verdicts, *, times: int) -> Check | None:
    unpassed = _unpassed(prefix, verdicts)
    return next((c for c in unpassed if verdicts.failures(prefix.tree, c) >= times), None)


def _unpassed(prefix: Prefix, verdicts: Verdicts) -> tuple[Check, ...]:
    return tuple(check for check in prefix.checks if not verdicts.has_passed(prefix.tree, check))
