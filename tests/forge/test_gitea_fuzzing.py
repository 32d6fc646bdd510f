"""A real Gitea's replies are damaged on their way to the client. `test_github.py` has GitHub's."""

import copy
import random
from collections import Counter

import httpx2

from crewpost.errors import CrewpostError
from crewpost.forge import gitea as client
from crewpost.forge.address import Address
from crewpost.forge.connection import Connection
from crewpost.forge.discovery import open_forge
from support.loopback import Answer, LoopbackServer
from support.project import until

ODD_VALUES = [None, True, -1, 0, 10**30, 1.5, "", "\ud800", "\0", "http://[", [], [[]], {}, [{}]]
ODD_COUNTS = ["", "0", "-1", "9" * 30, "\xb2"]


def damaged(value, chance):
    """The value with some of its fields, at any depth, replaced or removed."""
    if chance.random() < 0.02:
        return copy.deepcopy(chance.choice(ODD_VALUES))
    if isinstance(value, list):
        return [damaged(item, chance) for item in value]
    if isinstance(value, dict):
        kept = [key for key in value if chance.random() > 0.01]
        return {key: damaged(value[key], chance) for key in kept}
    return value


def pull_request_with_a_history(hosted, repository):
    repository.git("switch", "--quiet", "--create", "crewpost/crew")
    repository.commit(shared="two\n")
    hosted.git(repository, "push", "--quiet", "origin", "main", "crewpost/crew")
    until(lambda: not hosted.call("GET")["empty"])
    with open_forge(str(repository.folder)) as forge:
        pull = forge.create_pull_request("crewpost/crew", "main", "Count", "The text.")
    line = {"path": "shared", "new_position": 1, "body": "Why?"}
    hosted.call("POST", f"/issues/{pull.number}/comments", body="Talk.")
    hosted.call(
        "POST", f"/pulls/{pull.number}/reviews", event="COMMENT", body="Hm.", comments=[line]
    )
    hosted.call("POST", f"/statuses/{pull.commit}", context="unit", state="failure")
    return pull


def test_any_damaged_reply_gives_a_result_or_a_clear_error(hosted, repository):
    pull = pull_request_with_a_history(hosted, repository)
    waiting, blocker = hosted.open_issue("Waiting", labels=["Bug"]), hosted.open_issue("Blocker")
    owner, name = hosted.name.split("/")
    hosted.call("POST", f"/issues/{waiting}/dependencies", owner=owner, repo=name, index=blocker)
    site, login = hosted.url.removesuffix(f"/{hosted.name}"), f"token {hosted.owner.token}"
    chance, real_replies = random.Random(1), {}

    def relay(request):
        key = request.path, tuple(request.query.items())
        if key not in real_replies:
            url = site + request.path
            real_replies[key] = httpx2.get(
                url, params=request.query, headers={"Authorization": login}
            )
        reply = real_replies[key]
        count = chance.choice(
            [reply.headers.get("x-total-count", "")] * 5 + [chance.choice(ODD_COUNTS)]
        )
        body = damaged(reply.json(), chance) if reply.is_success else None
        return Answer(reply.status_code, body, {"X-Total-Count": count})

    calls = [
        lambda forge: forge.default_branch(),
        lambda forge: [forge.blockers_of(issue) for issue in forge.open_issues(labels=["bug"])],
        lambda forge: forge.pull_request(pull.number),
        lambda forge: forge.comments(pull.number),
        lambda forge: forge.can_write(owner),
        lambda forge: [forge.log_end(result) for result in forge.ci_results(pull.commit)],
    ]
    outcomes = Counter()
    with LoopbackServer(relay) as server:
        address = Address(server.url, owner, name)
        connection = Connection(client.api_url(address), sleep=lambda _: None)
        with client.Gitea(address, connection) as forge:
            for call in calls * 50:
                try:
                    call(forge)
                    outcomes["result"] += 1
                except CrewpostError:
                    outcomes["error"] += 1
    assert outcomes["result"] > 30
    assert outcomes["error"] > 10
