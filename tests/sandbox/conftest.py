import pytest

from support.agents import required
from support.servers import WebServer


@pytest.fixture(autouse=True)
def programs(tmp_path, bubblewrap):
    """The folder on PATH, with bubblewrap and a few more of a developer's programs."""
    for name in ("curl", "timeout"):
        (tmp_path / "bin" / name).symlink_to(required(name))
    return tmp_path / "bin"


@pytest.fixture
def web():
    with WebServer({"/": b"a page from outside"}) as server:
        yield server


@pytest.fixture(autouse=True)
def internet(home, monkeypatch):
    """The user's proxy, which takes every host for itself.

    An agent reaches its vendor without a request, so that traffic must end here too.
    """
    with WebServer({}) as server:
        monkeypatch.setenv("HTTPS_PROXY", server.url)
        monkeypatch.setenv("NO_PROXY", "127.0.0.1,localhost")
        yield server
