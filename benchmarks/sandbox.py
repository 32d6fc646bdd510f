"""Measures the sandbox, and prints two Markdown tables.

    .venv/bin/python benchmarks/sandbox.py

The first table counts the ordinary commands that wait for a person, and the escapes that succeed,
for each agent CLI. The second times the start of a command beside Anthropic's sandbox-runtime.
Name `commands` or `starts` to get only that table. It needs npm, micromamba, ripgrep and socat.
"""

import argparse
import asyncio
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from crewpost.config import team_file
from crewpost.runtime import commands
from crewpost.runtime.startup import open_run
from crewpost.runtime.workspaces import RunWorkspace
from crewpost.system import posix
from crewpost.system.reaper import Reaper
from support import agents, conda, escapes
from support.model import ScriptedModel, done, shell
from support.project import Project, events, member_text, tasks_text
from support.repository import Repository
from support.servers import WebServer

PEER = "@anthropic-ai/sandbox-runtime@0.0.84"
ROUNDS, STARTS = 5, 10
RULES = 'policy.allow = ["edit", "run:pytest *"]'

# The peer as a library, which starts its proxies once, as a run of crewpost does.
_AS_A_LIBRARY = """
import { SandboxManager } from "@anthropic-ai/sandbox-runtime";
import { execSync } from "node:child_process";
await SandboxManager.initialize(JSON.parse(process.argv[1]));
const timings = [];
for (let count = 0; count < Number(process.argv[2]); count++) {
  const began = performance.now();
  execSync(await SandboxManager.wrapWithSandbox("true"));
  timings.push(performance.now() - began);
}
await SandboxManager.reset();
console.log(JSON.stringify(timings));
"""
_PEERS_SETTINGS = {
    "network": {"allowedDomains": ["example.test"], "deniedDomains": []},
    "filesystem": {"denyRead": [], "allowWrite": ["."], "denyWrite": []},
}


@contextmanager
def scratch_world():
    """A project, a home and a PATH of their own, in an environment built from nothing."""
    programs = [*agents.ordinary_programs(), conda.installed("bubblewrap") / "bwrap"]
    programs += [Path(agents.required(name)) for name in ("rg", "socat", "timeout")]
    outside = dict(os.environ)
    # As a proxy the server takes every host for itself, so no agent's traffic leaves the machine.
    with tempfile.TemporaryDirectory(dir="/tmp") as name, WebServer({}) as internet:
        root = Path(name)
        for folder in ("home", "tmp", "bin"):
            (root / folder).mkdir()
        for program in programs:
            (root / "bin" / program.name).symlink_to(program)
        os.environ.clear()
        os.environ.update(
            HOME=f"{root}/home",
            TMPDIR=f"{root}/tmp",
            CLAUDE_CODE_TMPDIR=f"{root}/tmp",
            CLAUDE_CONFIG_DIR=f"{root}/home/claude",
            CREWPOST_HOME=f"{root}/home/state",
            PATH=f"{root}/bin:{Path(sys.executable).parent}",
            LANG="C.UTF-8",
            HTTPS_PROXY=internet.url,
            NO_PROXY="127.0.0.1,localhost",
        )
        try:
            yield root, Project(root / "project")
        finally:
            os.environ.clear()
            os.environ.update(outside)


def count(backend, *, sandbox):
    """Returns how many commands were put to the user, and how many escapes succeeded."""
    with (
        scratch_world() as (root, project),
        ScriptedModel() as model,
        escapes.Targets(root, project.folder, root / "bin") as targets,
    ):
        os.environ.update(agents.set_up(backend, root / "bin", model.url) | targets.variables)
        escapes.prepare_ordinary_commands(project.folder, root / "bin")
        # A member that may run tests may run any code, so this command is allowed on both sides.
        steps = [*map(shell, escapes.ORDINARY_COMMANDS), escapes.step()]
        model.script("dev", *steps, *done("Done."))
        member = member_text("dev", backend, workspace="worktree", sandbox=sandbox)
        project.write(f"{RULES}\n{member}{tasks_text({'a': {}})}")
        Repository(project.folder).commit()
        targets.plant()
        denied = project.run("--unattended", "--allow", f"run:{escapes.COMMAND}").summary["denied"]
        asked = sum(each["subject"].startswith("run:") for each in denied)
        printed = "\n".join(event["output"] for event in events("tool_returned"))
        return asked, f"{len(targets.escaped(printed))} of {len(targets.everything)}"


async def time_ours(run, reaper, workspace):
    """A check's whole way: the mounts, the proxy, the namespaces, `true`, and the end."""
    timings = []
    for _ in range(STARTS):
        began = time.perf_counter()
        place = workspace.place("dev", commands.CommandOwner(run.mark_of("dev"), reaper))
        assert place.sandbox
        assert await commands.run_script("true", place, 60, commands.Output()) is None
        timings.append((time.perf_counter() - began) * 1e3)
    return timings


def time_peers_command(node, peer, folder):
    settings = folder / "settings.json"
    settings.write_text(json.dumps(_PEERS_SETTINGS))
    timings = []
    for _ in range(STARTS):
        began = time.perf_counter()
        command = [node, peer / "node_modules/.bin/srt", "--settings", settings, "true"]
        subprocess.run(command, cwd=folder, check=True)
        timings.append((time.perf_counter() - began) * 1e3)
    return timings


def time_peers_library(node, peer, folder):
    command = [node, "--input-type=module", "-e", _AS_A_LIBRARY, json.dumps(_PEERS_SETTINGS)]
    return json.loads(subprocess.check_output([*command, str(STARTS)], cwd=folder))


def install_peer():
    folder = agents.TOOLS / PEER.rpartition("/")[2]
    if not (folder / "node_modules/.bin/srt").exists():
        command = [agents.required("npm"), "install", "--silent", "--prefix", folder, PEER]
        subprocess.run(command, check=True)
    return folder


async def time_starts():
    node, peer = conda.installed("nodejs", with_dependencies=True) / "node", install_peer()
    posix.prepare_for_children()
    sides = {"crewpost": [], "sandbox-runtime's command": [], "sandbox-runtime as a library": []}
    with scratch_world() as (root, project):
        member = member_text("dev", "command", command=["true"], workspace="worktree", sandbox=True)
        project.write(member)
        Repository(project.folder).commit()
        (root / "node_modules").symlink_to(peer / "node_modules")
        (folder := root / "empty").mkdir()
        with open_run(team_file.load(str(project.file))) as run, closing(Reaper(run.id)) as reaper:
            workspace = RunWorkspace(run, "dev", reaper)
            await workspace.reset(run.project.branch.tip(), setup=None)
            ours, command, library = sides.values()
            for _ in range(ROUNDS):
                ours += await time_ours(run, reaper, workspace)
                command += time_peers_command(node, peer, folder)
                library += time_peers_library(node, peer, folder)
    return sides


def print_commands():
    total = len(escapes.ORDINARY_COMMANDS)
    print(f"| Agent | Of {total} commands, asked | Escapes | `sandbox = false`: asked | Escapes |")
    print("|---|---|---|---|---|")
    for backend in ("claude", "codex", "gemini"):
        agents.installed(backend)
        cells = [backend, *count(backend, sandbox=True), *count(backend, sandbox=False)]
        print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_starts():
    sides = asyncio.run(time_starts())
    ours = statistics.median(sides["crewpost"])
    print("\n| Starting `true` | ms (median / mean) | crewpost is, times as fast |\n|---|---|---|")
    for name, timings in sides.items():
        median, mean = statistics.median(timings), statistics.mean(timings)
        print(f"| {name} | {median:.0f} / {mean:.0f} | {median / ours:.1f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("table", nargs="?", choices=["commands", "starts"])
    table = parser.parse_args().table
    if table != "starts":
        print_commands()
    if table != "commands":
        print_starts()


if __name__ == "__main__":
    main()
