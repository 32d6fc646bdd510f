"""The message of a merged commit, and the way back from a commit to its task."""

import os
import re

from crewpost.protocol.jsontext import Record
from crewpost.protocol.task import Task
from crewpost.protocol.work import Work
from crewpost.system.git import Git
from crewpost.team.board import excerpt


def message(team: str, task: Task, work: Work, used: Record | None) -> str:
    usage = "none"
    if used:
        cost = "unknown" if used["cost_usd"] is None else f"${used['cost_usd']:.4f}"
        usage = f"{used['input_tokens']} tokens in, {used['output_tokens']} out, cost {cost}"
    trailers = {
        "Team": team,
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
    trailers = dict(
        re.findall(r"^Crewpost-(\w+): (.*)$", Git(os.getcwd()).maybe(*words) or "", re.M)
    )
    return (trailers["Team"], trailers["Task"]) if trailers.keys() >= {"Team", "Task"} else None


def _line(text: str) -> str:
    flat = " ".join("".join(c if c.isprintable() else " " for c in text[:1_000]).split())
    return re.sub(r"^(?=---)", "Task: ", flat)[:200]
