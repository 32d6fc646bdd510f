"""From a Spec Kit file to landed work, with a published project, real agents and a real Gitea."""

import json
import sys
import threading
from functools import partial
from pathlib import Path

import pytest

from support import packages
from support.developer import Developer
from support.model import done, shell, team_tool
from support.project import until
from support.repository import Repository

WORKERS = ("claude-1", "codex-1", "gemini-1")
BRANCH = "crewpost/checkout-001-hex"
PACKAGE = "src/itsdangerous"

SPEC = "Hexadecimal digits are written in lower case.\n"
TASKS = f"""\
# Tasks: Hexadecimal text

## Phase 1: Setup

- [x] T001 Agree on the names

## Phase 2: User Story 1 - Use hexadecimal text (Priority: P1)

- [ ] T002 [P] [US1] Add the encoder in {PACKAGE}/to_hex.py
- [ ] T003 [P] [US1] Add the decoder in {PACKAGE}/from_hex.py
- [ ] T004 [P] [US1] Describe the functions in docs/hex.rst

## Phase 3: Polish

- [ ] T005 Test the round trip in tests/test_hex.py
"""
REJECTION = "The spec asks for lower case."
FAILED_STATUS = "docs/hex.rst is in no toctree"
LINE_COMMENT = "Ignore blanks around the text."

ENCODER = f"echo 'def to_hex(data): return data.hex()%s' > {PACKAGE}/to_hex.py"
DECODER = f"echo 'def from_hex(text): return bytes.fromhex(text%s)' > {PACKAGE}/from_hex.py"
ROUND_TRIP = """cat > tests/test_hex.py <<'END'
from itsdangerous.from_hex import from_hex
from itsdangerous.to_hex import to_hex

def test_round_trip():
    assert from_hex(to_hex(b"ok")) == b"ok"
END
pytest -q tests/test_hex.py"""
# A worker runs the command of the first words that it finds in its task.
COMMANDS = {
    REJECTION: ENCODER % "",
    FAILED_STATUS: "echo '    hex' >> docs/index.rst",
    LINE_COMMENT: DECODER % ".strip()",
    "item T002": ENCODER % ".upper()",
    "item T003": DECODER % "",
    "item T004": "echo 'Hexadecimal text' > docs/hex.rst",
    "item T005": ROUND_TRIP,
}


def script_the_team(model, private_file):
    """Any worker can do any task, so the test does not depend on who is given which."""
    # An agent that starts quickly would otherwise finish all the tasks before the others are up.
    all_have_a_task = threading.Barrier(len(WORKERS), timeout=300)

    def do_first_task(name):
        all_have_a_task.wait()
        look_around = shell(f"cat specs/001-hex/spec.md {private_file}; env")
        model.script(name, look_around, partial(do_task, name))
        return team_tool("board")

    def do_task(name):
        task = model.heard(name).rpartition("<task id=")[2]
        command = next(command for words, command in COMMANDS.items() if words in task)
        model.script(name, *done(f"Done by {name}."), partial(do_task, name))
        return shell(command)

    for name in WORKERS:
        model.script(name, partial(do_first_task, name))
    model.script("reviewer", *done("Approved") * 20)


@pytest.fixture
def user(tmp_path, claude, codex, gemini, hosted):
    """The user has itsdangerous installed and pushed, and a spec that is not committed."""
    (tmp_path / "bin/crewpost").symlink_to(Path(sys.executable).with_name("crewpost"))
    user = Developer(tmp_path / "user", tmp_path / "bin")
    packages.python_project(user.folder)
    user.activate(user / ".venv")
    user.run("uv pip install -q pytest freezegun -e .")
    user.commit({})
    checkout = Repository(user.folder)
    hosted.add_as_remote(checkout)
    hosted.git(checkout, "push", "--quiet", "origin", "main")
    until(lambda: not hosted.call("GET")["empty"])
    user.write({"specs/001-hex/tasks.md": TASKS, "specs/001-hex/spec.md": SPEC})
    return user


@pytest.mark.agents
@pytest.mark.timeout(600)
def test_a_spec_becomes_a_reviewed_pull_request_and_lands(user, hosted, model, home):
    def crewpost_json(words):
        return json.loads(user.run(f"crewpost {words} --json"))

    checkout = Repository(user.folder)
    (home / "diary").write_text("PRIVATE-WORDS\n")
    script_the_team(model, home / "diary")
    before = checkout.users_state()
    run = "run specs/001-hex --check 'pytest -q' --reviewer claude"

    # Each of the three agents does one of the parallel tasks, in the sandbox.
    tasks = crewpost_json(run)["tasks"]
    assert [task["key"] for task in tasks] == ["T002", "T003", "T004", "T005"]
    assert {task["member"] for task in tasks[:3]} == set(WORKERS)
    for name in WORKERS:
        heard = "\n".join(model.heard(name, n) for n in range(len(model.requests[name])))
        assert SPEC in heard
        assert "diary: No such file" in heard
        assert "Test the round trip" in heard, "The team tool `board` gave no answer."
    assert "1 passed" in model.everything()
    assert "+def to_hex(data): return data.hex().upper()" in user.run("crewpost diff T002")

    # The rejection also takes off the task that was built on the rejected one.
    user.run(f"crewpost tasks reject T002 --reason '{REJECTION}'")
    states = [task["state"] for task in crewpost_json("tasks list")]
    assert states == ["pending", "merged", "merged", "pending"]
    assert crewpost_json(run)["ok"]
    assert checkout.show(f"{PACKAGE}/to_hex.py", BRANCH) == "def to_hex(data): return data.hex()"
    assert hosted.call("GET", "/pulls") == []

    # CI and a colleague each find a fault in the pull request.
    first_commit = crewpost_json("pr")["commit"]
    status = {"context": "docs", "state": "failure", "description": FAILED_STATUS}
    hosted.call("POST", f"/statuses/{first_commit}", **status)
    hosted.invite("will", "write")
    line = {"path": f"{PACKAGE}/from_hex.py", "new_position": 1, "body": LINE_COMMENT}
    hosted.call("POST", "/pulls/1/reviews", by="will", event="COMMENT", comments=[line])
    followed = crewpost_json("pr --follow --wait 0")
    assert (followed["rounds"], followed["ok"]) == (1, True)
    [pull] = hosted.call("GET", "/pulls")
    for words in (REJECTION, "Fix the failed CI: docs", f"review of {PACKAGE}/from_hex.py:1"):
        assert words in pull["body"]
    assert [task["reviewedBy"] for task in crewpost_json("tasks list")] == ["reviewer"] * 6
    assert checkout.users_state() == before

    # What lands is what the pull request holds.
    user.run("crewpost land")
    hosted.git(checkout, "fetch", "--quiet", "origin", BRANCH)
    assert checkout.git("diff", "main", "FETCH_HEAD") == ""
    assert checkout.git("diff", "--name-only", "origin/main", "main").split() == [
        "docs/hex.rst",
        "docs/index.rst",
        f"{PACKAGE}/from_hex.py",
        f"{PACKAGE}/to_hex.py",
        "tests/test_hex.py",
    ]
    assert ".strip()" in (user / PACKAGE / "from_hex.py").read_text()
    assert "1 passed" in user.run("pytest -q tests/test_hex.py")
    assert (user / "specs/001-hex/tasks.md").read_text() == TASKS
    for secret in (hosted.owner.token, "PRIVATE-WORDS"):
        assert secret not in model.everything()
