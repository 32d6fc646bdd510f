"""Reads a backlog from a file, and tells its format from its content."""

import json
from pathlib import Path

from crewpost.backlog import beads, kiro, markdown, plain_checklist, spec_kit, specs, task_master
from crewpost.backlog.checklist import Checklist
from crewpost.backlog.items import Backlog, Progress
from crewpost.errors import BadInput
from crewpost.model import jsontext, limits
from crewpost.vcs import repository

_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_SUFFIXES = (".md", ".markdown", *_JSON_SUFFIXES)
_IN_A_FOLDER = ("tasks.md", "issues.jsonl", "tasks.json", "tasks/tasks.json")
_TOOL_FOLDERS = (".kiro", ".beads", ".taskmaster")
_FORMATS = "Give a Markdown checklist, Beads' issues.jsonl or Task Master's tasks.json."


def is_backlog(name: str) -> bool:
    """Whether the file is a backlog, and not a team file."""
    path = Path(name)
    if path.suffix.lower() in _SUFFIXES or path.is_dir():
        return True
    try:
        return path.suffix.lower() != ".toml" and markdown.has_box(_text_of(path))
    except BadInput:
        return False


def read(name: str, *, tag: str | None = None, skip_optional: bool = False) -> Backlog:
    """`name` may also be the folder in which a tool keeps its backlog. Raises BadInput."""
    try:
        path = _file_at(Path(name))
        backlog = _parse(_text_of(path), path, tag, skip_optional)
    except BadInput as error:
        raise BadInput(f"{name}: {error.cause}", error.remedy) from None
    top = _project_of(path)
    for item in backlog.items:
        item.specs = specs.of_item(item, path, top) if item.progress is Progress.OPEN else ()
    documents = specs.of_backlog(path, backlog.format, top)
    if backlog.format not in ("Beads", "Task Master"):
        documents = (*documents, str(path))
    return backlog._replace(location=str(path), name=str(path.relative_to(top)), specs=documents)


def _file_at(path: Path) -> Path:
    if not path.is_dir():
        return path.resolve()
    for name in _IN_A_FOLDER:
        if (path / name).is_file():
            return (path / name).resolve()
    raise BadInput(f"The folder has none of {', '.join(_IN_A_FOLDER)}.", "Name the file itself.")


def _project_of(path: Path) -> Path:
    """The top of the file's checkout, or else the folder in which the file's tool was set up."""
    holder = next((each.parent for each in path.parents if each.name in _TOOL_FOLDERS), path.parent)
    return repository.top_of(str(holder))


def _text_of(path: Path) -> str:
    try:
        with open(path, encoding="utf-8-sig") as file:
            text = file.read(limits.BACKLOG_LENGTH + 1)
    except OSError as error:
        raise BadInput(f"{error.strerror}.", "Check the path.") from None
    except UnicodeDecodeError:
        raise BadInput("It is not UTF-8.", "Save it as UTF-8.") from None
    if len(text) > limits.BACKLOG_LENGTH:
        raise BadInput(
            f"It has more than {limits.BACKLOG_LENGTH:,} characters.", "Split the backlog."
        )
    return text


def _parse(text: str, path: Path, tag: str | None, skip_optional: bool) -> Backlog:
    if path.suffix.lower() in _JSON_SUFFIXES or text.lstrip().startswith('{"'):
        backlog = _parse_json(text, path, tag)
    else:
        backlog = _parse_checklist(Checklist(markdown.Document(text), skip_optional=skip_optional))
    if tag and backlog.format != "Task Master":
        raise BadInput("Only Task Master's files have tags.", "Leave out --tag.")
    return backlog


def _parse_json(text: str, path: Path, tag: str | None) -> Backlog:
    if path.suffix.lower() in (".jsonl", ".ndjson"):
        return beads.read(text)
    try:
        content = jsontext.decode(text)
    except ValueError as error:
        if isinstance(error, json.JSONDecodeError) and error.msg == "Extra data":
            return beads.read(text)
        raise BadInput(f"It is not valid JSON: {error}.", "Fix that line.") from None
    if not task_master.is_task_file(content):
        raise BadInput("It is JSON, but has no list of `tasks`.", _FORMATS)
    return task_master.read(content, path, tag)


def _parse_checklist(checklist: Checklist) -> Backlog:
    boxes = checklist.document.boxes
    if not boxes:
        found = checklist.warnings()[:1]
        raise BadInput(" ".join(["It has no line like `- [ ] Add an export`.", *found]), _FORMATS)
    outermost = [box for box in boxes if box.parent is None]
    # Spec Kit's files often end with lists of criteria, which may outnumber the tasks.
    if 4 * sum(spec_kit.LINE.match(box.text) is not None for box in boxes) >= len(outermost):
        return spec_kit.read(checklist)
    if 2 * sum(kiro.LINE.match(box.text) is not None for box in outermost) >= len(outermost):
        return kiro.read(checklist)
    return plain_checklist.read(checklist)
