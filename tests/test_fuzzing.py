"""Whatever another program or a user writes, the answer is a result or one of our own errors."""

import itertools
import json
from contextlib import suppress

from hypothesis import given
from hypothesis import strategies as st
from starlette.applications import Starlette
from starlette.testclient import TestClient

from crewpost import CrewpostError, Team
from crewpost.backends import prompts
from crewpost.cli import main
from crewpost.config import team_file
from crewpost.model import envelope, jsontext, payloads
from crewpost.observe import BrokenLine, Observer
from crewpost.team import addresses
from crewpost.team.permissions.policy import Action, Policy, Rule
from crewpost.web.address import Address
from crewpost.web.site import TeamSite
from support import native

PAGES = ["/", "/tasks/1", "/members/ada", "/mail"]
WORDS = ["", "1", "2", "ada", "team-lead", "../x", "\0", "\ud83d", "é", "{}", "success", "pending"]
ATOMS = st.sampled_from([*WORDS, None, True, False, 0, -1, 1.5, 10**30, 1e308, "0001-01-01"])
VALUES = st.recursive(
    ATOMS,
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(
            st.sampled_from(["host", "type", "id", "name", "rules"]), inner, max_size=2
        )
    ),
    max_leaves=3,
)
_numbers = itertools.count()


def spoiled(**record):
    """A right record, with some of its fields given any value at all."""
    changes = st.dictionaries(st.sampled_from(sorted(record)), VALUES, max_size=3)
    return changes.map(lambda changed: record | changed)


PAYLOADS = st.sampled_from(sorted(payloads.SHAPES)).flatmap(
    lambda kind: spoiled(
        type=kind,
        **dict.fromkeys(
            ["requestId", "taskId", "toolName", "planContent", "result", "reason"], "1"
        ),
        **{key: {"host": "a"} for key in ("input", "hostPattern", "permissionUpdate", "response")},
        **dict.fromkeys(["approved", "allow"], True),
        subtype="success",
        mode="plan",
        permissionSuggestions=[],
        grace=1,
    )
)
ENTRIES = (PAYLOADS.map(json.dumps) | st.just("Hello.")).flatmap(
    lambda text: spoiled(
        **{"from": "ada", "text": text, "timestamp": "2027-01-01T00:00:00Z", "read": False},
        msg_id=None,
        content=None,
        summary=None,
    )
)
TASKS = spoiled(
    id="1",
    subject="Go",
    description="",
    status="in_progress",
    owner="ada",
    blocks=[],
    blockedBy=["2"],
    metadata={},
    activeForm="Going",
)
ROSTERS = spoiled(
    name="ada",
    agentId="ada@crew",
    agentType="x",
    model="m",
    joinedAt=1,
    isActive=True,
    cwd="/",
    backendType="x",
).flatmap(
    lambda row: spoiled(
        members=[{"name": "team-lead"}, row],
        leadAgentId="team-lead@crew",
        createdAt=1,
        leadProcess=None,
        leadSessionId=None,
    )
)
COMMANDS = [
    *(
        "status",
        "members",
        "inbox",
        "requests",
        "brief",
        "tasks list",
        "tasks graph",
        "tasks show 1",
    ),
    *("read --peek --as team-lead", "approve 1", "read --as team-lead", "read ada --all"),
    *("send ada Hello", "tasks claim --as ada", "tasks done 1", "log", "why 1", "teams list"),
    *("cleanup --older-than 0s", "teams cleanup", "teams export backup"),
]


@given(ROSTERS, st.lists(ENTRIES | VALUES, max_size=3), TASKS, TASKS)
def test_a_teams_files(monkeypatch, capsysbinary, roster, entries, first, second):
    monkeypatch.setenv("CREWPOST_DURABILITY", "process")
    monkeypatch.setenv("CREWPOST_TEAM", name := f"team-{next(_numbers)}")
    Team.create(name).close()
    native.config(name).write_text(json.dumps(roster))
    for member in ("team-lead", "ada"):
        native.inbox(member, name).write_text(json.dumps(entries))
    for number, task in enumerate((first, second), 1):
        native.task_file(number, name).write_text(json.dumps(task))
    routes = TeamSite(Address(0, "token"), name).routes()
    with TestClient(Starlette(routes=routes)) as browser:
        assert {browser.get(page).status_code for page in PAGES} <= {200, 400, 404, 503}
    assert {main.main(command.split()) for command in COMMANDS} <= {0, 1, 3}
    assert b"\0" not in capsysbinary.readouterr().out


@given(st.lists(ENTRIES, max_size=3), st.data())
def test_salvage_after_any_damage(entries, data):
    whole = json.dumps(entries).encode()
    start, end = sorted(data.draw(st.integers(0, len(whole))) for _ in range(2))
    damaged = whole[:start] + data.draw(st.binary(max_size=8)) + whole[end:]
    found = jsontext.salvage(damaged, envelope.is_entry)
    assert jsontext.decode(jsontext.encode(found)) == found
    assert prompts.for_session([envelope.read(entry, "1") for entry in found], "crew", "ada")


def calls():
    tools = ["TeamCreate", "TeamDelete", "TaskCreate", "TaskUpdate", "TaskList", "TaskGet", "Agent"]
    names = [
        "team_name",
        "name",
        "subject",
        "taskId",
        "owner",
        "to",
        "recipient",
        "message",
        "content",
    ]
    given_ = spoiled(
        **dict.fromkeys(names, "1"), status="completed", type="message", addBlockedBy=[]
    )
    result = spoiled(success=True, task={"id": "1"}, tasks=[{"id": "1"}], status="teammate_spawned")
    return st.tuples(st.sampled_from([*tools, "SendMessage"]), given_, result, PAYLOADS)


@given(st.lists(calls(), max_size=4))
def test_a_stream(steps):
    observer = Observer(supplementary=True)
    for number, (tool, given_, result, payload) in enumerate(steps):
        use = {"type": "tool_use", "id": str(number), "name": tool, "input": given_}
        answer = {"type": "tool_result", "tool_use_id": str(number)}
        mail = f'<teammate-message teammate_id="1">{json.dumps(payload)}</teammate-message>'
        for kind, content in (("assistant", [use]), ("user", [answer]), ("user", mail)):
            line = {"type": kind, "message": {"content": content}, "tool_use_result": result}
            with suppress(BrokenLine):
                jsontext.encode(observer.feed(json.dumps(line)))
    assert Observer(observer.save()).team == observer.team


PIECES = st.lists(
    st.sampled_from(
        [*"*?[]~/.:@ ;&|\n'\"\\$`(\0é\ud83d", "run:", "net:", "ada", "crew", "cat ", "sh -c "]
    ),
    max_size=8,
).map("".join)


@given(PIECES, PIECES, st.sampled_from(["run", "read", "edit", "net", "tool"]))
def test_a_rule_never_allows_what_it_denies(home, rule, target, kind):
    Rule.from_native({"toolName": "Bash", "ruleContent": rule})
    action = Action(kind, target, target, {})
    Policy([], [], workspace=str(home)).is_harmless(action)
    with suppress(CrewpostError):
        policy = Policy([f"{kind}:{rule}"], [f"{kind}:{rule}"], workspace=str(home))
        policy.suggest(action)
        verdict = policy.decide(action)
        # With only a deny, `run:*` is the one rule whose allow reaches further: to no command.
        assert verdict is None or not verdict.allow or rule.strip(" \n;&|'\"\\") == "*"


@given(PIECES)
def test_an_address_names_a_member_or_is_refused(team, ada, address):
    with suppress(CrewpostError):
        assert addresses.locate(address)[1] == "ada"
    assert not list(native.claude_folder().glob("teams/*/inboxes/*"))


@given(
    spoiled(
        backend="command", command=["true"], count=1, timeout=1, policy=None, workspace="shared"
    ),
    spoiled(subject="Go", key="a", after=[], paths=[], check="true", reviewer=None, attempts=1),
    spoiled(name="crew", goal=None, policy={}, limits={}, check=None, remote=None),
)
def test_a_team_file(home, member, task, top):
    raw = json.dumps(top | {"members": {"ada": member}, "tasks": [task]})
    if "\\ud83d" not in raw:  # TOML has no way to write that
        with suppress(CrewpostError):
            assert team_file.read(json.loads(raw), str(home)).members
