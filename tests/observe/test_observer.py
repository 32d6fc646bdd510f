"""The observer on lines in the forms that Claude Code writes."""

import asyncio
import itertools
import json
import subprocess

import pytest

from crewpost import backends
from crewpost.observe import BrokenLine, Observer
from support import stream
from support.project import PROGRAM, crewpost
from support.stream import call, incoming, said

LIFE = stream.a_teams_life()


def types(events):
    return [event["type"].removeprefix("team:") for event in events]


def feed(observer, lines):
    return [event for line in lines for event in observer.feed(line)]


def test_a_teams_life_has_all_twelve_events_in_order():
    assert types(feed(Observer(), LIFE)) == [
        *("created", "task:created", "task:created", "member:joined", "message:received"),
        *("plan:requested", "plan:resolved", "task:claimed", "task:completed", "member:idle"),
        *("message:received", "shutdown:response", "member:shutdown", "deleted"),
    ]


def test_a_replay_or_a_restore_at_any_line_changes_nothing():
    lines = LIFE[:-2]
    whole = Observer()
    expected = feed(whole, lines)
    team = whole.team
    assert (feed(whole, lines), whole.team) == ([], team)
    for cut in range(len(lines)):
        first = Observer()
        events = feed(first, lines[:cut])
        second = Observer(first.save())
        assert (events + feed(second, lines[cut:]), second.team) == (expected, team)
        assert events + feed(Observer(first.save()), lines) == expected


def test_tasks_are_announced_once_a_team_shows_and_a_subagent_is_no_member():
    observer = Observer()
    early = call("TaskCreate", {"subject": "Early"}, {"task": {"id": "1"}})
    early += call("Agent", {"name": "helper"}, {"status": "async_launched"})
    early += call("Task", {"description": "A plain subagent"}, {"status": "completed"})
    assert (feed(observer, early), observer.team) == ([], None)
    spawned = {"status": "teammate_spawned", "name": "ada", "team_name": "session-1"}
    events = feed(observer, call("Agent", {"name": "ada"}, spawned))
    assert types(events) == ["created", "task:created", "member:joined"]
    assert (observer.team["name"], observer.team["role"]) == ("session-1", "lead")


@pytest.mark.parametrize(
    "failure", [{"result": {"success": False}}, {"result": "No.", "error": True}]
)
def test_a_failure_changes_nothing(failure):
    observer = Observer()
    feed(observer, LIFE[:2])
    assert (feed(observer, call("TeamDelete", {}, **failure)), observer.team["name"]) == (
        [],
        "crew",
    )


def test_a_teammates_own_stream_shows_its_role_and_its_claims():
    observer = Observer()
    lines = call(
        "SendMessage", {"to": "team-lead", "message": "Hi."}, {"routing": {"sender": "ada"}}
    )
    lines += call("TaskGet", {"taskId": "7"}, {"task": {"id": "7", "subject": "Seen"}})
    feed(observer, lines + call("TaskUpdate", {"taskId": "7", "status": "in_progress"}))
    assert (observer.team["role"], observer.team["tasks"][0]["owner"]) == ("teammate", "ada")


def test_a_member_that_takes_the_next_task_at_once_is_never_idle():
    observer = Observer()
    feed(observer, LIFE[:8])
    lines = call("TaskUpdate", {"taskId": "1", "status": "completed", "owner": "ada"})
    lines += [said("Next.")]
    lines += call("TaskUpdate", {"taskId": "2", "status": "in_progress", "owner": "ada"})
    assert types(feed(observer, [*lines, said("On it.")])) == ["task:completed", "task:claimed"]


def test_a_call_is_given_up_by_the_clock_that_was_passed_in():
    use, result = LIFE[:2]
    observer = Observer(clock=itertools.count(0, 20).__next__)
    assert feed(observer, [use, said("Meanwhile."), result]) == []


def test_supplementary_messages_name_their_call():
    events = feed(Observer(supplementary=True), LIFE)
    messages = [event for event in events if "metadata" in event]
    assert set(types(messages)) == {"team_state_change", "team_task_update", "team_message"}
    first = json.loads(LIFE[0])["message"]["content"][0]["id"]
    assert [message["metadata"]["teamToolUseId"] for message in messages[:2]] == [first] * 2


def test_events_come_from_an_async_iterator_too():
    async def lines():
        for line in ["broken", *LIFE]:
            yield line

    async def collect():
        return [event async for event in Observer().events(lines())]

    assert asyncio.run(collect()) == feed(Observer(), LIFE)
    assert [backends.find(name).teams for name in ("claude", "codex", "acp")] == [
        True,
        False,
        False,
    ]


@pytest.mark.parametrize("line", ["{", "[]", b'{"type": "\xff"}', '{"a": ' * 100_000])
def test_a_broken_line_is_named_as_one(line):
    with pytest.raises(BrokenLine):
        Observer().feed(line)


def test_half_a_surrogate_pair_breaks_no_line():
    [_, event] = Observer().feed(incoming("ada", "cut \ud83d"))
    assert event["content"] == "cut \ufffd"


def test_the_command_reads_a_pipe_and_reports_what_it_skips():
    done = crewpost(
        "observe", "--json", input="\ufeff" + "\r\n".join([*LIFE[:2], "oops", "", *LIFE[2:]])
    )
    assert [json.loads(line) for line in done.stdout.splitlines()] == feed(Observer(), LIFE)
    assert "Line 3 was skipped" in done.stderr


def test_the_command_follows_a_file_and_goes_on_from_its_state(home):
    (file := home / "stream").write_text(f"{LIFE[0]}\n{LIFE[1][:20]}")
    words = ["observe", file, "--json", "--state", home / "saved"]
    with subprocess.Popen([*PROGRAM, *words, "--follow"], stdout=subprocess.PIPE) as following:
        with open(file, "a") as growing:
            growing.write(f"{LIFE[1][20:]}\n")
        assert json.loads(following.stdout.readline())["type"] == "team:created"
        following.send_signal(2)
    file.write_text("\n".join(LIFE))
    assert json.loads(crewpost(*words).stdout.splitlines()[0])["type"] == "team:task:created"


@pytest.mark.parametrize("way", ["in place", "replaced"])
def test_a_followed_file_that_is_rewritten_is_read_again(home, way):
    def team_with(name):
        spawn = {"team_name": "crew", "name": name}
        lines = stream.call("TeamCreate", {"team_name": "crew"})
        return "\n".join([*lines, *stream.call("Task", spawn, {"status": "teammate_spawned"}), ""])

    def put(text):
        with open(file if way == "in place" else home / "new", "r+") as written:
            written.write(text)
        if way == "replaced":
            (home / "new").replace(file)
            (home / "new").touch()

    def next_events(count):
        events = [json.loads(following.stdout.readline()) for _ in range(count)]
        return [event.get("member", {}).get("name") or event["type"] for event in events]

    (home / "new").touch()
    (file := home / "stream").write_text(team_with("ada"))
    command = [*PROGRAM, "observe", file, "--json", "--follow"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as following:
        try:
            assert next_events(2) == ["team:created", "ada"]
            put(second := team_with("eve"))
            assert next_events(3) == ["team:deleted", "team:created", "eve"]
            put(second + stream.incoming("eve", "Hello.") + "\n")
            assert next_events(1) == ["team:message:received"]
        finally:
            following.terminate()
