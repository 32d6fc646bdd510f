"""The three real CLIs in one team."""

import pytest

from support.model import Say, done, team_tool, write
from support.project import (
    crewpost,
    events,
    member_text,
    processes_under,
    requests,
    tasks_text,
    until,
)

pytestmark = pytest.mark.agents

RING = {"claude": "codex", "codex": "gemini", "gemini": "claude"}


@pytest.mark.usefixtures(*RING)
def test_they_mail_each_other_and_a_plan_is_rejected_then_approved(project, model, home):
    members = "".join(member_text(name, name, plan=name == "codex") for name in RING)
    tasks = tasks_text({name: {"for": name} for name in RING})
    project.write('[policy]\nallow = ["edit"]\n' + members + tasks)
    model.script("codex", Say("I will rewrite everything."), Say("I will add one file."))
    for name, other in RING.items():
        model.script(name, team_tool("send", to=other, text=f"Greetings from {name}."))
        model.script(name, write(project / f"{name}.txt", "hi"), *done(f"Wrote {name}.txt."))
    run = project.start()
    crewpost("deny", until(requests)[0].id, "--reason", "Too much.")
    crewpost("approve", until(requests)[0].id)
    project.finish(run)
    print(project.progress())
    for name, other in RING.items():
        assert f"Greetings from {name}." in model.heard(other)
        assert (project / f"{name}.txt").exists()
    assert [event["outcome"] for event in events("request_ended")] == ["denied", "allowed"]
    assert processes_under(home) == []
