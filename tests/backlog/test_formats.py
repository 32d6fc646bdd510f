"""Each format's items become tasks in the order that the format means."""

import json
import random
import time
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crewpost.backlog import files, importing, wording
from crewpost.errors import BadInput
from crewpost.model import limits

SAMPLES = Path(__file__).with_name("samples")
NAMES = sorted(path.name for path in SAMPLES.iterdir())


def preview(path, **options):
    return importing.preview(files.read(str(path), **options), [])


def graph(path, **options):
    """Each task's key, with the keys of its blockers."""
    tasks = preview(path, **options).added
    keys = {task.id: task.key for task in tasks}
    return {task.key: " ".join(sorted(keys[each] for each in task.blocked_by)) for task in tasks}


def task(path, key):
    return next(task for task in preview(path).added if task.key == key)


def written(name, text):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return path


def test_spec_kit_runs_in_order_but_for_parallel_neighbours_and_stated_dependencies():
    path = SAMPLES / "spec-kit.md"
    assert graph(path) == {
        "T002": "",
        "T003": "T002",
        "T004": "T002",
        "T005": "T003 T004",
        "T006": "T003 T004 T005",  # It names the same file as T005.
        "T007": "T005 T006 T008",
        "T008": "T005 T006",
        "T009a": "T007 T008",
        "T010": "T009a T011",
        "T011": "T009a",
    }
    book = task(path, "T008")
    assert book.subject == "Create the book model in src/book.py, with a title and an ISBN"
    assert book.description.startswith("- [ ] Validate the ISBN\n\nThis is item T008 of")
    assert "Borrow a book > Implementation" in book.description
    assert [warning.partition(",")[0] for warning in preview(path).warnings] == [
        "Line 31 is marked [~]",
        "Line 32 names the dependency 'T099'",
        "Line 45 is not an item of a list",
        "Line 50 has no task id and is in no phase",
    ]


def test_kiro_runs_in_order_and_nothing_waits_for_an_optional_item():
    path = SAMPLES / "kiro.md"
    required = {"item-2.1": "", "item-2.3": "item-2.1", "item-3": "item-2.3", "item-4": "item-3"}
    assert graph(path) == required | {"item-2.2": "item-2.1", "item-3.1": "item-3"}
    assert graph(path, skip_optional=True) == required
    assert task(path, "item-2.1").description.startswith("- Keep them in SQLite\n- _Requirements")
    assert preview(path).warnings == []


def test_kiros_waves_replace_the_order_of_the_file():
    waves = {"waves": [{"id": 0, "tasks": ["1.1", "3.1"]}, {"id": 1, "tasks": ["1.2", "9"]}]}
    text = "- [ ] 1. A\n  - [ ] 1.1 B\n  - [ ] 1.2 C\n- [ ] 2. Checkpoint\n- [ ] 3. D\n  - Do it.\n"
    text += f"  - [ ] 3.1 E\n- [ ] 4. Final checkpoint\n\n```json\n{json.dumps(waves)}\n```\n"
    path = written("tasks.md", text)
    assert graph(path) == {
        "item-1.1": "",
        "item-1.2": "item-1.1 item-3 item-3.1",
        "item-2": "item-1.1 item-1.2",
        "item-3": "",
        "item-3.1": "item-3",
        "item-4": "item-2 item-3 item-3.1",
    }
    assert preview(path).warnings == ["Line 10 begins waves with '9', which is no item."]


def test_a_plain_checklists_items_are_independent_unless_it_says_otherwise():
    assert graph(SAMPLES / "plain.md") == {
        "add-a-csv-export": "quote-commas",
        "quote-commas": "",
        "document-the-export": "add-a-csv-export",
        "übersetze-die-hilfe": "",
        "tag-the-version": "",
        "publish-the-package": "tag-the-version",
    }
    text = "## Phase 1\n- [ ] A1: a\n- [ ] b (after A1)\n## Phase 2\n- [ ] c\n## Later\n- [ ] 7\n"
    assert graph(written("TODO", text)) == {"A1": "", "b": "A1", "c": "A1 b", "item-7": ""}


def test_beads_children_inherit_their_epics_blockers_and_an_epic_is_no_task():
    path = SAMPLES / "beads.jsonl"
    assert list(graph(path).items()) == [
        ("lib-2", ""),
        ("lib-1.1", "lib-2"),
        ("lib-1.2", "lib-2"),
        ("lib-4", "lib-1.1 lib-1.2 lib-2"),
    ]
    for words in ("One table.", "It is stored.", "All about loans."):
        assert words in task(path, "lib-1.1").description
    assert [notice.partition(": ")[2] for notice in preview(path).notices] == [
        "lib-6 (deferred).",
        "lib-7 (for lib-6).",
    ]


def test_task_masters_subtasks_come_before_their_task_and_each_tag_is_a_backlog():
    path = written(".taskmaster/tasks/tasks.json", (SAMPLES / "task-master.json").read_text())
    written(".taskmaster/docs/prd.txt", "The requirements.")
    assert graph(path) == {
        "item-2": "",
        "item-3.2": "item-2",
        "item-3.3": "item-2 item-3.2",
        "item-3": "item-2 item-3.2 item-3.3",
        "item-4": "item-3",
    }
    for words in ("Two weeks.", "Use a fake clock.", "documents: .taskmaster/docs/prd.txt"):
        assert words in task(path, "item-3.2").description
    assert graph(path, tag="mobile") == {"item-1": ""}
    written(".taskmaster/state.json", '{"currentTag": "mobile"}')
    assert graph(".taskmaster") == {"item-1": ""}
    assert graph(written("old.json", '{"tasks": [{"id": 1, "title": "Old"}]}')) == {"item-1": ""}


@pytest.mark.parametrize("name", NAMES)
def test_a_file_as_windows_saves_it_gives_the_same_tasks(name):
    text = (SAMPLES / name).read_text()
    clean = preview(written(name, text))
    assert preview(written(name, "\ufeff" + text.replace("\n", " \r\n") + "\r\n")) == clean


def test_no_break_spaces_count_as_blanks():
    text = (SAMPLES / "spec-kit.md").read_text()
    assert graph(written("pasted.md", text.replace(" ", "\xa0"))) == graph(SAMPLES / "spec-kit.md")


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("a.md", "# Notes\n-[ ] Typo\n", r"no line like .* Line 2 is not an item"),
        ("a.md", "- [ ] T001 A (depends on T002)\n- [ ] T002 B (after T001)", "T001 after T002"),
        ("a.jsonl", '{"id": "a", "title": "A"}\n<<<<<<< HEAD\n', "Line 2 is not a Beads issue"),
        ("a.jsonl", '{"id": "a"}\n', "Line 1 .* field `title`"),
        ("a.jsonl", "", "It has no issues"),
        ("a.json", '{"tasks": [{"id": 1, "title": 2}]}', r"tasks\[0].title"),
        ("a.json", '{"a": {"tasks": []}, "b": {"tasks": []}}', "--tag. The tags are: a, b"),
        ("a.json", '{"name": "package"}', "no list of `tasks`"),
        ("a.json", '{"tasks": [{"\\ud800": 1}]}', "is faulty"),
        ("a.json", "[" * 100_000, "nested more than"),
    ],
    ids=range(10),
)
def test_a_faulty_backlog_is_refused_with_its_name_and_the_place(name, text, words):
    with pytest.raises(BadInput, match=f"^{name}: .*{words}"):
        preview(written(name, text))


def test_a_backlog_past_a_limit_is_refused_quickly():
    phase = "".join(f"- [ ] T{{0}}{number:03} [P] Do {number}\n" for number in range(1_000))
    too_large = {
        "32,000,000 characters": "x" * (limits.BACKLOG_LENGTH + 1),
        "100,000 items": "- [ ] a\n" * (limits.TASKS + 1),
        "500,000 dependencies": f"# One\n{phase.format(1)}# Two\n{phase.format(2)}",
    }
    began = time.process_time()
    for words, text in too_large.items():
        with pytest.raises(BadInput, match=words):
            preview(written("large.md", text))
    assert time.process_time() - began < 10


def test_no_document_but_prose_in_the_project_counts_as_a_spec(repository, home):
    top = repository.folder
    for name in ("docs/export.md", "specs/a/spec.md", "specs/a/contracts/api.yaml", ".env"):
        written(top / name, "Text.")
    written(home / "diary.md", "Private.")
    (top / "specs/a/plan.md").symlink_to(top / ".env")
    (top / "specs/a/research.md").symlink_to(home / "diary.md")
    line = f"- [ ] T001 See [this](../../docs/export.md), [that](../../.env) and {home}/diary.md\n"
    [added] = preview(written(top / "specs/a/tasks.md", line)).added
    documents = ["docs/export.md", "specs/a/spec.md", "specs/a/contracts/api.yaml"]
    assert added.description.endswith(f"these documents: {', '.join(documents)}")
    assert added.source.specs == tuple(str(top / n) for n in [*documents, "specs/a/tasks.md"])


SCRAPS = [
    *("- [ ] ", "- [x] ", "  - [ ]* ", "1. [ ] ", "\n", "\n    ", "\n## Phase 2\n", "```", "<!--"),
    *("T002", "2.1 ", "[P] ", "(depends on T003-T010)", "(depends on 2)", "> ", "\0", "\t", "\r"),
    *('"', "{", "]", "null", "1e999", "\\ud800", '"lib-1"', '"3.2"', "parent-child", "../x.md"),
]


@settings(max_examples=400)
@given(st.sampled_from(NAMES), st.integers())
def test_a_damaged_backlog_gives_a_sound_graph_or_a_clear_error(name, seed):
    chance, text = random.Random(seed), (SAMPLES / name).read_text()
    for _ in range(chance.randint(1, 4)):
        start = chance.randrange(len(text) + 1)
        scrap = chance.choice([chance.choice(SCRAPS), chance.choice(text.split("\n")) + "\n"])
        text = text[:start] + scrap + text[start + chance.choice([0, 0, 1, 30]) :]
    try:
        added = preview(written(name, text)).added
    except BadInput as error:
        assert (error.cause.startswith(f"{name}: "), bool(error.remedy)) == (True, True)  # noqa: PT017
        return
    assert len({task.key for task in added}) == len(added)
    for each in added:
        assert (each.subject.strip() != "", each.key.isdecimal()) == (True, False)
        assert f"{each.subject}{each.description}{each.key}".encode()
        assert set(each.blocked_by) <= {other.id for other in added} - {each.id}


def test_a_sentence_below_a_short_item_is_its_details():
    text = """\
- [ ] Add CSV export
  Put it beside the JSON export,
  and add tests.
- [ ] Document it (depends on "Add CSV export")
"""
    path = written("TODO.md", text)
    assert graph(path) == {"add-csv-export": "", "document-it": "add-csv-export"}
    export = task(path, "add-csv-export")
    assert export.subject == "Add CSV export"
    assert export.description.startswith("Put it beside the JSON export,\nand add tests.")


def test_an_items_own_words_can_be_told_to_the_member_of_another_task():
    path = written("TODO.md", "- [ ] Export\n  As CSV.\n\n  With tests.\n- [ ] Import\n")
    descriptions = [each.description for each in preview(path).added] + ["By hand.\n\nSoon."]
    assert list(map(wording.without_instructions, descriptions)) == [
        *("As CSV.\n\nWith tests.", "", "By hand.\n\nSoon.")
    ]


def test_a_wrapped_item_keeps_its_whole_title_and_can_be_named_by_its_first_line():
    first_line = "Move the sessions and the carts of the shop from their files into"
    text = f"""\
- [ ] {first_line}
  PostgreSQL
- [ ] **Add paging**.
- [ ] Tune it (depends on "{first_line}") (depends on "Add paging")
"""
    move, paging, tune = preview(written("TODO.md", text)).added
    assert move.subject == f"{first_line} PostgreSQL"
    assert set(tune.blocked_by) == {move.id, paging.id}
