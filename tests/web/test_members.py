"""A member's transcript, and steering the member from there."""

import threading

import pytest
from playwright.sync_api import expect

from crewpost.model.events.members import MemberSaid, ToolCalled, ToolReturned
from support.model import Say, done, held, shell, team_tool
from support.project import member_text, state_of, tasks_text, until
from support.site import button, type_into


@pytest.mark.agents
def test_a_real_agent_is_followed_interrupted_answered_and_stopped(project, claude, serve, page):
    thinking = threading.Event()
    question = team_tool("send", to="human", text="Which **format**?")
    claude.script("ada", shell("echo THE-$((40 + 2))"), question, held(thinking, Say("Late.")))
    claude.script("ada", *done("It is in `out.csv`:\n\n- one\n- two"), Say("You are welcome."))
    project.write("[limits]\ncost = 2\n" + member_text("ada", "claude") + tasks_text({"a": {}}))
    project.start("--stay", "--allow", "run:*")
    site = serve()
    page.goto(site.at("members/ada"))
    call = page.locator(".tool_called", has_text="echo THE-")
    expect(call.locator(".output")).to_have_text("THE-42")
    expect(call.locator(".output")).to_be_hidden()
    call.locator("summary").click()
    expect(page.locator(".message strong")).to_have_text("format")
    until(lambda: len(claude.requests["ada"]) == 3)

    type_into(page.get_by_label("Message to ada"), "Use CSV.")
    button(page, "Interrupt and send").click()
    expect(page.locator(".member_said li")).to_have_text(["one", "two"])
    assert "Use CSV." in claude.heard("ada")
    expect(call.locator(".output")).to_be_visible()
    thinking.set()

    page.goto(site.link)
    expect(page.locator("#spend")).to_contain_text("% of the cap of $2.00")
    expect(page.locator("#progress")).to_have_text("1 of 1 task completed")
    type_into(page.locator(".need", has_text="Which format?").get_by_label("Reply"), "Thanks.")
    page.keyboard.press("Control+Enter")
    expect(page.locator(".need", has_text="Which format?")).to_have_count(0)
    page.goto(site.at("mail"))
    reply = page.locator(".mail-item", has_text="You are welcome.")
    expect(reply.locator(".receipt")).to_have_text("new")
    page.goto(site.link)
    button(page.locator(".need", has_text="You are welcome."), "Mark as read").click()
    expect(page.locator(".need", has_text="You are welcome.")).to_have_count(0)
    page.goto(site.at("mail"))
    expect(reply).to_have_count(1)
    expect(reply.locator(".receipt")).to_have_text("read")

    page.goto(site.at("tasks/1"))
    page.get_by_text("Steps").click()
    expect(page.locator(".attempt .tool_called").first).to_contain_text("echo THE-")
    expect(page.locator("#fact-cost")).to_contain_text("$")
    page.goto(site.at("members/ada"))
    button(page, "Stop…").click()
    page.get_by_label("End it now").click()
    button(page, "Stop the member").click()
    expect(page.locator("#operations")).to_contain_text("ada has left crew.")
    expect(page.locator("#standing")).to_have_text("left")
    assert state_of("ada") is None


def test_a_long_transcript_is_read_backwards_while_it_grows(each_store, team, ada, bo, serve, page):
    def say(numbers):
        with team.store.ledger.transaction():
            for number in numbers:
                team.history.record(MemberSaid(actor="ada", text=f"Step {number}"))
                team.history.record(MemberSaid(actor="bo", text="Another member's."))

    team.history.record(ToolCalled(actor="ada", tool="Agent", on="slow", call="1"))
    say(range(100))
    team.history.record(ToolReturned(actor="ada", call="1", output="LATE " + "x" * 5_000))
    page.goto(serve().at("members/ada"))
    said = page.locator(".member_said")
    expect(said.last).to_be_in_viewport()
    say([100])
    expect(page.get_by_text("Step 100")).to_be_in_viewport()

    button(page, "Show earlier steps").click()
    page.locator(".tool_called summary").click()
    expect(page.locator(".tool_called .output")).to_contain_text("LATE")
    top = page.evaluate("scrollY")
    say(range(101, 200))
    expect(said.last).to_have_text("Step 199")
    assert page.evaluate("scrollY") == top
    button(page, "Show earlier steps").click()
    expect(said).to_have_text([f"Step {number}" for number in range(200)])
    expect(button(page, "Show earlier steps")).to_have_count(0)
