"""The merge queue's decisions, against random mixes of tasks. A tree is a set of tasks here."""

import math
from dataclasses import dataclass, field

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crewpost.model import merge_plan
from crewpost.model.merge_plan import Check, Outlook, Prefix, Verdicts

CHECK = Check("pytest")


def tree_of(tasks):
    return ",".join(sorted(tasks))


@dataclass
class World:
    """Plays the runtime's part: it stacks entries, runs trials, and sends blamed entries back."""

    arrivals: list
    parallel: int = 1
    bad: frozenset = frozenset()
    incompatible: frozenset = frozenset()
    """Pairs of tasks that pass alone and fail together."""
    conflicting: frozenset = frozenset()
    """Pairs of tasks of which the later has to be redone on top of the earlier."""
    flakes: frozenset = frozenset()
    """The numbers of the check runs that fail for no reason. No tree fails so twice."""
    is_check_broken: bool = False

    queue: list = field(default_factory=list)
    landed: list = field(default_factory=list)
    blamed: list = field(default_factory=list)
    suspects: list = field(default_factory=list)
    running: dict = field(default_factory=dict)
    verdicts: Verdicts = field(default_factory=Verdicts)
    redone: set = field(default_factory=set)
    flaked: set = field(default_factory=set)
    passed: set = field(default_factory=set)
    checked: set = field(default_factory=set)
    checks: int = 0
    is_paused: bool = False

    def is_good(self, tree):
        tasks = set(tree.split(","))
        return tasks.isdisjoint(self.bad) and not any(pair <= tasks for pair in self.incompatible)

    def stack(self):
        stacked, prefixes = list(self.landed), []
        for task in list(self.queue):
            pairs = {frozenset({task, other}) for other in stacked}
            conflicts = (pairs & self.conflicting) - self.redone
            if any(pair - {task} <= set(self.landed) for pair in conflicts):
                self.redone |= {pair for pair in conflicts if pair - {task} <= set(self.landed)}
                self.queue.remove(task)
                self.arrivals.append(task)
            elif not conflicts:
                stacked.append(task)
                prefixes.append(Prefix(task, tree_of(stacked), (CHECK,)))
        return prefixes

    def settle(self):
        while not self.is_paused:
            prefixes, tip = self.stack(), tree_of(self.landed)
            outlook = Outlook(
                tip, prefixes, self.suspects, self.verdicts, self.running, self.parallel, {"pytest"}
            )
            match merge_plan.next_step(outlook):
                case None:
                    return
                case merge_plan.Land(count):
                    assert prefixes[count - 1].tree in self.passed
                    self.landed += [prefix.task for prefix in prefixes[:count]]
                    self.queue = [task for task in self.queue if task not in self.landed]
                    assert self.is_good(tree_of(self.landed))
                case merge_plan.Start(trial):
                    self.checks += 1
                    self.checked.add(trial.tree)
                    self.running[trial] = self.checks, self.verdicts.begin()
                    assert len(self.running) <= self.parallel
                case merge_plan.Cancel(trial):
                    del self.running[trial]
                case merge_plan.Isolate(suspect):
                    self.queue.remove(suspect.task)
                    self.suspects.append(suspect)
                case merge_plan.Blame(suspect):
                    assert not self.is_good(suspect.tree)
                    self.suspects.remove(suspect)
                    self.blamed.append(suspect.task)
                case merge_plan.Pause():
                    self.is_paused = True

    def end_a_trial(self, index):
        trial = list(self.running)[index % len(self.running)]
        number, began = self.running.pop(trial)
        is_flake = number in self.flakes and trial.tree not in self.flaked
        passed = self.is_good(trial.tree) and not (is_flake or self.is_check_broken)
        if is_flake:
            self.flaked.add(trial.tree)
        if passed:
            self.passed.add(trial.tree)
        self.verdicts.end(trial.tree, CHECK, began, passed=passed)

    def play(self, moves=()):
        """Each move ends a trial, or is None for an arrival. Then the rest arrive at once."""
        moves = list(moves)
        while (self.arrivals or self.running) and not self.is_paused:
            move = moves.pop() if moves else "rest"
            if move == "rest" and self.arrivals:
                self.queue += self.arrivals
                self.arrivals = []
            elif self.arrivals and (move is None or not self.running):
                self.queue.append(self.arrivals.pop(0))
            else:
                self.end_a_trial(move if isinstance(move, int) else 0)
            self.settle()
        return self


def names(count):
    return [f"t{number:03}" for number in range(count)]


@st.composite
def worlds(draw):
    tasks = names(draw(st.integers(2, 24)))
    task = st.sampled_from(tasks)
    pairs = st.frozensets(st.frozensets(task, min_size=2, max_size=2), max_size=4)
    return World(
        tasks,
        parallel=draw(st.integers(1, 5)),
        bad=draw(st.frozensets(task, max_size=5)),
        incompatible=draw(pairs),
        conflicting=draw(pairs),
        flakes=draw(st.frozensets(st.integers(1, 30), max_size=4)),
    )


@settings(max_examples=250)
@given(worlds(), st.lists(st.none() | st.integers(0, 4), max_size=60))
def test_every_good_task_lands_and_the_tip_is_always_a_tree_that_passed(world, moves):
    tasks = list(world.arrivals)
    world.play(moves)
    assert sorted(world.landed + world.blamed) == tasks
    for task in set(world.blamed) - world.bad:
        assert any(
            task in pair and pair - {task} <= set(world.landed) for pair in world.incompatible
        )


@settings(max_examples=200)
@given(st.integers(1, 32), st.data())
def test_one_check_at_a_time_needs_few_checks_for_each_bad_task_or_flake(count, data):
    tasks = names(count)
    bad = data.draw(st.frozensets(st.sampled_from(tasks), max_size=5))
    flakes = data.draw(st.frozensets(st.integers(1, 20), max_size=2))
    world = World(tasks, bad=bad, flakes=flakes).play()
    # Each fault takes a failed batch, a bisection, a second run, and proof that the check works.
    assert world.checks <= 1 + (len(bad) + len(flakes)) * (math.ceil(math.log2(count)) + 3)


@pytest.mark.parametrize("parallel", [1, 4])
def test_a_check_that_has_stopped_working_pauses_the_queue_and_blames_nobody(parallel):
    world = World(names(8), parallel, is_check_broken=True).play()
    assert (world.is_paused, world.blamed, world.landed) == (True, [], [])


def test_a_good_batch_takes_one_check():
    world = World(names(20)).play()
    assert (world.checks, len(world.landed)) == (1, 20)


def test_the_entries_behind_a_suspect_show_that_the_check_works_without_a_run_on_the_tip():
    world = World(names(3), parallel=4, bad={"t000"}).play()
    assert (world.blamed, world.landed) == (["t000"], ["t001", "t002"])
    assert tree_of([]) not in world.checked
