"""`ask`, and the team's notes."""

import shlex
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from crewpost import Conflict, Team
from crewpost.runtime import asking
from support.model import Refuse, Say, done, held, team_tool
from support.project import PROGRAM, crewpost, crewpost_json, member_text, tasks_text
from support.terminal import Terminal


def test_every_answer_comes_back_whole_and_every_failure_is_listed(project, acp):
    names = ("good", "slow", "greedy", "locked")
    project.write("".join(member_text(name, "acp") for name in names))
    gate, long = threading.Event(), "A long answer. " * 20_000
    acp.script("good", *done(long))
    acp.script("slow", held(gate, Say("Too late.")))
    acp.script("greedy", *[team_tool("roster")] * 5, held(gate, Say("Too dear.")))
    acp.script("locked", Refuse(401))
    limits = ["--timeout", 8, "--max-tokens", 2_000]
    verdict = crewpost_json("ask", "Why?", "--trust", "--file", project.file, *limits, status=1)
    gate.set()
    assert [(each["member"], each["answer"]) for each in verdict["answers"]] == [("good", long)]
    reasons = [failure["reason"] for failure in verdict["failures"]]
    for words, reason in zip(("time limit", "500 tokens", "not logged in"), reasons, strict=True):
        assert words in reason
    assert Team.names() == []


def voters(project, *votes):
    command = lambda vote: ["printf", f"VOTE: no, said the question.\\n{vote}"]  # noqa: E731
    project.write(
        "".join(member_text(f"m{n}", "command", command=command(v)) for n, v in enumerate(votes))
    )
    return ["ask", "Ship?", "--trust", "--file", str(project.file), "--choices", "yes,no"]


@pytest.mark.parametrize(
    ("votes", "flags", "decision"),
    [
        (["VOTE: yes", "**Vote: Yes.**", "VOTE: no"], [], "yes"),
        (["VOTE: yes", "VOTE: yes", "VOTE: no"], ["--unanimous"], None),
        (["VOTE: no", "no"], ["--unanimous"], "no"),
        (["VOTE: yes", "VOTE: no"], [], None),
        (["VOTE: yes", "Unsure.", "Unsure."], [], None),
    ],
)
def test_a_vote_is_decided_by_a_majority_of_those_asked_or_by_all(project, votes, flags, decision):
    verdict = crewpost_json(*voters(project, *votes), *flags, status=0 if decision else 3)
    assert verdict["decision"] == decision


def test_a_tie_goes_to_the_user(project):
    with Terminal(
        shlex.join([*PROGRAM, *voters(project, "yes", "no")]), project.folder
    ) as terminal:
        terminal.wait_for("Your decision")
        terminal.type("No")
        terminal.wait_for("Decided by the user: no")


def test_notes_written_at_once_lose_no_update(team):
    team.notes.add("0")

    def count_up(_):
        notes = Team.open("crew").notes
        while True:
            [note] = notes.all()
            with suppress(Conflict):
                return notes.add(str(int(note.text) + 1), replaces=note.id)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(count_up, range(40)))
    assert [note["text"] for note in crewpost_json("notes")] == ["40"]


def test_notes_reach_every_task_and_briefing(project, acp, team):
    crewpost("notes", "add", "Dates are UTC.")
    project.write(member_text("ada", "acp") + tasks_text({"a": {}}))
    acp.script("ada", team_tool("notes", add="Dates are ISO.", replaces=1), *done("Done."))
    project.run()
    assert "Dates are UTC." in acp.heard("ada", 0)
    assert "- Dates are ISO." in crewpost("brief").stdout
    assert "replaced it" in crewpost("notes", "remove", 1, status=1).stderr


def test_a_diff_holds_new_files_and_leaves_the_index_alone(project, repository, monkeypatch):
    monkeypatch.chdir(project.folder)
    (project / ".gitignore").write_text("secret\n")
    for name in ("new.py", "secret"):
        (project / name).write_text(f"BODY OF {name}\n")
    before, diff = repository.users_state(), asking.diff_of("HEAD")
    assert ("+BODY OF new.py" in diff, "BODY OF secret" in diff) == (True, False)
    assert repository.users_state() == before
