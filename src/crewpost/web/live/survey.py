"""A look at a whole team. It finds what the log does not tell, such as a process that has died."""

from contextlib import suppress
from typing import NamedTuple

from crewpost.errors import CrewpostError
from crewpost.model import envelope, names
from crewpost.model.envelope import Message
from crewpost.model.jsontext import Record
from crewpost.model.records import MemberState, RunRecord
from crewpost.report.changes import Changes
from crewpost.report.commits import CommitRange
from crewpost.team.permissions.requests import Request
from crewpost.team.team import Team

_MOST_ENDED = 5


class Branch(NamedTuple):
    """What the team's branch adds to the user's."""

    name: str
    into: str | None
    change: CommitRange
    commits: int


class Survey(NamedTuple):
    """A team as it stood at one moment."""

    status: Record
    """What `crewpost status --json` prints."""
    members: dict[str, Record]
    folders: dict[str, str]
    """Where each member of a run works."""
    run: RunRecord | None
    requests: list[Request]
    ended_requests: list[Request]
    """The latest first."""
    users_inboxes: list[str]
    questions: list[Message]
    """The unread mail that is for the user."""

    @property
    def stopped(self) -> str | None:
        """Why the last run ended before its board was finished."""
        last_run = self.status["last_run"]
        return last_run["reason"] if last_run else None

    def gist_of(self, request: Request) -> str:
        """The request's subject, but of a call on files only the tool and the paths."""
        match request.payload.fields:
            case {"tool_name": tool, "input": {"file_path": path}}:
                paths = [path]
            case {"tool_name": tool, "input": {"paths": [first, *others]}}:
                paths = [first, *others]
            case _:
                return request.subject
        return f"{tool}: {', '.join(self.relative(request.asker, str(path)) for path in paths)}"

    def relative(self, member: str, path: str) -> str:
        """A path inside the member's own folder, as from there. Any other text stays as it is."""
        folder = self.folders.get(member)
        return path.removeprefix(f"{folder}/") if folder else path


def take(team: Team) -> Survey:
    if team.roster.made_by_claude_code:
        team.back_up(handled_too=True)  # Claude Code deletes its team when it exits.
    status, run = team.status(), team.hosts.latest_run()
    members = {member["name"]: member for member in status["members"]}
    inboxes, questions = _users_inboxes(team, members, run), []
    for inbox in inboxes:
        if status["unread"].get(inbox):
            questions += [m for m in team.mail.peek(inbox) if m.kind == envelope.TEXT]
    questions = [message for message in questions if message.sender != names.HUMAN]
    ended = team.requests.latest_ended(_MOST_ENDED)
    folders = {
        name: each.folder for name, each in team.presence.activities().items() if each.folder
    }
    return Survey(status, members, folders, run, team.requests.open(), ended, inboxes, questions)


def _users_inboxes(team: Team, members: dict[str, Record], run: RunRecord | None) -> list[str]:
    """Members write to their lead. If no agent leads the team, the user does."""
    roster = team.roster
    is_known = members.get(roster.lead, {}).get("state") != MemberState.UNKNOWN
    is_an_agent = is_known or roster.made_by_claude_code or (run and roster.lead in run.members)
    return [names.HUMAN] if is_an_agent else [names.HUMAN, roster.lead]


def branch_of(team: Team) -> Branch | None:
    """None for a team that has no branch here."""
    with suppress(CrewpostError):
        changes = Changes.find(team)
        if changes and changes.team_range:
            commits = changes.repository.commits_since(*changes.team_range)
            return Branch(
                changes.branch.name, changes.users_branch, changes.team_range, len(commits)
            )
    return None
