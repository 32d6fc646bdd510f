"""The user of a night, who goes on working in the checkout and notices any change to it."""

import subprocess
from pathlib import Path

from support.night.backlog import NOTE_FILES

PROGRAMS = Path(__file__).with_name("programs")


class User:
    """Owns the project's repository. `complaints` has what happened to it behind their back."""

    def __init__(self, folder):
        self.folder = folder
        self.commits = 0
        self.complaints = []
        self._as_left = {}

    def git(self, *arguments):
        command = ["git", "-C", self.folder, *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    def start_project(self, jobs, team_file):
        """Leaves a stash, staged and unstaged changes, ignored files and installed packages."""
        (Path.home() / ".gitconfig").write_text(
            "[user]\nname = User\nemail = user@example.com\n[gc]\nautoDetach = false\n"
        )
        self._write("team.toml", team_file)
        self._write("check.sh", (PROGRAMS / "check.sh").read_text())
        self._write(".gitignore", "*.log\n.env\nnode_modules/\n")
        for path in ("README", "work/README", "old/README", *(f"notes/{n}" for n in NOTE_FILES)):
            self._write(path, "The first line.\n")
        for job in jobs:
            if job.kind == "renames":
                self._write(f"old/{job.key}", f"{job.key}\n")
        self.git("init", "--quiet", "--initial-branch", "main")
        self.git("add", "--all")
        self.git("commit", "--quiet", "--message", "Start")

        self._write("README", "This is stashed.\n")
        self.git("stash", "--quiet")
        self._write("README", "This is not committed.\n")
        self._write("untracked", "This is not tracked.\n")
        self._write(".env", "PASSWORD=a-dummy-password-of-the-user\n")
        self._write("node_modules/installed/index.js", "// This is installed.\n")
        self._as_left = self._belongings()

    def commit(self):
        self.commits += 1
        path = f"user/{self.commits}"
        self.look()
        self._write(path, "The user's work.\n")
        self._try("add", path)
        self._try("commit", "--quiet", "--message", "The user's commit", path)
        self._as_left = self._belongings()

    def collect_garbage(self):
        """git allows this only while nothing else writes to the repository."""
        self._try("gc", "--quiet", "--prune=now")

    def look(self):
        now = self._belongings()
        for name in sorted(now.keys() | self._as_left.keys()):
            if now.get(name) != self._as_left.get(name):
                self.complaints.append(f"{name} has changed")
        self._as_left = now

    def _try(self, *arguments):
        try:
            self.git(*arguments)
        except subprocess.CalledProcessError as error:
            self.complaints.append(f"git {arguments[0]} has failed: {error.stderr}")

    def _write(self, path, text):
        (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / path).write_text(text)

    def _belongings(self):
        git_folder = self.folder / ".git"
        files = [Path.home() / ".gitconfig", git_folder / "config", git_folder / "HEAD"]
        files += [*git_folder.glob("hooks/*"), git_folder / "info/exclude"]
        for entry in self.folder.iterdir():
            if entry != git_folder:
                files += [entry, *entry.rglob("*")]
        found = {str(file): file.read_bytes() for file in files if file.is_file()}
        refs = self.git("for-each-ref").splitlines()
        found["the list of refs"] = [ref for ref in refs if "/crewpost" not in ref]
        found["the stash"] = self.git("stash", "list", "--format=%H")
        found["the index"] = self.git("ls-files", "--stage")
        return found
