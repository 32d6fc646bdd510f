"""A team that a released version stored opens whole. Add a folder for each new format; edit none.

Each holds one team as files with their ledger, as an export and as a PostgreSQL dump, and what the
commands showed of it. `released/record.py` makes such a folder.
"""

import json
import os
import shutil
import subprocess
import zlib
from pathlib import Path

import pytest

from crewpost import Team
from support import native
from support.project import crewpost, crewpost_json

pytestmark = pytest.mark.parametrize(
    "release", sorted(Path(__file__).parent.glob("released/[0-9]*")), ids=lambda path: path.name
)


def holds(shown, expected):
    """A later version may show more keys."""
    if isinstance(expected, dict):
        return all(key in shown and holds(shown[key], value) for key, value in expected.items())
    if isinstance(expected, list):
        return len(shown) == len(expected) and all(map(holds, shown, expected))
    return shown == expected


def assert_whole(release):
    expected = json.loads((release / "shown.json").read_text())
    log = expected.pop("log")
    assert holds(list(Team.open("crew").history.events())[: len(log)], log)
    for command, value in expected.items():
        assert holds(crewpost_json(*command.split()), value), command
    assert len(crewpost_json("report")["tasks"]) == len(expected["tasks list"])
    assert crewpost_json("send", "bo", "Again.", "--as", "ada", "--key", "k")["duplicate"]
    assert crewpost_json("tasks", "done", 3, "--as", "ada", "--fence", 1)["status"] == "completed"
    crewpost("approve", expected["requests"][0]["id"])


def test_its_files_and_ledger(release):
    shutil.copytree(release / "claude", native.claude_folder())
    checksum = zlib.crc32(os.fsencode(native.claude_folder() / "crew"))
    created = native.load(native.config())["createdAt"]
    folder = Path(os.environ["CREWPOST_HOME"], f"teams/crew-{checksum:08x}/{created}")
    folder.mkdir(parents=True)
    shutil.copy(release / "ledger.db", folder)
    assert_whole(release)


@pytest.mark.usefixtures("each_store")
def test_its_export(release):
    crewpost("teams", "import", release / "export.jsonl")
    assert_whole(release)


@pytest.mark.usefixtures("postgres")
def test_its_database(release, shared_server):
    words = ["-qv", "ON_ERROR_STOP=1", "-f", release / "postgres.sql", os.environ["CREWPOST_STORE"]]
    subprocess.run([shared_server.programs / "psql", *words], check=True, capture_output=True)
    assert_whole(release)
