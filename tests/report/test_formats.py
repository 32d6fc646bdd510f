"""Agents' text stays text in every format of the report, and no format shows a secret."""

import re
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from playwright.sync_api import expect, sync_playwright

from crewpost.model.attempt import Outcome
from crewpost.model.task import State
from crewpost.report import html, junit, markdown, model, terminal
from crewpost.report.commits import CommitRange, FileStat
from crewpost.vcs.keywords import without_effects
from support import agents
from support.project import crewpost
from support.shell_team import shell_member, write_team

MARK = "EVIL"
PIECES = [
    *("`", "```", "\n```\n", "~~~", "\n", "\r", "\r\n", "    ", "|", "\\", "*", "# ", "> ", "]]>"),
    *("<script>", "</pre>", "<img src=x>", "<!--", "-->", "&amp;", '"', "![](http://127.0.0.1/)"),
    *("@team", " Fixes #1", "\x1b]0;x\x07", "\x1b[2J", "\0", "\x85", "\u202e", "\u2028", "\ud800"),
    *("\uffff", "\nNeeds you\n"),
]
HOSTILE = st.lists(st.sampled_from(PIECES), max_size=6).map(lambda pieces: MARK.join([*pieces, ""]))
CONTROL = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202e\u2028]")


def task_saying(text, number=1):
    check = model.CheckReport(
        command=text, failure=text, seconds=1, batch=2, flaky=False, output=f"{text}!"
    )
    shared = {"number": 1, "member": text, "seconds": 1, "usage": None, "check": check}
    attempt = model.AttemptReport(
        is_review=True, candidate=None, outcome=Outcome.SENT_BACK, words=f"{text}?", **shared
    )
    candidate = model.CandidateReport(
        number=1, member=text, state="passed", chosen=False, changed_lines=1, branch=text
    )
    texts = ("key", "subject", "author", "result", "reason", "accepted_by", "branch")
    return model.TaskReport(
        id=str(number),
        state=State.FAILED,
        standing="failed",
        waits_for=[],
        commit=None,
        change=CommitRange("a", "b"),
        files=[FileStat(text, 1, 1)],
        remarks=[text],
        check=check,
        attempts=[attempt],
        candidates=[candidate],
        rejections=[model.Rejection(commit="c", reason=text)],
        denials=[model.Denial(text, "1", text, text, [text])],
        usage=None,
        **dict.fromkeys(texts, text),
    )


def report_saying(text, tasks=1):
    need = model.Attention(
        kind=model.Need.STOPPED,
        summary="It stopped.",
        task="1",
        about=text,
        detail=text,
        commands=[model.Suggestion("Carry on", text)],
    )
    change = CommitRange("a", "b")
    return model.Report(
        team=text,
        time="2027-01-01T00:00:00Z",
        running=False,
        stopped=text,
        needs_you=[need] * tasks,
        counts={"failed": tasks},
        usage=None,
        branch=model.BranchReport(name=text, into=text, change=change, commits=1, files=[]),
        queue=model.QueueReport(waiting=[], paused=text),
        tasks=[task_saying(text, number) for number in range(1, tasks + 1)],
        members=[],
        denials=[],
    )


def markdown_shape(text):
    """Every token, with the content of those that are not code."""
    blocks = MarkdownIt().enable("table").parse(text)
    tokens = [token for block in blocks for token in block.children or [block]]
    is_code = ("code_inline", "fence")
    return [(each.type, "" if each.type in is_code else each.content) for each in tokens]


@settings(max_examples=150)
@given(HOSTILE)
def test_no_text_changes_the_structure_of_any_format(text):
    report, harmless = report_saying(f"{text}x"), report_saying("x")
    rendered = {
        form: (render(report), render(harmless))
        for form, render in {
            "text": terminal.render,
            "markdown": markdown.render,
            "html": lambda report: html.render(report, None),
            "junit": junit.render,
        }.items()
    }
    for hostile, _ in rendered.values():
        assert not CONTROL.search(hostile.encode().decode())
    shapes = {
        "text": lambda text: len(re.findall(r"^(?!    \|)", text, re.MULTILINE)),
        "markdown": markdown_shape,
        "html": lambda text: re.findall("<[^>]*>", text),
        "junit": lambda text: [each.tag for each in ElementTree.fromstring(text).iter()],
    }
    for form, (hostile, plain) in rendered.items():
        assert shapes[form](hostile) == shapes[form](plain), form
    assert "Fixes #1" not in rendered["markdown"][0]


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("Fixes #12, closes: o/r#3", "Fixes (see) #12, closes: (see) o/r#3"),
        ("resolved https://h/o/r/issues/4", "resolved (see) https://h/o/r/issues/4"),
        ("Tidy up [skip ci]", "Tidy up (skip ci)"),
        ("Fix the prefix #3 and close it", "Fix the prefix #3 and close it"),
    ],
)
def test_words_that_a_forge_acts_on_are_reworded(text, shown):
    assert without_effects(text) == shown


@pytest.mark.parametrize("tasks", [1, 30, 3_000])
def test_markdown_keeps_to_its_size_and_names_every_task_that_it_can(tasks):
    text = markdown.render(report_saying("é" * 150, tasks), 60_000)
    named = len(re.findall(r"^(###|-) Task \d+", text, re.MULTILINE))
    assert len(text.encode()) <= 60_000
    assert named == tasks or (named > 40 and f"{tasks - named:,} more are left out" in text)


def test_no_format_shows_a_secret(project, repository, monkeypatch):
    (project / ".gitignore").write_text("settings.ini\n")
    (project / ".worktreeinclude").write_text("settings.ini\n")
    (project / "settings.ini").write_text("db_password = from-a-file-123\n")
    tell = "echo $API_KEY; cat settings.ini; printf 'ghp_%036d postgres://u:%s@h' 7 pw$((40+2))"
    tasks = {
        "said": tell,
        "gave-up": f"({tell}) >&2; exit 1",
        "checked": {"description": "touch a", "check": f"{tell}; false"},
        "wrote": "echo $API_KEY > leak",
        "reviewed": {"description": "echo $API_KEY", "reviewer": "worker"},
    }
    write_team(project, repository, tasks, shell_member("worker", count=2))
    monkeypatch.setenv("API_KEY", "from-a-variable-123")
    project.run(status=1)
    monkeypatch.delenv("API_KEY")
    for flags in ("--json", "--all", "--format=markdown", "--format=html", "--format=junit"):
        text = crewpost("report", flags).stdout
        assert "[secret]" in text
        assert re.findall("from-a-|ghp_0|pw42", text) == [], flags


def test_the_html_file_shows_diffs_in_a_browser_and_loads_nothing(project, repository, tmp_path):
    markup = "<img src=loaded.png onerror=alert(1)></table><script>alert(2)</script>"
    tasks = {
        "markup": f"echo '{markup}' >> shared; echo '{markup}'; echo '\033[2J' > '<b>'",
        "large": "printf '%6000s' | tr ' ' '\\n' > large",
        **{f"more-{number}": "true" for number in range(19)},
        "failed": {"description": "echo unmerged > draft", "check": "false", "attempts": 1},
    }
    write_team(project, repository, tasks)
    project.run(status=1)
    file = tmp_path / "report.html"
    file.write_text(crewpost("report", "--format", "html").stdout)

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=agents.required("chromium"), env=agents.browser_environment()
        )
        page, loaded = browser.new_page(), []
        page.on("request", lambda request: loaded.append(request.url))
        page.goto(file.as_uri())
        expect(page.get_by_text("+unmerged")).to_be_hidden()
        page.get_by_role("link", name="Do failed").click()
        expect(page.get_by_text("+unmerged")).to_be_visible()
        page.get_by_text("Do markup").click()
        expect(page.locator("tr.added", has_text=markup)).to_have_text(f"2+{markup}")
        expect(page.locator("#task-2")).to_contain_text("Run crewpost diff 2")
        assert (loaded, page.locator("img, script, b").count()) == ([file.as_uri()], 0)
