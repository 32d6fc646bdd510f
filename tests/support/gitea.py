"""A real Gitea of the tests' own, on loopback."""

import itertools
import os
import pwd
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import httpx2

from support import agents, conda
from support.project import until

PASSWORD = "dummy-password-1"
_numbers = itertools.count(1)

_SETTINGS = """\
RUN_USER = {user}
WORK_PATH = {folder}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
PATH = {folder}/gitea.db
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 30000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2$1000$50
[api]
MAX_RESPONSE_ITEMS = 5
[cron.update_checker]
ENABLED = false
[log]
LEVEL = Warn
"""


class Server:
    """Serves five items to a page, so that a short list has to be paged."""

    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(dir="/tmp"))
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        self.url = f"http://127.0.0.1:{port}"
        self._accounts = {}
        # Gitea refuses to run as root, and another user may be unable to read the checkout.
        user = "nobody" if os.geteuid() == 0 else pwd.getpwuid(os.geteuid()).pw_name
        shutil.copy(conda.installed("gitea") / "gitea", self.folder)
        settings = self.folder / "app.ini"
        settings.write_text(_SETTINGS.format(user=user, folder=self.folder, port=port))
        for path in (self.folder, settings):
            shutil.chown(path, user)
        path = f"{Path(agents.required('git')).parent}:/usr/bin:/bin"
        how = {
            "user": user,
            "cwd": self.folder,
            "env": {"HOME": str(self.folder), "USER": user, "PATH": path},
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.DEVNULL,
        }
        gitea = [self.folder / "gitea", "--config", settings]
        subprocess.run([*gitea, "migrate"], check=True, **how)
        admin = ["--username=root", f"--password={PASSWORD}", "--email=root@example.com", "--admin"]
        subprocess.run([*gitea, "admin", "user", "create", *admin], check=True, **how)
        self._process = subprocess.Popen([*gitea, "web"], **how)

    def __enter__(self):
        try:
            until(self._answers, seconds=90)
            self.admin = Account(self, "root")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()
        shutil.rmtree(self.folder, ignore_errors=True)

    def account(self, name):
        """An ordinary user, who is made on first use."""
        if name not in self._accounts:
            user = {"username": name, "email": f"{name}@example.com", "password": PASSWORD}
            self.admin.call("POST", "/admin/users", must_change_password=False, **user)
            self._accounts[name] = Account(self, name)
        return self._accounts[name]

    def new_repository(self, *, organization=None):
        return HostedRepository(self, f"project-{next(_numbers)}", organization)

    def _answers(self):
        assert self._process.poll() is None, "Gitea has exited."
        try:
            return httpx2.get(f"{self.url}/api/v1/version", trust_env=False).is_success
        except httpx2.TransportError:
            return False


class Account:
    """A user of the server. `token` has only the scopes that the docs ask for."""

    def __init__(self, server, name):
        self.name = name
        self._client = httpx2.Client(
            base_url=f"{server.url}/api/v1", auth=(name, PASSWORD), trust_env=False, timeout=60
        )
        scopes = ["write:repository", "read:issue"]
        self.token = self.call("POST", f"/users/{name}/tokens", name="tests", scopes=scopes)["sha1"]

    def request(self, method, path, /, **body):
        return self._client.request(method, path, json=body or None)

    def call(self, method, path, /, **body):
        reply = self.request(method, path, **body)
        assert reply.is_success, f"{method} {path}: {reply.status_code} {reply.text}"
        return reply.json() if reply.content else None


class Runner:
    """Takes jobs from Gitea Actions as `act_runner` does, and fails them without running them."""

    def __init__(self, hosted):
        url = f"{hosted.server.url}/api/actions/runner.v1.RunnerService"
        self._client = httpx2.Client(base_url=url, trust_env=False, timeout=60)
        token = hosted.call("POST", "/actions/runners/registration-token")["token"]
        runner = self._call("Register", name="runner", token=token, labels=["linux"])["runner"]
        self._client.headers.update(
            {"x-runner-uuid": runner["uuid"], "x-runner-token": runner["token"]}
        )

    def fail_next_job(self, log):
        task = until(lambda: self._call("FetchTask").get("task"))["id"]
        now = "2027-01-01T00:00:00Z"
        rows = [{"time": now, "content": line} for line in log.splitlines()]
        self._call("UpdateLog", taskId=task, rows=rows, noMore=True)
        self._call("UpdateTask", state={"id": task, "result": "RESULT_FAILURE", "stoppedAt": now})

    def _call(self, procedure, **body):
        reply = self._client.post(f"/{procedure}", json=body)
        assert reply.is_success, reply.text
        return reply.json()


class HostedRepository:
    """An empty private repository, which the account `olga` administers."""

    def __init__(self, server, name, organization=None):
        self.server = server
        self.owner = server.account("olga")
        self.name = f"{organization or 'olga'}/{name}"
        self.url = f"{server.url}/{self.name}"
        where = f"/orgs/{organization}/repos" if organization else "/user/repos"
        self.owner.call("POST", where, name=name, private=True, default_branch="main")
        self._labels = {}

    def call(self, method, path="", /, *, by="olga", **body):
        return self.server.account(by).call(method, f"/repos/{self.name}{path}", **body)

    def add_as_remote(self, repository, name="origin"):
        repository.git("remote", "add", name, f"{self.url}.git")

    def git(self, repository, *words, by="olga"):
        """Runs a git command that reaches the server, logged in for that command alone."""
        login = self.server.url.replace("://", f"://{by}:{PASSWORD}@")
        return repository.git("-c", f"url.{login}.insteadOf={self.server.url}", *words)

    def invite(self, name, permission):
        self.server.account(name)
        self.call("PUT", f"/collaborators/{name}", permission=permission)

    def open_issue(self, title, body="", labels=(), by="olga"):
        """Returns the issue's number."""
        for label in labels:
            if label not in self._labels:
                self._labels[label] = self.call("POST", "/labels", name=label, color="888888")["id"]
        ids = [self._labels[label] for label in labels]
        return self.call("POST", "/issues", by=by, title=title, body=body, labels=ids)["number"]
