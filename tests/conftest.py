"""Every test runs in an environment built from nothing, with a scratch home."""

import os
import signal
import sys
from pathlib import Path

import hypothesis
import pytest

from crewpost import Team
from support import agents, conda
from support.model import ScriptedModel
from support.pages import Lines
from support.postgres import Server
from support.project import Project
from support.repository import Repository

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.register_profile(
    "long", hypothesis.settings.get_profile("seeded"), derandomize=False, max_examples=3_000
)
hypothesis.settings.load_profile("seeded")
# Started in the background, we would hand an ignored Ctrl-C down to the programs under test.
signal.signal(signal.SIGINT, signal.default_int_handler)


_QUICK = ("tests/model/", "tests/system/", "tests/team/", "tests/cli/", "tests/observe/")
_QUICK += ("tests/store/test_contract", "tests/store/test_files", "tests/docs/test_pages")
_QUICK += ("tests/backlog/test_formats", "tests/backlog/test_importing")


def pytest_addoption(parser):
    parser.addoption("--thorough", action="store_true", help="also run the tests marked thorough")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    if not config.getoption("--thorough"):
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("thorough")])
        items[:] = [item for item in items if not item.get_closest_marker("thorough")]
    for item in items:
        is_slow = {"project", "model", "postgres"} & set(
            item.fixturenames
        ) or "postgres" in item.name
        if item.nodeid.startswith(_QUICK) and not (is_slow or item.get_closest_marker("agents")):
            item.add_marker("quick")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    for name in list(os.environ):
        if not name.startswith("PYTEST_"):
            monkeypatch.delenv(name)
    home, temporary, programs = tmp_path / "home", tmp_path / "tmp", tmp_path / "bin"
    for folder in (home, temporary, programs):
        folder.mkdir(mode=0o700)
    # The machine's own agent CLIs must be out of reach, wherever they are installed.
    for program in agents.ordinary_programs():
        (programs / program.name).symlink_to(program)
    environment = {
        "HOME": home,
        "TMPDIR": temporary,
        "CLAUDE_CODE_TMPDIR": temporary,
        "TMUX_TMPDIR": temporary,
        "XDG_RUNTIME_DIR": temporary,
        "CLAUDE_CONFIG_DIR": home / "claude",
        "CREWPOST_HOME": home / "state",
        "PATH": f"{Path(sys.executable).parent}:{programs}",
        "LANG": "C.UTF-8",
    }
    for name, value in environment.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.chdir(home)
    yield home
    if (home / "state").exists() and any((home / "state").glob("teams/*/run.log")):
        end_background_runs()


def end_background_runs():
    for team in map(Team.open, Team.names()):
        run = team.hosts.last_run()
        if run and run.process.alive and run.process.pid != os.getpid():
            os.kill(run.process.pid, signal.SIGKILL)


@pytest.fixture
def team():
    team = Team.create("crew")
    yield team
    team.close()


@pytest.fixture
def ada(team):
    return team.join("ada")


@pytest.fixture
def bo(team):
    return team.join("bo")


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path / "project")
    yield project
    project.close()


@pytest.fixture
def bubblewrap(tmp_path):
    """bubblewrap on PATH, as the link that this returns."""
    link = tmp_path / "bin" / "bwrap"
    link.symlink_to(conda.installed("bubblewrap") / "bwrap")
    return link


@pytest.fixture
def model(bubblewrap):
    """As for most users, a model in a worktree then works in the sandbox."""
    with ScriptedModel() as model:
        yield model


@pytest.fixture
def claude(install):
    """The real Claude Code on PATH, talking to the scripted model, which this returns."""
    return install("claude")


@pytest.fixture
def codex(install):
    """The real Codex on PATH, talking to the scripted model, which this returns."""
    return install("codex")


@pytest.fixture
def gemini(install):
    """The real Gemini CLI on PATH, talking to the scripted model, which this returns."""
    return install("gemini")


@pytest.fixture
def install(model, tmp_path, monkeypatch):
    """Puts a real agent CLI on PATH by its name, talking to the scripted model."""

    def install(name):
        for variable, value in agents.set_up(name, tmp_path / "bin", model.url).items():
            monkeypatch.setenv(variable, value)
        return model

    return install


@pytest.fixture
def acp(model, tmp_path, monkeypatch):
    """A small ACP agent on PATH as `acp-agent`, talking to the scripted model."""
    source = Path(agents.__file__).with_name("acp_agent.py")
    program = tmp_path / "bin" / "acp-agent"
    program.write_text(f'#!/bin/sh\nexec "{sys.executable}" -P "{source}" "$@"\n')
    program.chmod(0o755)
    monkeypatch.setenv("ANTHROPIC_BASE_URL", model.url)
    return model


@pytest.fixture(scope="session")
def shared_server():
    with Server() as server:
        yield server


@pytest.fixture
def postgres(shared_server, monkeypatch):
    """Teams are kept in a new database of a real PostgreSQL."""
    monkeypatch.setenv("CREWPOST_STORE", shared_server.new_database())


@pytest.fixture(params=["files", "postgres"])
def each_store(request):
    if request.param == "postgres":
        request.getfixturevalue("postgres")


@pytest.fixture
def repository(project):
    repository = Repository(project.folder)
    repository.commit(shared="one\n")
    return repository


@pytest.fixture(scope="session")
def gitea():
    from support.gitea import Server  # slow to import

    with Server() as server:
        yield server


@pytest.fixture
def hosted(gitea, repository, monkeypatch):
    """An empty repository on a real Gitea. It is `origin`, and GITEA_TOKEN is its owner's."""
    hosted = gitea.new_repository()
    hosted.add_as_remote(repository)
    monkeypatch.setenv("GITEA_TOKEN", hosted.owner.token)
    return hosted


@pytest.fixture
def receiver(monkeypatch):
    from support import otlp  # slow to import

    with otlp.receiver(monkeypatch) as received:
        yield received


@pytest.fixture
def in_project(project, monkeypatch):
    monkeypatch.chdir(project.folder)


@pytest.fixture
def lines(request):
    """See `pages.shows`."""
    return Lines(request.param)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    result = yield
    if isinstance(lines := item.funcargs.get("lines"), Lines):
        assert lines.left == []
    return result
