"""A team's files as Claude Code sees them."""

import json
import os
import time
from contextlib import contextmanager
from pathlib import Path


def claude_folder():
    return Path(os.environ["CLAUDE_CONFIG_DIR"])


def config(team="crew"):
    return claude_folder() / "teams" / team / "config.json"


def inbox(name, team="crew"):
    return claude_folder() / "teams" / team / "inboxes" / f"{name}.json"


def task_file(task_id, team="crew"):
    return claude_folder() / "tasks" / team / f"{task_id}.json"


def load(path):
    return json.loads(path.read_text()) if path.exists() else []


def edit(path, **fields):
    path.write_text(json.dumps(load(path) | fields, indent=2))


def files():
    return {path: path.read_bytes() for path in claude_folder().rglob("*") if path.is_file()}


@contextmanager
def locked(path):
    lock = Path(f"{path}.lock")
    while True:
        try:
            lock.mkdir()
            break
        except FileExistsError:
            time.sleep(0.001)
    try:
        yield
    finally:
        lock.rmdir()


def append(name, sender, text, team="crew", **fields):
    """As 2.1.37 does it: read, add, write in place. A dict is sent as a payload."""
    body = text if isinstance(text, str) else json.dumps(text)
    entry = {"from": sender, "text": body, "timestamp": "2027-01-01T00:00:00.000Z", "read": False}
    path = inbox(name, team)
    with locked(path):
        path.write_text(json.dumps([*load(path), entry | fields], indent=2))


def assert_valid():
    """Every file parses, and has what Claude Code needs in order to keep or list it."""
    for path in claude_folder().glob("teams/*/inboxes/*.json"):
        for entry in json.loads(path.read_text()):
            assert all(isinstance(entry[key], str) for key in ("from", "text", "timestamp"))
            assert isinstance(entry["read"], bool)
            assert isinstance(entry.get("summary", ""), str)
    for path in claude_folder().glob("tasks/*/*.json"):
        task = json.loads(path.read_text())
        assert task["id"] == path.stem
        assert all(isinstance(task[key], str) for key in ("subject", "description", "activeForm"))
        assert all(isinstance(task[key], list) for key in ("blocks", "blockedBy"))
        assert task["status"] in ("pending", "in_progress", "completed")
        assert isinstance(task.get("owner", ""), str)
    for path in claude_folder().glob("teams/*/config.json"):
        assert all(member["agentId"] for member in json.loads(path.read_text())["members"])
