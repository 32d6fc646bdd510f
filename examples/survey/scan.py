"""A `command` member: the task comes on standard input, and what it prints is the result."""

import ast
import hashlib
import json
import os
import re
import subprocess
import sys
import tomllib
import warnings
from collections import Counter, defaultdict
from pathlib import Path

TREE = Path(os.environ.get("SURVEY_TREE") or ".").resolve()
LARGEST_FILE = 2 << 20
MOST_ROWS = 25


def files():
    if not TREE.is_dir():
        sys.exit(f"{TREE} is not a folder.")
    names = [name for name in tracked() or walked() if is_text(TREE / name)]
    return f"Surveying {len(names):,} text files in {TREE}.\n{json.dumps(names)}"


def sizes(sources):
    lines, counts = Counter(), Counter()
    for name, data in sources:
        kind = Path(name).suffix or Path(name).name
        lines[kind] += len(data.splitlines())
        counts[kind] += 1
    rows = [
        f"- `{kind}`: {total:,} lines in {counts[kind]:,}" for kind, total in lines.most_common()
    ]
    return section(f"{lines.total():,} lines in {counts.total():,} files", rows)


def notes(sources):
    marker = re.compile(rb"(?:#|//|/\*|--|<!--)\s*((?:TODO|FIXME|HACK|XXX)\b.{0,100})")
    rows = [
        f"- `{name}:{number}` {found[1].decode(errors='replace').strip()}"
        for name, data in sources
        for number, line in enumerate(data.splitlines(), 1)
        if (found := marker.search(line))
    ]
    return section(f"Notes in comments: {len(rows):,}", rows)


def copies(sources):
    alike = defaultdict(list)
    for name, data in sources:
        if len(data) > 200:
            alike[hashlib.sha256(data).digest()].append(f"`{name}`")
    rows = [f"- {', '.join(names)}" for names in alike.values() if len(names) > 1]
    return section(f"Sets of identical files: {len(rows):,}", rows)


def broken(sources):
    warnings.simplefilter("ignore")
    parsers = {".py": ast.parse, ".json": json.loads, ".toml": lambda d: tomllib.loads(d.decode())}
    rows = []
    for name, data in sources:
        try:
            parsers.get(Path(name).suffix, len)(data)
        except (SyntaxError, ValueError, RecursionError) as error:
            rows.append(f"- `{name}`: {error}")
    return section(f"Python, JSON and TOML files that do not parse: {len(rows):,}", rows)


def section(headline, rows):
    # The user need not wait for the report to hear the headline.
    subprocess.run(["crewpost", "send", "human", headline], check=True, stdout=subprocess.DEVNULL)
    more = [f"- and {len(rows) - MOST_ROWS:,} more"] if len(rows) > MOST_ROWS else []
    return "\n".join([f"## {headline}", "", *rows[:MOST_ROWS], *more])


def tracked():
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    try:
        listed = subprocess.run(command, cwd=TREE, capture_output=True).stdout
    except FileNotFoundError:
        return []
    return sorted({os.fsdecode(name) for name in listed.split(b"\0") if name})


def walked():
    for folder, inner, names in os.walk(TREE):
        inner[:] = sorted(n for n in inner if n[0] != "." and n != "node_modules")
        yield from (os.path.relpath(os.path.join(folder, name), TREE) for name in sorted(names))


def is_text(path):
    try:
        if not path.is_file() or path.is_symlink() or path.stat().st_size > LARGEST_FILE:
            return False
        with open(path, "rb") as file:
            return b"\0" not in file.read(1024)
    except OSError:
        return False


def main():
    task = json.load(sys.stdin)
    if task["key"] == "files":
        print(files())
    elif task["key"]:
        names = json.loads(task["inputs"]["files"].rpartition("\n")[2])
        scan = {"sizes": sizes, "notes": notes, "copies": copies, "broken": broken}[task["key"]]
        print(scan((name, (TREE / name).read_bytes()) for name in names))


if __name__ == "__main__":
    sys.stdout.reconfigure(errors="backslashreplace")
    main()
