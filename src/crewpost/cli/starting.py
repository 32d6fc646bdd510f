"""Getting started: `crewpost` alone, `init`, `schema`, `completion`, and the hooks' own `hook`."""

import argparse
import os
import shutil
from contextlib import closing

from crewpost.cli import output, status
from crewpost.cli.command import FAILED, Command, Options, argument, switch
from crewpost.cli.teams import offer_to_resume
from crewpost.errors import CrewpostError
from crewpost.hooks import quick
from crewpost.model import jsontext
from crewpost.model.jsontext import Record
from crewpost.model.names import HUMAN
from crewpost.model.records import MemberState
from crewpost.team.team import Team

_VENDORS = ("claude", "codex", "gemini")
_MOST_TEAMS = 20
_FIRST_STEPS = {
    'crewpost run tasks.md --check "pytest -q"': "have your agents work through a checklist",
    'crewpost run --goal TEXT --check "pytest -q"': "or have a model split a goal into tasks",
    "crewpost report": "afterwards, see what happened to each task",
    "crewpost land": "merge the team's work into your branch",
    "crewpost init": "write a team file, to choose members and rules",
}


def welcome(_: Options) -> None:
    names, rows, steps = Team.names(), [], {}
    for name in names[-_MOST_TEAMS:]:
        try:
            with closing(Team.open(name)) as team:
                state = team.status()
        except CrewpostError:
            rows.append((name, "unreadable", ""))
            steps["crewpost doctor"] = "find what is wrong"
            continue
        live = state["running"] or any(
            m["state"] in (MemberState.BUSY, MemberState.RUNNING) for m in state["members"]
        )
        rows.append((name, "running" if live else "not running", status.progress(state)))
        if state["requests"]:
            waiting = output.counted(len(state["requests"]), "request")
            steps[f"crewpost requests --team {name}"] = f"answer {waiting}"
        if unread := state["unread"].get(HUMAN):
            steps[f"crewpost read --team {name}"] = f"read {output.counted(unread, 'message')}"
        if live:
            steps[f"crewpost status {name}"] = "see who is doing what"
        elif state["tasks"]["completed"] or state["failed"]:
            steps[f"crewpost report --team {name}"] = "see what happened to each task"
    if os.path.exists("team.toml"):
        steps["crewpost run team.toml"] = "run the team in this folder"
    elif not steps:
        steps |= _FIRST_STEPS
    if len(names) > _MOST_TEAMS:
        steps["crewpost teams"] = f"list all {len(names):,} teams"
    steps["crewpost --help"] = "list the commands"
    teams = f"Teams:\n{output.indented(output.table(rows))}" if rows else offer_to_resume()
    teams = teams or "There are no teams yet."
    output.show(f"{teams}\n\nNext:\n{output.indented(output.table(steps.items()))}")


def init(options: Options) -> int:
    from crewpost.config import starter

    agents = options.only or [name for name in _VENDORS if options.remove or shutil.which(name)]
    if options.example and (options.remove or options.no_file or options.only or options.team):
        options.usage_error("--example goes with none of --remove, --no-file, --only and --team")
    if options.no_hooks and (options.remove or options.no_file):
        options.usage_error("--no-hooks with --remove or --no-file leaves nothing to do")
    files: list[str] = []
    if options.example:
        files = starter.copy_example(options.example, os.getcwd())
    elif not (options.remove or options.no_file or os.path.exists(starter.FILE)):
        files = starter.write(agents, os.getcwd(), options.team)
    hooks, lines = _install_hooks([] if options.example or options.no_hooks else agents, options)
    if files:
        run = f"`crewpost run {starter.FILE}`"
        then = f"Try it with {run}." if options.example else f"Put in your tasks, then {run}."
        if (options.example or "").strip().lower() == "panel":
            then = f"Try it with `crewpost ask QUESTION --file {starter.FILE}`."
        lines.append(f"Wrote {', '.join(files)}. {then}")
    idle = "There were no hooks." if options.remove else "There was nothing to write or install."
    if not agents:
        idle += f" None of {', '.join(_VENDORS)} is on PATH."
    failed = any("error" in hook for hook in hooks)
    text = "\n".join(lines) if lines or failed else idle
    output.result(options.json, {"files": files, "hooks": hooks}, text)
    return FAILED if failed else 0


def _install_hooks(agents: list[str], options: Options) -> tuple[list[Record], list[str]]:
    from crewpost.hooks import install, vendors

    done: list[Record] = []
    lines = []
    for name in agents:
        vendor = vendors.all_vendors()[name]
        try:
            changed = install.apply(name, vendor, remove=options.remove)
        except CrewpostError as error:
            output.warn(str(error))
            done.append({"cli": name, "file": vendor.file, "error": str(error)})
            continue
        done.append({"cli": name, "file": vendor.file, "changed": changed})
        if not options.remove:
            verb = "are now" if changed else "were"
            lines.append(f"The hooks {verb} in {vendor.file}. {vendor.note}".rstrip())
        elif changed:
            lines.append(f"Took the hooks out of {vendor.file}.")
    return done, lines


def schema(_: Options) -> None:
    from crewpost.config import starter

    output.show(jsontext.encode_indented(starter.json_schema()).decode())


def completion(options: Options) -> None:
    import shtab

    from crewpost import backends
    from crewpost.cli import main
    from crewpost.config import starter
    from crewpost.team.permissions.modes import MODES

    # The parsers do not list these choices, because the library's own refusal says more.
    kinds = list(backends.BUILT_IN)
    values = {
        "example": list(starter.examples()),
        "backend": kinds,
        "lead": kinds,
        "mode": list(MODES),
    }

    def offer_values(parser: argparse.ArgumentParser) -> None:
        for action in parser._actions:
            if action.metavar in ("FILE", "PATH", "FOLDER"):
                vars(action)["complete"] = shtab.FILE
            action.choices = values.get(action.dest, action.choices)
            if isinstance(action.choices, dict):
                for inner in action.choices.values():
                    offer_values(inner)

    parser = main.whole_parser()
    offer_values(parser)
    script = shtab.complete(parser, options.shell)
    output.result(options.json, {"script": script}, script)


def hook(options: Options) -> int:
    return quick.main(options.vendor, options.event)


COMMANDS = {
    "init": Command(
        init,
        argument(
            "--example",
            metavar="NAME",
            help="copy an example: cleanup, survey, claude, parallel or panel",
        ),
        argument("--only", action="append", choices=_VENDORS, help="default: those on PATH"),
        switch("--no-hooks", "only write team.toml"),
        switch("--no-file", "only install the hooks, in the agents' own settings"),
        switch("--remove", "take the hooks out again"),
        example="init --no-hooks",
    ),
    "": Command(welcome),
    "schema": Command(schema, example="schema > team.schema.json"),
    "completion": Command(
        completion,
        argument("shell", choices=["bash", "zsh", "fish"]),
        example="completion bash >> ~/.bash_completion",
    ),
    "hook": Command(
        hook,
        argument("vendor", choices=_VENDORS),
        argument("event", metavar="EVENT"),
        example="hook claude PostToolUse",
    ),
}
