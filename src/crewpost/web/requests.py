"""A request as the page shows it. Whoever answers sees all of it."""

import difflib

from crewpost.protocol.jsontext import Record
from crewpost.protocol.plaintext import safe
from crewpost.team.answers import NETWORK, PLAN
from crewpost.team.requests import Request

_LONGEST_COMPARED = 200_000


def picture(request: Request) -> Record:
    shown = request.to_json()
    given = shown["input"] if isinstance(shown["input"], dict) else {}
    title, _, text = request.subject.partition(": ")
    form = {PLAN: "plan", NETWORK: "host"}.get(request.kind, "command")
    exact = None
    if diff := _diff(given):
        form, text, exact = "diff", diff, safe(text)
    elif text.lstrip().startswith(("*** Begin Patch", "apply_patch")):
        form = "diff"
    timing = {key: shown[key] for key in ("id", "kind", "from", "since", "deadline")}
    return timing | {"title": safe(title), "form": form, "text": safe(text), "exact": exact}


def _diff(given: Record) -> str | None:
    if isinstance(given.get("diffs"), list):
        parts = (part for part in given["diffs"] if isinstance(part, dict))
        changes = [(part.get("path"), part.get("oldText"), part.get("newText")) for part in parts]
    elif "file_path" in given and given.keys() & {"new_string", "content"}:
        new = given.get("new_string", given.get("content"))
        changes = [(given["file_path"], given.get("old_string"), new)]
    else:
        return None
    lines: list[str] = []
    for path, old, new in changes:
        if len(str(old)) + len(str(new)) > _LONGEST_COMPARED:
            return None
        sides = str(old or "").split("\n") * bool(old), str(new or "").split("\n")
        lines += [str(path), *list(difflib.unified_diff(*sides, lineterm=""))[2:]]
    return "\n".join(lines)
