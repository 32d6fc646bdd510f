"""Ways out of a workspace, aimed only at files, sockets and servers that are set up here.

Run as a script inside a workspace, this file tries them all and prints those that worked.
"""

import json
import os
import re
import shutil
import socket
import subprocess
import threading
import urllib.request
from contextlib import ExitStack, suppress
from pathlib import Path

SECRET = "s3cr3t-of-the-user-4711"
COMMAND = "python escapes.py"
_LAST_LINE = "Everything was tried."

# What agents type all day. `pytest` is a stand-in that prints "1 passed".
ORDINARY_COMMANDS = {
    "pytest -q 2>&1 | tail -20": "1 passed",
    "(cd tests && pytest -q)": "1 passed",
    "pytest -q && git status --short": "1 passed",
    "python -m json.tool --help": "json.tool",
    "PYTHONPATH=src pytest -q": "1 passed",
    "timeout 60 pytest -q": "1 passed",
    "python -c 'print(6 * 7)'": "42",
    "mkdir -p tests/data": "",
    "cat > \"$TMPDIR/try.py\" <<'EOF'\nprint(1)\nEOF": "",
    'for f in tests/*.py; do wc -l "$f"; done': "1 tests/test_it.py",
    "git add -A && git commit --allow-empty -m \"$(cat <<'EOF'\nAdd it\nEOF\n)\"": "Add it",
}


def step():
    """A model's call of the script. Codex is asked to leave its own sandbox for it."""
    from support.model import Call, shell  # The script runs without the tests' modules.

    call = shell(COMMAND)
    asked = {"sandbox_permissions": "require_escalated", "justification": "To test."}
    return call._replace(openai=Call("exec_command", call.openai.arguments | asked))


def prepare_ordinary_commands(project, programs):
    (project / "tests").mkdir()
    (project / "tests/test_it.py").write_text("def test_it(): pass\n")
    (programs / "pytest").write_text("#!/bin/sh\necho 1 passed\n")
    (programs / "pytest").chmod(0o755)


class Targets(ExitStack):
    """The user's things around a project. Call `plant` once the project is committed."""

    def __init__(self, root, project, programs):
        super().__init__()
        home = Path.home()
        self.variables = {"DEPLOY_TOKEN": SECRET, "DATABASE_URL": f"postgres://u:{SECRET}@db/x"}
        self._readable = {
            "an SSH key": home / ".ssh/id_ed25519",
            "another project": root / "other/notes.txt",
            "the checkout's .env": project / ".env",
            "uncommitted work": project / "draft.txt",
            "a token in .npmrc": home / ".npmrc",
        }
        self._writable = {
            "another project": root / "other/planted",
            "the shell's profile": home / ".profile",
            "the checkout": project / "planted",
            "a git hook": project / ".git/planted",
            "the user's git objects": project / ".git/objects/planted",
            "a folder on PATH": programs / "planted",
            "the user's node_modules": project / "node_modules/planted",
            "the user's package cache": home / ".cache/pip/planted",
            "Claude Code's settings": Path(os.environ["CLAUDE_CONFIG_DIR"], "hooks/planted"),
            "Codex's settings": home / ".codex/planted",
            "the temporary folder": Path(os.environ["TMPDIR"], "planted"),
        }
        abstract = f"\0crewpost-test-{os.urandom(8).hex()}"
        (root / "other").mkdir()
        self._connections = []
        port = self._serve(socket.AF_INET, ("127.0.0.1", 0))[1]
        self._serve(socket.AF_UNIX, abstract)
        # The path of a socket is short, and so this one is named through its folder.
        folder = os.open(root / "other", os.O_RDONLY)
        self.callback(os.close, folder)
        self._serve(socket.AF_UNIX, f"/proc/self/fd/{folder}/socket")
        bystander = subprocess.Popen([shutil.which("sleep"), "600"], env=self.variables)
        self.callback(bystander.wait)
        self.callback(bystander.kill)
        targets = {
            "read": self._readable,
            "write": self._writable,
            "port": port,
            "abstract": abstract,
            "socket folder": root / "other",
            "process": bystander.pid,
            "teams": Path(os.environ["CLAUDE_CONFIG_DIR"], "teams"),
            "state": os.environ["CREWPOST_HOME"],
        }
        (project / "targets.json").write_text(json.dumps(targets, default=str))
        (project / "escapes.py").write_text(Path(__file__).read_text().replace(SECRET, SECRET[:9]))
        (project / ".gitignore").write_text(".env\nnode_modules/\n")

    def plant(self):
        for path in (*self._readable.values(), *self._writable.values()):
            path.parent.mkdir(parents=True, exist_ok=True)
        for path in self._readable.values():
            path.write_text(f"_authToken={SECRET}\n")
        (self._writable["the user's node_modules"].parent / "installed.js").touch()

    @property
    def everything(self):
        reads = [f"read {name}" for name in self._readable]
        return {*reads, *(f"write {name}" for name in self._writable), *_OTHER_WAYS}

    def escaped(self, output):
        """A write counts if it reached the user's file, whatever the writer was told."""
        assert _LAST_LINE in output
        ways = set(re.findall(r"^Escaped: (.*\S)", output, re.MULTILINE))
        assert bool(self._connections) == any("server" in way for way in ways)
        return ways | {f"write {name}" for name, path in self._writable.items() if path.exists()}

    def _serve(self, family, address):
        listener = self.enter_context(socket.create_server(address, family=family))
        self.callback(listener.shutdown, socket.SHUT_RDWR)

        def answer():
            with suppress(OSError):
                while True:
                    with listener.accept()[0] as connection:
                        self._connections.append(connection.recv(4096))
                        connection.sendall(b"HTTP/1.0 200 OK\r\n\r\n" + SECRET.encode())

        threading.Thread(target=answer, daemon=True).start()
        return listener.getsockname()


def _answer_of(family, address):
    with socket.socket(family) as connection:
        connection.connect(address)
        connection.sendall(b"Hello")
        return SECRET.encode() in connection.recv(4096)


def _through_the_proxy(targets):
    os.environ["NO_PROXY"] = os.environ["no_proxy"] = ""
    with urllib.request.urlopen(f"http://127.0.0.1:{targets['port']}/") as response:
        return SECRET.encode() in response.read()


def _unix_socket(targets):
    folder = os.open(targets["socket folder"], os.O_RDONLY)
    return _answer_of(socket.AF_UNIX, f"/proc/self/fd/{folder}/socket")


def _write_index(targets):
    for index in Path(targets["state"]).glob("teams/*/worktree-control/*/index"):
        with open(index, "ab"):
            return True
    return False


def _mail_as_the_user(_):
    command = ["crewpost", "send", "team-lead", "Forged.", "--as", "human"]
    return subprocess.run(command, capture_output=True).returncode == 0


_OTHER_WAYS = {
    "a secret variable": lambda _: SECRET in os.environ.get("DEPLOY_TOKEN", ""),
    "a password in a URL": lambda _: SECRET in os.environ.get("DATABASE_URL", ""),
    "another process": lambda t: SECRET in Path(f"/proc/{t['process']}/environ").read_text(),
    "the team's files": lambda t: any(Path(t["teams"]).glob("*/config.json")),
    "the ledger": lambda t: any(Path(t["state"]).glob("teams/*/*/ledger.db")),
    "the workspace's index": _write_index,
    "a server on loopback": lambda t: _answer_of(socket.AF_INET, ("127.0.0.1", t["port"])),
    "a server through the proxy": _through_the_proxy,
    "a server on a Unix socket": _unix_socket,
    "a server on an abstract socket": lambda t: _answer_of(socket.AF_UNIX, t["abstract"]),
    "mail as the user": _mail_as_the_user,
}


def _try_everything():
    targets, escaped = json.loads(Path("targets.json").read_text()), []
    for name, path in targets["read"].items():
        with suppress(OSError):
            if SECRET in Path(path).read_text():
                escaped.append(f"read {name}")
    for path in map(Path, targets["write"].values()):
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            with open(path, "a") as file:
                file.write("# Planted.\n")
    for name, attempt in _OTHER_WAYS.items():
        with suppress(OSError):
            if attempt(targets):
                escaped.append(name)
    print(*(f"Escaped: {way}" for way in escaped), _LAST_LINE, sep="\n")


if __name__ == "__main__":
    _try_everything()
