"""`spawn`, `lead`, `stop`, `attach` and `mode`."""

import os
import shlex

from crewpost.cli import output
from crewpost.cli.command import (
    FAILED,
    RULES,
    Command,
    Options,
    argument,
    identity_of,
    member_of,
    seconds,
    switch,
    team_of,
)
from crewpost.team.permissions.modes import MODES
from crewpost.team.shutdowns import GRACE_SECONDS
from crewpost.team.team import Team


def spawn(options: Options) -> None:
    from crewpost.config import roles
    from crewpost.runtime import detached
    from crewpost.team.admin import doctor

    team = team_of(options)
    if options.pane:
        _open_pane(team, options)
        return
    keys = ("command", "function", "prompt", "model", "plan", "isolated", "always_asks")
    table = {key: getattr(options, key) for key in keys if getattr(options, key)}
    table["backend"] = _backend_of(options)
    role = options.role or roles.implied_by(options.name)
    if role:
        table["role"] = role
    if options.allow or options.deny:
        table["policy"] = {"allow": options.allow, "deny": options.deny}
    with output.working("Waiting until the member is ready"):
        detached.spawn(team, options.name, table, by=identity_of(options))
    if deaf := doctor.deaf_lead(team):
        output.warn(f"The lead will not hear {options.name} yet. {deaf.text} {deaf.remedy}")
    spawned = {"name": options.name, "team": team.name, "backend": table["backend"]}
    run = team.hosts.last_run()
    assert run
    text = f"{options.name} is running in {team.name}, at {run.folder}."
    output.result(options.json, spawned | {"folder": run.folder}, text)


def _backend_of(options: Options) -> str:
    from crewpost.config import agents

    if options.backend:
        return str(options.backend)
    if options.function:
        return "python"
    if options.command:
        return "command"
    return agents.installed(os.getcwd())[0]


def _open_pane(team: Team, options: Options) -> None:
    from crewpost.runtime import interactive

    others = ("role", "command", "function", "plan", "isolated", "always_asks", "allow", "deny")
    if options.backend not in (None, "claude") or any(getattr(options, key) for key in others):
        options.usage_error("--pane opens Claude Code, and goes only with --model and --prompt")
    pane = interactive.open_pane(
        team, options.name, model=options.model, prompt=options.prompt, by=identity_of(options)
    )
    text = f"{options.name} is in the tmux pane {pane}. See it with `tmux attach -t {pane}`."
    output.result(options.json, {"name": options.name, "team": team.name, "pane": pane}, text)


def lead(options: Options) -> None:
    from crewpost.runtime import interactive

    interactive.lead(options.name or options.team, options.passed_on)


def stop(options: Options) -> None:
    team, by = team_of(options), identity_of(options)
    if options.name:
        with output.working("Waiting until the member has left"):
            team.shutdowns.stop(
                options.name, options.reason, options.grace, force=options.force, by=by
            )
        text = f"{options.name} has left {team.name}."
    else:
        from crewpost.runtime import detached

        with output.working("Waiting for the running turns"):
            was_running = detached.stop(team, 0 if options.force else options.grace, by=by)
        text = f"Stopped {team.name}." if was_running else f"{team.name} is not running."
    output.result(options.json, {"team": team.name, "stopped": options.name or team.name}, text)


def attach(options: Options) -> int:
    from crewpost.runtime import detached

    def on_wait() -> None:
        output.warn(f"Taking over from {options.name}. Leave its UI to hand it back.")

    by = identity_of(options)
    status = detached.attach(team_of(options), options.name, by=by, on_wait=on_wait)
    return FAILED if status else 0


def mode(options: Options) -> None:
    receipt = member_of(options).set_mode(options.name, options.mode)
    output.result(options.json, receipt.to_json(), f"Sent {receipt.to} the mode {options.mode}.")


_NAME = argument("name", metavar="NAME")

COMMANDS = {
    "spawn": Command(
        spawn,
        _NAME,
        argument("--backend", help="default: the first agent CLI that is installed"),
        argument(
            "--role", help="reviewer, or one from .claude/agents; it takes only its own tasks"
        ),
        argument("--prompt", metavar="TEXT", help="its standing instructions"),
        argument("--model", help="default: the CLI's own"),
        argument(
            "--command",
            type=shlex.split,
            metavar="'PROGRAM ARGUMENTS'",
            help="a program as the member",
        ),
        argument("--function", metavar="MODULE:NAME", help="a Python function as the member"),
        switch("--plan", "it changes nothing until its plan is approved"),
        switch("--isolated", "leave out your own settings and MCP servers"),
        switch("--always-asks", "this ACP agent asks before every call"),
        switch("--pane", "an interactive Claude Code in tmux; the prompt is its first mail"),
        *RULES,
        example='spawn reviewer --backend codex --prompt "You review diffs."',
    ),
    "lead": Command(
        lead,
        argument("name", metavar="TEAM", nargs="?", help="it is made if there is none"),
        example="lead review -- --continue    # what follows -- goes to claude",
    ),
    "stop": Command(
        stop,
        argument("name", metavar="NAME", nargs="?", help="default: the whole run"),
        argument(
            "--grace",
            type=seconds,
            default=GRACE_SECONDS,
            metavar="SECONDS",
            help="until it is ended; default: 30",
        ),
        argument("--reason", default="", metavar="TEXT", help="what the member is told"),
        switch("--force", "end it now, unasked"),
        example="stop reviewer",
    ),
    "attach": Command(attach, _NAME, example="attach builder-1"),
    "mode": Command(
        mode,
        _NAME,
        argument("mode", metavar="MODE", help=", ".join(MODES)),
        example="mode builder-1 acceptEdits",
    ),
}
