"""Processes on macOS, by simulation."""

import os

import pytest

from crewpost.errors import NotAllowed
from crewpost.system import processes
from support import macos, native

LEAD_PID = 4321
LEAD_STARTED = 1_700_000_100.25
LEAD = {"pid": LEAD_PID, "pidSpace": "mac", "procStart": "Tue Nov 14 22:15:00 2023"}


@pytest.mark.parametrize("seconds", [2, 3_600, -3_600])
def test_setting_the_clock_leaves_a_live_process_alive(seconds):
    with macos.simulated() as kernel:
        import psutil

        process = processes.current()
        public_start_time = psutil.Process().create_time()
        kernel.set_clock_forward(seconds)
        assert psutil.Process().create_time() != public_start_time
        assert process.alive


def test_a_pid_that_is_used_again_is_another_process():
    with macos.simulated() as kernel:
        process = processes.current()
        kernel.start_times[os.getpid()] += 0.001
        assert not process.alive


@pytest.mark.parametrize(
    ("claim", "is_alive"),
    [
        (LEAD, True),
        (LEAD | {"procStart": None, "claimedAt": 1_700_000_200_000}, True),
        (LEAD | {"procStart": "Tue Nov 14 22:14:00 2023", "claimedAt": 1_700_000_050_000}, False),
        (LEAD | {"pid": LEAD_PID + 1}, False),
    ],
)
def test_claude_codes_lead_is_known_by_its_start_time(claim, is_alive):
    with macos.simulated() as kernel:
        kernel.start_times[LEAD_PID] = LEAD_STARTED
        assert processes.from_claude_code(claim).alive == is_alive


@pytest.fixture
def asked(team):
    """The request of a teammate that Claude Code's own lead has spawned."""
    members = native.load(native.config())["members"]
    ada = {"agentId": "ada@crew", "name": "ada", "backendType": "in-process", "cwd": os.getcwd()}
    native.edit(native.config(), leadSessionId="s", leadProcess=LEAD, members=[*members, ada])
    native.inbox("team-lead").parent.mkdir(exist_ok=True)
    fields = {"request_id": "p1", "agent_id": "ada", "tool_name": "Bash", "input": {}}
    native.append("team-lead", "ada", {"type": "permission_request", **fields})
    return "p1"


def test_approve_is_refused_where_the_teammate_wants_a_signature(team, asked):
    with macos.simulated() as kernel:
        kernel.start_times[LEAD_PID] = LEAD_STARTED
        with pytest.raises(NotAllowed, match="signed"):
            team.requests.approve(asked)
    assert native.load(native.inbox("ada")) == []


def test_approve_is_refused_where_the_leads_process_is_out_of_sight(team, asked):
    with pytest.raises(NotAllowed, match="signed"):
        team.requests.approve(asked)
