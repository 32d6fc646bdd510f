"""Running a user's shell script, such as a check or a set-up, so that no failure goes unseen."""

import subprocess

_SHELL = "/bin/sh"
_PROLOGUE = 'set -e; _crewpost_status() { return "$1"; }; '
# `set -e` overlooks a failure in `a && b` and `! a`, but not in a call that repeats their status.
_REPEAT_STATUS = "_crewpost_status $?; "


def shell_command(script: str) -> list[str]:
    """The program and arguments that run a script, which fails as soon as any of its lines fails.

    A command that spans lines, such as a loop, counts as one line and runs under `set -e`.
    A script of one line is run as it is.
    """
    if "\n" not in script.strip():
        return [_SHELL, "-c", script.removesuffix("\r\n")]
    guarded, command = [], ""
    prefix = _PROLOGUE
    for line in script.replace("\r\n", "\n").split("\n"):
        # The prefix shares the user's line, so the shell's errors give the right line numbers.
        guarded.append(prefix + line)
        command += f"{line}\n"
        prefix = ""
        if _is_complete(command):
            prefix, command = _REPEAT_STATUS, ""
    return [_SHELL, "-c", "\n".join(guarded)]


def _is_complete(command: str) -> bool:
    """Whether no quote, block, pipeline or here-document is open. The shell only parses it."""
    if command.endswith("\\\n"):
        return False
    parse = [_SHELL, "-n", "-c", f"{{ :\n{command}}}"]
    return subprocess.run(parse, stdin=subprocess.DEVNULL, capture_output=True).returncode == 0
