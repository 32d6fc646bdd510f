"""What an idle team costs. The members are ACP agents on a scripted model that counts requests."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

from crewpost import Team
from crewpost.model import payloads
from crewpost.team.mail.mailbox import Draft
from support import acp_agent
from support.model import ScriptedModel
from workloads import PROGRAM


def idle_turns(_side, seconds, notices):
    command = json.dumps([sys.executable, "-P", acp_agent.__file__])
    table = f'[members.m]\nbackend = "acp"\ncount = 3\ncommand = {command}'
    Path("team.toml").write_text(f'name = "bench"\n{table}')
    with ScriptedModel() as model:
        os.environ["ANTHROPIC_BASE_URL"] = model.url
        subprocess.run([*PROGRAM, "run", "team.toml", "--detach"], check=True, capture_output=True)
        try:
            team = Team.open("bench")
            notice = payloads.build("idle_notification", sender="m-1", idle_reason="available")
            team.mail.send("m-1", [Draft("m-2", notice)] * notices)
            time.sleep(seconds)
            idle = sum(map(len, model.requests.values()))
            team.member().send("m-3", "This one has to count.")
            time.sleep(2)
            assert sum(map(len, model.requests.values())) > idle
        finally:
            subprocess.run([*PROGRAM, "stop"], check=True, capture_output=True)
    return idle
