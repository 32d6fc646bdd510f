"""The page, in Chromium."""

import http.client
import json
import subprocess
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from support import agents, native, stream
from support.model import done, shell
from support.project import PROGRAM, member_text, requests, tasks_text, until

HOSTILE = '<img src=x onerror="window.ran=1"></pre><script>window.ran=1</script>\u202e'


@pytest.fixture
def serve():
    servers = []

    def start(*flags):
        servers.append(
            subprocess.Popen([*PROGRAM, "web", "--json", *flags], stdout=subprocess.PIPE)
        )
        return json.loads(servers[-1].stdout.readline())["url"]

    yield start
    for server in servers:
        server.kill()
        server.communicate()


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=agents.required("chromium"), env=agents.browser_environment()
        )
        page, faults = browser.new_page(), []
        page.on("pageerror", lambda error: faults.append(error))
        expect.set_options(timeout=20_000)
        yield page
        browser.close()
    assert faults == []


def test_a_waiting_agent_is_allowed_by_a_click_and_denied_from_the_keyboard(
    project, acp, serve, page
):
    project.write(member_text("ada", "acp") + tasks_text({"a": {}}))
    acp.script("ada", shell("touch yes"), shell("touch no"), *done("All done."))
    run = project.start()
    until(requests)
    page.goto(serve())
    expect(page.locator("#requests")).to_contain_text("touch yes")
    page.get_by_role("button", name="Allow", exact=True).click()
    expect(page.locator("#requests")).to_contain_text("touch no")
    expect(page.get_by_role("button", name="Deny")).to_be_enabled()
    page.get_by_label("Reason for denying").press_sequentially("Not that.")
    page.keyboard.press("Enter")
    project.finish(run)
    assert [(project / name).exists() for name in ("yes", "no")] == [True, False]
    assert "Not that." in acp.heard("ada")
    expect(page.locator("#totals")).to_contain_text("1 of 1 task completed")
    expect(page.locator("#members")).to_contain_text("All done.")
    expect(page.locator("#timeline .bar")).to_have_count(3)


def test_feedback_on_a_plan_is_typed_corrected_and_sent_with_the_keyboard(team, ada, serve, page):
    plan = team.requests.submit_plan("ada", "Rewrite everything.", None)
    page.goto(serve())
    deny = page.get_by_role("button", name="Deny")
    expect(deny).to_be_enabled()
    page.get_by_label("Reason for denying").click()
    page.keyboard.type("Only src/api!")
    page.keyboard.press("Backspace")
    page.keyboard.press("Shift+Tab")
    expect(deny).to_be_focused()
    page.keyboard.press("Space")
    assert until(lambda: team.requests.get(plan.id).decision).reason == "Only src/api"


def test_a_member_and_its_mail_have_the_members_colour(team, ada, bo, serve, page):
    bo.send("ada", "Hello.")
    page.goto(serve())
    for name in (page.locator("#members h3", has_text="bo"), page.locator("#mail b")):
        expect(name).to_have_css("color", "rgb(24, 117, 63)")


def test_mail_is_sent_searched_and_given_its_receipt(team, ada, bo, serve, page):
    bo.send("ada", "About the schema.")
    page.goto(serve())
    page.get_by_label("To", exact=True).select_option("ada")
    page.get_by_label("Message", exact=True).press_sequentially("From the page.")
    page.get_by_role("button", name="Send").click()
    expect(page.locator("#mail li").first).to_contain_text("queuedFrom the page.")
    with ada.receive() as messages:
        assert (messages[1].sender, messages[1].text) == ("human", "From the page.")
    expect(page.locator("#mail li").first).to_contain_text("handled")
    page.get_by_label("Search the mail").press_sequentially("SCHEMA bo")
    expect(page.locator("#mail li > p")).to_have_text(["About the schema."])


def test_it_follows_the_board_and_catches_up_after_a_lost_connection(team, ada, serve, page):
    page.route("**/events*", lambda route: route.abort(), times=2)
    page.goto(serve())
    expect(page.locator("#link")).to_contain_text("Reconnecting")
    first = team.tasks.add("While it was away")
    expect(page.locator("#board")).to_contain_text("While it was away")
    team.tasks.add("Second", after=[first])
    team.tasks.add("Beside them", after=[first])
    ada.claim(first)
    expect(page.locator("#graph g.critical")).to_have_count(2)
    expect(page.locator("#members")).to_contain_text("#1 While it was away")


def test_hostile_text_is_inert_and_the_page_fits_a_phone(team, ada, serve, page):
    native.edit(native.config(), leadSessionId="a-session")
    team.tasks.add(HOSTILE, after=[ada.claim(team.tasks.add(HOSTILE))])
    native.append("ada", HOSTILE, HOSTILE, read=True)
    edit = {"file_path": HOSTILE, "old_string": "old", "new_string": HOSTILE}
    grants = [{"type": "setMode", "mode": "acceptEdits"}]
    for tool, given in (("Edit", edit | {"replace_all": True}), (HOSTILE, edit)):
        fields = {"tool_name": tool, "input": given, "permission_suggestions": grants}
        team.requests.ask("ada", "permission_request", 600, **fields)
    team.requests.submit_plan("ada", HOSTILE + "x" * 500, None)
    page.set_viewport_size({"width": 375, "height": 700})
    page.goto(serve())
    for part in ("#requests .added", "#members", "#board", "#graph", "#timeline", "#mail"):
        expect(page.locator(part)).to_contain_text("<img src=x")
    for granted in ("replace_all", "acceptEdits"):
        expect(page.get_by_text(granted).first).to_be_visible()
    assert page.locator("img").count() == 0
    assert page.evaluate("[window.ran, document.documentElement.scrollWidth]") == [None, 375]
    assert "\u202e" not in page.inner_text("main")


def test_an_overheard_team_is_shown_as_its_stream_grows(home, serve, page):
    (file := home / "stream").touch()
    page.goto(serve("--observe", file))
    expect(page.locator("#problem")).to_contain_text("no team yet")
    file.write_text("\n".join(stream.a_teams_life()) + "\n")
    expect(page.locator("#mail")).to_contain_text("Written.")
    expect(page.locator("#members")).to_contain_text("adastopped")
    expect(page.locator("#compose")).to_be_hidden()


def test_nothing_is_served_without_the_token_the_host_and_the_origin(team, ada, serve):
    link = urlsplit(serve())
    asked = team.requests.submit_plan("ada", "A plan.", None)

    def status(method, path, query=link.query, **headers):
        connection = http.client.HTTPConnection(link.netloc)
        body = json.dumps({"team": "crew", "id": asked.id, "allow": True})
        connection.request(method, f"{path}?{query}", body, headers)
        return connection.getresponse().status

    for method, path in [("GET", "/"), ("GET", "/events"), ("GET", "/mail"), ("POST", "/answer")]:
        assert status(method, path, "") == status(method, path, "token=guess") == 401
        assert status(method, path, Host="example.com") == 403
        assert status(method, path, Origin="http://example.com") == 403
    assert (link.hostname, team.requests.open()) == ("127.0.0.1", [asked])
    assert [status("POST", "/answer") for _ in range(2)] == [200, 400]
