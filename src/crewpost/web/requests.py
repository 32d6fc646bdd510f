"""A request as the page shows it. Whoever answers sees all of it."""

import difflib

from crewpost.model import jsontext
from crewpost.model.jsontext import Record
from crewpost.model.plaintext import safe
from crewpost.team.permissions.answers import NETWORK, PLAN
from crewpost.team.permissions.requests import Request

_EDITORS = ("Edit", "Write", "edit", "write_file", "replace")
_LONGEST_COMPARED = 200_000


def picture(request: Request) -> Record:
    shown, rest = request.to_json(), None
    title = shown["tool"] or {PLAN: "Plan", NETWORK: "Network"}[request.kind]
    form = {PLAN: "plan", NETWORK: "host"}.get(request.kind, "command")
    text = request.subject.removeprefix(f"{title}: ")
    if title == "apply_patch":
        form = "diff"
    elif title in _EDITORS and isinstance(given := shown["input"], dict):
        changes, others = _changes(given)
        if changes and sum(len(str(change)) for change in changes) < _LONGEST_COMPARED:
            form, text = "diff", "\n".join(_diff(*change) for change in changes)
            rest = safe(jsontext.encode_text(others)) if others else None
    plain = {key: shown[key] for key in ("id", "from", "since", "deadline")}
    always = safe(shown["always"]) if shown["always"] else None
    return plain | {
        "title": safe(title),
        "form": form,
        "text": safe(text),
        "rest": rest,
        "always": always,
    }


def _changes(given: Record) -> tuple[list[tuple[object, object, object]], Record]:
    """Each as path, old and new, and whatever else the input holds."""
    rest, parts = dict(given), given.get("diffs")
    if isinstance(parts, list) and all(isinstance(part, dict) for part in parts):
        del rest["diffs"]
        return [
            (part.get("path"), part.get("oldText"), part.get("newText")) for part in parts
        ], rest
    for new in ("new_string", "content"):
        if "file_path" in rest and new in rest:
            return [(rest.pop("file_path"), rest.pop("old_string", None), rest.pop(new))], rest
    return [], rest


def _diff(path: object, old: object, new: object) -> str:
    before, after = (str(side).split("\n") if side else [] for side in (old, new))
    return "\n".join([str(path), *list(difflib.unified_diff(before, after, lineterm=""))[2:]])
