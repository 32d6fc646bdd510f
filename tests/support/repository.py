"""A real git repository in a project's folder."""

import subprocess


class Repository:
    def __init__(self, folder):
        self.folder = folder
        self.git("init", "--quiet", "--initial-branch=main")

    def git(self, *words):
        user = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
        return subprocess.check_output(["git", *user, *words], cwd=self.folder, text=True).rstrip()

    def commit(self, **files):
        for name, text in files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_text(text)
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "--message=Start")

    def show(self, path, branch="crewpost/crew"):
        return self.git("show", f"{branch}:{path}")

    def merged(self, form="%s", branch="crewpost/crew"):
        return self.git("log", "--reverse", f"--format={form}", f"main..{branch}").splitlines()

    def branches(self):
        return self.git("branch", "--format=%(refname:short)").split()

    def users_state(self):
        """All that is the user's own."""
        index = (self.folder / ".git/index").read_bytes()
        status = self.git("--no-optional-locks", "status", "--porcelain", "--branch")
        return index, status, self.git("rev-parse", "HEAD")
