"""How a call that succeeded, or mail that came, changes the state. A repeat changes no more."""

import re
from collections.abc import Iterator
from html import unescape

import msgspec

from crewpost.model import names, payloads
from crewpost.model.jsontext import Record
from crewpost.observe.recognizer import SPAWNS, Call
from crewpost.observe.state import Member, State, Task

Events = Iterator[Record]

_MAIL = re.compile(r"<teammate-message ([^\n]*)>\n(.*?)\n</teammate-message>", re.DOTALL)
_ATTRIBUTE = re.compile(r'(\w+)="([^"]*)"')
_TASK_FIELDS = {"subject": "subject", "description": "description", "activeForm": "active_form"}


def apply(state: State, call: Call, result: Record) -> Events:
    given = call.input
    if call.tool == "TeamCreate":
        state.role = "lead"
        yield from show(state, str(result.get("team_name") or given["team_name"]))
    elif call.tool == "TeamDelete":
        if state.shown:
            yield _event("deleted", teamName=state.name)
        for name in state.__struct_fields__:
            setattr(state, name, getattr(State(), name))
    elif call.tool in SPAWNS:
        yield from _spawned(state, call, result)
    elif call.tool == "SendMessage":
        yield from _sent(state, given, result)
    elif call.tool == "TaskCreate":
        created = result["task"] if isinstance(result.get("task"), dict) else result
        task_id = _text(created.get("id"), created.get("taskId"))
        known = state.tasks.get(task_id or "")
        if task_id and not (known and known.subject == given["subject"]):
            # A new team's list begins at 1 again, so the id may be that of an earlier task.
            _delete(state, task_id)
            yield from _update(state, task_id, given, create=True)
    elif call.tool == "TaskUpdate":
        yield from _update(state, str(given["taskId"]), given)
    else:
        yield from _looked(state, result)


def show(state: State, name: str | None) -> Events:
    """The stream has shown a team, perhaps without its name."""
    state.name = state.name or name
    if not state.shown:
        state.shown = True
        yield _event("created", teamName=state.name)
        for task in state.tasks.values():
            yield _event("task:created", task=task)
            yield from _moved(state, task, "pending")


def receive(state: State, text: str) -> Events:
    for head, body in _MAIL.findall(text):
        attributes = {name: unescape(value) for name, value in _ATTRIBUTE.findall(head)}
        sender, payload = attributes.get("teammate_id"), payloads.parse(body)
        yield from show(state, None)
        if payload is None or payload.type not in (*payloads.SHAPES, "teammate_terminated"):
            _wake(state, sender)
            mail = {"to": state.speaker, "content": body, "summary": attributes.get("summary")}
            yield _event("message:received", **{"from": sender}, **mail)
        elif sender:
            yield from _control(state, sender, payload.type, payload.fields)


def settle(state: State, taking: list[Call]) -> Events:
    """At the message after a completion: whoever takes no other task in it is idle."""
    busy = {task.owner for task in state.tasks.values() if task.status == "in_progress"}
    for call in taking:
        if call.input.get("status") == "in_progress":
            task = state.tasks.get(str(call.input.get("taskId")))
            owner = task.owner if task else None
            busy.add(call.input.get("owner") or owner or state.me)
    finishing, state.finishing = state.finishing, []
    for name in finishing:
        if name not in busy:
            yield from _enter(state, name, "idle")


def _spawned(state: State, call: Call, result: Record) -> Events:
    # A named Agent is a plain subagent where there is no team. Only its result tells.
    implied_status = "teammate_spawned" if call.tool == "Task" else None
    if result.get("status", implied_status) == "teammate_spawned":
        state.role = "lead"
        yield from show(state, _text(result.get("team_name"), call.input.get("team_name")))
        member = Member(
            str(result.get("name") or call.input["name"]),
            agent_type=_text(result.get("agent_type"), call.input.get("subagent_type")),
            model=_text(result.get("model"), call.input.get("model")),
            color=_text(result.get("color")),
        )
        yield from _join(state, member)


def _sent(state: State, given: Record, result: Record) -> Events:
    routing = result.get("routing")
    # Only a team's mail is routed.
    if isinstance(routing, dict):
        state.me = _text(routing.get("sender"), state.me)
        state.role = "lead" if state.me == names.LEAD else state.role
        yield from show(state, None)
    if not state.shown or result.get("queuedForAgent"):
        return
    body, to = given.get("message"), given.get("to") or given.get("recipient")
    fields = given | (body if isinstance(body, dict) else {})
    kind, speaker = fields.get("type", "message"), state.speaker
    # Only 2.1.358, which gives an id, refuses a name that is not on the roster.
    confirmed = [to] if "msg_id" in result else []
    for name in result.get("recipients") or confirmed:
        if name not in state.members:
            yield from _join(state, Member(str(name)))
    if kind in ("message", "broadcast"):
        content = body if isinstance(body, str) else given.get("content")
        mail = {"to": to if kind == "message" else None, "content": content}
        yield _event("message:received", **{"from": speaker}, **mail, summary=given.get("summary"))
        for name in [to] if kind == "message" else state.members:
            _wake(state, name)
    else:
        approved = fields.get("approve") is True
        if kind == "shutdown_response":
            kind = "shutdown_approved" if approved else "shutdown_rejected"
        request_id = fields.get("request_id") or result.get("request_id")
        asker = speaker or str(request_id).partition("@")[2]
        yield from _control(
            state, asker, str(kind), {"request_id": request_id, "approved": approved, "to": to}
        )


def _control(state: State, sender: str, kind: str, fields: Record) -> Events:
    if kind == "idle_notification":
        if sender not in state.members:
            yield from _join(state, Member(sender))
        yield from _enter(state, sender, "idle")
    elif kind in ("shutdown_approved", "shutdown_rejected"):
        yield _event("shutdown:response", member=sender, approved=kind == "shutdown_approved")
        if kind == "shutdown_approved":
            yield from _enter(state, sender, "shutdown")
    elif kind == "plan_approval_request":
        yield _event("plan:requested", **{"from": sender}, requestId=fields.get("request_id"))
    elif kind == "plan_approval_response":
        verdict = {"to": fields.get("to") or state.me, "approved": fields.get("approved") is True}
        yield _event(
            "plan:resolved", **{"from": sender}, **verdict, requestId=fields.get("request_id")
        )


def _looked(state: State, result: Record) -> Events:
    """A list or a task that was read shows what the other members have done."""
    listed = result.get("tasks")
    for seen in listed if isinstance(listed, list) else [result.get("task")]:
        if isinstance(seen, dict) and "id" in seen:
            links = {"addBlockedBy": seen.get("blockedBy"), "addBlocks": seen.get("blocks")}
            owner = {"owner": ""} if isinstance(listed, list) else {}
            yield from _update(state, str(seen["id"]), owner | seen | links, create=True)
    if isinstance(listed, list):
        for task_id in state.tasks.keys() - {str(seen.get("id")) for seen in listed}:
            _delete(state, task_id)


def _update(state: State, task_id: str, given: Record, *, create: bool = False) -> Events:
    is_new = task_id not in state.tasks
    if given.get("status") == "deleted":
        _delete(state, task_id)
    if given.get("status") == "deleted" or (is_new and not create):
        return
    task = state.tasks.setdefault(task_id, Task(task_id))
    for stated, name in _TASK_FIELDS.items():
        if isinstance(given.get(stated), str):
            setattr(task, name, given[stated])
    before = task.status
    task.status = str(given.get("status") or before)
    if "owner" in given:
        task.owner = str(given["owner"] or "") or None
    elif given.get("status") == "in_progress" and state.role == "teammate" and not create:
        task.owner = task.owner or state.me
    for blocker in given.get("addBlockedBy") or ():
        _link(state, str(blocker), task_id)
    for blocked in given.get("addBlocks") or ():
        _link(state, task_id, str(blocked))
    if state.shown:
        if is_new:
            yield _event("task:created", task=task)
        yield from _moved(state, task, before)


def _moved(state: State, task: Task, before: str) -> Events:
    if task.status == before:
        return
    member = state.members.get(task.owner or "")
    if task.status == "in_progress":
        yield _event("task:claimed", task=task)
        _wake(state, task.owner)
        state.finishing = [name for name in state.finishing if name != task.owner]
    elif task.status == "completed":
        yield _event("task:completed", task=task)
        if member:
            state.finishing.append(member.name)


def _link(state: State, blocker: str, blocked: str) -> None:
    earlier, later = state.tasks.get(blocker), state.tasks.get(blocked)
    if earlier and blocked not in earlier.blocks:
        earlier.blocks.append(blocked)
    if later and blocker not in later.blocked_by:
        later.blocked_by.append(blocker)


def _delete(state: State, task_id: str) -> None:
    if gone := state.tasks.pop(task_id, None):
        for other in filter(None, map(state.tasks.get, gone.blocks + gone.blocked_by)):
            other.blocks = [each for each in other.blocks if each != task_id]
            other.blocked_by = [each for each in other.blocked_by if each != task_id]


def _join(state: State, member: Member) -> Events:
    known = state.members.get(member.name)
    if member.name != names.LEAD and (known is None or known.status == "shutdown"):
        member.agent_id = f"{member.name}@{state.name}" if state.name else None
        state.members[member.name] = member
        yield _event("member:joined", member=member)


def _wake(state: State, name: object) -> None:
    member = state.members.get(str(name))
    if member and member.status == "idle":
        member.status = "active"


def _text(*stated: object) -> str | None:
    return next((str(value) for value in stated if value), None)


def _enter(state: State, name: str, status: str) -> Events:
    member = state.members.get(name)
    if member and member.status not in (status, "shutdown"):
        member.status = "idle" if status == "idle" else "shutdown"
        yield _event(f"member:{status}", member=member)


def _event(kind: str, **details: object) -> Record:
    return {"type": f"team:{kind}", **msgspec.to_builtins(details)}
