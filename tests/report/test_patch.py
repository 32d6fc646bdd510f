"""A diff is read into files, hunks and numbered lines."""

import os

from hypothesis import given, settings
from hypothesis import strategies as st

from crewpost.report import commits, patch
from crewpost.report.commits import CommitRange, FileStat
from crewpost.report.patch import LineKind
from crewpost.vcs.git import Git

TRICKY_LINES = [
    "a",
    "b",
    "",
    "-- a/x",
    "++ b/x",
    "@@ -1 +1 @@",
    "diff --git a b",
    "\\",
    "c\r",
    "\f",
]


def last_change(repository):
    return CommitRange(*repository.git("rev-parse", "HEAD^", "HEAD").split())


def parsed(repository):
    content = commits.patch(Git(str(repository.folder)), last_change(repository))
    return patch.parse(content.decode(errors="replace"))


def test_each_kind_of_change_is_read_whatever_the_files_name(repository):
    folder, text = repository.folder, "".join(f"line {n}\n" for n in range(20))
    repository.commit(**{"old name": text, "gone": "bye\n", "script": "true\n"})
    (folder / "old name").rename(folder / 'néw "name"')
    (folder / "gone").unlink()
    (folder / "script").chmod(0o755)
    (folder / "picture").write_bytes(b"\0\1\2")
    (folder / "x b").mkdir()
    (folder / os.fsdecode(b"latin\xe9")).write_text("x\n")
    repository.commit(**{"x b/y": "", "tab\there\nand a line": "x\n", "shared": "one"})

    files = {file.path: file for file in parsed(repository)}
    assert {path: file.status for path, file in files.items()} == {
        "gone": "deleted",
        "latin\ufffd": "added",
        'néw "name"': "renamed",
        "picture": "added",
        "script": "modified",
        "shared": "modified",
        "tab\there\nand a line": "added",
        "x b/y": "added",
    }
    assert files['néw "name"'].old_path == "old name"
    assert (files["script"].old_mode, files["script"].new_mode) == ("100644", "100755")
    assert files["picture"].is_binary
    assert [line.lacks_newline for line in files["shared"].hunks[0].lines] == [False, True]

    change = last_change(repository)
    unchanged = CommitRange(change.new, change.new)
    git = Git(str(folder))
    stats = commits.file_stats(git, [unchanged, change])
    assert (stats[unchanged], {stat.path for stat in stats[change]}) == ([], set(files))
    assert {FileStat("picture", None, None), FileStat("shared", 1, 1)} <= set(stats[change])
    both = commits.patches(git, [change, unchanged])
    assert both == {change: commits.patch(git, change), unchanged: b""}


@settings(max_examples=25)
@given(*[st.lists(st.sampled_from(TRICKY_LINES), max_size=30)] * 2)
def test_each_number_leads_to_its_line_in_the_file(repository, old, new):
    for lines in (old, new):
        repository.commit(shared="".join(f"{line}\n" for line in lines))
    read = [line for file in parsed(repository) for hunk in file.hunks for line in hunk.lines]
    assert all(old[line.old_number - 1] == line.text for line in read if line.old_number)
    assert all(new[line.new_number - 1] == line.text for line in read if line.new_number)
    removed = {line.old_number for line in read if line.kind is LineKind.REMOVED}
    added = {line.new_number for line in read if line.kind is LineKind.ADDED}
    kept = [line for number, line in enumerate(old, 1) if number not in removed]
    assert kept == [line for number, line in enumerate(new, 1) if number not in added]


@given(st.lists(st.sampled_from([*TRICKY_LINES, *'+-\n "é', "diff --git ", "\nrename to ", "\\x"])))
def test_any_text_is_read_without_an_error(pieces):
    text = "".join(pieces)
    assert len(patch.parse(text)) == f"\n{text}".count("\ndiff --git ")
