import json

import pytest

from crewpost import BadInput, Conflict, NotAllowed, NotFound
from support import faults, native


def ask(team, timeout=600, asker="ada"):
    given = {"command": "make"}
    return team.requests.ask(asker, "permission_request", timeout, tool_name="Bash", input=given)


def answers(name):
    return [json.loads(entry["text"]) for entry in native.load(native.inbox(name))]


def consume(member):
    with member.receive():
        pass


def test_native_requests_are_listed_and_answered_by_id_in_any_order(team, ada):
    for number, tool in enumerate(["Bash", "mcp__tracker__list_issues"]):
        fields = {"request_id": f"perm-{number}", "tool_name": tool, "input": {"n": number}}
        native.append("team-lead", "ada", {"type": "permission_request", **fields})
    listed = [request.to_json() for request in team.requests.open()]
    assert [(r["id"], r["from"], r["tool"], r["input"]) for r in listed] == [
        ("perm-0", "ada", "Bash", {"n": 0}),
        ("perm-1", "ada", "mcp__tracker__list_issues", {"n": 1}),
    ]
    team.requests.deny("perm-1", "Not that.")
    team.requests.approve("perm-0")
    head = {"type": "permission_response"}
    assert answers("ada") == [
        head | {"request_id": "perm-1", "subtype": "error", "error": "Not that."},
        head
        | {"request_id": "perm-0", "subtype": "success", "response": {"updated_input": {"n": 0}}},
    ]
    assert {entry["from"] for entry in native.load(native.inbox("ada"))} == {"team-lead"}
    assert team.requests.open() == []


def test_p7_of_many_answers_at_once_exactly_one_counts(team, ada):
    request = ask(team)

    def answer(number):
        try:
            (team.requests.approve if number % 2 else team.requests.deny)(request.id)
        except Conflict:
            return 7

    endings = [wait() for wait in [faults.in_child(lambda n=n: answer(n)) for n in range(8)]]
    assert sorted(endings) == [0] + [7] * 7
    assert len(answers("ada")) == 1


def test_p7_an_overdue_request_is_denied_and_cannot_be_allowed(team, ada):
    request = ask(team, timeout=0)
    assert team.requests.open() == []
    with pytest.raises(Conflict, match="timed out"):
        team.requests.approve(request.id)
    assert [answer["subtype"] for answer in answers("ada")] == ["error"]


def test_p7_a_request_that_claude_codes_lead_answered_is_over(team, ada):
    request = ask(team)
    answer = {"type": "permission_response", "request_id": request.id, "subtype": "success"}
    native.append("ada", "team-lead", answer)
    assert team.requests.open() == []
    with pytest.raises(Conflict):
        team.requests.deny(request.id)
    consume(ada)
    assert team.requests.get(request.id).decision.allow


def test_a_request_stays_open_when_the_leads_mail_is_read_and_pruned(team, ada):
    fields = {"type": "permission_request", "requestId": "r", "toolName": "Bash"}
    native.append("team-lead", "ada", fields)
    ada.send_many([("team-lead", "chat")] * 30)
    consume(team.member("team-lead"))
    assert [request.id for request in team.requests.open()] == ["r"]


def test_p9_neither_the_asker_nor_a_peer_nor_chat_can_answer(team, ada, bo):
    request = ask(team)
    for name in ("ada", "bo"):
        with pytest.raises(NotAllowed):
            team.requests.approve(request.id, by=name)
    answer = {"type": "permission_response", "request_id": request.id, "subtype": "success"}
    native.append("ada", "ada", answer)
    native.append("ada", "bo", answer)
    team.member("team-lead").send("ada", json.dumps(answer))
    consume(ada)
    assert team.requests.open() == [request]
    assert len(list(team.history.events(search="payload_refused"))) == 2


def test_p9_the_lead_cannot_answer_its_own_request(team):
    request = ask(team, asker="team-lead")
    with pytest.raises(NotAllowed, match="its own"):
        team.requests.approve(request.id, by="team-lead")


def test_plans_and_hosts_are_answered_in_their_own_payloads(team, ada):
    plan = {"type": "plan_approval_request", "requestId": "p", "planContent": "1. Go."}
    host = {"type": "sandbox_permission_request", "requestId": "h", "hostPattern": {"host": "a.b"}}
    for payload in (plan, host):
        native.append("team-lead", "ada", payload)
    team.requests.deny("p", "Add tests.")
    team.requests.approve("h")
    rejected, allowed = answers("ada")
    assert (rejected["approved"], rejected["feedback"]) == (False, "Add tests.")
    assert (allowed["requestId"], allowed["host"], allowed["allow"]) == ("h", "a.b", True)
    with pytest.raises(NotFound):
        team.requests.approve("other")


def test_a_note_is_kept_with_the_approval_and_a_long_one_leaves_the_request_open(team, ada):
    request = ask(team)
    with pytest.raises(BadInput, match="limit is 1,000"):
        team.requests.approve(request.id, note="x" * 1_001)
    team.requests.approve(request.id, note="Use staging.")
    assert team.requests.get(request.id).decision.note == "Use staging."
    assert len(answers("ada")) == 1


def test_a_teammate_of_claude_codes_gets_the_note_as_mail_before_the_answer(team, ada):
    config = native.load(native.config())
    config["members"][-1]["backendType"] = "in-process"
    native.config().write_text(json.dumps(config))
    native.append(
        "team-lead", "ada", {"type": "permission_request", "requestId": "r", "toolName": "Bash"}
    )
    team.requests.approve("r", note="Use staging.")
    note, answer = native.load(native.inbox("ada"))
    assert (note["from"], note["text"]) == ("human", "A note with the approval of r: Use staging.")
    assert json.loads(answer["text"])["subtype"] == "success"
