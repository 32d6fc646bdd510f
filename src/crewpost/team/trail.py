"""The message of a merged commit, and the way back from a commit to its task."""

import os
import re

from crewpost.errors import NotFound
from crewpost.model.plaintext import excerpt
from crewpost.model.task import Task
from crewpost.model.work import Work
from crewpost.system.git import Git
from crewpost.team.team import Team


def message(team: Team, task: Task, work: Work) -> str:
    usage = "none"
    if used := team.history.usage_of(task.id):
        cost = "unknown" if used["cost_usd"] is None else f"${used['cost_usd']:.4f}"
        usage = f"{used['input_tokens']} tokens in, {used['output_tokens']} out, cost {cost}"
    trailers = {
        "Team": team.name,
        "Team-Created": team.roster.created_at,
        "Task": task.id,
        "Key": task.key and _line(task.key),
        "Member": work.author,
        "Backend": work.backend,
        "Reviewer": work.reviewed_by,
        "Usage": usage,
    }
    # Indented, so that no line of a member's can pass for a trailer or the start of a patch.
    body = "\n".join(f"    {line}".rstrip() for line in excerpt(work.result, 4_000).splitlines())
    ending = "\n".join(f"Crewpost-{name}: {value}" for name, value in trailers.items() if value)
    return "\n\n".join(filter(str.strip, [_line(task.subject), body, ending])) + "\n"


def origin(revision: str) -> tuple[str, str] | None:
    """The team and task of a commit in this folder's repository."""
    words = "log", "-1", "--format=%(trailers:only)", "--end-of-options", revision, "--"
    found = Git(os.getcwd()).maybe(*words) or ""
    trailers = dict(re.findall(r"^Crewpost-([\w-]+): (.*)$", found, re.MULTILINE))
    if not trailers.keys() >= {"Team", "Task"}:
        return None
    roster = Team.history_of(trailers["Team"]).last_roster()
    if str(roster.get("createdAt")) != trailers.get("Team-Created"):
        raise NotFound(
            "An earlier team of that name made it.", f"The commit says:\n{found.strip()}"
        )
    return trailers["Team"], trailers["Task"]


def _line(text: str) -> str:
    flat = " ".join("".join(c if c.isprintable() else " " for c in text[:1_000]).split())
    return re.sub(r"^(?=---)", "Task: ", flat)[:200]
