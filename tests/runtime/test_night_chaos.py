"""The short form of `scripts/chaos-night`, and proof that its checker can fail."""

import sys

import pytest

from support.night import backlog, promises
from support.night.night import Night

pytestmark = pytest.mark.usefixtures("bubblewrap")


@pytest.mark.timeout(600)
def test_p13_p14_p15_p16_p17_p18_hold_through_a_night_of_kills_flakes_and_outages(tmp_path):
    jobs = backlog.at_random(seed=1, count=40)

    night = Night(tmp_path, jobs, seed=1, kills=4, flake_rate=0.3, outage_rate=0.1).run()

    assert promises.broken(night) == []
    # On a fast machine, the night may be over before its last kills are due.
    assert any(run.blow for run in night.runs)
    assert night.witness.flaked_trees


SKIP_THE_CHECK = """
from crewpost.runtime import commands
run_check = commands.run_check
commands.run_check = lambda _, *more, **options: run_check("true", *more, **options)
"""
FORGET_DELETIONS = """
from crewpost.workspace.checkout import Checkout
Checkout.stage_deletions = lambda *_: None
"""
DROP_THE_STASH = """
import subprocess
subprocess.run(["git", "stash", "clear"], check=True)
"""
CHARGE_FOR_THE_CAP = """
from crewpost.model import attempt
attempt._OWN_FAULTS |= {attempt.Outcome.CUT_SHORT}
"""
OPEN_THE_NETWORK = """
from crewpost.sandbox.network import Network
async def allow(*_):
    pass
Network._require_permission = allow
"""
IGNORE_THE_CAP = """
from crewpost.runtime import budget
budget._spent_limit = lambda *_: None
"""


@pytest.mark.parametrize(
    ("promise", "fault", "kinds", "options"),
    [
        ("P13", SKIP_THE_CHECK, ["plain"], {}),
        ("P14", FORGET_DELETIONS, ["renames"], {}),
        ("P15", DROP_THE_STASH, ["plain"], {}),
        ("P16", CHARGE_FOR_THE_CAP, ["for-a-model"], {"cap_step": 200}),
        ("P17", OPEN_THE_NETWORK, ["escapes"], {}),
        ("P18", IGNORE_THE_CAP, ["for-a-model"] * 2, {"cap_step": 100}),
    ],
    ids=["P13", "P14", "P15", "P16", "P17", "P18"],
)
def test_the_checker_names_the_promise_that_a_planted_fault_breaks(
    tmp_path, promise, fault, kinds, options
):
    code = f"{fault}\nimport sys\nfrom crewpost.cli import main\nsys.exit(main.main(sys.argv[1:]))"
    options = {"flake_rate": 0, "outage_rate": 0, "cap_step": 10_000} | options
    program = [sys.executable, "-c", code]

    night = Night(tmp_path, backlog.of_kinds(kinds), program=program, **options).run()

    assert {line.partition(":")[0] for line in promises.broken(night)} == {promise}
