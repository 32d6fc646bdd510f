"""A first team file: one for the agents that are installed, or an example."""

import json
import os
from collections.abc import Mapping, Sequence
from importlib import resources
from importlib.resources.abc import Traversable
from pathlib import Path

import msgspec

from crewpost import backends
from crewpost.config import schema
from crewpost.errors import Conflict, NotFound, choices
from crewpost.model import jsontext, limits, names
from crewpost.model.jsontext import Record
from crewpost.sandbox import package_managers
from crewpost.team.team import Team
from crewpost.vcs import repository

FILE = "team.toml"
_SCHEMA_FILE = "team.schema.json"

_HEAD = """\
#:schema ./{schema}
# Check it with `crewpost run team.toml --dry-run`, and run it with `crewpost run team.toml`.
name = "{name}"

# With "worktree", each task is done in a git worktree and merged into the branch crewpost/{name}.
# With "shared", members work in this folder.
workspace = "{workspace}"

# A task counts as completed only if this passes.
# check = "pytest -q"

# In the sandbox, commands and edits need no rule. What else no rule allows, you are asked.
[policy]
allow = {allow}  # also "run:pytest *", "net:docs.python.org"
deny = ["run:git push *"]

# The run stops at these caps. `cost = 20` caps it in US dollars.
[limits]
turns = 100
"""
_AGENT = """
[members.{backend}]
backend = "{backend}"
# count = 2
# prompt = "You write the back end."
# plan = true  # it changes nothing until you have approved its plan
"""
_PROGRAM = """
# None of claude, codex and gemini is on PATH, so this member is a program. It gets each task as
# JSON on standard input, and what it prints is the result.
[members.program]
backend = "command"
command = ["echo", "Done."]
"""
_TASKS = """
[[tasks]]
key = "look"
subject = "Describe this project in five lines"

[[tasks]]
subject = "Suggest the three most useful changes, and make none of them"
after = ["look"]  # it gets that task's result
# for = "{member}"
"""


def write(agents: Sequence[str], folder: str, name: str | None) -> list[str]:
    """Returns the files' names."""
    name = names.check(name, "team") if name else _unused_name(folder)
    workspace = "worktree" if repository.has_commit(folder) else "shared"
    hosts = package_managers.hosts_for(Path(folder), os.environ)
    allow = json.dumps(["edit", *(f"net:{host}" for host in hosts)])
    text = _HEAD.format(schema=_SCHEMA_FILE, name=name, workspace=workspace, allow=allow)
    text += "".join(_AGENT.format(backend=agent) for agent in dict.fromkeys(agents)) or _PROGRAM
    text += _TASKS.format(member=agents[0] if agents else "program")
    files = {FILE: text.encode()}
    if not os.path.lexists(os.path.join(folder, _SCHEMA_FILE)):
        files[_SCHEMA_FILE] = jsontext.encode_indented(json_schema()) + b"\n"
    return _put(files, folder)


def examples() -> dict[str, Traversable]:
    shipped = resources.files("crewpost_examples").iterdir()
    return {each.name: each for each in sorted(shipped, key=str) if each.is_dir()}


def copy_example(name: str, folder: str) -> list[str]:
    example = examples().get(name.strip().lower())
    if example is None:
        raise NotFound(f"There is no example {name!r}.", choices(name, examples(), "examples"))
    return _put({f.name: f.read_bytes() for f in example.iterdir() if f.is_file()}, folder)


def json_schema() -> Record:
    """The team file's JSON Schema, from the tables that check it."""
    shapes = [schema.FileTable, schema.MemberTable, schema.TaskTable, schema.PolicyTable]
    shapes += [schema.Caps, schema.TeamCaps, schema.MergeTable, schema.PriceTable]
    references, defined = msgspec.json.schema_components(shapes)
    _, member, task, policy, caps, team_caps, merge, price = references
    top = defined.pop("FileTable")
    top["properties"] |= {
        "members": {"type": "object", "additionalProperties": member},
        "tasks": {"type": "array", "items": task},
        "policy": policy,
        "limits": team_caps,
        "merge": merge,
    }
    defined["MemberTable"]["properties"] |= {"policy": policy, "limits": caps, "price": price}
    for table in (top, *defined.values()):
        for key, field in table["properties"].items():
            table["properties"][key] = field | {"description": schema.MEANINGS[key]}
    defined["MemberTable"]["properties"]["backend"]["examples"] = list(backends.BUILT_IN)
    dialect = "https://json-schema.org/draft/2020-12/schema"
    return {"$schema": dialect, **top, "title": "A crewpost team file", "$defs": defined}


def _unused_name(folder: str) -> str:
    stem = names.fold(os.path.basename(folder)).strip("-")[: limits.NAME_LENGTH - 8] or "team"
    taken = set(map(names.fold_team, Team.names()))
    numbered = (f"{stem}-{number}" for number in range(2, len(taken) + 2))
    return next(name for name in (stem, *numbered) if names.fold_team(name) not in taken)


def _put(files: Mapping[str, bytes], folder: str) -> list[str]:
    existing = [name for name in files if os.path.lexists(os.path.join(folder, name))]
    if existing:
        raise Conflict(
            f"This folder has {', '.join(existing)} already.",
            "Move that aside, or use another folder.",
        )
    for name, content in files.items():
        with open(os.path.join(folder, name), "xb") as file:
            file.write(content)
    return sorted(files)
