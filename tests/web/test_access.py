"""Who can open the page, and how it reaches a user who is away."""

import os
import re
import signal
import socket
import threading
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from crewpost import Team
from support.model import done, held, shell
from support.project import crewpost, crewpost_json, member_text, state_of, tasks_text, until
from support.site import Site, button


def test_nothing_is_served_without_the_token_the_host_and_the_origin(team, ada, serve):
    site = serve()
    link = urlsplit(site.link)
    asked = team.requests.submit_plan("ada", "A plan.", None)
    allow = {"action": "answer", "key": "1", "id": asked.id, "verdict": "allow"}
    for path, body in [("", None), ("mail", None), ("parts/graph", None), ("actions", allow)]:
        assert site.request(path, body, query="")[0] == 401
        assert site.request(path, body, query="token=guess")[0] == 401
        assert site.request(path, body, Host="example.com")[0] == 403
        assert site.request(path, body, Origin="http://example.com")[0] == 403
    assert site.request("static/guess/main.js")[0] == 401
    for query, origin in [("token=guess", None), (link.query, "http://example.com")]:
        with pytest.raises(InvalidStatus):
            connect(f"ws://{link.netloc}/revisions?{query}", origin=origin, proxy=None).close()
    assert (link.hostname, team.requests.open()) == ("127.0.0.1", [asked])
    assert [site.request("actions", allow)[0] for _ in range(2)] == [200, 400]

    for path in ("tasks/9", "tasks/x", "members/nobody", "tasks?page=x", "mail?before=-1"):
        assert site.request(path)[0] == 404
    assert site.request("actions", {"action": "unknown"})[0] == 400
    assert site.request("colors?commit=--help&path=a")[0] == 400


def test_a_taken_port_and_a_bad_address_are_refused_before_anything_is_done(project):
    project.write(member_text("ada", "command", command=["true"]) + tasks_text({"a": {}}))
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        for words in (["web", "--port"], ["run", project.file, "--web-port"]):
            refusal = crewpost(*words, port, status=1).stderr
            assert f"Another program is using port {port}. Choose another port" in refusal
    assert "cannot be the page's address" in crewpost("web", "--url", "crew.lan", status=1).stderr
    assert Team.names() == []


class PlainProxy(BaseHTTPRequestHandler):
    """Serves the page under /crew, and passes no WebSocket."""

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {k: v for k, v in self.headers.items() if k not in ("Connection", "Upgrade")}
        upstream = HTTPConnection("127.0.0.1", self.server.upstream_port)
        upstream.request(self.command, self.path.removeprefix("/crew"), body, headers)
        response = upstream.getresponse()
        self.send_response_only(response.status if self.path.startswith("/crew/") else 404)
        for name, value in response.getheaders():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(response.read())

    def do_POST(self):
        self.do_GET()


def test_the_page_works_behind_a_proxy_whose_address_is_stated(team, ada, serve, page):
    with ThreadingHTTPServer(("127.0.0.1", 0), PlainProxy) as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.02], daemon=True).start()
        public = f"http://crew.localhost:{proxy.server_port}/crew/"
        site = serve("--url", public)
        proxy.upstream_port = site.port
        assert site.link.startswith(f"{public}?token=")
        page.goto(site.link)
        expect(page.locator("#connection")).to_have_text("Connected")
        plan = team.requests.submit_plan("ada", "Through the proxy.", None)
        button(page, "Allow").click()
        assert until(lambda: team.requests.get(plan.id).decision).allow
        page.get_by_role("link", name="All members").click()
        expect(page.locator("#member-ada")).to_be_visible()
        page.close()
        proxy.shutdown()


def test_a_run_serves_its_page_and_calls_the_user_to_it(project, acp, page, home, monkeypatch):
    monkeypatch.setenv("CREWPOST_NOTIFY", f'echo "$CREWPOST_URL $(cat)" >> {home}/notified')
    thinking = threading.Event()
    acp.script("ada", held(thinking, shell("env > variables")), *done("Done."))
    project.write(member_text("ada", "acp") + tasks_text({"a": {}}))
    run = project.start("--web")
    link, token = re.search(r"http://\S+token=(\S+)", project.progress()).group(0, 1)

    page.context.grant_permissions(["notifications"])
    # A browser under test always has the focus, and its notifications cannot be seen.
    page.add_init_script("""
        document.hasFocus = () => false;
        window.Notification = class extends Notification {
          constructor(...given) {
            super(...given);
            window.raised ??= `${this.title}: ${this.body}`;
          }
        };""")
    # On a busy machine, a run that is still starting may count as stalled, which notifies too.
    until(lambda: acp.requests["ada"] and state_of("ada") == "busy")
    page.goto(link)
    button(page, "Notify me when something needs me").click()
    expect(page.locator("#notify")).to_have_attribute("aria-pressed", "true")
    thinking.set()
    expect(page).to_have_title("(1) crew")
    assert page.evaluate("raised") == "crew needs you: ada asks: Bash: env > variables"
    until(lambda: (home / "notified").exists() and link in (home / "notified").read_text())

    button(page, "Allow").click()
    project.finish(run)
    assert token not in (project / "variables").read_text()
    expect(page.locator("#stale")).to_be_visible()
    expect(page.locator("#run")).to_have_text("ended")


def test_a_run_in_the_background_gives_its_link_and_takes_the_page_along_when_killed(project):
    def is_served():
        try:
            return site.request()[0] == 200
        except ConnectionError:
            return False

    project.write(member_text("ada", "command", command=["true"]))
    started = crewpost_json("run", project.file, "--detach", "--web")
    site = Site(started["url"])
    assert is_served()
    os.kill(started["pid"], signal.SIGKILL)
    until(lambda: not is_served())
