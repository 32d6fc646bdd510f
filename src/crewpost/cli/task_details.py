"""One task with its attempts, as `tasks show` prints it."""

from collections.abc import Mapping

from crewpost.cli import output
from crewpost.model import stamps
from crewpost.model.attempt import CheckRun
from crewpost.model.events.base import LogEntry
from crewpost.model.events.members import MemberSaid, ToolCalled, ToolReturned
from crewpost.model.jsontext import Record
from crewpost.model.task import State, Task
from crewpost.team.tasks.attempts import WholeAttempt


def describe(
    task: Task, standing: str, inputs: Mapping[str, str | None], used: Record | None
) -> list[str]:
    work = task.work
    fields = {
        "State": standing,
        "Assigned to": task.owner if task.state is State.PENDING else None,
        "For": task.group,
        "Author": task.author,
        "Reviewer": (work.reviewed_by if work else None) or task.reviewer,
        "Accepted by": work.accepted_by if work else None,
        "Merged as": work.merged_as if work else None,
        "Branch": work.branch if work and work.commit and not task.completed else None,
        "Paths": ", ".join(task.paths),
        "After": ", ".join(task.blocked_by),
        "Attempts": task.attempts,
        "Used": output.usage(used) if used else None,
    }
    texts = {
        "Description": task.description,
        "Result": task.result,
        "Candidates": output.table(map(_candidate_row, task.to_json()["candidates"])),
        "Worth a look": "\n".join(work.remarks) if work else None,
        "Error": task.error,
    }
    texts |= {f"Input from {key}": text for key, text in inputs.items()}
    lines = [output.brief(task.label, 500)]
    lines += [f"{name}: {value}" for name, value in fields.items() if value]
    lines += [f"{name}:\n{output.indented(text)}" for name, text in texts.items() if text]
    return lines


def describe_attempt(whole: WholeAttempt, *, in_full: bool) -> list[str]:
    attempt = whole.attempt
    head = f"{'Review' if attempt.is_review else 'Work'} by {attempt.member}"
    if attempt.candidate:
        head += f", as candidate {attempt.candidate},"
    head += f" at {stamps.iso(attempt.started)}"
    if attempt.ended is not None:
        head += f", for {output.duration(attempt.ended - attempt.started)}"
    details = [output.usage(attempt.usage.to_json())] if attempt.usage else []
    if in_full:
        details += map(_describe_step, whole.steps)
    elif whole.steps:
        details.append(output.counted(len(whole.steps), "step"))
    details += [_describe_check(check, in_full=in_full) for check in whole.checks]
    if words := attempt.reason or attempt.report:
        details.append(words if in_full else output.brief(words, 200))
    return [f"{head}: {attempt.outcome or 'under way'}", *map(output.indented, details)]


def _candidate_row(candidate: Record) -> list[str]:
    return [
        str(candidate["number"]),
        "chosen" if candidate["chosen"] else candidate["state"],
        candidate["member"] or "",
        output.counted(candidate["changedLines"], "line"),
        "" if candidate["chosen"] else candidate["branch"] or "",
    ]


def _describe_step(entry: LogEntry) -> str:
    if said := entry.read(MemberSaid):
        head, text = "Said:", said.text
    elif called := entry.read(ToolCalled):
        head, text = f"Called {output.brief(called.tool)}:", called.input or called.on
    else:
        returned = entry.read(ToolReturned)
        assert returned
        head, text = "Got an error:" if returned.failed else "Got:", returned.output
    return f"{head}\n{output.indented(text.rstrip(), '  | ')}"


def _describe_check(check: CheckRun, *, in_full: bool) -> str:
    verdict, time = check.failure or "passed", output.duration(check.seconds)
    head = f"The check `{output.brief(check.command)}` {verdict} ({time})."
    if in_full and check.output:
        return f"{head}\n{output.indented(check.output.rstrip(), '  | ')}"
    return head
