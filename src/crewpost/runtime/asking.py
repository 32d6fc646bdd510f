"""One question to several agents at once, and what their answers add up to."""

import os
import re
import shutil
import tempfile
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from crewpost.config import team_file, trust
from crewpost.config.agents import installed
from crewpost.config.team_file import TeamFile
from crewpost.errors import BadInput
from crewpost.model import envelope
from crewpost.model.jsontext import Record
from crewpost.runtime.summary import Summary
from crewpost.team.tasks.new_tasks import NewTask
from crewpost.vcs.git import Git

_TURNS_EACH = 3


class Question(NamedTuple):
    """What the agents are asked, and how their answers are counted."""

    text: str
    material: str = ""
    choices: Sequence[str] = ()
    unanimous: bool = False

    def in_full(self) -> str:
        vote = f"End with one line, `VOTE: X`, where X is one of: {', '.join(self.choices)}."
        parts = [self.text, self.material, vote if self.choices else ""]
        return "\n\n".join(filter(None, parts))

    def vote_in(self, answer: str) -> str | None:
        """Only the last line counts, since an answer may quote the question or a diff."""
        last = answer.strip().rpartition("\n")[2]
        without_label = re.sub(r"^\W*vote\W+", "", last, flags=re.IGNORECASE)
        stated = without_label.strip("*_`'\". \t\r").casefold()
        return next((choice for choice in self.choices if choice.casefold() == stated), None)


def diff_of(revision: str, *, trusted: bool = False) -> str:
    if not trusted:
        trust.refuse_git_programs(os.getcwd())
    options = "--no-ext-diff", "--no-textconv", "--no-color", "--end-of-options"
    git, with_new_files = Git(os.getcwd()), ".." not in revision
    with tempfile.TemporaryDirectory() as scratch:
        index = git.maybe("rev-parse", "--git-path", "index")
        if with_new_files and index and os.path.exists(index):
            # git compares only the files in the index, so new ones are added to a copy of it.
            git = Git(os.getcwd(), {"GIT_INDEX_FILE": shutil.copy2(index, scratch)})
            git.run("add", "--intent-to-add", "--", ":/")
        done = git.run("--no-optional-locks", "diff", *options, revision, "--")
    if not (done.ok and done.output):
        cause = done.errors.strip().partition("\n")[0] or "it is empty"
        raise BadInput(f"There is no diff against {revision}: {cause}.", "Name another revision.")
    return done.output.decode(errors="replace")


def panel(
    question: Question,
    agents: Sequence[str],
    file: str | None,
    *,
    seconds: float,
    tokens: int | None,
    policy: Record,
    trusted: bool = False,
) -> TeamFile:
    """A team for one question. An agent is `BACKEND` or `BACKEND:ANGLE`."""
    if not question.text.strip():
        raise BadInput("The question is empty.", "Give the question as the first argument.")
    if tokens is not None and tokens < 1:
        raise BadInput(f"--max-tokens cannot be {tokens}.", "Give a number greater than 0.")
    if seconds <= 0:
        raise BadInput(f"--timeout cannot be {seconds:g}.", "Give a time greater than 0.")
    envelope.check_text(question.in_full(), "The question")
    folder = os.path.realpath(os.getcwd())
    if not (agents or file):
        agents = installed(folder)
    name = f"ask-{os.urandom(4).hex()}"
    raw = {"name": name, "policy": policy, "members": _member_tables(agents)}
    if file:
        team = team_file.load(file, raw, trusted=trusted)
    else:
        team = team_file.read(raw, folder, trusted=trusted)
    asked = [member for member in team.members if not member.leads]
    if not asked:
        raise BadInput(f"{file} has no member but its lead.", "Add a member, or use --agent.")
    if not trusted:
        trust.refuse_git_programs(team.folder)
        asked = [trust.confined(member, policy["allow"]) for member in asked]
    share = None if tokens is None else max(tokens // len(asked), 1)
    members = [member.for_one_question(seconds, share, _TURNS_EACH) for member in asked]
    tasks = [
        NewTask(
            "Answer this. Change nothing.",
            question.in_full(),
            key=m.name,
            group=m.name,
            max_attempts=1,
        )
        for m in members
    ]
    defaults = team.defaults._replace(workspace="shared", check=None, setup=None)
    return team._replace(members=members, tasks=tasks, goal=None, defaults=defaults)


def _member_tables(agents: Sequence[str]) -> Record:
    """Each member is named after its backend, and is numbered if that backend is asked twice."""
    parts = [agent.partition(":") for agent in agents]
    backends = [backend.strip().lower() for backend, _, _ in parts]
    tables = {}
    uses: Counter[str] = Counter()
    for backend, (_, _, angle) in zip(backends, parts, strict=True):
        uses[backend] += 1
        name = f"{backend}-{uses[backend]}" if backends.count(backend) > 1 else backend
        tables[name] = {"backend": backend, "prompt": angle or None}
    return tables


def verdict(question: Question, summary: Summary) -> Record:
    states = {member["name"]: member for member in summary.members}
    answers, failures = [], []
    for task in (task for task in summary.tasks if task["key"] in states):
        member = states[task["key"]]
        entry = {"member": task["key"], "usage": member["usage"]}
        if task["outcome"] == "completed":
            answers.append(
                entry | {"answer": task["result"], "vote": question.vote_in(task["result"])}
            )
        else:
            # A task that has not failed was left undone, and its member's state tells why.
            detail = None if task["outcome"] == "failed" else member["detail"]
            failures.append(entry | {"reason": detail or task["reason"]})
    votes = Counter(answer["vote"] for answer in answers if answer["vote"])
    needed = len(states) if question.unanimous else len(states) // 2 + 1
    decision = next((choice for choice, count in votes.items() if count >= needed), None)
    rule = "unanimity" if question.unanimous else "majority"
    return {
        "team": summary.team,
        "ok": not failures,
        "answers": answers,
        "failures": failures,
        "votes": dict(votes),
        "decision": decision,
        "decided_by": rule if decision else None,
    }
