"""Typed records and events on their way to JSON and back."""

import importlib
import json
import pkgutil

import pytest

import crewpost
from crewpost import StoreError
from crewpost.model import stored
from crewpost.model.events import catalog
from crewpost.model.records import (
    Activity,
    ControlCommand,
    Deadline,
    MemberState,
    QueueRecord,
    RunningCheck,
)
from crewpost.model.stored import Stored
from crewpost.model.task import Claim, State, Task
from crewpost.model.usage import Usage
from crewpost.system.processes import Process

RECORDS = [
    Activity(MemberState.BUSY, 1.5, Process(7, "boot:1"), usage=Usage(1, cost_usd=0.0)),
    QueueRecord(checks=(RunningCheck("make", ("1", "2"), 1.0, 60.0),), held={"3": "conflict"}),
    Deadline(sender="ada", within=5.0, due=9.0),
    Task("1", "Go", state=State.WORKING, last_claim=Claim("ada", 2.0), paths=("src",)),
]


def descendants(kind):
    return [each for child in kind.__subclasses__() for each in (child, *descendants(child))]


@pytest.mark.parametrize("record", RECORDS, ids=lambda record: type(record).__name__)
def test_a_record_comes_back_from_json_with_its_types(record):
    loaded = stored.load(type(record), json.loads(json.dumps(stored.dump(record))))
    assert (loaded, repr(loaded)) == (record, repr(record))


def test_defaults_are_left_out_and_a_renamed_field_has_its_stored_name():
    assert stored.dump(RECORDS[2]) == {"from": "ada", "within": 5.0, "due": 9.0}


def test_unknown_fields_are_kept_at_every_depth_through_a_change():
    check = {"command": "make", "tasks": [], "started": 1, "limit": 2, "cores": 4}
    raw = {"term": 1, "checks": [check], "later": {"unknown": True}}
    changed = stored.load(QueueRecord, raw).replace(term=2)
    assert stored.dump(changed) == raw | {"term": 2}


@pytest.mark.parametrize(
    ("kind", "raw", "cause"),
    [
        (Usage, {"turns": True}, "'turns', True is not of the type int"),
        (Usage, {"cost_usd": "1"}, "'cost_usd', '1' is not of the type float"),
        (Claim, {"member": "ada"}, "needs the field 'at'"),
        (ControlCommand, {"kind": "dance", "by": "ada"}, "'dance' is not one of"),
        (Task, {"id": "1", "subject": "", "state": "lost"}, "'lost' is not a valid State"),
        (Task, {"id": "1", "subject": "", "paths": "src"}, "'src' is not of the type list"),
        (Task, {"id": "1", "subject": "", "last_claim": 3}, "3 is not of the type dict"),
        (QueueRecord, {"held": {"1": None}}, "'held', None is not of the type str"),
    ],
)
def test_a_wrong_value_is_named_with_its_field(kind, raw, cause):
    with pytest.raises(StoreError) as refusal:
        stored.load(kind, raw)
    assert f"A stored {kind.__name__}" in refusal.value.cause
    assert cause in refusal.value.cause


def test_every_record_and_event_has_fields_that_can_be_read():
    for module in pkgutil.walk_packages(crewpost.__path__, "crewpost."):
        importlib.import_module(module.name)
    kinds = [*descendants(Stored), *catalog.TYPES.values()]
    assert {"Task", "Preparation", "TaskAdded"} <= {kind.__name__ for kind in kinds}
    for kind in kinds:
        absent = dict.fromkeys(kind.json_names)
        assert type(stored.load(kind, {}, **absent)) is kind


def test_a_struct_is_frozen_shares_no_default_and_refuses_a_misspelt_field():
    task = Task("1", "Go")
    assert task.record is not Task("2", "Stop").record
    with pytest.raises(AttributeError, match="frozen"):
        task.subject = "Stop"
    with pytest.raises(TypeError, match="no field 'subjcet'"):
        task.replace(subjcet="Stop")
    with pytest.raises(TypeError, match="too many"):
        Claim("ada", 1.0, None, False, False, "one more")
