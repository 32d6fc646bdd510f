"""Decides what in a report needs the user, and which commands deal with it."""

import os
import shlex
from collections import Counter
from collections.abc import Iterator

from crewpost.model.causes import Cause
from crewpost.model.figures import counted
from crewpost.model.plaintext import both_ends
from crewpost.model.records import MemberState
from crewpost.model.task import COMPLETED, State
from crewpost.report.model import Attention, Denial, Need, Report, Suggestion, TaskReport
from crewpost.report.redaction import Redactor
from crewpost.report.tasks import TEXT_LENGTH
from crewpost.team.team import Team

_ONCE_PUT_RIGHT = "Once that is put right, carry on"
_SETTLED = frozenset({*COMPLETED, State.FAILED, State.CANCELLED, State.UNREADABLE})


class Advisor:
    """Finds what needs the user. Each command can be pasted into a shell as it is."""

    def __init__(self, team: Team, report: Report, redactor: Redactor) -> None:
        self._team = team
        self._report = report
        self._redactor = redactor
        self._last_run = team.hosts.last_run()
        self._invocation = team.hosts.last_invocation()
        self._waiting = Counter(blocker for task in report.tasks for blocker in task.waits_for)

    def needs(self) -> list[Attention]:
        found = [*self._requests(), *self._run(), *self._tasks(), *self._denials(), *self._ready()]
        order = list(Need)
        return sorted(found, key=lambda attention: order.index(attention.kind))

    def _requests(self) -> Iterator[Attention]:
        for request in self._team.requests.open():
            yield Attention(
                kind=Need.REQUEST,
                summary="A member waits for your answer.",
                about=request.asker,
                detail=both_ends(self._redactor.text(request.subject), TEXT_LENGTH),
                commands=[
                    Suggestion("Allow it", self._command("approve", request.id)),
                    Suggestion("Refuse it", self._command("deny", request.id)),
                ],
            )

    def _run(self) -> Iterator[Attention]:
        report = self._report
        unfinished = [task for task in report.tasks if task.state not in _SETTLED]
        if report.queue.paused:
            waiting = counted(len(report.queue.waiting), "task")
            carry_on = Suggestion(_ONCE_PUT_RIGHT, self._run_command())
            watch = Suggestion("Watch the queue", self._command("status"))
            yield Attention(
                kind=Need.QUEUE_PAUSED,
                summary=f"The merge queue is paused, with {waiting} in it.",
                detail=report.queue.paused,
                commands=[watch if report.running else carry_on],
            )
        elif unfinished and report.stopped:
            yield Attention(
                kind=Need.STOPPED,
                summary=f"The run stopped, with {counted(len(unfinished), 'task')} unfinished.",
                detail=report.stopped,
                commands=[self._carry_on()],
            )
        elif self._last_run and not report.running:
            # A task that waits for a failed one is dealt with there.
            free = [task for task in unfinished if not task.waits_for]
            if free:
                yield Attention(
                    kind=Need.UNFINISHED,
                    summary=f"No run is working on {counted(len(free), 'open task')}.",
                    commands=[Suggestion("Run the team", self._run_command())],
                )
        for member in report.members:
            if member.state == MemberState.FAILED and member.detail != report.stopped:
                yield Attention(
                    kind=Need.MEMBER_FAILED,
                    summary="A member failed.",
                    about=member.name,
                    detail=member.detail,
                    commands=[
                        Suggestion("See its events", self._command("log", "--member", member.name))
                    ],
                )

    def _carry_on(self) -> Suggestion:
        """The same command would stop at once at a cap that has been reached."""
        cause, used = self._report.stop_cause, self._team.spending.total()
        if cause is Cause.CAP and used and self._last_run:
            spent = {"cost": used.cost_usd or 0, "tokens": used.tokens, "turns": used.turns}
            flags = []
            for name, amount in spent.items():
                cap = self._last_run.limits.get(name)
                if cap and amount >= cap:
                    flags += [f"--max-{name}", str(round(amount + cap, 4))]
            if flags:
                return Suggestion("Carry on, with as much again", self._run_command(*flags))
        needs_nothing = cause in (Cause.STOPPED, Cause.KILLED)
        return Suggestion("Carry on" if needs_nothing else _ONCE_PUT_RIGHT, self._run_command())

    def _tasks(self) -> Iterator[Attention]:
        for task in self._report.tasks:
            if task.state is State.FAILED:
                yield self._failed(task)
            elif task.state is State.UNREADABLE:
                yield Attention(
                    kind=Need.UNREADABLE,
                    summary=f"The file of task {task.id} cannot be read.",
                    task=task.id,
                    commands=[Suggestion("Repair it", self._command("doctor", "--fix"))],
                )
            elif task.state in COMPLETED and (remarks := _remarks(task)):
                yield self._worth_a_look(task, remarks)

    def _failed(self, task: TaskReport) -> Attention:
        retry = self._command("tasks", "retry", task.id)
        if self._last_run and not self._report.running:
            retry += f" && {self._run_command()}"
        commands = [
            Suggestion("See each attempt", self._command("tasks", "show", task.id, "--full")),
            Suggestion("Try again", retry),
        ]
        if task.branch:
            commands.insert(1, Suggestion("See its work", self._command("diff", task.id)))
            commands.append(
                Suggestion("Merge it anyway", self._command("tasks", "accept", task.id))
            )
        commands.append(Suggestion("Drop it", self._command("tasks", "cancel", task.id)))
        waiting = self._waiting[task.id]
        holds_up = f", and holds up {counted(waiting, 'task')}" if waiting else ""
        return Attention(
            kind=Need.TASK_FAILED,
            summary=f"Task {task.id} failed{holds_up}.",
            task=task.id,
            about=task.subject,
            detail=task.reason,
            commands=commands,
        )

    def _worth_a_look(self, task: TaskReport, remarks: list[str]) -> Attention:
        commands = [
            Suggestion("See each attempt", self._command("tasks", "show", task.id, "--full"))
        ]
        if task.commit:
            reject = self._command("tasks", "reject", task.id, "--reason", "REASON")
            commands.append(Suggestion("See its work", self._command("diff", task.id)))
            commands.append(Suggestion("Have it redone", reject))
        return Attention(
            kind=Need.WORTH_A_LOOK,
            summary=f"Task {task.id} is worth a look.",
            task=task.id,
            about=task.subject,
            detail="\n".join(remarks),
            commands=commands,
        )

    def _denials(self) -> Iterator[Attention]:
        """Only those that a rule would allow. A `deny` rule has done what the user wanted."""
        report = self._report
        allowed = set(self._last_run.policy.get("allow") or ()) if self._last_run else set()
        by_rules: dict[tuple[str, ...], list[Denial]] = {}
        for denial in (*report.denials, *(each for task in report.tasks for each in task.denials)):
            if not allowed.issuperset(denial.rules):
                by_rules.setdefault(tuple(denial.rules), []).append(denial)
        for rules, denials in by_rules.items():
            flags = [word for rule in rules for word in ("--allow", rule)]
            times = counted(sum(denial.count for denial in denials), "time")
            yield Attention(
                kind=Need.DENIED,
                summary=f"A call was denied {times}.",
                task=denials[-1].task,
                about=denials[-1].member,
                detail=denials[-1].subject,
                commands=[Suggestion("Allow it in the next run", self._run_command(*flags))],
            )

    def _ready(self) -> Iterator[Attention]:
        branch = self._report.branch
        if branch and branch.commits:
            yield Attention(
                kind=Need.READY,
                summary=f"The team's branch has {counted(branch.commits, 'commit')} for you.",
                commands=[
                    Suggestion("See the changes", self._command("diff")),
                    Suggestion("Check and merge them", self._command("land")),
                    Suggestion("Open a pull request", self._command("pr")),
                ],
            )

    def _command(self, *words: str) -> str:
        return shlex.join(["crewpost", *words, "--team", self._team.name])

    def _run_command(self, *flags: str) -> str:
        """The last run's own command line, so that none of its rules and caps is lost."""
        last = self._invocation
        if last and last.arguments:
            command = shlex.join(["crewpost", "run", *last.arguments, *flags])
            if last.started_in != os.getcwd():
                command = f"(cd {shlex.quote(last.started_in)} && {command})"
        else:
            file = [self._last_run.file] if self._last_run and self._last_run.file else []
            command = self._command("run", *file, *flags)
        return self._redactor.text(command)


def _remarks(task: TaskReport) -> list[str]:
    if task.check and task.check.flaky:
        return [*task.remarks, "The check is flaky: it failed, and then passed on the same files."]
    return task.remarks
