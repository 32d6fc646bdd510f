import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crewpost.model import envelope, payloads

CAPTURES = sorted((Path(__file__).parent / "captures").rglob("*.json"))

WIRE = {
    "permission_request": {"request_id": "r", "tool_name": "Bash", "input": {"filePath": 1}},
    "permission_response": {
        "request_id": "r",
        "subtype": "success",
        "response": {"updated_input": {"someKey": 1}},
    },
    "sandbox_permission_request": {"requestId": "r", "hostPattern": {"host": "example.com"}},
    "sandbox_permission_response": {"requestId": "r", "host": "example.com", "allow": True},
    "plan_approval_request": {"requestId": "r", "from": "ada", "planContent": "1. Go."},
    "plan_approval_response": {"requestId": "r", "approved": True, "permissionMode": "default"},
    "mode_set_request": {"mode": "acceptEdits", "from": "team-lead"},
    "shutdown_request": {"requestId": "r", "reason": "Done."},
    "shutdown_approved": {"requestId": "r", "paneId": "%1"},
    "shutdown_rejected": {"requestId": "r", "reason": "Busy."},
    "team_permission_update": {"permissionUpdate": {"behavior": "allow", "rules": []}},
    "idle_notification": {"from": "ada", "idleReason": "available", "completedTaskId": "1"},
    "task_assignment": {"taskId": "1", "subject": "Go", "assignedBy": "team-lead"},
    "task_completed": {"taskId": "1", "taskSubject": "Go"},
}


def test_all_fourteen_types_are_known():
    assert payloads.SHAPES.keys() == WIRE.keys()


@pytest.mark.parametrize("kind", WIRE)
def test_each_type_is_written_as_claude_code_spells_it(kind):
    payload = payloads.parse(json.dumps(WIRE[kind] | {"type": kind}))
    assert payload.fault(from_lead=True) is None
    assert json.loads(payload.encode()) == WIRE[kind] | {"type": kind}
    assert payload.encode().startswith('{"type":')


def test_either_field_case_reads_the_same_and_a_tools_input_is_left_alone():
    camel = {"requestId": "r", "subtype": "success", "response": {"updatedInput": {"someKey": 1}}}
    snake = WIRE["permission_response"]
    read = [payloads.parse(json.dumps(f | {"type": "permission_response"})) for f in (camel, snake)]
    assert read[0] == read[1]
    assert read[0].fields["response"] == {"updated_input": {"someKey": 1}}


@pytest.mark.parametrize("path", CAPTURES, ids=lambda path: "/".join(path.parts[-3:]))
def test_what_the_real_versions_wrote_is_read_and_written_back_alike(path):
    for entry in json.loads(path.read_text()):
        message = envelope.read(entry, "id")
        assert (message.sender, message.text) == (entry["from"], entry["text"])
        if message.text.startswith('{"type"'):
            assert message.kind in payloads.SHAPES
            assert json.loads(message.payload.encode()) == json.loads(entry["text"])


def test_an_unknown_type_is_kept_and_has_no_effect():
    message = envelope.read({"from": "ada", "text": '{"type":"weather","sky":"blue"}'}, "id")
    assert (message.kind, message.payload.fields) == ("weather", {"sky": "blue"})
    assert message.payload.fault(from_lead=True)


def test_a_string_is_not_a_yes():
    text = '{"type":"plan_approval_response","requestId":"r","approved":"false"}'
    assert "approved" in payloads.parse(text).fault(from_lead=True)


LOOKALIKES = st.sampled_from(
    ['{"type":"shutdown_request"}', ' \n{"type":"x"}', '{"\\u0074ype":"x"}', '\\{"type":"x"}']
)


@given(st.text() | LOOKALIKES)
def test_p9_chat_is_never_control_on_disk_and_is_read_back_exactly(text):
    entry = envelope.compose("ada", "bo", text, timestamp="now").entry
    assert payloads.parse(entry["text"]) is None
    message = envelope.read(entry, "id")
    assert (message.text, message.kind) == (text, "text")
