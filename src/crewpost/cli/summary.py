"""A run's closing summary."""

import shlex
from collections import Counter

from crewpost.cli import output
from crewpost.model import plaintext
from crewpost.model.jsontext import Record
from crewpost.runtime.summary import Summary

_MOST_LISTED = 40
# What went wrong comes last, where the eye lands, and is the last to be left out.
_ORDER = ("cancelled", "completed", "blocked", "failed")


def render(summary: Summary) -> str:
    counts = Counter(task["outcome"] for task in summary.tasks)
    total = output.counted(len(summary.tasks) - counts["cancelled"], "task")
    seconds = output.duration(summary.seconds)
    lines = ["", f"{summary.team}: {counts['completed']} of {total} completed in {seconds}."]
    listed = sorted(summary.tasks, key=lambda task: _ORDER.index(task["outcome"]))
    if len(listed) > _MOST_LISTED:
        lines.append(f"  ({len(listed) - _MOST_LISTED:,} more are in `crewpost tasks list`)")
    if listed:
        lines.append(output.indented(output.table(map(_task_row, listed[-_MOST_LISTED:]))))
    remarks = [
        f"{_name_of(task)}: {output.brief(remark, 300)}"
        for task in summary.tasks
        for remark in task["remarks"]
    ]
    if remarks:
        lines.append("Worth a look:")
        lines.append(output.indented("\n".join(output.first_of(remarks, _MOST_LISTED))))
    unchanged = [_name_of(task) for task in summary.tasks if task["unchanged"]]
    if unchanged:
        lines.append(f"Completed without changing any file: {plaintext.listed(unchanged)}.")
    if summary.denied:
        denied = output.first_of(list(map(_denial_line, summary.denied)), _MOST_LISTED)
        lines += ["Denied:", output.indented("\n".join(denied))]
    for member in summary.members:
        if member["usage"]:
            lines.append(f"{member['name']} used {output.usage(member['usage'])}.")
        if member["state"] == "failed" and member["detail"] != summary.stopped:
            lines.append(f"{member['name']} failed: {member['detail']}")
    if summary.report:
        lines += ["", output.indented(summary.report), ""]
    team = f"--team {summary.team}"
    lines += [
        f"{name} has {output.counted(count, 'unread message')}: crewpost read --as {name} {team}"
        for name, count in summary.unread.items()
    ]
    lines += output.git_report(summary.git)
    if summary.stopped:
        lines.append(f"{summary.stopped} The same command carries on from here.")
    if failed := [task for task in summary.tasks if task["outcome"] == "failed"]:
        show = f"`crewpost tasks show {failed[0]['id']} {team}`"
        lines.append(f"See why with {show}. Run again with --retry to reopen failed tasks.")
    lines.append(f"For each task's changes, checks, reviews and cost: crewpost report {team}")
    return "\n".join(lines)


def _denial_line(denial: Record) -> str:
    times = f", {denial['times']} times" if denial["times"] > 1 else ""
    what = f"{output.brief(denial['subject'], 100)} ({', '.join(denial['members'])}{times})"
    if not denial["rules"]:
        return f"{what}. {output.brief(denial['reason'], 160)}"
    options = " ".join(f"--allow {shlex.quote(rule)}" for rule in denial["rules"])
    return f"{what}. To allow it: {output.brief(options, 300)}"


def _task_row(task: Record) -> list[str]:
    return [
        task["outcome"],
        _name_of(task),
        task["member"] or "",
        output.brief(task["reason"] or task["result"] or "", 90),
    ]


def _name_of(task: Record) -> str:
    return output.brief(task["key"] or f"#{task['id']}", 30)
