"""Lines in the form of Claude Code's stream."""

import json
import uuid


def _line(kind, content, **more):
    return json.dumps(
        {"type": kind, "uuid": str(uuid.uuid4()), "message": {"content": content}, **more}
    )


def said(text):
    return _line("assistant", [{"type": "text", "text": text}])


def call(tool, given, result=None, error=False):
    call_id = uuid.uuid4().hex
    answer = {"type": "tool_result", "tool_use_id": call_id, "is_error": error, "content": ""}
    return [
        _line("assistant", [{"type": "tool_use", "id": call_id, "name": tool, "input": given}]),
        _line("user", [answer], tool_use_result=result or {"success": True}),
    ]


def incoming(sender, body):
    text = body if isinstance(body, str) else json.dumps(body)
    return _line("user", f'<teammate-message teammate_id="{sender}">\n{text}\n</teammate-message>')


def a_teams_life():
    approval = {"type": "plan_approval_response", "request_id": "p", "approve": True}
    return [
        *call("TeamCreate", {"team_name": "crew"}),
        *call("TaskCreate", {"subject": "Write"}, {"task": {"id": "1"}}),
        *call("TaskCreate", {"subject": "Test"}, {"task": {"id": "2"}}),
        *call("Task", {"team_name": "crew", "name": "ada"}, {"status": "teammate_spawned"}),
        *call("TaskUpdate", {"taskId": "2", "addBlockedBy": ["1"]}),
        *call("SendMessage", {"type": "message", "recipient": "ada", "content": "Begin."}),
        incoming("ada", {"type": "plan_approval_request", "requestId": "p", "planContent": "So."}),
        *call("SendMessage", {"to": "ada", "message": approval}),
        *call("TaskUpdate", {"taskId": "1", "status": "in_progress", "owner": "ada"}),
        *call("TaskUpdate", {"taskId": "1", "status": "completed"}),
        said("Good."),
        incoming("ada", "Written."),
        incoming("ada", {"type": "shutdown_approved", "requestId": "s"}),
        *call("TeamDelete", {}),
    ]
