"""Shell commands that only look inside the workspace.

Claude Code runs such commands unasked. Other agents put every call to us, and get the same.
"""

import glob
import os
import re
from itertools import islice

from crewpost.model import shell

# Each program, and the arguments with which it would write, run something or follow links.
_PROGRAMS = {
    **dict.fromkeys(["cat", "echo", "head", "ls", "nl", "pwd", "stat", "tail", "true"], "(?!)"),
    **dict.fromkeys(["cut", "tr"], "(?!)"),
    "sort": r"-\w*[oT].*|--.*",
    "uniq": r"(?!-[cdiu]+$).*",
    "wc": r"--f.*",
    "grep": r"-\w*R\w*|--der.*",
    "rg": r"--(pre|hostname-bin|search-zip|follow).*|-\w*[zL]\w*",
    "find": r"-(exec|ok|delete|fprint|fls|follow|files0|L).*",
    "git": r"--(ou|ext|no-index|textconv|help).*",
}
_GIT_VERBS = ("diff", "log", "ls-files", "show", "status")
_MOST_MATCHES = 10_000


def only_looks(command: str, workspace: str, folder: str = "") -> bool:
    script, start = shell.split(command), os.path.join(workspace, folder)
    if script.opaque or not script.commands:
        return False
    return all(looks(words, start, workspace) for words in script.commands)


def is_path(text: str) -> bool:
    """No file has a NUL, or half a surrogate pair, in its name."""
    return not re.search("[\0\ud800-\udfff]", text)


def inside(path: str, folder: str) -> bool:
    """Whether the path, with its links followed, is in the folder, which must be a real path."""
    real = os.path.realpath(os.path.join(folder, os.path.expanduser(path)))
    return os.path.commonpath([real, folder]) == folder


def looks(words: shell.Words, start: str, workspace: str, temporary: str | None = None) -> bool:
    """Whether one simple command, run in `start`, only reads inside those folders."""
    if not (is_path(start) and inside(start, workspace)):
        return False
    readable = [workspace, temporary] if temporary else [workspace]
    program, *arguments = words
    unsafe = _PROGRAMS.get(program)
    if program == "sed" and len(arguments) > 1 and arguments[0] == "-n":
        if not re.fullmatch(r"\d+(,\d+)?p", arguments[1]):
            return False
        unsafe, arguments = "-.*", arguments[2:]
    if unsafe is None or (program == "git" and (arguments or [""])[0] not in _GIT_VERBS):
        return False
    if program == "git" and os.path.realpath(start) != workspace:
        return False  # A subfolder can hold a repository whose settings name programs.
    for argument in arguments:
        if not is_path(argument) or (argument.startswith("-") and re.search(r"/|\.\.|~", argument)):
            return False
        if re.search(r"(^|/)\.[*?\[]", argument):  # some shells let `.*` match `..`
            return False
        matches = list(islice(glob.iglob(argument, root_dir=start), _MOST_MATCHES))
        for word in argument, *matches:
            path = os.path.join(start, os.path.expanduser(word))
            is_readable = any(inside(path, folder) for folder in readable)
            if re.fullmatch(unsafe, word, re.DOTALL) or not is_readable:
                return False
        if len(matches) == _MOST_MATCHES:
            return False
    return True
