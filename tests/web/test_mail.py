"""Writing and searching mail on the page."""

from playwright.sync_api import expect

from support import native
from support.project import crewpost, until
from support.site import button, type_into


def test_a_draft_goes_to_the_member_it_was_written_to_or_to_nobody(team, ada, bo, serve, page):
    page.goto(serve().at("mail"))
    message, to = page.get_by_label("Message", exact=True), page.get_by_label("To", exact=True)
    type_into(message, "Only for ada.")
    page.keyboard.press("Tab")
    page.keyboard.type("ada")
    crewpost("stop", "ada", "--force")
    expect(to.locator(":checked")).to_have_text("ada (has left)")
    button(page, "Send").click()
    expect(page.locator("#compose output")).to_contain_text("no member 'ada'")
    page.reload()
    expect(message).to_have_value("Only for ada.")
    expect(to).to_have_value("")
    assert bo.peek() == []

    to.focus()
    page.keyboard.type("Every")
    button(page, "Send").click()
    expect(page.locator(".mail-item header").first).to_contain_text("you to team-lead, bo")
    assert [each.text for each in bo.peek()] == ["Only for ada."]
    expect(page.locator(".mail-item .name", has_text="bo")).to_have_css("color", "rgb(22, 113, 60)")


def test_a_slow_or_lost_answer_costs_no_typed_text_and_doubles_no_message(team, ada, serve, page):
    def next_held():
        until(lambda: page.wait_for_timeout(1) or held)
        return held.pop()

    held = []
    page.route("**/actions?*", lambda route: held.append(route))
    page.goto(serve().at("members/ada"))
    message = page.get_by_label("Message to ada")
    type_into(message, "First.")
    page.keyboard.press("Control+Enter")
    lost = next_held()
    assert lost.fetch().ok
    lost.abort()
    expect(page.locator("#compose output")).to_contain_text("may not have been done")

    page.keyboard.press("Control+Enter")
    page.keyboard.type("Second, typed meanwhile.")
    next_held().continue_()
    expect(page.locator("#compose output")).to_have_text("Sent to ada.")
    expect(message).to_have_value("Second, typed meanwhile.")
    assert [each.text for each in ada.peek()] == ["First."]


def test_new_mail_moves_neither_the_scroll_position_nor_the_selection(team, ada, bo, serve, page):
    ada.send_many(("bo", f"Message{n}") for n in range(30))
    page.goto(serve().at("mail"))
    oldest = page.get_by_text("Message0", exact=True)
    oldest.dblclick(position={"x": 10, "y": 10})
    place = oldest.bounding_box()
    ada.send_many(("bo", f"Later{n}") for n in range(5))
    expect(page.locator(".mail-item").first).to_contain_text("Later4")
    assert page.evaluate("getSelection().toString()") == "Message0"
    assert abs(oldest.bounding_box()["y"] - place["y"]) < 2


def test_the_search_finds_all_that_was_written_with_its_true_receipt(
    each_store, team, ada, bo, serve, page
):
    old = ada.send("bo", "The oldest request.")
    ada.send_many(("bo", f"Request {n}") for n in range(70))
    with bo.receive():
        pass
    bo.acknowledge(old.id)
    ada.send("bo", "An unread request.")
    team.requests.ask("ada", "permission_request", 600, tool_name="Bash", input={"command": "ls"})
    site = serve()
    page.goto(site.at("mail"))
    page.keyboard.press("/")
    page.keyboard.type("REQUEST ada")
    for shown in (30, 60):
        expect(page.locator("#mail ol[id$='ada'] .mail-item")).to_have_count(shown)
        button(page, "Show earlier matches").click()
    receipts = ["queued", *["handled"] * 70, "acknowledged"]
    expect(page.locator(".mail-item .receipt")).to_have_text(receipts)

    page.keyboard.press("/")
    page.keyboard.press("Control+a")
    page.keyboard.type("tool_name")
    expect(page.locator("#mail")).to_contain_text("No message has the words “tool_name”")
    site.process.kill()
    page.keyboard.press("Control+a")
    page.keyboard.type("oldest")
    expect(page.locator("#search output")).to_contain_text("Nothing was searched.")
    expect(page.locator("#mail")).not_to_contain_text("oldest")


def test_a_long_message_can_be_read_to_its_end(team, ada, bo, serve, page):
    ada.send("bo", "word " * 5_000 + "THE-END")
    page.goto(serve().at("mail"))
    page.locator(".mail-item summary").click()
    expect(page.get_by_text("THE-END")).to_be_visible()


def test_a_failure_keeps_the_output_that_it_quotes(team, ada, serve, page):
    output = "The check failed.\n____ test_sum ____\n\n>       assert a * b * c\n\nE   TypeError"
    native.append("team-lead", "ada", {"type": "idle_notification", "failureReason": output})
    team.back_up()
    page.goto(serve().at("mail"))
    expect(page.locator(".mail-item header")).to_contain_text("ada reports a failure to team-lead")
    page.locator(".mail-item summary").click()
    assert page.locator(".mail-item .output").inner_text() == output


def test_mail_is_sent_from_the_eighth_open_tab(team, ada, serve, tabs):
    site = serve()
    for _ in range(8):
        page = tabs.new_page()
        page.goto(site.at("members/ada"))
        expect(page.locator("#connection")).to_have_text("Connected")
    type_into(page.get_by_label("Message to ada"), "Hello.")
    button(page, "Send").click()
    assert until(ada.peek)[0].text == "Hello."
    expect(tabs.pages[0].locator(".incoming")).to_contain_text("Hello.")
