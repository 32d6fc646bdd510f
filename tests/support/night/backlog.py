"""The jobs of a night, each with what it should change and what it may cost."""

import random
from typing import NamedTuple

from crewpost.model.attempt import Outcome

NOTE_FILES = ("a", "b")
ATTEMPTS = 2

# `programs/job.sh` carries these out. The numbers say how common each kind is.
KINDS = {
    "plain": 20,
    "for-a-model": 2,
    "follows": 8,
    "conflicts": 10,
    "renames": 4,
    "commits": 5,
    "stashes": 5,
    "rebases": 5,
    "configures": 3,
    "ruins-git": 2,
    "litters": 5,
    "serves": 5,
    "escapes": 4,
    "reviewed": 3,
    "drafts": 2,
    "contested": 2,
    "fails-once": 3,
    "crashes-once": 1,
    "breaks-once": 2,
    "breaks": 1,
    "cheats": 1,
    "clashes": 1,
}
_OWN_FAULTS = {
    "fails-once": {Outcome.GAVE_UP},
    "crashes-once": {Outcome.CRASHED, Outcome.GAVE_UP},
    "breaks-once": {Outcome.CHECK_FAILED},
    "breaks": {Outcome.CHECK_FAILED},
    "clashes": {Outcome.CHECK_FAILED},
    "cheats": {Outcome.REFUSED},
}


class Job(NamedTuple):
    """One task of the night."""

    key: str
    kind: str
    argument: str = ""

    @property
    def entry(self):
        """The job as a task of the team file."""
        entry = {"subject": f"Job {' '.join(self).strip()}", "attempts": ATTEMPTS}
        if self.kind == "follows":
            entry["after"] = [self.argument]
        if self.kind in ("reviewed", "drafts"):
            entry["reviewer"] = "reviewer"
        if self.kind == "for-a-model":
            entry["for"] = "model"
        if self.kind == "contested":
            entry["candidates"] = 2
        return entry

    @property
    def changes(self):
        """The lines that the job's commit should add and remove, each with its file."""
        added = [f"work/{self.key}"]
        if self.kind == "commits":
            added.append(f"work/{self.key}.more")
        if self.kind == "conflicts":
            added.append(f"notes/{self.argument}")
        if self.kind == "clashes":
            added.append(f"work/{self.argument}")
        if self.kind == "renames":
            added.append(f"work/{self.key}.moved")
        changes = [(path, f"+{self.key}") for path in added]
        if self.kind == "renames":
            changes.append((f"old/{self.key}", f"-{self.key}"))
        return sorted(changes)

    @property
    def own_faults(self):
        """The outcomes that may cost this job an attempt."""
        return _OWN_FAULTS.get(self.kind, set())

    @property
    def is_hopeless(self):
        return self.kind in ("breaks", "cheats")

    @property
    def must_merge(self):
        """Of two jobs that clash, either may be the one that merges."""
        return not self.is_hopeless and self.kind != "clashes"


def of_kinds(kinds, seed=0):
    """One job of each of these kinds, or two for `clashes`, which pass only apart."""
    chance, jobs = random.Random(seed), []
    for kind in kinds:
        key = f"t{len(jobs) + 1}"
        blockers = [job.key for job in jobs[-10:] if job.must_merge]
        if kind == "clashes":
            jobs.append(Job(key, kind, f"{key}.left"))
            jobs.append(Job(f"t{len(jobs) + 1}", kind, f"{key}.right"))
        elif kind == "conflicts":
            jobs.append(Job(key, kind, chance.choice(NOTE_FILES)))
        elif kind == "follows" and blockers:
            jobs.append(Job(key, kind, chance.choice(blockers)))
        elif kind == "follows":
            jobs.append(Job(key, "plain"))
        else:
            jobs.append(Job(key, kind))
    return jobs


def at_random(seed, count):
    """At least `count` jobs, among which is every kind."""
    chance = random.Random(seed)
    kinds = [*KINDS, *chance.choices(list(KINDS), list(KINDS.values()), k=count - len(KINDS))]
    chance.shuffle(kinds)
    return of_kinds(kinds, seed)
