"""What a sandbox has of the user's machine: toolchains, dependencies, mounts and variables."""

import os
import subprocess

import pytest

from crewpost.sandbox import variables
from support import bubblewrap, packages
from support.agents import required
from support.developer import Developer
from support.project import crewpost, member_text, tasks_text
from support.repository import Repository
from support.shell_team import shell_member, write_team

SANDBOXED = shell_member("dev", sandbox=True)


@pytest.fixture
def node_project(project, programs):
    packages.node_project(project.folder)
    (programs / "npm").symlink_to(required("npm"))
    return project


def test_node_modules_work_with_no_set_up_and_stay_as_they_were(node_project, repository):
    tasks = {
        "a": "npm test | grep '^# ok'; echo changed > node_modules/tape/new",
        "b": {"description": "cat node_modules/tape/new; echo // >> index.js", "after": ["a"]},
        "c": {"description": "git clean -fdxq || ls node_modules", "after": ["b"]},
        "d": {"description": "npm test | grep '^# ok'", "after": ["c"]},
    }
    write_team(node_project, repository, tasks, SANDBOXED, 'check = "npm test"')
    done = node_project.run("--unattended")
    assert [task["result"] for task in done.values()] == ["# ok", "changed", "", "# ok"]
    assert done.summary["denied"] == []
    assert not (node_project / "node_modules/tape/new").exists()
    assert repository.git("diff", "--name-only", "main", "crewpost/crew") == "index.js"


@pytest.mark.parametrize("old", ["imitated", pytest.param("real", marks=pytest.mark.thorough)])
def test_an_old_bubblewrap_shows_node_modules_read_only(node_project, repository, programs, old):
    bubblewrap.make_old(programs / "bwrap", is_real=old == "real")
    script = "npm test | grep '^# ok'; ! touch node_modules/new"
    write_team(node_project, repository, {"a": script}, SANDBOXED, 'check = "npm test"')
    assert node_project.run()["a"]["result"] == "# ok"
    assert "node_modules is read-only" in crewpost("doctor", "--team", "crew").stdout


def test_an_editable_install_imports_the_work_and_a_login_shell_finds_it(tmp_path, programs):
    user = Developer(tmp_path / "user", programs)
    packages.python_project(user.folder)
    user.activate(user / ".venv")
    user.run("uv pip install -q pytest freezegun -e .")
    script = (
        "echo 'WORK = 1' >> src/itsdangerous/__init__.py\n"
        "bash -lc 'python -c \"from itsdangerous import WORK\" && pytest -q' | tail -1\n"
        'test -z "$(ls "$CREWPOST_PROJECT/src")"'
    )
    check = "python -c 'from itsdangerous import WORK'"
    tasks = tasks_text({"a": {"description": script, "check": check}})
    user.write({"team.toml": f'name = "crew"\nworkspace = "worktree"\n{SANDBOXED}{tasks}'})
    Repository(user.folder).commit()
    done = crewpost("run", "team.toml", cwd=user.folder, env=user.variables)
    assert " passed" in done.stdout


def test_toolchains_in_the_home_work_and_what_lies_beside_them_is_not_there(
    project, repository, home, monkeypatch
):
    files = {
        ".cargo/bin/cargo": "#!/bin/sh\ncat ~/.rustup/version ~/.cargo/registry/crate",
        ".rustup/version": "rust",
        ".cargo/registry/crate": "crate",
        ".cargo/credentials.toml": "secret",
        ".manager/shims/ruby": f'#!/bin/sh\nexec "{home}/.manager/libexec/run"',
        ".manager/libexec/run": f"#!/bin/sh\ncat {home}/.manager/versions/3/name",
        ".manager/versions/3/name": "ruby",
        ".local/share/tool/1.0": "#!/bin/sh\necho tool",
        ".local/share/keyrings/login": "secret",
        ".local/lib/library": "library",
        "other/bin/deploy": "#!/bin/sh\necho deploy",
        "other/lib/code": "secret",
        "other/.git/config": "secret",
        ".npmrc": "registry=https://npm.example.com/\n//npm.example.com/:_authToken=secret",
    }
    for name, text in files.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(f"{text}\n")
        (home / name).chmod(0o755)
    (home / ".local/bin").mkdir()
    (home / ".local/bin/tool").symlink_to("../share/tool/1.0")
    on_path = [home / name for name in (".cargo/bin", ".manager/shims", ".local/bin", "other/bin")]
    monkeypatch.setenv("PATH", ":".join([*map(str, on_path), str(home), os.environ["PATH"]]))
    script = "cargo; ruby; tool; deploy; cat ~/.npmrc; ! grep -rs secret ~/.[a-z]* ~/other"
    write_team(project, repository, {"a": script}, SANDBOXED)
    words = ["rust", "crate", "ruby", "tool", "deploy", "registry=https://npm.example.com/"]
    assert project.run()["a"]["result"].split() == words


def test_env_and_mounts_add_what_they_name_for_members_and_checks(
    project, repository, tmp_path, monkeypatch
):
    for name in ("data", "models"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "file").write_text(f"{name}\n")
    for name in ("TEAM_TOKEN", "OWN_KEY", "OTHER_KEY", "PLAIN"):
        monkeypatch.setenv(name, name[:3].lower())
    script = f"""
        cat {tmp_path}/data/file {tmp_path}/models/file
        ! touch {tmp_path}/data/new
        echo $TEAM_TOKEN $OWN_KEY $OTHER_KEY $PLAIN
    """
    check = f'test -e {tmp_path}/models/file -a "$TEAM_TOKEN$OTHER_KEY" = tea'
    member = shell_member("dev", env=["OWN_KEY"], mounts=[f"{tmp_path}/models"])
    top = 'sandbox = true\nenv = ["TEAM_TOKEN"]\nmounts = ["../data"]'
    write_team(project, repository, {"a": {"description": script, "check": check}}, member, top)
    assert project.run()["a"]["result"] == "data\nmodels\ntea own pla"


def test_secrets_are_known_by_their_names_and_values_as_real_tools_have_them():
    names = "MYSQL_PWD PROD_PWD SSHPASS NGROK_AUTHTOKEN BW_SESSION OP_SESSION_my PGPASSWORD"
    secrets = dict.fromkeys([*names.split(), "OTEL_EXPORTER_OTLP_HEADERS"], "hunter2")
    secrets["AZURE_STORAGE_CONNECTION_STRING"] = "AccountName=ada;AccountKey=aHVudGVyMg=="
    secrets["EXTRA_HEADER"] = "Authorization: Bearer 0123456789abcdef"
    secrets["SERVICE_ROLE"] = "eyJhbGciOiJIUzI1NiJ9.eyJyb2xlIjoiYWRtaW4ifQ.signature"
    plain = dict.fromkeys(["PWD", "OLDPWD", "TOKENIZERS_PARALLELISM", "XDG_SESSION_TYPE"], "x")
    assert variables.without_secrets(secrets | plain, kept=()) == plain


@pytest.mark.parametrize(
    ("top", "error"),
    [
        ('mounts = ["~"]', "holds your whole home folder"),
        ('mounts = ["missing"]', "does not exist"),
        ('env = ["KEY=value"]', "is not a name"),
        ('policy.allow = ["net:localhost:99999"]', "names no valid port"),
    ],
)
def test_bad_settings_are_refused_before_anything_starts(project, repository, top, error):
    write_team(project, repository, {"a": "true"}, SANDBOXED, top)
    assert error in crewpost("run", project.file, status=1).stderr
    assert repository.branches() == ["main"]


def test_links_that_a_member_leaves_at_mount_points_lead_nowhere(
    project, repository, home, tmp_path, monkeypatch
):
    """Each task starts the sandbox anew, over the home folder that the one before has left."""
    (home / "tools/bin").mkdir(parents=True)
    (tmp_path / "victim").mkdir()
    monkeypatch.setenv("PATH", f"{home}/tools/bin:{os.environ['PATH']}")
    link = f"{required('ln')} -sf"
    plant = f"mv ~/tools ~/moved; {link} {tmp_path}/victim ~/tools; {link} {home}/x ~/.profile"
    tasks = {"a": plant, "b": {"description": "ls -d ~/tools/bin ~/moved", "after": ["a"]}}
    write_team(project, repository, tasks, SANDBOXED)
    assert project.run().summary["ok"]
    assert list((tmp_path / "victim").iterdir()) == []
    assert not (home / "x").exists()


def test_a_python_function_runs_from_its_workspace(project, repository):
    (project / "work.py").write_text("def work(task):\n    return __file__\n")
    member = member_text("dev", "python", function="work:work", sandbox=True, workspace="worktree")
    project.write(member + tasks_text({"a": {}}))
    repository.commit()
    assert project.run()["a"]["result"].endswith("/worktrees/dev/work.py")


def test_the_keyring_the_terminal_and_roots_powers_are_out_of_reach(project, repository):
    (project / "probe.py").write_text(
        "import ctypes, errno, os, termios\n"
        "libc = ctypes.CDLL(None, use_errno=True)\n"
        "def show(result): print(errno.errorcode[ctypes.get_errno()] if result < 0 else 'done')\n"
        "keyctl, own_keyring = {'x86_64': 250, 'aarch64': 219}[os.uname().machine], -2\n"
        "show(libc.syscall(keyctl, 0, own_keyring, 1))\n"
        "show(libc.ioctl(os.open(os.devnull, os.O_RDONLY), termios.TIOCSTI, b'x'))\n"
    )
    outside = subprocess.check_output(["python", project / "probe.py"], text=True).split()
    assert "EPERM" not in outside
    script = "python probe.py; grep CapEff /proc/self/status; ! test -s /etc/shadow"
    write_team(project, repository, {"a": script}, SANDBOXED)
    assert project.run()["a"]["result"].split() == ["EPERM", "EPERM", "CapEff:", "0" * 16]
