"""No backlog stalls or crashes its reader. `test_formats.py` has the fuzzing of small damage."""

import json
import random
import time
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crewpost.backlog import files, importing
from crewpost.errors import BadInput

SAMPLES = Path(__file__).with_name("samples")
PIECES = [
    *" \t\n*_`[]()<>#-!\\&.,:1a",
    *("> ", "- ", "1. ", "- [ ] ", "[P] ", "[US1]", "<!--", "-->", "```\n", "---\n", "](", "a/"),
    *("T001, ", "T001-", "1.", "depends on ", "(depends on ", "a.md ", "Requirements", "\n  "),
]
ODD_VALUES = [None, True, -1, 0, 1.5, 10**30, "", " ", "\0", "\ud800", "1", "1.1", "9" * 5_000]
ODD_VALUES += [[], {}, [None], [[]], [{}], [1, "1"], {"id": 1}, "../../x", "closed", "blocks"]


def read(name, text):
    Path(name).write_text(text)
    with suppress(BadInput):
        return importing.preview(files.read(name), []).added
    return []


def seconds_to_read(name, text):
    began = time.process_time()
    read(name, text)
    return time.process_time() - began


@pytest.mark.parametrize("rounds", [25, pytest.param(1_500, marks=pytest.mark.thorough)])
def test_a_long_run_of_any_piece_is_read_without_stalling(rounds):
    """A sound reader needs a fraction of a second for each."""
    chance, slow = random.Random(rounds), []
    for _ in range(rounds):
        name = chance.choice(["kiro.md", "plain.md", "spec-kit.md"])
        lines = (SAMPLES / name).read_text().splitlines(keepends=True)
        piece = "".join(chance.choices(PIECES, k=chance.choice([1, 1, 2])))
        number = chance.randrange(len(lines))
        column = chance.choice([0, 6, chance.randrange(len(lines[number])), -1])
        line = lines[number]
        lines[number] = line[:column] + piece * (50_000 // len(piece)) + line[column:]
        if seconds_to_read(name, "".join(lines)) > 5:
            slow.append((name, piece, number, column))
    assert slow == []


def spoil(value, chance):
    """Replaces or removes one part of the value, at any depth."""
    key = chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if isinstance(value[key], dict | list) and value[key] and chance.random() < 0.85:
        spoil(value[key], chance)
    elif chance.random() < 0.1:
        del value[key]
    else:
        value[key] = json.loads(json.dumps(chance.choice(ODD_VALUES)))


@settings(max_examples=max(200, settings.default.max_examples))
@given(st.sampled_from(["beads.jsonl", "task-master.json"]), st.integers())
def test_any_value_in_any_field_gives_a_sound_graph_or_a_clear_error(name, seed):
    text, chance = (SAMPLES / name).read_text(), random.Random(seed)
    lines = text.splitlines() if name.endswith(".jsonl") else [text]
    assert read(name, text)
    records = [json.loads(line) for line in lines if line]
    for _ in range(chance.randint(1, 3)):
        if records:
            spoil(records, chance)

    added = read(name, "\n".join(map(json.dumps, records)))

    assert len({task.key for task in added}) == len(added)
    for task in added:
        assert task.subject.strip()
        assert b"\0" not in f"{task.subject}{task.description}{task.key}".encode()
        assert set(task.blocked_by) <= {other.id for other in added} - {task.id}
