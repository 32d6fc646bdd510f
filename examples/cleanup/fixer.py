"""A member that applies one of ruff's fixes to the project, and notes it in CHANGES.md.

Like an agent, it goes on from its earlier work when that work comes back to it.
"""

import re
import subprocess
from pathlib import Path

CHANGELOG = Path("CHANGES.md")


def work_on(task):
    conflicted = git("grep", "--files-with-matches", "^<<<<<<< ").splitlines()
    broken = sorted(set(re.findall(r"^FAILED (\S+?)::", task["error"] or "", re.MULTILINE)))

    if conflicted:
        # The fix is mechanical, so it can be made again on the team's version of those files.
        git("checkout", "HEAD", "--", *conflicted)
        apply_rule(task["key"], [name for name in conflicted if name.endswith(".py")])
    elif broken:
        git("checkout", "HEAD", "--", *broken)
    else:
        apply_rule(task["key"], ["."])
    add_to_changelog(task["subject"])

    changed = git("diff", "--name-only", "HEAD", "--", "*.py").splitlines()
    result = f"Python files that the rule {task['key']} changed: {len(changed)}."
    if broken:
        result += f" Left as it was, because the fix broke its tests: {', '.join(broken)}."
    return result


def apply_rule(rule, paths):
    if paths:
        options = ["--isolated", "--no-cache", "--quiet", "--fix-only", "--unsafe-fixes"]
        subprocess.run(["ruff", "check", *options, "--select", rule, "--", *paths], check=True)


def add_to_changelog(subject):
    text = CHANGELOG.read_text() if CHANGELOG.exists() else "# Changes\n\n"
    line = f"- {subject}.\n"
    if line not in text:
        CHANGELOG.write_text(text + line)


def git(*arguments):
    return subprocess.run(["git", *arguments], stdout=subprocess.PIPE, text=True).stdout
