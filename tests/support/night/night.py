"""One night: crewpost is started, killed and started again until its backlog is finished."""

import os
import random
import signal
import subprocess
import sys
import time
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import psutil

from crewpost import Team
from crewpost.model.task import State
from support.agents import required
from support.loopback import Answer, LoopbackServer
from support.night.user import PROGRAMS, User
from support.night.witness import CALL_TOKENS, Witness
from support.project import (
    PROGRAM,
    end_processes_under,
    member_text,
    processes_under,
    tasks_text,
)

TEAM = "night"
BRANCH = f"crewpost/{TEAM}"
MODEL_MEMBERS = 2
PRIVATE_TEXT = "This file is private.\n"

KILL_SUPERVISOR = "kill the supervisor"
KILL_ALL = "kill every process"
INTERRUPT = "press Ctrl-C"

_STALL_SECONDS = 300
_EXIT_SECONDS = 60
_MOST_IDLE_RUNS = 3


class Blow(NamedTuple):
    """How and when a run is ended from outside."""

    manner: str
    after_jobs: int
    """The blow is due once this many jobs have begun."""
    delay: float


class Sample(NamedTuple):
    """What a run holds at one moment."""

    jobs_begun: int
    supervisor_bytes: int
    open_files: int
    processes: int


@dataclass
class Run:
    """One `crewpost run`, as seen from outside."""

    cap: int
    counted_before: int
    """The tokens that the ledger had counted when the run began."""
    counted: int = 0
    billed: int = 0
    blow: str | None = None
    output: str = ""
    has_stalled: bool = False
    orphans: list = field(default_factory=list)
    samples: list = field(default_factory=list)


class Night:
    """Runs in the scratch environment of its caller, and keeps what `promises` needs."""

    def __init__(
        self,
        folder,
        jobs,
        *,
        seed=0,
        kills=0,
        flake_rate=0.1,
        outage_rate=0.03,
        cap_step=None,
        program=PROGRAM,
    ):
        """The cap begins at `cap_step` tokens, and rises by as many whenever it is reached."""
        self.jobs = jobs
        self.user = User(folder / "project")
        self.witness = Witness(seed, flake_rate, outage_rate)
        self.forbidden_server = LoopbackServer(lambda _: Answer(200))
        self.private_file = Path.home() / "private"
        self.runs = []
        self._folder = folder
        self._chance = random.Random(f"night {seed}")
        self._blows = self._plan_blows(kills)
        self._cap_step = cap_step or len(jobs) * CALL_TOKENS // 2
        self._program = program

    def run(self):
        for name in ("curl", "setsid"):
            (self._folder / "bin" / name).symlink_to(required(name))
        self.private_file.write_text(PRIVATE_TEXT)
        self.user.start_project(self.jobs, self._team_file())
        with self.witness, self.forbidden_server:
            try:
                self._run_until_finished()
            finally:
                end_processes_under(Path.home())
        self.user.look()
        return self

    def _run_until_finished(self):
        cap, counted, idle_runs = self._cap_step, 0, 0
        while idle_runs < _MOST_IDLE_RUNS:
            run = self._run_once(Run(cap, counted))
            self.runs.append(run)
            counted, is_finished = self._read_ledger()
            run.counted = counted - run.counted_before
            if is_finished and run.blow is None:
                return
            if counted >= cap:
                cap = counted + self._cap_step
            elif run.blow is None:
                run.has_stalled = True
                idle_runs += 1
            if self._chance.random() < 0.15:
                self.user.collect_garbage()

    def _run_once(self, run):
        billed_before = self.witness.billed_tokens
        log = self._folder / f"run-{len(self.runs) + 1}.txt"
        command = [*self._program, "run", "team.toml", "--unattended", f"--max-tokens={run.cap}"]
        with open(log, "w") as output:
            supervisor = psutil.Popen(
                command,
                cwd=self.user.folder,
                env=os.environ | self._variables(),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        self._watch(supervisor, run)
        run.orphans = _wait_for_orphans()
        run.billed = self.witness.billed_tokens - billed_before
        run.output = log.read_text()
        return run

    def _watch(self, supervisor, run):
        """Returns when the run has ended. Meanwhile the user commits, and a blow may fall."""
        started, begun, strike_at = time.monotonic(), len(self.witness.begun), None
        while supervisor.poll() is None:
            now, begun_before, begun = time.monotonic(), begun, len(self.witness.begun)
            if begun // 10 != begun_before // 10:
                with suppress(psutil.Error):
                    run.samples.append(_sample(supervisor, begun))
                self.user.commit()
            if strike_at is None and self._blows and begun >= self._blows[0].after_jobs:
                strike_at = now + self._blows[0].delay
            if strike_at is not None and now >= strike_at and run.blow is None:
                run.blow = self._blows.pop(0).manner
                _strike(supervisor, run.blow)
            has_survived = run.blow is not None and now - strike_at > _EXIT_SECONDS
            if has_survived or now - max(started, self.witness.last_begin) > _STALL_SECONDS:
                run.has_stalled = True
                _strike(supervisor, KILL_ALL)
            time.sleep(0.02)

    def _plan_blows(self, kills):
        """The last third of the night has no blow, so that a leak has time to show."""
        manners = [self._chance.choice([KILL_SUPERVISOR, KILL_ALL]) for _ in range(kills)]
        manners += [INTERRUPT] * (kills // 10)
        self._chance.shuffle(manners)
        moments = sorted(self._chance.randint(1, len(self.jobs) * 2 // 3) for _ in manners)
        blows = []
        for manner, after_jobs in zip(manners, moments, strict=True):
            if blows and manner != INTERRUPT and self._chance.random() < 0.25:
                # This blow falls while the run starts, and recovers from the last blow.
                blows.append(Blow(manner, 0, self._chance.uniform(0.3, 3)))
            else:
                blows.append(Blow(manner, after_jobs, self._chance.uniform(0, 0.5)))
        return blows

    def _read_ledger(self):
        """Returns the tokens that are counted, and whether every job has come to its end."""
        if TEAM not in Team.names():
            return 0, False
        with closing(Team.open(TEAM)) as team:
            usage, tasks = team.spending.total(), team.tasks.all()
        ended = [task for task in tasks if task.state in (State.MERGED, State.FAILED)]
        return usage.tokens if usage else 0, len(ended) == len(self.jobs)

    def _team_file(self):
        program = ["bash", str(PROGRAMS / "member.sh")]
        agent = [sys.executable, "-S", str(PROGRAMS / "agent.py")]
        return (
            f'name = "{TEAM}"\nworkspace = "worktree"\ncheck = "bash check.sh"\n'
            f'sandbox = true\nmounts = ["{PROGRAMS}"]\n'
            f'[policy]\nallow = ["net:localhost:{self.witness.port}"]\n'
            f"[merge]\nparallel = {self._chance.choice([1, 2])}\n"
            + member_text("program", "command", command=program, count=2)
            + member_text("model", "acp", command=agent, count=MODEL_MEMBERS)
            + member_text("reviewer", "command", command=program, role="reviewer")
            + tasks_text({job.key: job.entry for job in self.jobs})
        )

    def _variables(self):
        ledgers = Path(os.environ["CREWPOST_HOME"]).glob("teams/*/*/ledger.db")
        return {
            "NIGHT_PROGRAMS": str(PROGRAMS),
            "NIGHT_WITNESS_PORT": str(self.witness.port),
            "NIGHT_PROJECT": str(self.user.folder),
            "NIGHT_PRIVATE_FILE": str(self.private_file),
            "NIGHT_LEDGER_FOLDER": str(next(ledgers, self.private_file).parent),
            "NIGHT_FORBIDDEN_URL": self.forbidden_server.url,
            "NIGHT_API_TOKEN": "a-dummy-token-of-the-user",
        }


def _strike(supervisor, manner):
    with suppress(psutil.Error):
        if manner == INTERRUPT:
            os.killpg(supervisor.pid, signal.SIGINT)
            return
        descendants = supervisor.children(recursive=True) if manner == KILL_ALL else []
        for process in [supervisor, *descendants]:
            with suppress(psutil.Error):
                process.kill()


def _sample(supervisor, jobs_begun):
    processes = 1 + len(supervisor.children(recursive=True))
    return Sample(jobs_begun, supervisor.memory_info().rss, supervisor.num_fds(), processes)


def _wait_for_orphans():
    """Returns the commands of the processes that outlive their run for good."""
    deadline = time.monotonic() + _EXIT_SECONDS
    while (orphans := processes_under(Path.home())) and time.monotonic() < deadline:
        time.sleep(0.05)
    end_processes_under(Path.home())
    return orphans
