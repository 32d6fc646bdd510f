"""The system's Firefox, driven over WebDriver BiDi with real clicks and key presses.

Playwright needs its own build of Firefox, or a later one than Debian has.
"""

import itertools
import json
import subprocess
from contextlib import contextmanager, suppress

from websockets.sync.client import connect

from support import agents
from support.project import until

TAB, ENTER, ESCAPE, DOWN = "\ue004", "\ue007", "\ue00c", "\ue015"
# Firefox's own services get a proxy that is not there, so that nothing leaves this machine.
_SETTINGS = {
    "network.proxy.type": 1,
    "network.proxy.socks": "127.0.0.1",
    "network.proxy.socks_port": 0,
    "network.proxy.failover_direct": False,
    "network.dns.disabled": True,
}


class CommandFailed(Exception):
    """Firefox has answered a command with an error."""


class Firefox:
    def __init__(self, connection):
        self._connection = connection
        self._ids = itertools.count()
        self.errors = []
        self._call("session.new", capabilities={})
        self._call("session.subscribe", events=["log.entryAdded"])
        self._tab = self._call("browsingContext.create", type="tab")["context"]

    def open(self, address):
        self._call("browsingContext.navigate", context=self._tab, url=address, wait="complete")

    def evaluate(self, expression):
        answer = self._call(
            "script.evaluate",
            expression=f"JSON.stringify(({expression}) ?? null)",
            target={"context": self._tab},
            awaitPromise=False,
        )
        return json.loads(answer["result"]["value"])

    def wait_for(self, selector, text=""):
        shown = f"document.querySelector({json.dumps(selector)})?.innerText"

        def is_shown():
            # A script fails if a link that was clicked replaces the document under it.
            with suppress(CommandFailed):
                found = self.evaluate(shown)
                return found is not None and text in found

        until(is_shown)

    def click(self, selector):
        self.wait_for(f"{selector}:not([aria-disabled], [disabled])")
        node = f"document.querySelector({json.dumps(selector)})"
        self.evaluate(f"{node}.scrollIntoView({{block: 'center'}})")
        box = self.evaluate(f"{node}.getBoundingClientRect()")
        x, y = round(box["x"] + box["width"] / 2), round(box["y"] + box["height"] / 2)
        presses = [{"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp")]
        self._perform("pointer", [{"type": "pointerMove", "x": x, "y": y}, *presses])

    def press(self, keys):
        moves = [{"type": kind, "value": key} for key in keys for kind in ("keyDown", "keyUp")]
        self._perform("key", moves)

    def _perform(self, device, actions):
        source = {"type": device, "id": device, "actions": actions}
        self._call("input.performActions", context=self._tab, actions=[source])

    def _call(self, method, **parameters):
        number = next(self._ids)
        self._connection.send(json.dumps({"id": number, "method": method, "params": parameters}))
        while (message := json.loads(self._connection.recv(60))).get("id") != number:
            if message.get("params", {}).get("level") == "error":
                self.errors.append(message["params"]["text"])
        if message["type"] != "success":
            raise CommandFailed(message)
        return message["result"]


@contextmanager
def firefox(profile):
    profile.mkdir()
    settings = (f"user_pref({json.dumps(k)}, {json.dumps(v)});\n" for k, v in _SETTINGS.items())
    (profile / "user.js").write_text("".join(settings))
    command = [agents.required("firefox-esr"), "--headless", "--no-remote", "--profile", profile]
    with subprocess.Popen(
        [*command, "--remote-debugging-port", "0"],
        env=agents.browser_environment(),
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    ) as process:
        try:
            announced = profile / "WebDriverBiDiServer.json"
            until(lambda: announced.exists() and announced.read_text().endswith("}"), 60)
            port = json.loads(announced.read_text())["ws_port"]
            with connect(f"ws://127.0.0.1:{port}/session", proxy=None) as connection:
                yield Firefox(connection)
        finally:
            process.terminate()
