"""What only the log tells about a team's work: its checks, rejections and denials."""

from collections import defaultdict

from crewpost.model import flows
from crewpost.model.events.base import LogEntry
from crewpost.model.events.permissions import (
    PermissionDenied,
    PolicyRuled,
    RequestEnded,
    RequestOpened,
)
from crewpost.model.events.tasks import TaskChecked, TaskRejected
from crewpost.report.model import Denial
from crewpost.store.ledger import Ledger

_KINDS = TaskChecked, TaskRejected, PermissionDenied, PolicyRuled, RequestOpened, RequestEnded


class Logged:
    """One pass over the log. Its texts may hold secrets."""

    def __init__(self, ledger: Ledger) -> None:
        self.checks: dict[str, list[TaskChecked]] = defaultdict(list)
        self.rejections: dict[str, list[TaskRejected]] = defaultdict(list)
        self._denials: list[Denial] = []
        self._refusals: list[Denial] = []
        self._requests: dict[str | None, str] = {}
        for entry in ledger.events.of_types([kind.type_name() for kind in _KINDS]):
            self._read(entry)

    def denials(self) -> list[Denial]:
        """Each different denial once, with its count.

        Only a run logs `permission_denied`. For any other member, its refused requests tell.
        """
        supervised = {denial.member for denial in self._denials}
        others = [denial for denial in self._refusals if denial.member not in supervised]
        grouped: dict[tuple[str, str | None, str], list[Denial]] = defaultdict(list)
        for denial in (*others, *self._denials):
            grouped[denial.member, denial.task, denial.subject].append(denial)
        for same in grouped.values():
            same[-1].count = len(same)
        return [same[-1] for same in grouped.values()]

    def _read(self, entry: LogEntry) -> None:
        if checked := entry.read(TaskChecked):
            self.checks[str(entry.ref)].append(checked)
        elif rejected := entry.read(TaskRejected):
            self.rejections[str(entry.ref)].append(rejected)
        else:
            self._read_permission(entry)

    def _read_permission(self, entry: LogEntry) -> None:
        if denied := entry.read(PermissionDenied):
            denial = Denial(entry.actor, entry.ref, denied.subject, denied.reason, denied.rules)
            self._denials.append(denial)
        elif opened := entry.read(RequestOpened):
            self._requests[entry.ref] = opened.subject
        elif ruled := entry.read(PolicyRuled):
            if ruled.outcome == flows.DENIED:
                subject, reason = f"{ruled.tool} {ruled.on}", f"The rule {ruled.rule} denies it."
                self._refusals.append(Denial(entry.actor, entry.ref, subject, reason, []))
        elif ended := entry.read(RequestEnded):
            subject = self._requests.pop(entry.ref, "a request")
            if ended.outcome in (flows.DENIED, flows.TIMED_OUT):
                self._refusals.append(Denial(ended.asker, None, subject, ended.reason, []))
