"""A `python` member: it is called with the task, and what it returns is the result."""

import os
from pathlib import Path

from scan import TREE

from crewpost import Team

REPORT = Path(os.environ.get("SURVEY_REPORT") or "survey-report.md")


def write(task):
    if task["id"] is None:  # woken by mail, with no task
        return "I only write the report."
    sections = [f"# Survey of {TREE}", *(section.strip() for section in task["inputs"].values())]
    REPORT.write_text("\n\n".join(sections) + "\n", encoding="utf-8")
    Team.open().member().send("human", f"The report is ready: {REPORT.resolve()}")
    return str(REPORT.resolve())
