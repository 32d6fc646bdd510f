"""A running `crewpost web`, and what a user does on its pages in Chromium."""

import http.client
import json
import subprocess
from urllib.parse import urlsplit

from playwright.sync_api import expect

from support.project import PROGRAM


class Site:
    def __init__(self, link, port=None, process=None):
        self.link = link
        self.port = port
        self.process = process

    @classmethod
    def start(cls, *flags):
        process = subprocess.Popen(
            [*PROGRAM, "web", "--json", *map(str, flags)],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        announced = json.loads(process.stdout.readline())
        return cls(announced["url"], announced["port"], process)

    def at(self, path):
        """The address of a page, such as `tasks/1` or `mail?search=x`."""
        path, _, query = path.partition("?")
        return self.link.replace("/?", f"/{path}?{query}&" if query else f"/{path}?")

    def request(self, path="", body=None, *, query=None, **headers):
        """The status and the text of a request that no browser makes."""
        address = urlsplit(self.at(path))
        target = f"{address.path}?{address.query if query is None else query}"
        connection = http.client.HTTPConnection(address.netloc)
        connection.request("POST" if body else "GET", target, body and json.dumps(body), headers)
        response = connection.getresponse()
        return response.status, response.read().decode()

    def close(self):
        self.process.kill()
        errors = self.process.communicate()[1]
        assert "Traceback" not in errors, errors


def button(place, name):
    return place.get_by_role("button", name=name, exact=True)


def type_into(field, text):
    field.click()
    field.page.keyboard.type(text)


def tab_to(page, target):
    """Presses Tab until the target has the focus."""
    expect(target).to_be_enabled()
    for _ in range(100):
        if target.evaluate("node => node === document.activeElement"):
            return
        page.keyboard.press("Tab")
    raise AssertionError(f"Tab does not reach {target}.")


def rows_of(diff):
    """Each line of a diff as its old number, its new number and its text."""
    cells = "rows => rows.map(row => [...row.children].map(cell => cell.textContent))"
    rows = diff.locator(".line").evaluate_all(cells)
    return [(int(old) if old else None, int(new) if new else None, text) for old, new, text in rows]
