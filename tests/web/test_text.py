"""Agents' text stays text, and every page fits a phone."""

import re
from html import unescape
from html.parser import HTMLParser

from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import expect

from crewpost import Team
from crewpost.model.events.members import MemberSaid, ToolCalled, ToolReturned
from crewpost.web import markup, syntax
from support import native
from support.shell_team import shell_member, write_team

MARK = '<img src=x onerror="window.ran=1">'
HOSTILE = f"{MARK}</pre></textarea><script>window.ran=1</script>\u202e ![a](b) [c](javascript:d)"
LONG_NAME = "a-member-with-a-name-as-long-as-a-name-may-be-" + "x" * 18


def test_hostile_text_is_inert_on_every_page_of_a_phone(project, repository, serve, page, home):
    (home / "hostile").write_text(HOSTILE + "y" * 300 + "\n")
    work = f"cp {home}/hostile '<img src=x>.html'; cat {home}/hostile"
    task = {"description": work, "check": f"cat {home}/hostile; false", "attempts": 1}
    write_team(project, repository, {"a": task}, shell_member(LONG_NAME))
    project.run(status=1)
    team = Team.open("crew")
    ada = team.join("ada")
    team.tasks.add(HOSTILE, HOSTILE, after=[ada.claim(team.tasks.add(HOSTILE))])
    ada.send("human", HOSTILE)
    native.append("ada", HOSTILE, HOSTILE)
    team.back_up()
    team.history.record(MemberSaid(actor="ada", text=f"```{HOSTILE}\n{HOSTILE}\n```\n&#x202e;"))
    team.history.record(ToolCalled(actor="ada", tool=HOSTILE, on=HOSTILE, call="1", input=HOSTILE))
    team.history.record(ToolReturned(actor="ada", call="1", output=HOSTILE))
    write = {"file_path": "<img src=x>", "content": HOSTILE}
    for tool in ("Write", HOSTILE, HOSTILE):
        asked = team.requests.ask("ada", "permission_request", 600, tool_name=tool, input=write)
    team.requests.deny(asked.id, HOSTILE)
    team.requests.submit_plan("ada", HOSTILE + "x" * 500, None)

    site = serve()
    page.set_viewport_size({"width": 360, "height": 700})
    page.emulate_media(color_scheme="dark")
    lists = ["", "tasks", "members", "mail", "requests", "report"]
    for path in [*lists, "tasks/1", "tasks/3", "members/ada"]:
        page.goto(site.at(path))
        page.locator("main details").evaluate_all("all => all.forEach(each => each.open = true)")
        expect(page.locator("[data-source]:not([data-loaded])")).to_have_count(0)
        expect(page.locator("main")).to_contain_text(MARK)
        assert "\u202e" not in page.inner_text("main"), path
        assert page.locator("main :is(img, script), a[href^=javascript]").count() == 0, path
        assert page.evaluate("[window.ran, document.documentElement.scrollWidth]") == [None, 360]
        expect(page.locator("#needs-count")).to_be_in_viewport(ratio=1)
    page.goto(site.at("members"))
    expect(page.locator("#member-list").get_by_text(LONG_NAME)).to_be_in_viewport(ratio=1)
    team.close()


PIECES = ["<b>", "</code>", '"', "&amp;", "[a](b)", "![a](b)", "<http://a>", "[a]: b", "```", "`"]
PIECES += ["python", "\n", "\r\n", "\r", "|", "-:", "# ", "> ", "*", "'''", "/*", "\\", " ", "x"]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=12).map("".join)
FORMATTING = {"p", "br", "hr", "em", "strong", "s", "code", "pre", "span", "blockquote", "li"}
FORMATTING |= {"ul", "ol", "h4", "h5", "h6", "table", "thead", "tbody", "tr", "th", "td"}


class OnlyFormatting(HTMLParser):
    def handle_starttag(self, tag, attributes):
        assert tag in FORMATTING
        assert {name for name, _ in attributes} <= {"class", "start"}


@given(TEXTS)
def test_markdown_only_formats(text):
    OnlyFormatting().feed(markup.markdown(text))


@given(TEXTS, st.sampled_from(["a.py", "a.c", "a.html", "a.md", "a.sh-session", "a.unknown"]))
def test_colours_change_no_line(text, name):
    colored = syntax.ColoredFile(name, text).lines(1, 100).values()
    lines = [line.removesuffix("\r") for line in text.removesuffix("\n").split("\n")]
    assert [unescape(re.sub("</?span[^>]*>", "", str(html))) for html in colored] == lines
