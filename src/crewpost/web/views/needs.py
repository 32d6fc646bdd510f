"""What needs the user. The overview lists it, and every page counts it and can announce it."""

from collections import Counter
from typing import NamedTuple

from crewpost.model.envelope import Message
from crewpost.model.events.base import LogEntry
from crewpost.model.figures import counted
from crewpost.model.jsontext import Record
from crewpost.model.plaintext import brief
from crewpost.model.records import MemberState
from crewpost.model.task import Task
from crewpost.web.live.survey import Branch
from crewpost.web.views.visit import Visit

_MOST_LISTED = 8
_IN_TROUBLE = MemberState.FAILED, MemberState.DEAD, MemberState.STALLED


class Denied(NamedTuple):
    """Calls that were denied, and that the same rules would allow."""

    latest: LogEntry
    times: int


class Needs(NamedTuple):
    """The things that wait for the user. Of a long list, it holds the first."""

    requests: dict[str, str]
    """What each open request asks, by its id."""
    questions: list[Message]
    question_count: int
    stopped: str | None
    """Why the run ended, if it left tasks unfinished."""
    paused: str | None
    failed: list[Task]
    failed_count: int
    members: list[Record]
    member_count: int
    denied: list[Denied]
    branch: Branch | None
    """The team's branch, if it has work to land."""
    is_finished: bool
    """Every task is completed. That is news, but asks nothing of the user."""

    @property
    def total(self) -> int:
        single = [each for each in (self.stopped, self.paused, self.branch) if each]
        counts = self.question_count + self.failed_count + self.member_count
        return len(self.requests) + len(single) + len(self.denied) + counts

    @property
    def headlines(self) -> dict[str, str]:
        """One line for each need, under a key that stays the same for as long as the need does."""
        lines = self.requests.copy()
        lines |= {each.id: f"{each.sender}: {each.text}" for each in self.questions}
        lines |= {f"task {each.id}.{each.fence}": f"{each.label} failed" for each in self.failed}
        lines |= {f"member {m['name']}": f"{m['name']} is {m['state']}" for m in self.members}
        if self.stopped:
            lines["stopped"] = f"The run stopped. {self.stopped}"
        if self.paused:
            lines["paused"] = f"The merge queue is paused. {self.paused}"
        if self.branch:
            lines["branch"] = f"{counted(self.branch.commits, 'commit')} can be landed"
        if self.is_finished:
            lines["finished"] = "Every task is completed"
        return {key: brief(line, 200) for key, line in lines.items()}


def of(visit: Visit) -> Needs:
    live = visit.live
    with live.mutex:
        survey, counts = live.survey, live.board.counts()
        failed = live.board.first(["failed", "unreadable"], _MOST_LISTED)
        denials = [entry for entry in live.recent.denials if _is_unwanted(entry)]
    status = survey.status
    is_unfinished = bool(counts.keys() - {"completed", "cancelled", "failed"})
    stopped = survey.stopped if is_unfinished else None
    # When a run ends, its members end with it, and the run's own reason says why.
    members = [m for m in status["members"] if m["state"] in _IN_TROUBLE and status["running"]]
    times = Counter(tuple(entry.data["rules"]) for entry in denials)
    latest = {tuple(entry.data["rules"]): entry for entry in denials}
    return Needs(
        requests={
            each.id: f"{each.asker} asks: {survey.gist_of(each)}" for each in survey.requests
        },
        questions=survey.questions[-_MOST_LISTED:],
        question_count=len(survey.questions),
        stopped=stopped,
        paused=status["queue"]["paused"],
        failed=failed,
        failed_count=counts.get("failed", 0) + counts.get("unreadable", 0),
        members=members[:_MOST_LISTED],
        member_count=len(members),
        denied=[Denied(latest[rules], count) for rules, count in times.most_common(_MOST_LISTED)],
        branch=live.branch if live.branch and live.branch.commits else None,
        is_finished=counts.keys() - {"cancelled"} == {"completed"},
    )


def _is_unwanted(denial: LogEntry) -> bool:
    """The user's own answer, or a rule that denies, has done what the user wanted."""
    return bool(denial.data["rules"]) and denial.data["cause"] != "user"
